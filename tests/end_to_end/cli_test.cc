// The command line's contract, against a server in another process.
#include <csignal>
#include <future>

#include <absl/strings/str_split.h>

#include "client/client.h"
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

class CliTest : public CliTestFixture {
 protected:
  void SetUp() override {
    temporary_directory.Write("slow.yaml",
                              kSwingUpTask + std::string("solver: {cells: [2000, 2000]}"));
    Create(kPendulumModel);
  }
};

TEST_F(CliTest, JsonIncludesDocumentedKeysWithZeroValues) {
  const JsonObject solve = RunForJson("klplan solve arm task.yaml");
  EXPECT_TRUE(solve.at("converged").bool_value());
  EXPECT_LT(solve.at("residual").number_value(), 1e-3);
  EXPECT_FALSE(solve.at("fit_cached").bool_value());
  EXPECT_EQ(solve.at("policy_version").number_value(), 1);
  EXPECT_EQ(RunForJson("klplan show arm").at("transitions").number_value(), 300);

  const JsonObject answer = RunForJson("klplan query arm -2.5 -.5");
  EXPECT_LT(answer.at("action").list_value().values(0).number_value(), -1)
      << "It is still short of the top.";
  EXPECT_GT(answer.at("cost_to_go").number_value(), 0);
  EXPECT_EQ(answer.at("policy_version").number_value(), 1);
  EXPECT_EQ(answer.at("status").string_value(), "fine");

  const JsonObject load = RunForJson("klplan loadtest arm --clients 2 --seconds 0.2");
  EXPECT_GT(load.at("qps").number_value(), 0);
  EXPECT_LE(load.at("p50_us").number_value(), load.at("p99_us").number_value());
  EXPECT_EQ(load.at("errors").number_value(), 0);

  temporary_directory.Write("average.yaml", "cost: 2 + cos(theta) + torque^2\naverage: {}");
  EXPECT_NEAR(
      RunForJson("klplan solve arm average.yaml --task hold").at("average_cost").number_value(), 1,
      0.01);
}

TEST_F(CliTest, EachLineIsAnsweredBeforeTheNextIsSent) {
  RunForOutput("klplan solve arm task.yaml");
  const std::string out = RunForOutput(R"(
    coproc klplan query arm --json
    for state in '0 0' '3,0.1' '[0, 99]'; do
      echo "$state" >&"${COPROC[1]}"
      read -r -t 20 answer <&"${COPROC[0]}"
      echo "$answer"
    done)");
  EXPECT_THAT(SplitLines(out),
              ElementsAre(HasSubstr("fine"), HasSubstr("fine"), HasSubstr("outside_range")));
}

TEST_F(CliTest, InvalidLineReportsErrorAndProcessingContinues) {
  RunForOutput("klplan solve arm task.yaml");
  const ProcessResult process_result =
      RunShell(R"(printf '0 0\nnan 0\n\nx\n1 1' | klplan query arm --json)");
  const std::vector<std::string> lines = SplitLines(process_result.out);
  ASSERT_EQ(lines.size(), 4);
  EXPECT_THAT(ParseJson(lines[1]).at("error").string_value(), HasSubstr("\"theta\" is nan"));
  EXPECT_THAT(ParseJson(lines[2]).at("error").string_value(), HasSubstr("not a number"));
  EXPECT_EQ(ParseJson(lines[3]).at("status").string_value(), "fine");
  EXPECT_EQ(process_result.exit_code, 1);
}

TEST_F(CliTest, FiniteHorizonPolicySwingsUpByHorizon) {
  temporary_directory.Write(
      "timed.yaml",
      "cost: 0.1*torque^2\nfinal_cost: 50*(1 + cos(theta)) + 5*omega^2\nfinite_horizon: "
      "{seconds: 6}");
  RunForOutput("klplan solve arm timed.yaml");
  const JsonObject final_result = RunForJson("klplan simulate arm pendulum");
  EXPECT_EQ(final_result.at("seconds").number_value(), 6);
  EXPECT_EQ(final_result.at("status").string_value(), "past_horizon");
  EXPECT_NEAR(std::abs(final_result.at("state").list_value().values(0).number_value()), kPi, 0.2);
  EXPECT_EQ(RunForOutput("klplan query arm 1 1 --time 2"),
            RunForOutput("echo 1 1 2 | klplan query arm"));
  EXPECT_THAT(RunShell("klplan query arm 1 1").err, HasSubstr("needs the time"));
}

