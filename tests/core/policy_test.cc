#include "core/base/statistics.h"
#include "core/policy/format.h"
#include "tests/support/allocations.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

// A kernel, a regulator and both kinds of condition, so that a query takes every path.
SolveResult SolveConstrainedSwingUp() {
  return ModelFixture(R"(
dt: 0.05
state: [{name: q, min: -3, max: 3}, {name: v, min: -4, max: 4}]
action: [{name: u, min: -2, max: 3}]
)")
      .AddSamples(MakePlant("van-der-pol"), 200)
      .Solve(R"(
cost: q^2 + v^2 + u^2
discounted: {rate: 0.5}
terminal: [{when: q > 2.8, cost: 100}]
forbidden: [q < -2.8]
solver: {cells: [40, 40]}
)");
}

TEST(Policy, EveryFiniteStateGetsAnAllowedActionAndAStatus) {
  const SolveResult solve_result = SolveConstrainedSwingUp();
  Controller controller(solve_result.policy);
  const std::vector<std::pair<BoundedVector, ActionStatus>> cases = {
      {MakeVector({0.1, 0}), ActionStatus::kOk},
      {MakeVector({2, -1}), ActionStatus::kOk},
      {MakeVector({0, 4.5}), ActionStatus::kOutsideRange},
      {MakeVector({1, -1e308}), ActionStatus::kOutsideRange},
      {MakeVector({-2.9, 0}), ActionStatus::kForbidden},
      {MakeVector({1e308, 1e308}), ActionStatus::kTerminal}};
  for (const auto& [state, action_status] : cases) {
    const ControlOutput control_output = controller.ComputeAction(state);
    EXPECT_EQ(control_output.action_status, action_status) << state;
    EXPECT_THAT(control_output.action[0], DoubleNear(0.5, 2.5));
    EXPECT_TRUE(std::isfinite(control_output.cost_to_go));
  }
}

TEST(Policy, FallsBackToSearchWhenRegulatorOverflows) {
  Policy policy = ModelFixture(kPendulumModel)
                      .AddSamples(MakePlant("pendulum"), 200)
                      .Solve(kSwingUpTask + std::string("solver: {cells: [32, 32]}"))
                      .policy;
  ASSERT_TRUE(policy.regulator);
  policy.regulator->value_hessian.setZero();
  policy.regulator->gain << 1e308, -1e308;
  const BoundedVector state = policy.regulator->state + MakeVector({2, 2});
  const BoundedVector action = Controller(policy).ComputeAction(state).action;
  policy.regulator.reset();
  EXPECT_EQ(action, Controller(policy).ComputeAction(state).action);
}

TEST(Policy, AQueryAllocatesNothing) {
  SolveResult solve_result = SolveConstrainedSwingUp();
  ASSERT_TRUE(solve_result.policy.regulator.has_value());
  solve_result.policy.look_ahead = {.hold_steps = 3, .depth = 2};
  Controller controller(solve_result.policy);
  const int64_t before = GetThreadAllocationCount();
  for (const double q : {0.0, 0.01, 1.5, -2.9, 77.0}) {
    ASSERT_TRUE(controller.EvaluateQuery({q, q / 2}, {}).ok());
  }
  EXPECT_EQ(GetThreadAllocationCount(), before);
  EXPECT_FALSE(controller.EvaluateQuery({1.0}, {}).ok());
  EXPECT_GT(GetThreadAllocationCount(), before)
      << "A refusal builds a message, which must be counted.";
}

TEST(Policy, OutputsAreEqualAfterRoundTrip) {
  const SolveResult solve_result = SolveConstrainedSwingUp();
  const Policy reloaded = GetValueOrThrow(FromProto(ToProto(solve_result.policy)));
  Controller before(solve_result.policy);
  Controller after(reloaded);
  for (int i = 0; i < 200; ++i) {
    const BoundedVector state =
        solve_result.policy.problem->spaces.state.MapFromUnitCube(GetLowDiscrepancyPoint(i, 2));
    ASSERT_EQ(before.ComputeAction(state).action, after.ComputeAction(state).action);
    ASSERT_EQ(before.ComputeAction(state).cost_to_go, after.ComputeAction(state).cost_to_go);
  }
}

TEST(Policy, BalancesThroughADelayOfOneAndAHalfPeriods) {
  const Plant plant = MakePlant("pendulum");
  const SolveResult solve_result = ModelFixture(R"(
dt: 0.1
delay: 0.15
state: [{name: theta, periodic: true}, {name: omega, min: -9, max: 9}]
action: [{name: torque, min: -5, max: 5}]
)")
                                       .AddSamples(plant, 300)
                                       .Solve(kSwingUpTask);
  Controller controller(solve_result.policy);
  EXPECT_THAT(GetErrorMessage(controller.EvaluateQuery({0, 0}, {})),
              HasSubstr("the last 2 actions"));
  std::mt19937_64 random(1);
  BoundedVector state = MakeVector({0, 0});
  std::vector<double> pending = {0, 0};
  for (int step = 0; step < 200; ++step) {
    const double command =
        GetValueOrThrow(controller.EvaluateQuery({state[0], state[1]}, pending)).action[0];
    for (const double torque : pending)
      state = plant.Step(state, MakeVector({torque}), 0.05, random);
    pending = {pending[1], command};
  }
  EXPECT_NEAR(std::abs(std::remainder(state[0], 2 * kPi)), kPi, 0.01);
  EXPECT_NEAR(state[1], 0, 0.01);
}

}  // namespace
}  // namespace klplan::testing
