#include <future>
#include <thread>

#include "client/loadtest/loadtest.h"
#include "tests/server/service_fixture.h"
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

class QueryTest : public ServiceTest {
 protected:
  void SetUp() override {
    options.backend.query_threads = 2;
    ServiceTest::SetUp();
    ThrowIfError(SolveTask(kQuickTask));
  }
};

TEST_F(QueryTest, UnaryStreamAndBatchesOfAnySizeAgree) {
  for (const int size : {3, 500}) {
    auto batch = MakeRequest<v1::QueryBatchRequest>();
    for (int i = 0; i < 2 * size; ++i) batch.add_states(10 * std::sin(i));
    const v1::QueryBatchResponse answers =
        GetValueOrThrow(client->Call(&Policies::QueryBatch, batch));
    ASSERT_EQ(answers.actions_size(), size);
    QueryStream stream(*client);
    for (int i = 0; i < size; ++i) {
      const std::string fields =
          fmt::format("state: [{}, {}]", batch.states(2 * i), batch.states(2 * i + 1));
      const v1::Answer single = GetValueOrThrow(Query(fields));
      ASSERT_EQ(
          GetValueOrThrow(stream.Query(MakeRequest<v1::QueryRequest>(fields))).SerializeAsString(),
          single.SerializeAsString());
      ASSERT_EQ(answers.actions(i), single.action(0));
      ASSERT_EQ(answers.costs_to_go(i), single.cost_to_go());
      ASSERT_EQ(answers.statuses(i), single.status());
    }
  }
}

TEST_F(QueryTest, AnglesMayBeUnwrapped) {
  const v1::Answer wrapped = GetValueOrThrow(Query("state: [2.8, 0.3]"));
  const v1::Answer unwrapped =
      GetValueOrThrow(Query(fmt::format("state: [{}, 0.3]", 2.8 - 6 * kPi)));
  EXPECT_NEAR(unwrapped.action(0), wrapped.action(0), 1e-4);
  EXPECT_EQ(unwrapped.status(), v1::ANSWER_STATUS_FINE);
}

TEST_F(QueryTest, InvalidStateIsRejectedWithoutClosingStream) {
  QueryStream stream(*client);
  auto request = MakeRequest<v1::QueryRequest>("state: [1]");
  EXPECT_THAT(GetErrorMessage(stream.Query(request)),
              HasSubstr("needs 2 numbers (theta, omega), but 1"));
  request.add_state(std::nan(""));
  EXPECT_THAT(GetErrorMessage(stream.Query(request)), HasSubstr("\"omega\" is nan"));
  EXPECT_TRUE(absl::IsInvalidArgument(client->Call(&Policies::Query, request).status()));
  request.set_state(1, 0);
  request.set_model_id("leg");
  EXPECT_TRUE(absl::IsNotFound(stream.Query(request).status()));
  request.set_model_id("arm");
  EXPECT_EQ(GetValueOrThrow(stream.Query(request)).action_size(), 1);
  EXPECT_THAT(GetErrorMessage(client->Call(
                  &Policies::QueryBatch, MakeRequest<v1::QueryBatchRequest>("states: [1, 2, 3]"))),
              HasSubstr("2 numbers each"));
}

// Detects gRPC's stall of about 70 ms. `make bench` measures the latencies.
TEST_F(QueryTest, AQueryAfterIdlingDoesNotStall) {
  const auto request = MakeRequest<v1::QueryRequest>("state: [1, 2]");
  std::vector<absl::Duration> latencies;
  for (int i = 0; i < 3; ++i) {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    const absl::Time start_time = absl::Now();
    ThrowIfError(client->Call(&Policies::Query, request));
    latencies.push_back(absl::Now() - start_time);
  }
  std::ranges::sort(latencies);
  EXPECT_LT(latencies[1], absl::Milliseconds(25));
}

TEST_F(QueryTest, StalledClientDoesNotBlockOthers) {
  options.backend.query_threads = 1;
  RestartServer();
  Client stalled_client(fmt::format("127.0.0.1:{}", server->port()));
  grpc::ClientContext context;
  const auto stream = stalled_client.GetStub<Policies>().QueryStream(&context);
  std::atomic<int> sent_count = 0;
  const std::jthread writer([&] {
    // Each request returns a long error message, so the response buffers fill quickly.
    const auto request = MakeRequest<v1::QueryRequest>("task: " + std::string(1000, 't'));
    while (stream->Write(request)) ++sent_count;
  });
  int before = 0;
  EXPECT_TRUE(WaitUntil([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    return std::exchange(before, sent_count.load()) == sent_count && before > 0;
  })) << "The server must stop reading from it, and not buffer without end.";
  EXPECT_TRUE(Query().ok());
  EXPECT_TRUE(QueryStream(*client).Query(MakeRequest<v1::QueryRequest>("state: [1, 1]")).ok());
  context.TryCancel();
}

