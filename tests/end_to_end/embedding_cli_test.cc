// Tests the fitted-model subcommands, and the examples of the other methods.
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

class EmbeddingCliTest : public CliTestFixture {
 protected:
  void SetUp() override { Create(kPendulumModel); }

  static std::vector<double> GetNumberList(const google::protobuf::Value& list) {
    std::vector<double> numbers;
    for (const auto& value : list.list_value().values()) numbers.push_back(value.number_value());
    return numbers;
  }
};

TEST_F(EmbeddingCliTest, DriftMatchesPlantAndRetrodictInvertsPredict) {
  const std::vector<std::string> field =
      SplitLines(RunForOutput("klplan drift arm --across theta --points 4 0 2 1"));
  ASSERT_EQ(field.size(), 5);
  EXPECT_EQ(field[0], "theta,omega,drift_theta,drift_omega");
  EXPECT_THAT(field[2], ::testing::StartsWith("-1.5707963267948966,2,"));
  EXPECT_NEAR(std::stod(field[2].substr(field[2].rfind(',') + 1)), 9.81 - 0.5 * 2 + 1, 0.1);

  const std::vector<double> next =
      GetNumberList(RunForJson("klplan predict arm 3.1 4 -2").at("next_state"));
  EXPECT_THAT(
      GetNumberList(RunForJson(fmt::format("klplan retrodict arm {} {} -2", next[0], next[1]))
                        .at("likeliest")),
      Pointwise(DoubleNear(1e-3), {3.1, 4.0}));
  EXPECT_THAT(RunShell("klplan drift arm --across phi").err,
              HasSubstr("The states are theta, omega"));
}

TEST_F(EmbeddingCliTest, ValidationExcludesTestUploadsFromFit) {
  RunForOutput(
      "klplan sample pendulum model.yaml --count 100 --run-length 20 --noise 5 --seed 2 | klplan "
      "upload arm - --label shaken");
  const JsonObject errors = RunForJson("klplan validate arm shaken --seconds 0.2");
  EXPECT_EQ(errors.at("transitions").number_value(), 100);
  const JsonObject omega = errors.at("states").list_value().values(1).struct_value().fields();
  EXPECT_NEAR(omega.at("held_out_error").number_value(), 5 * std::sqrt(0.02), 0.15);
  EXPECT_LT(omega.at("noise").number_value(), 0.01) << "The fit has seen no shaking.";
  EXPECT_GT(omega.at("multi_step_error").number_value(), 1);
}

TEST_F(EmbeddingCliTest, SuggestUsesServedTaskOrTaskFile) {
  EXPECT_THAT(RunShell("klplan suggest arm").err, HasSubstr("klplan solve arm"));
  const std::string output_before_solve = RunForOutput("klplan suggest arm task.yaml --count 2");
  EXPECT_EQ(SplitLines(output_before_solve).size(), 3);
  Solve();
  EXPECT_EQ(RunForOutput("klplan suggest arm --count 2"), output_before_solve);
}

std::vector<JsonObject> RunExample(const std::string& example) {
  const ProcessResult process_result =
      RunScript(TemporaryDirectory().path(),
                fmt::format("'{}/examples/{}/run' --json", KLPLAN_SOURCE_DIR, example));
  if (process_result.exit_code != 0) throw std::runtime_error(process_result.err);
  std::vector<JsonObject> results;
  for (const std::string& line : SplitLines(process_result.out)) {
    if (line.starts_with('{')) results.push_back(ParseJson(line));
  }
  return results;
}

double GetFinalState(const JsonObject& final_result, int i) {
  return final_result.at("state").list_value().values(i).number_value();
}

TEST(MoreExamples, TheCollectLoopBalancesTheCartPoleOnFifteenSecondsOrLess) {
  const std::vector<JsonObject> results = RunExample("collect");
  ASSERT_EQ(results.size(), 2);
  EXPECT_LE(results[0].at("transitions").number_value() * 0.05, 15);
  EXPECT_LT(std::hypot(GetFinalState(results[1], 0), kPi - std::abs(GetFinalState(results[1], 1))),
            0.02);
}

TEST(MoreExamples, RoverTracksMovingGoal) {
  const JsonObject final_result = RunExample("moving-goal").back();
  EXPECT_LT(std::hypot(GetFinalState(final_result, 0) - 5 * std::sin(4),
                       GetFinalState(final_result, 1) - 5 * std::cos(4) + 5),
            0.1);
}

TEST(MoreExamples, FortyBasisPolicyReachesTerminalState) {
  EXPECT_EQ(RunExample("bases").back().at("status").string_value(), "terminal");
}

TEST(MoreExamples, ComposedPolicyReachesNearerGoal) {
  const std::vector<JsonObject> results = RunExample("primitives");
  ASSERT_EQ(results.size(), 2);
  EXPECT_NEAR(GetFinalState(results[0], 0), -1, 0.15);
  EXPECT_NEAR(GetFinalState(results[1], 0), 1, 0.15);
}

TEST(MoreExamples, ImitationPolicySwingsUpPendulum) {
  EXPECT_LT(std::cos(GetFinalState(RunExample("imitation").back(), 0)), -0.95);
}

}  // namespace
}  // namespace klplan::testing
