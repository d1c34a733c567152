// Policies in closed loop, on plants that the solver has only seen samples of.
#include <Eigen/Cholesky>
#include <fmt/format.h>

#include "core/base/statistics.h"
#include "core/policy/lattice_value_function.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

const LatticeValueFunction& GetLattice(const SolveResult& solve_result) {
  return dynamic_cast<const LatticeValueFunction&>(*solve_result.policy.value_function);
}

constexpr const char* kThesisCost = "cost: 20*(0.5*omega^2 + 9.81*(1 + cos(theta)))\n";

ModelFixture MakeThesisPendulum(const std::string& action, double sigma) {
  return ModelFixture(
             fmt::format("dt: 0.01\nstate: [{{name: theta, periodic: true}}, {{name: omega, "
                         "min: -9, max: 9}}]\n"
                         "action: [{{name: torque, {}}}]",
                         action))
      .AddSamples(MakePlant("pendulum", sigma), 10'000);
}

void ExpectSwingUp(const SolveResult& solve_result, double sigma) {
  const ActionAxis& torque = solve_result.policy.problem->spaces.action.axes[0];
  for (uint64_t seed = 0; seed < 5; ++seed) {
    const ClosedLoopResult trajectory(solve_result.policy, MakePlant("pendulum", sigma),
                                      MakeVector({0, 0}), 15, seed);
    EXPECT_GT(std::abs(trajectory.states.back()[0]), kPi - 0.6);
    for (const ControlOutput& control_output : trajectory.control_outputs) {
      ASSERT_EQ(torque.Project(control_output.action[0]), control_output.action[0]);
    }
  }
}

TEST(Thesis, ValueIterationSwingsUpWithTwoActions) {
  ExpectSwingUp(MakeThesisPendulum("values: [-3.5, 3.5]", 0.5)
                    .Solve(kThesisCost + std::string("discounted: {rate: 0.2}")),
                0.5);
}

TEST(Thesis, ValueIterationOnTheSamplePointsSwingsUpToo) {
  const ModelFixture fixture = MakeThesisPendulum("values: [-3.5, 3.5]", 0.5);
  const SolveResult solve_result =
      fixture.Solve(kThesisCost + std::string("discounted: {rate: 0.2}\nmethod: samples"));
  EXPECT_TRUE(solve_result.report.cells().empty());
  EXPECT_EQ(solve_result.report.rollouts().outside_data_share(), 0)
      << "The data covers the ranges.";
  ExpectSwingUp(solve_result, 0.5);
}

TEST(Thesis, KlValueIterationSwingsUpFromPassiveDataWhereZWouldUnderflow) {
  const SolveResult solve_result =
      MakeThesisPendulum("drives: {omega: 1}, min: -3.5, max: 3.5", 0.5)
          .Solve(kThesisCost + std::string("kl_control_cost: true\ndiscounted: {rate: 0.2}"));
  EXPECT_EQ(std::exp(-solve_result.policy.value_function->Evaluate(MakeVector({0, 0}))), 0);
  ExpectSwingUp(solve_result, 0.5);
}

// Algorithm 3 as the thesis ran it, with the exponent's sign corrected.
TEST(Thesis, KlValueIterationFailsOnSignedWeights) {
  constexpr Index kSamples = 400;
  const Transitions data = MakeThesisPendulum("drives: {omega: 1}", 0.5).transitions;
  Matrix states(kSamples, 2);
  Matrix successors(kSamples, 2);
  for (Index i = 0; i < kSamples; ++i) {
    states.row(i) = data.state(i);
    successors.row(i) = data.state(i) + data.increment(i);
  }
  const Vector costs = 20 * (0.5 * successors.col(1).array().square() +
                             9.81 * (1 + successors.col(0).array().cos()));
  for (const double width : {0.5, 1.0, 4.0}) {
    const Kernel kernel{.inverse_length_scales =
                            Vector::Constant(2, 1 / (width * std::numbers::sqrt2))};
    const Matrix gram = ComputeGramMatrix(kernel, states, states) +
                        1e-6 * kSamples * Matrix::Identity(kSamples, kSamples);
    const Matrix weights = gram.llt().solve(ComputeGramMatrix(kernel, states, successors));
    Vector values = Vector::Zero(kSamples);
    for (int sweep = 0; sweep < 20; ++sweep) {
      const Vector desirability = (-std::exp(-0.2 * 0.01) * values).array().exp();
      values = 0.01 * costs.array() - (weights.transpose() * desirability).array().log();
    }
    EXPECT_TRUE(values.hasNaN()) << width;
  }
}

TEST(Thesis, ErgodicControlSwingsUpAndPredictsItsAverageCost) {
  const SolveResult solve_result =
      MakeThesisPendulum("drives: {omega: 1}", 1)
          .Solve(kThesisCost + std::string("kl_control_cost: true\naverage: {}"));
  ExpectSwingUp(solve_result, 1);
  const ClosedLoopResult long_run(solve_result.policy, MakePlant("pendulum", 1),
                                  MakeVector({kPi, 0}), 2000);
  EXPECT_NEAR(solve_result.report.average_cost() / (long_run.cost / 2000), 1, 0.06);
}

// The greatest difference between two policies' actions, where the second's states are scaled.
double ComputeMaxActionDifference(const SolveResult& first, const SolveResult& second,
                                  const BoundedVector& scale) {
  Controller one(first.policy);
  Controller other(second.policy);
  double max_difference = 0;
  for (int i = 0; i < 300; ++i) {
    const BoundedVector state =
        first.policy.problem->spaces.state.MapFromUnitCube(GetLowDiscrepancyPoint(i, 2));
    max_difference = std::max(
        max_difference,
        (one.ComputeAction(state).action - other.ComputeAction(state.cwiseProduct(scale)).action)
            .norm());
  }
  return max_difference;
}

// A car on a hill, whose lengths are in units of 1 / `per_metre`.
SolveResult SolveHillCar(double per_metre, double cost_scale) {
  const ModelFixture metres = ModelFixture(R"(
dt: 0.05
state: [{name: x, min: -2, max: 2}, {name: v, min: -5, max: 5}]
action: [{name: u, min: -8, max: 8}]
)")
                                  .AddSamples(MakePlant("hill-car", 0.1), 1500);
  ModelFixture scaled(fmt::format(
      "dt: 0.05\nstate: [{{name: x, min: -{0}, max: {0}}}, {{name: v, min: -{1}, max: {1}}}]\n"
      "action: [{{name: u, min: -8, max: 8}}]",
      2 * per_metre, 5 * per_metre));
  const Transitions& data = metres.transitions;
  for (Index i = 0; i < data.size(); ++i) {
    scaled.transitions.Add(per_metre * data.state(i), data.action(i),
                           per_metre * (data.state(i) + data.increment(i)));
  }
  return scaled.Solve(fmt::format(
      "cost: {0}*((x/{1} - 0.5)^2 + 0.1*(v/{1})^2 + 0.01*u^2)\ndiscounted: {{rate: 0.5}}",
      cost_scale, per_metre));
}

TEST(Invariance, UnitsOfTheStateDoNotChangeThePolicy) {
  EXPECT_LT(ComputeMaxActionDifference(SolveHillCar(1, 1), SolveHillCar(1000, 1),
                                       MakeVector({1000, 1000})),
            0.01);
}

TEST(Invariance, TheScaleOfTheCostDoesNotChangeThePolicy) {
  const SolveResult baseline = SolveHillCar(1, 1);
  EXPECT_LT(ComputeMaxActionDifference(baseline, SolveHillCar(1, 1e9), MakeVector({1, 1})), 0.01);
  EXPECT_LT(ComputeMaxActionDifference(baseline, SolveHillCar(1, 1e-9), MakeVector({1, 1})), 0.01);
}

TEST(Control, SettlesAtAGoalThatNeedsASteadyActionWithNoChatter) {
  const Plant plant = MakePlant("pendulum");
  const SolveResult solve_result =
      ModelFixture(kPendulumModel)
          .AddSamples(plant, 300)
          .Solve(
              "cost: wrap(theta - 2.9)^2 + 0.1*omega^2 + 0.01*(torque - "
              "9.81*sin(2.9))^2\ndiscounted: {rate: 0.1}");
  const ClosedLoopResult trajectory(solve_result.policy, plant, MakeVector({0, 0}), 15);
  EXPECT_LT((trajectory.states.back() - MakeVector({2.9, 0})).norm(), 2e-3);
  EXPECT_NEAR(trajectory.control_outputs.back().action[0], 9.81 * std::sin(2.9), 0.02);
}

TEST(Control, HoldsALimitCycleAndDoesNotStopOnIt) {
  const Plant plant = MakePlant("van-der-pol");
  const SolveResult solve_result =
      ModelFixture(
          "dt: 0.05\nstate: [{name: q, min: -3, max: 3}, {name: v, min: -3, max: 3}]\n"
          "action: [{name: u, min: -2, max: 2}]")
          .AddSamples(plant, 300)
          .Solve("cost: 10*(hypot(q, v) - 1)^2 + 0.1*u^2\naverage: {}");
  EXPECT_FALSE(solve_result.policy.regulator.has_value());
  const ClosedLoopResult trajectory(solve_result.policy, plant, MakeVector({-1, 0}), 100);
  for (const BoundedVector& state : trajectory.states) ASSERT_NEAR(state.norm(), 1, 0.03);
  EXPECT_NEAR(solve_result.report.average_cost() / (trajectory.cost / 100), 1, 0.1);
}

constexpr const char* kSliderModel =
    "dt: 0.05\nstate: [{name: x, min: -1, max: 1}]\naction: [{name: u, min: -1, max: 1}]";

Plant MakeSliderFixture(double drift) {
  return {1, 1, [drift](const BoundedVector& /*x*/, const BoundedVector& u) {
            return MakeVector({drift + u[0]});
          }};
}

TEST(Control, SupportsNonSmoothAndNonConvexActionCosts) {
  const ModelFixture fixture = ModelFixture(kSliderModel).AddSamples(MakeSliderFixture(0), 50);
  const SolveResult l1_cost_policy =
      fixture.Solve("cost: x^2 + 0.09*abs(u)\ndiscounted: {rate: 1}");
  // Moving is optimal where the slope of x^2 / rate exceeds the action's weight, beyond 0.045.
  EXPECT_EQ(Controller(l1_cost_policy.policy).ComputeAction(MakeVector({0.02})).action[0], 0);
  EXPECT_EQ(Controller(l1_cost_policy.policy).ComputeAction(MakeVector({0.2})).action[0], -1);
  const SolveResult nonconvex_cost_policy =
      fixture.Solve("cost: 0.1*x^2 + min(1, 200*(abs(u) - 0.3)^2)\ndiscounted: {rate: 1}");
  EXPECT_NEAR(Controller(nonconvex_cost_policy.policy).ComputeAction(MakeVector({0.8})).action[0],
              -0.3, 0.01);
}

TEST(Control, SolvesWithConstantDynamics) {
  Plant plant = MakeSliderFixture(0.3);
  plant.sigma = 0.2;
  const SolveResult solve_result =
      ModelFixture(
          "dt: 0.05\nstate: [{name: x, min: -1, max: 1, invariant: true}]\naction: "
          "[{name: u, drives: {x: 1}}]")
          .AddSamples(plant, 20'000, 100)
          .Solve("cost: 50*x^2\nkl_control_cost: true\naverage: {}");
  EXPECT_NEAR(Controller(solve_result.policy).ComputeAction(MakeVector({0})).action[0], -0.3, 0.03);
}

TEST(Control, SteepActionCostNeverInterpolatesBelowZero) {
  const SolveResult solve_result = ModelFixture(kSliderModel)
                                       .AddSamples(MakeSliderFixture(0), 50)
                                       .Solve("cost: x^2 + 50*u^8\ndiscounted: {rate: 0.1}");
  EXPECT_NEAR(GetLattice(solve_result).values().minCoeff(), 0, 1e-3);
}

TEST(Control, LearnsAnActionWhoseEffectIsNotLinear) {
  const Plant plant{1, 1, [](const BoundedVector& /*x*/, const BoundedVector& u) {
                      return MakeVector({std::sin(2.5 * u[0])});
                    }};
  const SolveResult solve_result =
      ModelFixture(kSliderModel).AddSamples(plant, 200).Solve("cost: x^2\ndiscounted: {rate: 1}");
  EXPECT_NEAR(Controller(solve_result.policy).ComputeAction(MakeVector({-0.8})).action[0], kPi / 5,
              0.03);
}

TEST(Control, MixesFiniteAndContinuousActions) {
  const Plant plant{1, 2, [](const BoundedVector& /*x*/, const BoundedVector& u) {
                      return MakeVector({u[0] + u[1]});
                    }};
  const SolveResult solve_result =
      ModelFixture(
          "dt: 0.05\nstate: [{name: x, min: -2, max: 2}]\n"
          "action: [{name: boost, values: [-1, 0, 1]}, {name: trim, min: -0.2, max: 0.2}]")
          .AddSamples(plant, 100)
          .Solve("cost: x^2 + 0.2*boost^2 + trim^2\ndiscounted: {rate: 0.1}");
  const ClosedLoopResult trajectory(solve_result.policy, plant, MakeVector({1.5}), 10);
  EXPECT_EQ(trajectory.control_outputs.front().action, MakeVector({-1, -0.2}));
  EXPECT_EQ(trajectory.control_outputs.back().action[0], 0);
  EXPECT_NEAR(trajectory.states.back()[0], 0, 0.01);
}

TEST(Control, LeavingTheRangeNeverLowersTheCost) {
  const SolveResult solve_result = ModelFixture(kSliderModel)
                                       .AddSamples(MakeSliderFixture(0.5), 50)
                                       .Solve("cost: u^2 - x\ndiscounted: {rate: 0.5}");
  for (const BoundedVector& state :
       ClosedLoopResult(solve_result.policy, MakeSliderFixture(0.5), MakeVector({0}), 20).states) {
    ASSERT_LT(state[0], 1.01);
  }
}

constexpr const char* kPlaneModel = R"(
dt: 0.05
state: [{name: x, min: -2, max: 2}, {name: y, min: -2, max: 2}]
action: [{name: vx, min: -1, max: 1}, {name: vy, min: -1, max: 1}]
)";
constexpr const char* kPlaneTraversalTask =
    "cost: 1 + 0.1*(vx^2 + vy^2)\nfirst_exit: {}\nterminal: [{when: \"hypot(x - 1.5, y) < "
    "0.2\"}]\n";

TEST(Control, AvoidsForbiddenRegionDespiteLongDetour) {
  const Plant plane{2, 2, [](const BoundedVector& /*x*/, const BoundedVector& u) { return u; }};
  const SolveResult solve_result =
      ModelFixture(kPlaneModel)
          .AddSamples(plane, 100)
          .Solve(kPlaneTraversalTask + std::string("forbidden: [abs(x - 1) < 0.05 && y < 1.6]"));
  const ClosedLoopResult trajectory(solve_result.policy, plane, MakeVector({0.7, 0}), 10);
  EXPECT_LT(trajectory.elapsed_seconds, 4);
  for (const BoundedVector& state : trajectory.states) {
    ASSERT_FALSE(std::abs(state[0] - 1) < 0.05 && state[1] < 1.6);
  }
}

TEST(Control, AvoidsRegionWithoutData) {
  const Plant rough{
      2, 2, [](const BoundedVector& x, const BoundedVector& u) {
        return BoundedVector(u + 0.4 * MakeVector({std::sin(9 * x[1]) * std::cos(7 * x[0]),
                                                   std::sin(8 * x[0] + 5 * x[1])}));
      }};
  ModelFixture fixture(kPlaneModel);
  SampleTransitions(rough, fixture.spaces, {.count = 5000},
                    [&](const BoundedVector& x, const BoundedVector& u, const BoundedVector& next) {
                      if (x.norm() > 1) fixture.transitions.Add(x, u, next);
                    });
  const SolveResult solve_result = fixture.Solve(kPlaneTraversalTask);
  EXPECT_EQ(Controller(solve_result.policy).ComputeAction(MakeVector({0, 0})).action_status,
            ActionStatus::kOutsideData);
  const ClosedLoopResult trajectory(solve_result.policy, rough, MakeVector({-1.5, 0}), 10);
  EXPECT_LT(trajectory.elapsed_seconds, 6);
  for (const BoundedVector& state : trajectory.states) ASSERT_GT(state.norm(), 0.5);
}

TEST(Control, RejectsInfeasibleTasks) {
  const ModelFixture pendulum = ModelFixture(kPendulumModel).AddSamples(MakePlant("pendulum"), 200);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"cost: (theta - pi)^2\naverage: {}", "wrap(theta - goal)"},
      {"cost: sqrt(omega)\naverage: {}", "not finite"},
      {"cost: 1/(omega - 9)^2\naverage: {}", "omega = 9"},
      {"cost: omega^2\naverage: {}\nkl_control_cost: true", "negligible"},
      {"cost: 1\nfirst_exit: {}\nterminal: [{when: omega > 50}]\nsolver: {cells: [32, 32]}",
       "No state"},
      {"cost: omega^2\ndiscounted: {rate: 1}\nsuccess: omega > 8", "met `success`"},
      {"cost: 1\naverage: {}\nsolver: {cells: [100000, 100000]}", "MiB of memory"},
  };
  for (const auto& [task, message] : cases) {
    EXPECT_THAT(GetErrorMessage(pendulum.TrySolve(task)), HasSubstr(message));
  }
  EXPECT_THAT(
      GetErrorMessage(
          MakeThesisPendulum("drives: {omega: 1}", 0.5).TrySolve("cost: omega^2\naverage: {}")),
      HasSubstr("unbounded and free"));
}

TEST(Control, StaysWithinAMemoryBudget) {
  const SolveResult solve_result =
      ModelFixture(kPendulumModel)
          .AddSamples(MakePlant("pendulum"), 200)
          .Solve(kSwingUpTask + std::string("solver: {max_memory_mb: 1}"));
  EXPECT_LT(GetLattice(solve_result).lattice().size(), 5000);
  ExpectSwingUp(solve_result, 0);
}

}  // namespace
}  // namespace klplan::testing
