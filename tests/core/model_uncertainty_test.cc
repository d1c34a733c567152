// Tests of the uncertainty that the fit and the solver report.
#include <deque>

#include "core/embedding/format.h"
#include "core/embedding/validation.h"
#include "core/methods/suggest.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

// One run of the pendulum with an input delay of `half_steps` times dt / 2.
ModelFixture MakeDelayedLog(int half_steps, double feedback) {
  ModelFixture fixture(kPendulumModel);
  const Plant plant = MakePlant("pendulum", 0.05);
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  std::deque<double> pending(half_steps, 0);
  BoundedVector state = MakeVector({0, 0});
  for (double excitation = 0; fixture.transitions.size() < 2000;) {
    excitation = 0.9 * excitation + 0.7 * normal(random);
    const double command = excitation - feedback * state[1];
    BoundedVector next = state;
    for (int half = 0; half < 2; ++half, pending.pop_front()) {
      pending.push_back(command);
      next = plant.Step(next, MakeVector({pending.front()}), 0.01, random);
    }
    fixture.transitions.Add(state, MakeVector({command}), next);
    state = next;
  }
  return fixture;
}

TEST(ModelUncertainty, ReportsDelayWithoutFalsePositives) {
  for (const double feedback : {0.0, 1.0}) {
    for (const int half_steps : {0, 3, 10}) {
      const v1::FitReport report = MakeDelayedLog(half_steps, feedback).FitModel().report;
      EXPECT_NEAR(report.extra_delay(), 0.01 * half_steps, 1e-9) << feedback;
      EXPECT_EQ(report.warnings_size(), half_steps == 0 ? 0 : 1);
    }
  }
  EXPECT_THAT(MakeDelayedLog(3, 0).FitModel().report.warnings(0), HasSubstr("`delay: 0.03`"));
}

TEST(ModelUncertainty, MultiStepErrorsPredictTestErrors) {
  const Plant plant = MakePlant("cart-pole", 0.1);
  const ModelFixture fixture = ModelFixture(kCartPoleModel).AddSamples(plant, 1000, 25);
  const FittedModel fitted_model = fixture.FitModel();
  const v1::FitReport& report = fitted_model.report;
  const int steps = static_cast<int>(std::lround(report.horizon_seconds() / 0.05));
  ASSERT_GE(steps, 5);

  Transitions fresh(fixture.spaces);
  SampleTransitions(plant, fixture.spaces, {.count = 400 * steps, .run_length = steps, .seed = 7},
                    [&](const BoundedVector& state, const BoundedVector& action,
                        const BoundedVector& successor) { fresh.Add(state, action, successor); });
  Predictor predictor(fixture.spaces, fitted_model.dynamics);
  double squares = 0;
  for (Index first = 0; first < fresh.size(); first += steps) {
    BoundedVector state = fresh.state(first);
    for (Index row = first; row < first + steps; ++row)
      state += predictor.PredictIncrement(state, fresh.action(row));
    const Index last = first + steps - 1;
    squares += std::pow(state[3] - fresh.state(last)[3] - fresh.increment(last)[3], 2) / 400;
  }
  const v1::StateFit omega =
      GetValueOrThrow(ValidateModel(fixture.spaces, fitted_model, fresh, 0)).states(3);
  EXPECT_NEAR(omega.multi_step_error(), std::sqrt(squares), 1e-9);
  EXPECT_NEAR(std::log2(report.states(3).multi_step_error() / omega.multi_step_error()), 0, 1);
  EXPECT_GT(omega.multi_step_error(), omega.held_out_error());
  EXPECT_LT(report.states(3).multi_step_error(), report.states(3).linear_multi_step_error() / 4);
  EXPECT_THAT(GetErrorMessage(ValidateModel(fixture.spaces, fitted_model, fresh, 20)),
              HasSubstr("No run"));
}

// A single integrator with process noise of `deviation` per sqrt(second).
ModelFixture MakeNoisyPointFixture(const std::function<double(const BoundedVector&)>& deviation) {
  ModelFixture fixture(
      "dt: 0.1\nstate: [{name: x, min: -2, max: 2}, {name: y, min: -2, max: 2}]\naction: [{name: "
      "a, min: -1, max: 1}, {name: b, min: -1, max: 1}]");
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::normal_distribution<double> normal;
  for (int i = 0; i < 6000; ++i) {
    const BoundedVector state = 2 * MakeVector({uniform(random), uniform(random)});
    const BoundedVector action = MakeVector({uniform(random), uniform(random)});
    fixture.transitions.Add(
        state, action,
        state + 0.1 * action +
            deviation(state) * std::sqrt(0.1) * MakeVector({normal(random), normal(random)}));
  }
  return fixture;
}