TEST_F(CliTest, ValuesListsEachLatticePointOnce) {
  temporary_directory.Write("coarse.yaml", kSwingUpTask + std::string("solver: {cells: [40, 30]}"));
  const std::vector<std::string> lines =
      SplitLines(RunForOutput("klplan solve arm coarse.yaml > /dev/null; klplan values arm"));
  ASSERT_EQ(lines.size(), 1 + 40 * 31);
  EXPECT_EQ(lines[0], "theta,omega,cost_to_go");
  const std::vector<std::string> upright = absl::StrSplit(lines[16], ',');
  EXPECT_THAT((std::vector{std::stod(upright[0]), std::stod(upright[1]), std::stod(upright[2])}),
              Pointwise(DoubleNear(0.01), {-kPi, 0.0, 0.0}));
}

TEST_F(CliTest, InvalidInputPrintsOneErrorWithoutSideEffects) {
  RunForOutput("klplan solve arm task.yaml");
  const std::string snapshot_script =
      "klplan list --json; klplan policies arm --json; klplan query arm 1 1";
  const std::string expected_output = RunForOutput(snapshot_script);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"sed '5s/^[^,]*/nan/' data.csv > bad.csv; klplan upload arm bad.csv",
       "bad.csv line 5, column \"theta\": \"nan\" is not a finite number. Nothing was uploaded."},
      {"klplan upload arm missing.csv", "Cannot read missing.csv"},
      {"klplan query arm 1 2 3", "needs 2 numbers"},
      {"klplan query arm nan 0", "finite"},
      {"klplan query leg 0 0", "no model \"leg\""},
      {"klplan create arm model.yaml", "already exists"},
      {"echo 'dt: 1, dx: 2' | klplan create leg -", "line 1"},
      {"printf '%1100000s' '' > big.yaml; klplan create leg big.yaml", "over the limit of 1 MiB"},
      {"echo '{cost: speed, average: {}}' | klplan solve arm -", "unknown name \"speed\""},
      {"echo '{cost: log(omega), average: {}}' | klplan solve arm -", "not finite"},
      {"klplan serve arm 7", "no policy version 7"},
      {"klplan frobnicate", "--help"},
  };
  for (const auto& [script, message] : cases) {
    const ProcessResult process_result = RunShell(script);
    EXPECT_NE(process_result.exit_code, 0) << script;
    EXPECT_THAT(SplitLines(process_result.err), ElementsAre(HasSubstr(message)));
  }
  EXPECT_EQ(RunForOutput(snapshot_script), expected_output);
}

TEST_F(CliTest, UploadsSimulationLog) {
  RunForOutput("klplan solve arm task.yaml");
  EXPECT_EQ(RunForJson("klplan simulate arm pendulum --seconds 2 --csv | klplan upload arm -")
                .at("transitions")
                .number_value(),
            100);
}

TEST_F(CliTest, DeduplicatesLogAcrossNamesAndCompression) {
  EXPECT_THAT(RunForOutput("gzip < data.csv > copy.csv.gz; klplan upload arm copy.csv.gz"),
              AllOf(HasSubstr("0 of 300 rows used"), HasSubstr("duplicate")));
  EXPECT_EQ(RunForJson("klplan show arm").at("transitions").number_value(), 300);
}

TEST_F(CliTest, CtrlCCancelsTheSolve) {
  const ProcessResult process_result = RunShell(R"(
    klplan solve arm slow.yaml &
    until klplan solves arm | grep planning > /dev/null; do sleep 0.02; done
    kill -INT $!
    wait $!)");
  EXPECT_EQ(process_result.exit_code, 1);
  EXPECT_THAT(RunForOutput("klplan solves arm"), HasSubstr("cancelled"));
}

