// The closed loop, and each way in which validation rejects a policy.
#include <fmt/format.h>

#include "core/policy/lattice_value_function.h"
#include "core/solvers/problem_preparation.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

// x' = growth * x + 0.1 u + noise, with a delay that the data does not contain.
ModelFixture MakeScalarValidationFixture(double growth, double deviation, double delay) {
  ModelFixture fixture(
      fmt::format("dt: 0.1\ndelay: {}\nstate: [{{name: x, min: -2, max: 2}}]\naction: [{{name: u, "
                  "min: -5, max: 5}}]",
                  delay));
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::normal_distribution<double> normal;
  for (int i = 0; i < 2000; ++i) {
    const double x = 2 * uniform(random);
    const double u = 5 * uniform(random);
    fixture.transitions.Add(MakeVector({x}), MakeVector({u}),
                            MakeVector({growth * x + 0.1 * u + deviation * normal(random)}));
  }
  return fixture;
}

constexpr const char* kScalarTask = "cost: x^2 + 0.1*u^2\ndiscounted: {rate: 0.2}\n";

TEST(ClosedLoop, AppliesEachCommandAfterTheModelsDelay) {
  for (const double delay : {0.1, 0.25, 0.3}) {
    SCOPED_TRACE(delay);
    const Policy policy = MakeScalarValidationFixture(1, 0, delay).Solve(kScalarTask).policy;
    ClosedLoop loop(policy, policy.problem->dynamics);
    loop.Reset(MakeVector({0}));
    loop.Advance(MakeVector({1}));
    // The integral of the commands, which are the first after the disturbance, shifted by the
    // delay.
    std::vector<double> commands;
    for (int step = 1; step <= 8; ++step) {
      commands.push_back(loop.Advance().control_output.action[0]);
      double expected = 1;
      for (int i = 0; i < step; ++i)
        expected += commands[i] * std::clamp(0.1 * (step - i) - delay, 0.0, 0.1);
      ASSERT_NEAR(loop.state()[0], expected, 1e-5) << step;
    }
    EXPECT_LT(loop.state()[0], 0.5);
  }
}

TEST(ClosedLoop, NoiseCanEndARunOrCarryItThroughAForbiddenRegion) {
  const Policy policy =
      MakeScalarValidationFixture(1, 0, 0)
          .Solve(kScalarTask + std::string("terminal: [{when: x > 1.5, cost: 100}]\n"
                                           "forbidden: [-1.01 < x < -1]\nstarts: [[0]]"))
          .policy;
  ClosedLoop loop(policy);
  loop.Reset(MakeVector({0}));
  const ControlStep exit = loop.Advance(MakeVector({1.6}));
  EXPECT_EQ(exit.termination, TerminationReason::kTerminal);
  EXPECT_NEAR(exit.cost, 100 * std::exp(-0.02), 1e-3);
  loop.Reset(MakeVector({0}));
  EXPECT_FALSE(loop.Advance(MakeVector({-0.9})).is_forbidden);
  EXPECT_TRUE(loop.Advance(MakeVector({-1})).is_forbidden);
  EXPECT_EQ(loop.Advance(MakeVector({-10})).termination, TerminationReason::kOutOfRange);
  EXPECT_EQ(loop.Advance(MakeVector({std::nan("")})).termination, TerminationReason::kNonFinite);
}

// A sound solution, which the tests then corrupt.
class ValidationTest : public ::testing::Test {
 protected:
  void SolveTask(const std::string& task) {
    const ModelFixture fixture = MakeScalarValidationFixture(1, 0.005, 0);
    fitted_model = fixture.FitModel();
    policy = fixture.Solve(task).policy;
    prepared = GetValueOrThrow(PrepareProblem(
        GetValueOrThrow(DefineProblem(fixture.model, FromYaml<v1::TaskSpec>(task), fitted_model)),
        fitted_model));
    ASSERT_EQ(Validate(), "no error");
  }

  void ReplaceValues(const std::function<double(double x, double value)>& replace) {
    const auto& value_function = dynamic_cast<const LatticeValueFunction&>(*policy.value_function);
    const Lattice& lattice = value_function.lattice();
    Vector values = value_function.values();
    for (Index i = 0; i < values.size(); ++i)
      values[i] = replace(lattice.GetState(lattice.GetIndices(i))[0], values[i]);
    policy = {policy.problem,
              std::make_shared<LatticeValueFunction>(lattice, values,
                                                     value_function.out_of_range_penalty()),
              {},
              {}};
  }

  std::string Validate() const {
    return GetErrorMessage(
        GetValueOrThrow(ValidatePolicy(prepared, {policy.value_function, {.converged = true}},
                                       policy, Progress()))
            .validation_status);
  }

