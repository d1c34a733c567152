// Metrics, logging and resource limits.
#include <list>

#include "server/operation/container_limits.h"
#include "server/operation/log.h"
#include "tests/server/service_fixture.h"
#include "tests/support/cli_test_fixture.h"
#include "tests/support/process.h"

namespace klplan::testing {
namespace {

class OperationTest : public ServiceTest {
 protected:
  void SetUp() override {
    options.metrics_listen = "127.0.0.1:0";
    options.max_query_streams = 3;
    ServiceTest::SetUp();
    ThrowIfError(SolveTask(kQuickTask));
  }

  std::vector<std::string> ScrapeMetrics() const {
    return SplitLines(RunScript(temporary_directory.path(),
                                fmt::format("exec 3<>/dev/tcp/127.0.0.1/{}; printf 'GET /metrics "
                                            "HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3",
                                            server->metrics_port()))
                          .out);
  }
};

TEST_F(OperationTest, MetricsCountQueriesCacheHitsAndSolves) {
  EXPECT_FALSE(SolveTask(kQuickTask + "success: omega > 8").ok());
  ThrowIfError(Query());
  ThrowIfError(Query("state: [0, 50]"));
  EXPECT_FALSE(Query("state: [0]").ok());
  QueryStream stream(*client);
  ThrowIfError(stream.Query(MakeRequest<v1::QueryRequest>("state: [1, 1]")));
  EXPECT_THAT(ScrapeMetrics(),
              ::testing::IsSupersetOf({R"(klplan_answers_total{status="fine"} 2)",
                                       R"(klplan_answers_total{status="outside_range"} 1)",
                                       R"(klplan_answers_total{status="outside_data"} 0)",
                                       "klplan_query_refusals_total 1",
                                       "klplan_query_seconds_count 4", "klplan_query_streams 1",
                                       R"(klplan_policy_cache_lookups_total{result="hit"} 3)",
                                       R"(klplan_solves_ended_total{state="succeeded"} 1)",
                                       R"(klplan_solves_ended_total{state="failed"} 1)",
                                       R"(klplan_solves{state="running"} 0)"}));

  options.backend.cache_mb = 0;
  RestartServer();
  ThrowIfError(Query());
  EXPECT_THAT(ScrapeMetrics(),
              ::testing::Contains(R"(klplan_policy_cache_lookups_total{result="miss"} 1)"));
  server.reset();
  options.metrics_listen = "0";
  EXPECT_THAT(GetErrorMessage(Server::Start(options)), HasSubstr("Is it HOST:PORT"));
}

TEST_F(OperationTest, StreamOverLimitIsRejectedUntilAnotherCloses) {
  const auto request = MakeRequest<v1::QueryRequest>("state: [1, 1]");
  std::list<QueryStream> streams;
  for (int i = 0; i < 3; ++i) ThrowIfError(streams.emplace_back(*client).Query(request));
  EXPECT_THAT(GetErrorMessage(QueryStream(*client).Query(request)),
              HasSubstr("3 streams of queries open, which is its limit"));
  ThrowIfError(Query());
  streams.pop_back();
  EXPECT_TRUE(WaitUntil([&] { return QueryStream(*client).Query(request).ok(); }));
}

TEST(Operation, DefaultsRespectCgroupLimits) {
  const TemporaryDirectory cgroup;
  cgroup.Write("cpu.max", "max 100000\n");
  cgroup.Write("memory.max", "max\n");
  const ContainerLimits machine = ContainerLimits::Detect(cgroup.path());
  EXPECT_EQ(machine.core_count,
            std::stoi(RunScript(cgroup.path(), "env -u OMP_NUM_THREADS nproc").out));
  EXPECT_NEAR(
      machine.memory_bytes / 1024 /
          std::stod(RunScript(cgroup.path(), "awk '/MemTotal/ {print $2}' /proc/meminfo").out),
      1, 0.01);

  cgroup.Write("cpu.max", "50000 100000\n");
  cgroup.Write("memory.max", "536870912\n");
  const ContainerLimits container = ContainerLimits::Detect(cgroup.path());
  BackendOptions options;
  container.ApplyDefaults(options);
  EXPECT_EQ(container.core_count, 1);
  EXPECT_EQ(options.cache_mb, 128);
  EXPECT_EQ(options.solve_memory_mb, 128);
}

TEST(Operation, ServerRaisesFileDescriptorLimit) {
  const ProcessResult process_result = RunScript(TemporaryDirectory().path(), R"(
    ulimit -Sn 100
    ulimit -Hn 1000
    klplan-server --listen 127.0.0.1:0 2> server.log &
    trap 'kill $!; wait' EXIT
    until grep -qs listening server.log; do kill -0 $!; sleep 0.02; done
    awk '/open files/ {print $4}' /proc/$!/limits)");
  EXPECT_EQ(process_result.out, "1000\n") << process_result.err;
}

TEST(Operation, LogFieldValuesAreEscaped) {
  EXPECT_EQ(LogField("model", std::string("a\" level=error\nb")).text,
            R"( model="a\" level=error\nb")");
}

}  // namespace
}  // namespace klplan::testing
