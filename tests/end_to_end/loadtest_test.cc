#include <csignal>
#include <future>

#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

class LoadTestTest : public CliTestFixture {
 protected:
  void SetUp() override {
    Create(kPendulumModel);
    Solve(kSwingUpTask + std::string("solver: {cells: [16, 16]}"));
  }

  // Returns once the background load has created its temporary model.
  std::future<ProcessResult> StartLoadTest(const std::string& options) {
    auto process_result = std::async(std::launch::async, [=, this] {
      return RunScript(TemporaryDirectory().path(),
                       fmt::format("klplan loadtest arm --server {} --json --upload {}",
                                   server->address(), options));
    });
    EXPECT_TRUE(WaitUntil([&] { return RunForOutput("klplan list").contains("loadtest-"); }));
    return process_result;
  }
};

TEST_F(LoadTestTest, EveryModeCountsEachScheduledCall) {
  for (const auto& [mode, states_per_call] :
       {std::pair{"stream", 1}, {"unary", 1}, {"batch --batch-size 7", 7}}) {
    const JsonObject load = RunForJson(
        fmt::format("klplan loadtest arm --clients 5 --rate 40 --seconds 0.5 --mode {}", mode));
    const auto get_number = [&](const char* key) { return load.at(key).number_value(); };
    double answered_count = 0;
    for (const auto& bin : load.at("histogram").list_value().values()) {
      answered_count += bin.struct_value().fields().at("count").number_value();
    }
    EXPECT_EQ(answered_count + get_number("unsent"), 100) << mode;
    EXPECT_EQ(get_number("queries"), answered_count * states_per_call);
    EXPECT_EQ(get_number("errors"), 0);
    EXPECT_TRUE(std::ranges::is_sorted(std::array{1.0, get_number("p50_us"), get_number("p99_us"),
                                                  get_number("p999_us"), get_number("max_us")}));
  }
}

TEST_F(LoadTestTest, DistributesClientsAcrossModels) {
  RunForOutput(
      "klplan create leg model.yaml; klplan upload leg data.csv; klplan solve leg task.yaml");
  std::future<ProcessResult> result_future = StartLoadTest("leg --clients 4 --rate 50 --seconds 3");
  RunForOutput("klplan delete leg");
  const ProcessResult process_result = result_future.get();
  const JsonObject load = ParseJson(process_result.out);
  EXPECT_THAT(process_result.err, HasSubstr("leg"));
  EXPECT_THAT(load.at("errors").number_value(), AllOf(::testing::Gt(0), ::testing::Le(300)));
}

// One call is in flight during the stall. If latency were measured from the send time, only that
// call would be slow.
TEST_F(LoadTestTest, LatencyAvoidsCoordinatedOmission) {
  std::future<ProcessResult> process_result = StartLoadTest("--rate 200 --seconds 5");
  std::this_thread::sleep_for(std::chrono::seconds(1));
  server->SuspendProcess();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  server->ResumeProcess();
  const JsonObject load = ParseJson(process_result.get().out);
  EXPECT_GE(load.at("missed_deadlines").number_value(), 190);
  EXPECT_GE(load.at("p99_us").number_value(), 900'000);
}

TEST_F(LoadTestTest, ServerFailureIsCountedAndFailsCommand) {
  std::future<ProcessResult> result_future = StartLoadTest("--rate 100 --seconds 2");
  server->Stop(SIGKILL);
  const ProcessResult process_result = result_future.get();
  EXPECT_EQ(process_result.exit_code, 1);
  EXPECT_GT(ParseJson(process_result.out).at("errors").number_value(), 0);
}

TEST_F(LoadTestTest, BackgroundLoadCleansUpAfterSigint) {
  const std::string snapshot_script = "klplan list --json; klplan policies arm --json";
  const std::string expected_output = RunForOutput(snapshot_script);
  const JsonObject load = ParseJson(RunForOutput(R"(
    klplan loadtest arm --rate 50 --seconds 200 --solve --upload --json &
    until [ $(grep -c 'loadtest-.*version' server.log) -ge 2 ]; do sleep 0.05; done
    kill -INT $!
    wait $!)"));
  EXPECT_GE(load.at("solves").number_value(), 1);
  EXPECT_GT(load.at("uploads").number_value(), load.at("solves").number_value());
  EXPECT_EQ(load.at("errors").number_value(), 0);
  EXPECT_EQ(RunForOutput(snapshot_script), expected_output);
}

TEST_F(LoadTestTest, ProgressShowsOnATerminalAndNotInAPipe) {
  const std::string command = "klplan loadtest arm --rate 10 --seconds 1";
  EXPECT_THAT(
      RunForOutput(fmt::format("script --quiet --return --command '{}' /dev/null", command)),
      HasSubstr("\r\x1b[Kquerying for 1 s..."));
  EXPECT_THAT(RunForOutput(command + " 2>&1 | cat"), ::testing::Not(HasSubstr("querying")));
}

}  // namespace
}  // namespace klplan::testing