double GetStateDependentDeviation(const BoundedVector& state) {
  return 0.05 + 0.45 / (1 + std::exp(-4 * state[1]));
}

TEST(ModelUncertainty, TheNoiseDependsOnTheStateOnlyWhereTheDataShowsIt) {
  EXPECT_FALSE(MakeNoisyPointFixture([](const BoundedVector&) { return 0.3; })
                   .FitModel()
                   .report.noise_varies());
  const FittedModel fitted_model = GetValueOrThrow(
      FromProto(ToProto(MakeNoisyPointFixture(GetStateDependentDeviation).FitModel())));
  EXPECT_TRUE(fitted_model.report.noise_varies());
  for (const double y : {-1.5, 0.0, 1.5}) {
    const BoundedVector state = MakeVector({0.5, y});
    EXPECT_NEAR(std::sqrt(fitted_model.dynamics.ComputeNoiseCovariance(state)(0, 0) / 0.1) /
                    GetStateDependentDeviation(state),
                1, 0.2)
        << y;
  }
}

TEST(ModelUncertainty, PolicyPrefersLowNoiseRegion) {
  // Only the noise tells one y from another.
  const SolveResult solve_result =
      MakeNoisyPointFixture(GetStateDependentDeviation)
          .Solve(
              "cost: 10*x^2 + 0.1*a^2 + 0.1*b^2 + 0.02*(y - 0.5)^2\ndiscounted: "
              "{rate: 0.1}\nsolver: {cells: [64, 32]}");
  Controller controller(solve_result.policy);
  EXPECT_LT(controller.ComputeAction(MakeVector({0, 0.5})).action[1], -0.3);
  EXPECT_GT(solve_result.policy.value_function->Evaluate(MakeVector({0, 1.5})),
            solve_result.policy.value_function->Evaluate(MakeVector({0, -1})) + 0.3);
}

TEST(ModelUncertainty, SuggestsOnlyUnexploredRegionsOnThePath) {
  ModelFixture fixture(
      "dt: 0.1\nstate: [{name: x, min: -3, max: 3}, {name: y, min: -3, max: 3}]\naction: [{name: "
      "a, min: -1, max: 1}, {name: b, min: -1, max: 1}]");
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  const BoundedVector is_on_path = MakeVector({0, -1.5});
  const BoundedVector is_off_path = MakeVector({0, 1.7});
  while (fixture.transitions.size() < 2000) {
    const BoundedVector state = 3 * MakeVector({uniform(random), uniform(random)});
    const BoundedVector action = MakeVector({uniform(random), uniform(random)});
    if ((state - is_on_path).norm() < 1 || (state - is_off_path).norm() < 1.2) continue;
    const BoundedVector wind = 0.4 * MakeVector({std::sin(3 * state[1]) * std::cos(2 * state[0]),
                                                 std::sin(3 * state[0] + state[1])});
    fixture.transitions.Add(
        state, action,
        state + 0.1 * (action + wind) + 0.01 * MakeVector({uniform(random), uniform(random)}));
  }
  const auto task = FromYaml<v1::TaskSpec>(
      "cost: 1 + a^2 + b^2\nfirst_exit: {}\nterminal: [{when: 'hypot(x - 2.3, y + 1.5) < "
      "0.3'}]\nstarts: [[-2.3, -1.5]]");
  const auto response = GetValueOrThrow(
      SuggestExperiments(fixture.model, task, fixture.FitModel(), 3, kMaxMemoryBytes, Progress()));
  ASSERT_EQ(response.suggestions_size(), 3);
  EXPECT_LT((AsVector(response.suggestions(0).state()) - is_on_path).norm(), 1);
  EXPECT_GT(response.suggestions(0).share(), response.suggestions(2).share());
  for (const v1::Suggestion& suggestion : response.suggestions())
    EXPECT_GT((AsVector(suggestion.state()) - is_off_path).norm(), 1.5);
}

}  // namespace
}  // namespace klplan::testing