  FittedModel fitted_model;
  PreparedProblem prepared;
  Policy policy;
};

TEST_F(ValidationTest, RejectsAValueBelowTheCostsLowerBound) {
  SolveTask(kScalarTask);
  ReplaceValues([](double /*x*/, double value) { return value - 1; });
  EXPECT_THAT(Validate(), HasSubstr("below the lower bound of 0"));
}

TEST_F(ValidationTest, RejectsAPredictionThatTheRolloutsContradict) {
  SolveTask(kScalarTask + std::string("starts: [[1.5], [-1.8]]"));
  ReplaceValues([](double /*x*/, double value) { return value / 1000; });
  EXPECT_THAT(Validate(), HasSubstr("times what the cost-to-go predicts"));
}

TEST_F(ValidationTest, RejectsAPolicyThatEntersAnAvoidableForbiddenRegion) {
  SolveTask(kScalarTask + std::string("forbidden: [0.4 < x < 0.5]\nstarts: [[1.5]]"));
  auto problem = std::make_shared<Problem>(*policy.problem);
  problem->penalty_weights.forbidden = 0;
  policy.problem = problem;
  ReplaceValues([](double x, double /*value*/) { return x * x; });
  EXPECT_THAT(Validate(), HasSubstr("entered a `forbidden` region"));
}

TEST_F(ValidationTest, RejectsAPolicyThatNeverExitsFromSomeStarts) {
  SolveTask("cost: 1 + u^2\nfirst_exit: {}\nterminal: [{when: x > 1.5}]");
  ReplaceValues([](double x, double value) { return x < -0.6 ? 5 * std::abs(x + 0.9) : value; });
  EXPECT_THAT(Validate(), HasSubstr("never ended"));
}

TEST_F(ValidationTest, RejectsAPolicyThatFailsOnTheCrossValidationModels) {
  SolveTask(kScalarTask + std::string("success: abs(x) < 0.1"));
  for (KernelMap& model : fitted_model.cross_validation_models) model.linear(0, 0) += 0.1;
  EXPECT_THAT(Validate(), AllOf(HasSubstr("three quarters of the data"), HasSubstr("`success`")));
}

TEST_F(ValidationTest, RejectsAPolicyThatAnUndeclaredDelayDestabilizes) {
  SolveTask("cost: x^2 + 0.01*u^2\ndiscounted: {rate: 0.2}");
  prepared.undeclared_delay = 0.01;
  EXPECT_EQ(Validate(), "no error");
  prepared.undeclared_delay = 0.3;
  EXPECT_THAT(Validate(), HasSubstr("Set `delay: 0.3`"));
}

TEST(Validation, ServesAPolicyWhoseStartForcesAViolationAndSaysSo) {
  const SolveResult result =
      ModelFixture(
          "dt: 0.05\nstate: [{name: x, min: -3, max: 3}, {name: v, min: -3, max: 3}]\n"
          "action: [{name: u, min: -2, max: 2}]")
          .AddSamples(MakePlant("double-integrator"), 200)
          .Solve(
              "cost: x^2 + u^2\ndiscounted: {rate: 0.5}\nforbidden: [x > 1]\nstarts: [[0.9, 2]]\n"
              "solver: {cells: [48, 48]}");
  EXPECT_THAT(result.report.warnings(), ElementsAre(HasSubstr("cannot be avoided")));
}

// Over 20 steps, the noise of this unstable plant grows to more than its range.
TEST(Validation, SimulatesTheDelay) {
  const std::string task = kScalarTask + std::string("starts: [[0]]");
  EXPECT_EQ(GetErrorMessage(MakeScalarValidationFixture(1.2, 0.02, 0.2).TrySolve(task)),
            "no error");
  EXPECT_THAT(GetErrorMessage(MakeScalarValidationFixture(1.2, 0.02, 2).TrySolve(task)),
              HasSubstr("delay"));
}

TEST(Validation, UsesInitialStatesThatTheSelectionDidNot) {
  const v1::SolveReport report =
      MakeScalarValidationFixture(1, 0, 0)
          .Solve("cost: x^2 + 0.1*u^2\nfinite_horizon: {seconds: 2}\nsolver: {cells: [32]}")
          .report;
  ASSERT_EQ(report.stages_size(), 1);
  EXPECT_NE(report.rollouts().mean_cost(), report.stages(0).rollout_cost());
  EXPECT_NEAR(report.rollouts().mean_cost() / report.stages(0).rollout_cost(), 1, 0.1);
  EXPECT_GE(report.cross_validation_rollouts().count(), 16);
}

}  // namespace
}  // namespace klplan::testing