TEST_F(CliTest, KilledServerRetainsAcknowledgedDataAndResumesSolve) {
  RunForOutput("klplan solve arm task.yaml");
  const std::string answer = RunForOutput("klplan query arm 1 1");
  RunForOutput("klplan solve arm slow.yaml --detach");
  server->Stop(SIGKILL);
  EXPECT_THAT(RunShell("klplan list").err, HasSubstr("Cannot reach a server"));
  server.emplace(temporary_directory.path());
  EXPECT_EQ(RunForOutput("klplan query arm 1 1"), answer);
  RunForOutput("until klplan solves arm | grep planning > /dev/null; do sleep 0.02; done");
  EXPECT_EQ(server->Stop(SIGTERM), 0);
}

TEST_F(CliTest, AwaitSurvivesServerRestart) {
  const std::string address = server->address();
  const auto start_solve = [&](const std::string& file) {
    return static_cast<uint32_t>(
        RunForJson("klplan solve arm --detach " + file).at("solve_id").number_value());
  };
  Client client(address, {.timeout = std::chrono::minutes(2)});
  for (const int signal_number : {SIGTERM, SIGKILL}) {
    // The watched solve is queued behind the slow one, so it cannot finish before the restart.
    const uint32_t slow_solve_id = start_solve("slow.yaml");
    const uint32_t watched_solve_id = start_solve("task.yaml");
    std::atomic<bool> is_watching = false;
    auto solve = std::async(std::launch::async, [&] {
      return client.Await(watched_solve_id, [&](const v1::Solve& /*now*/) { is_watching = true; });
    });
    EXPECT_TRUE(WaitUntil([&] { return is_watching.load(); }));
    server->Stop(signal_number);
    server.emplace(temporary_directory.path(), address);
    RunForOutput(fmt::format("klplan cancel {}", slow_solve_id));
    EXPECT_TRUE(GetValueOrThrow(solve.get()).served());
  }
}

TEST(Help, EverySubcommandHasExample) {
  const ProcessResult process_result = RunScript(TemporaryDirectory().path(), R"(
    for verb in $(klplan --help | sed '1,/Subcommands/d' | cut -d' ' -f3); do
      klplan "$verb" --help | grep "Example: klplan $verb"
    done)");
  EXPECT_EQ(process_result.exit_code, 0);
  EXPECT_GT(SplitLines(process_result.out).size(), 15);
}

struct Example {
  const char* name;
  bool (*is_goal_reached)(const std::vector<double>& state, const std::string& status);
};

void PrintTo(const Example& example, std::ostream* out) { *out << example.name; }

class Examples : public ::testing::TestWithParam<Example> {};

TEST_P(Examples, ReachTheirGoals) {
  const ProcessResult process_result =
      RunScript(TemporaryDirectory().path(),
                fmt::format("'{}/examples/run' {} --json", KLPLAN_SOURCE_DIR, GetParam().name));
  ASSERT_EQ(process_result.exit_code, 0) << process_result.err;
  const JsonObject final_result = ParseJson(SplitLines(process_result.out).back());
  std::vector<double> state;
  for (const auto& value : final_result.at("state").list_value().values()) {
    state.push_back(value.number_value());
  }
  EXPECT_TRUE(GetParam().is_goal_reached(state, final_result.at("status").string_value()))
      << process_result.out;
}

using State = const std::vector<double>&;
using StatusText = const std::string&;

INSTANTIATE_TEST_SUITE_P(
    All, Examples,
    ::testing::Values(
        Example{"pendulum", [](State x, StatusText) { return std::cos(x[0]) < -0.95; }},
        Example{"van-der-pol",
                [](State x, StatusText) { return std::abs(std::hypot(x[0], x[1]) - 1) < 0.03; }},
        Example{"hill-car", [](State, StatusText status) { return status == "terminal"; }},
        Example{"acrobot", [](State, StatusText status) { return status == "terminal"; }},
        Example{"differential-drive",
                [](State x, StatusText) { return std::hypot(x[0], x[1]) < 0.03; }},
        Example{"cart-pole",
                [](State x, StatusText) { return std::hypot(x[0], kPi - std::abs(x[1])) < 0.01; }},
        Example{"arm", [](State x, StatusText) {
                  return std::hypot(std::cos(x[0]) + std::cos(x[0] + x[1]) - 1,
                                    std::sin(x[0]) + std::sin(x[0] + x[1]) - 1) < 0.01;
                }}));

}  // namespace
}  // namespace klplan::testing
