// Z-learning and inverse control, against the costs that made their data.
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

class LearningTest : public FiniteTest {
 protected:
  static constexpr int kStateCount = 12;

  // `count` transitions from each state.
  std::string SampleTransitionsCsv(const Matrix& behaviour, int count,
                                   bool with_probabilities = false) {
    std::string csv = with_probabilities ? "state,next_state,cost,behavior_probability\n"
                                         : "state,next_state,cost\n";
    for (int i = 0; i < count * kStateCount; ++i) {
      const int x = i % kStateCount;
      const int y = SampleNextState(behaviour, x, random);
      csv += fmt::format("{},{},{}{}\n", x, y, costs[x],
                         with_probabilities ? fmt::format(",{}", behaviour(x, y)) : "");
    }
    return csv;
  }

  Vector ComputeExactValues(const std::string& task) {
    CreateModel("chain: {}", FormatChainCsv(passive, costs));
    ThrowIfError(SolveTask(task));
    return GetValues();
  }

  const std::string exit_task = "first_exit: {}\nterminal: [{states: [0]}]\n";
  const Matrix passive = MakeRandomChain(kStateCount, 4, random);
  const Vector costs = MakeRandomCosts(kStateCount, 0, 1, random);
};

TEST_F(LearningTest, ZLearningNeedsNoModelAndImprovesAsExperienceArrives) {
  for (const std::string& task : {exit_task, std::string("discounted: {factor: 0.7}\n")}) {
    const Vector exact = ComputeExactValues(task);
    CreateModel("chain: {}");
    std::vector<double> errors;
    for (const int count : {50, 10'000}) {
      ThrowIfError(UploadFile(SampleTransitionsCsv(passive, count), v1::UPLOAD_ROLE_EXPERIENCE));
      ThrowIfError(SolveTask(task + "method: z_learning"));
      errors.push_back(ComputeMaxDifference(GetValues(), exact));
    }
    EXPECT_LT(errors[1], errors[0] / 3);
    EXPECT_LT(errors[1], 0.15);
    EXPECT_EQ(GetModel().transitions(), 0);
  }
}

TEST_F(LearningTest, ZLearningConvergesWhenZUnderflows) {
  const std::string task = exit_task + "cost: 5000\n";
  const Vector exact = ComputeExactValues(task);
  ThrowIfError(UploadFile(SampleTransitionsCsv(passive, 3000), v1::UPLOAD_ROLE_EXPERIENCE));
  ThrowIfError(SolveTask(task + "method: z_learning"));
  EXPECT_LT(ComputeMaxDifference(GetValues(), exact), 1);
}

// Under the optimal behaviour, the weighted target has no variance.
TEST_F(LearningTest, GreedyExperienceIsImportanceWeighted) {
  const Vector exact = ComputeExactValues(exit_task);
  const std::string greedy =
      SampleTransitionsCsv(ComputeOptimalTransitions(passive, exact), 500, true);
  ThrowIfError(UploadFile(greedy, v1::UPLOAD_ROLE_EXPERIENCE));
  EXPECT_EQ(
      GetValueOrThrow(SolveTask(exit_task + "method: z_learning")).finite().z_learning().samples(),
      5500);
  EXPECT_LT(ComputeMaxDifference(GetValues(), exact), 1e-6);

  CreateModel("chain: {}");
  ThrowIfError(UploadFile(greedy, v1::UPLOAD_ROLE_EXPERIENCE));
  EXPECT_THAT(GetErrorMessage(SolveTask(exit_task + "method: z_learning")),
              HasSubstr("passive dynamics"));
}

TEST_F(LearningTest, ZLearningAppliesUpdateRuleAcrossUploads) {
  CreateModel("chain: {}");
  ThrowIfError(UploadFile("state,next_state,cost\n1,0,1\n", v1::UPLOAD_ROLE_EXPERIENCE));
  ThrowIfError(UploadFile("state,next_state,cost\n1,0,2\n1,2,2\n", v1::UPLOAD_ROLE_EXPERIENCE));
  ThrowIfError(SolveTask(exit_task + "method: z_learning\nz_learning: {rate_constant: 3}"));
  const double z = 0.5 * (0.4 * 0.75 * std::exp(-1) + 0.6 * std::exp(-2));
  EXPECT_NEAR(GetValues()[1], -std::log(z), 1e-14);
  EXPECT_EQ(GetValueOrThrow(QueryState("2")).status(), v1::ANSWER_STATUS_OUTSIDE_DATA);
}

TEST_F(LearningTest, InverseControlRecoversTheCostAndItsErrorFallsWithData) {
  for (const auto& [task, discount] : {std::pair<std::string, double>{"average: {}\n", 1},
                                       {"discounted: {factor: 0.8}\n", 0.8},
                                       {exit_task, 1}}) {
    const Matrix expert = ComputeOptimalTransitions(passive, discount * ComputeExactValues(task));
    CreateModel("chain: {}", FormatChainCsv(passive, MakeRandomCosts(kStateCount, 0, 9, random)));
    std::vector<double> errors;
    for (const int count : {400, 40'000}) {
      ThrowIfError(UploadFile(SampleTransitionsCsv(expert, count), v1::UPLOAD_ROLE_EXPERT));
      const v1::InverseReport report =
          GetValueOrThrow(SolveTask(task + "method: inverse")).inverse();
      EXPECT_GT(report.log_likelihood(), report.passive_log_likelihood());
      const Vector cost_errors =
          (AsVector(ListValues().state_costs()) - costs).tail(kStateCount - 1);
      // Only first exit determines the additive constant.
      errors.push_back(
          (cost_errors.array() - (task == exit_task ? 0 : cost_errors.mean())).abs().maxCoeff());
    }
    RecordProperty(task.substr(0, task.find(':')), fmt::format("{} {}", errors[0], errors[1]));
    EXPECT_LT(errors[1], errors[0] / 3) << task;
    EXPECT_LT(errors[1], 0.08) << task;
    EXPECT_NEAR(GetValueOrThrow(QueryState("5")).finite().probabilities(0),
                expert.row(5).maxCoeff(), 0.02);
  }
}

TEST_F(LearningTest, InverseControlReportsUnidentifiedStates) {
  CreateModel("chain: {}",
              "state,next_state,probability\na,a,0.5\na,b,0.5\nb,a,0.4\nb,b,0.3\nb,c,0.3\nc,a,1\n");
  ThrowIfError(UploadFile("state,next_state\na,a\na,b\nb,a\nb,b\n", v1::UPLOAD_ROLE_EXPERT));
  EXPECT_EQ(
      GetValueOrThrow(SolveTask("average: {}\nmethod: inverse")).inverse().unidentified_states(),
      2);
  RestartServer();
  EXPECT_THAT(ListValues().identified(), ElementsAre(true, false, false));
  EXPECT_EQ(GetValueOrThrow(QueryState("c")).status(), v1::ANSWER_STATUS_OUTSIDE_DATA);

  ThrowIfError(UploadFile("state,next_state\nc,b\n", v1::UPLOAD_ROLE_EXPERT));
  EXPECT_THAT(GetErrorMessage(SolveTask("average: {}\nmethod: inverse")), HasSubstr("never do"));
}

TEST_F(LearningTest, OtherUploadRolesDoNotAffectDynamics) {
  const std::string passive_csv = SampleTransitionsCsv(passive, 50);
  CreateModel("chain: {}", passive_csv);
  ThrowIfError(SolveTask(exit_task));
  const Vector original_values = GetValues();
  EXPECT_EQ(GetValueOrThrow(UploadFile(passive_csv, v1::UPLOAD_ROLE_EXPERIENCE)).transitions(),
            600);
  ThrowIfError(
      UploadFile(SampleTransitionsCsv(ComputeOptimalTransitions(passive, original_values), 500),
                 v1::UPLOAD_ROLE_EXPERT));
  RestartServer();
  ThrowIfError(SolveTask(exit_task, "task: again"));
  EXPECT_EQ(ComputeMaxDifference(GetValues("task: again"), original_values), 0);
  EXPECT_EQ(GetModel().transitions(), 600);
}

}  // namespace
}  // namespace klplan::testing