TEST_F(QueryTest, AnEvictedPolicyIsLoadedAgain) {
  const std::string answer = GetValueOrThrow(Query()).SerializeAsString();
  options.backend.cache_mb = 0;
  RestartServer();
  EXPECT_EQ(GetValueOrThrow(Query()).SerializeAsString(), answer);
  ThrowIfError(SolveTask(kRestTask, "task: rest"));
  EXPECT_EQ(
      GetValueOrThrow(QueryStream(*client).Query(MakeRequest<v1::QueryRequest>("state: [3, 0.5]")))
          .SerializeAsString(),
      answer);
}

TEST_F(QueryTest, ShutdownEndsOpenStreamsEvenUnderLoad) {
  QueryStream idle(*client);
  const auto request = MakeRequest<v1::QueryRequest>("state: [1, 2]");
  ThrowIfError(idle.Query(request));
  std::atomic<int> answer_count = 0;
  const std::jthread busy([&] {
    for (QueryStream stream(*client); stream.Query(request).ok();) ++answer_count;
  });
  while (answer_count < 100) std::this_thread::yield();
  server.reset();
  EXPECT_FALSE(idle.Query(request).ok());
}

TEST_F(QueryTest, SlowPolicyLoadsDoNotDelayCachedPolicies) {
  const Postgres postgres;
  options.backend.store_uri = postgres.uri();
  RestartServer();
  ThrowIfError(CreateModel("arm"));
  ThrowIfError(UploadTable(MakePendulumTable(200, 1)));
  for (const std::string& task : {kQuickTask, kRestTask}) ThrowIfError(SolveTask(task));
  auto batch = MakeRequest<v1::QueryBatchRequest>();
  batch.mutable_states()->Resize(2000, 1);
  std::vector<std::future<absl::StatusOr<v1::Answer>>> loads(8);
  const auto database_of_server = GetValueOrThrow(OpenDatabase(options.backend.GetStoreLocation()));
  ThrowIfError(database_of_server->RunTransaction([&](Sql& sql) {
    ThrowIfError(sql.Run("LOCK TABLE policies"));
    for (auto& load : loads) {
      load =
          std::async(std::launch::async, [&] { return Query("state: [3, 0]\npolicy_version: 1"); });
    }
    EXPECT_TRUE(WaitUntil([&] {
      return GetValueOrThrow(sql.QueryInteger("SELECT count(*) FROM pg_locks WHERE NOT granted")) >=
             2;
    }));
    EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 2);
    EXPECT_EQ(GetValueOrThrow(client->Call(&Policies::QueryBatch, batch)).actions_size(), 1000);
    for (const auto& load : loads) {
      EXPECT_EQ(load.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
    }
    return absl::OkStatus();
  }));
  for (auto& load : loads) EXPECT_EQ(GetValueOrThrow(load.get()).policy_version(), 1);
  server.reset();
}

TEST_F(QueryTest, LoadTestLimitsRateAndCountsErrors) {
  const std::string address = fmt::format("127.0.0.1:{}", server->port());
  for (const LoadMode mode : {LoadMode::kStream, LoadMode::kUnary, LoadMode::kBatch}) {
    const LoadOptions load{.clients = 3, .seconds = 0.5, .rate = 20, .mode = mode, .batch_size = 1};
    const LoadReport report =
        RunLoadTest(address, {{MakeRequest<v1::QueryRequest>(), GetModel().spec()}}, load);
    EXPECT_THAT(report.queries, AllOf(::testing::Gt(0), ::testing::Le(30)));
    EXPECT_EQ(report.errors, 0);
    EXPECT_LE(report.p50_us, report.p99_us);
    const LoadReport failing = RunLoadTest(
        address, {{MakeRequest<v1::QueryRequest>("task: none"), GetModel().spec()}}, load);
    EXPECT_EQ(failing.queries, 0);
    EXPECT_GT(failing.errors, 0);
  }
}

}  // namespace
}  // namespace klplan::testing
