// Policies whose precision must not depend on the lattice's cells or on the action grid.
#include <fmt/format.h>

#include "core/policy/action_refinement.h"
#include "core/policy/format.h"
#include "tests/support/allocations.h"
#include "tests/support/fixtures.h"
#include "tests/support/random_values.h"

namespace klplan::testing {
namespace {

const Plant& GetUnicycle() {
  static const Plant kUnicycle{
      3, 2, [](const BoundedVector& x, const BoundedVector& u) {
        return MakeVector({u[0] * std::cos(x[2]), u[0] * std::sin(x[2]), u[1]});
      }};
  return kUnicycle;
}

// Its cells are 0.17 m and 0.4 rad wide.
Policy SolveUnicycleTask(const std::string& task) {
  return GetValueOrThrow(FromProto(ToProto(ModelFixture(R"(
dt: 0.1
state:
  - {name: x, min: -2, max: 2, invariant: true}
  - {name: y, min: -2, max: 2, invariant: true}
  - {name: yaw, periodic: true}
action: [{name: v, min: -0.4, max: 0.7}, {name: w, min: -1.5, max: 1.5}]
)")
                                               .AddSamples(GetUnicycle(), 600)
                                               .Solve(task + "\nsolver: {cells: [24, 24, 16]}")
                                               .policy)));
}

BoundedVector SampleUnicycleStart(RandomValues& random) {
  return MakeVector(
      {random.SampleUniform(-1.5, -0.9), random.SampleUniform(-1, 1), random.SampleUniform(-3, 3)});
}

// The goal's heading is at the wrap boundary, which a local domain then contains.
TEST(LocalPolicies, AUnicycleParksInAGoalSmallerThanACellBehindAnObstacle) {
  const Policy policy = SolveUnicycleTask(
      "cost: 1 + 0.1*v^2 + 0.1*w^2\nfirst_exit: {}\nforbidden: [\"hypot(x, y) < 0.4\"]\n"
      "terminal: [{when: \"hypot(x - 1.07, y - 0.1) < 0.04 && abs(wrap(yaw - 3.1)) < 0.08\"}]");
  EXPECT_FALSE(policy.local_policies.empty());
  RandomValues random(1);
  for (int i = 0; i < 10; ++i) {
    const ClosedLoopResult trajectory(policy, GetUnicycle(), SampleUnicycleStart(random), 30);
    EXPECT_LT(trajectory.elapsed_seconds, 12) << i;
    EXPECT_NEAR(trajectory.control_outputs.front().cost_to_go / trajectory.cost, 1, 0.35) << i;
    for (const BoundedVector& state : trajectory.states) ASSERT_GT(state.head(2).norm(), 0.4) << i;
  }
}

TEST(LocalPolicies, AUnicycleSettlesWithinAFractionOfACellWhereNoRegulatorExists) {
  const Policy policy = SolveUnicycleTask(
      "cost: hypot(x - 0.07, y) + 0.3*(1 - cos(yaw - 0.2)) + 0.1*v^2 + 0.05*w^2\n"
      "discounted: {rate: 0.1}");
  RandomValues random(2);
  for (int i = 0; i < 10; ++i) {
    const BoundedVector end =
        ClosedLoopResult(policy, GetUnicycle(), SampleUnicycleStart(random), 30).states.back();
    EXPECT_LT((end.head(2) - MakeVector({0.07, 0})).norm(), 0.01) << i;
    EXPECT_NEAR(end[2], 0.2, 0.03) << i;
  }
  Controller controller(policy);
  const int64_t allocation_count = GetThreadAllocationCount();
  ASSERT_NE(&policy.SelectPolicy(MakeVector({0.08, 0, 0.2})), &policy);
  EXPECT_TRUE(controller.EvaluateQuery({0.08, 0, 0.2}, {}).ok());
  EXPECT_EQ(GetThreadAllocationCount(), allocation_count);
}

TEST(OuterPolicies, AStateFarBeyondTheDataIsBroughtBackAndFlagged) {
  const Plant plant = MakePlant("double-integrator");
  constexpr const char* kModel =
      "dt: 0.05\nstate: [{{name: x, min: -{0}, max: {0}}}, {{name: v, min: -{0}, max: {0}}}]\n"
      "action: [{{name: u, min: -2, max: 2}}]";
  ModelFixture fixture(fmt::format(kModel, 1000));
  fixture.transitions = ModelFixture(fmt::format(kModel, 2)).AddSamples(plant, 200).transitions;
  const Policy policy = GetValueOrThrow(FromProto(
      ToProto(fixture.Solve("cost: x^2 + 0.1*v^2 + 0.1*u^2\ndiscounted: {rate: 0.05}").policy)));
  const ClosedLoopResult trajectory(policy, plant, MakeVector({80, 0}), 40);
  EXPECT_EQ(trajectory.control_outputs.front().action_status, ActionStatus::kOutsideData);
  EXPECT_EQ(trajectory.control_outputs.back().action_status, ActionStatus::kOk);
  EXPECT_LT(trajectory.states.back().norm(), 1e-3);
  // A goal beyond the data is inside the domain, since the linear model is certain there.
  const Policy distant =
      fixture.Solve("cost: 1 - exp(-(x - 20)^2/50) + 0.001*u^2\ndiscounted: {rate: 0.05}").policy;
  EXPECT_NEAR(ClosedLoopResult(distant, plant, MakeVector({0, 0}), 40).states.back()[0], 20, 0.1);
}

TEST(ActionRefinement, FindsTheConstrainedMinimumOfACoupledQuadratic) {
  const ActionSpace space =
      ModelFixture(
          "dt: 1\nstate: [{name: x}]\naction: [{name: a, min: 0, max: 4}, {name: b, min: 0, "
          "max: 4}, {name: c, values: [1, 2]}]")
          .spaces.action;
  const ActionGrid grid(space, {Vector{{0, 2, 4}}, Vector{{0, 2, 4}}, Vector{{1, 2}}});
  for (const double sum : {1.0, 3.7, 6.9, 7.9, 11.0}) {
    const EvaluatedAction best =
        RefineAction(space, grid, MakeVector({2, 2, 2}), 1, [&](const BoundedVector& u) {
          return 1000 * std::pow(u[0] - u[1] - 0.5, 2) + std::pow(u[0] + u[1] - sum, 2) + u[2];
        });
    const double a = std::min((sum + 0.5) / 2, 4.0);
    const double b = (1000 * (a - 0.5) + sum - a) / 1001;
    EXPECT_LT((best.action - MakeVector({a, b, 2})).norm(), 1e-9) << sum;
  }
}

// Two rotors lift and turn a body. Logs cover a narrow band of their limits.
TEST(Riccati, CoupledActionsWithAnOffsetHoldTheEquilibriumExactly) {
  const Plant rotors{4, 2, [](const BoundedVector& x, const BoundedVector& u) {
                       return MakeVector({x[2], x[3], u[0] + u[1] - 9.81, 30 * (u[0] - u[1])});
                     }};
  constexpr const char* kModel =
      "dt: 0.02\nstate: [{{name: z, min: -1, max: 1}}, {{name: q, min: -1, max: 1}}, {{name: v, "
      "min: "
      "-3, max: 3}}, {{name: w, min: -9, max: 9}}]\naction: [{{name: a, {0}}}, {{name: b, {0}}}]";
  ModelFixture fixture(fmt::format(kModel, "min: 0, max: 12"));
  fixture.transitions =
      ModelFixture(fmt::format(kModel, "min: 4, max: 6")).AddSamples(rotors, 200).transitions;
  const Policy policy =
      fixture
          .Solve(
              "cost: z^2 + q^2 + 0.1*(v^2 + w^2 + (a - 4.905)^2 + (b - 4.905)^2)\n"
              "finite_horizon: {seconds: 3}\nmethod: riccati")
          .policy;
  EXPECT_LT((Controller(policy).ComputeAction(MakeVector({0, 0, 0, 0})).action -
             MakeVector({4.905, 4.905}))
                .norm(),
            1e-4);
}

// The brake's steady value is at its limit, and the steering's effect grows with the speed.
TEST(Regulator, SettlesAVehicleWhoseLogsCoverAFractionOfTheSteeringLimits) {
  const Plant vehicle{2, 3, [](const BoundedVector& x, const BoundedVector& u) {
                        return MakeVector({0.1 * u[1] - 0.004 * u[2] - 0.002 * x[0] * x[0],
                                           6 * (x[0] * u[0] / 2.5 - x[1])});
                      }};
  constexpr const char* kModel =
      "dt: 0.04\nstate: [{{name: speed, min: 5, max: 25}}, {{name: yaw, min: -0.4, max: 0.4}}]\n"
      "action: [{{name: steer, min: -{0}, max: {0}}}, {{name: throttle, min: 0, max: 40}}, "
      "{{name: brake, min: 0, max: 1500}}]";
  ModelFixture fixture(fmt::format(kModel, 0.5));
  fixture.transitions =
      ModelFixture(fmt::format(kModel, 0.04)).AddSamples(vehicle, 1000).transitions;
  const SolveResult result = fixture.Solve(
      "cost: (speed - 18)^2 + 100*(yaw - 0.12)^2 + 1e-6*brake^2\ndiscounted: {rate: 0.5}\n"
      "solver: {cells: [48, 48]}");
  EXPECT_TRUE(result.policy.regulator);
  const ClosedLoopResult trajectory(result.policy, vehicle, MakeVector({16, 0}), 5);
  EXPECT_NEAR(trajectory.states.back()[0], 18, 0.02);
  EXPECT_NEAR(trajectory.states.back()[1], 0.12, 0.002);
  EXPECT_NEAR(trajectory.control_outputs.back().action[0], 0.12 * 2.5 / 18, 5e-4);
  EXPECT_GE(trajectory.control_outputs.back().cost_to_go, 0);
}

// The set point is a state that never changes, so it must not set the rollouts' time scale.
TEST(SetPoint, AConstantStateIsTrackedThroughADelay) {
  const Plant heater{2, 1, [](const BoundedVector& x, const BoundedVector& u) {
                       return MakeVector({(290 - x[0]) / 300 + 0.001 * u[0], 0});
                     }};
  const SolveResult result =
      ModelFixture(
          "dt: 5\ndelay: 40\nstate: [{name: heat, min: 295, max: 340}, {name: goal, min: 300, "
          "max: 335}]\naction: [{name: pwm, min: 0, max: 255}]")
          .AddSamples(heater, 300)
          .Solve(
              "cost: (heat - goal)^2 + 1e-5*pwm^2\ndiscounted: {rate: 0.001}\nsuccess: abs(heat - "
              "goal) < 0.1");
  EXPECT_EQ(result.report.rollouts().success_share(), 1);
}

// Logs under a PI controller leave the model less certain about a full pump at a low level. With a
// short horizon, the penalty for that must not outweigh the goal.
TEST(UncertaintyPenalty, DoesNotHoldAShortSightedPolicyAwayFromItsGoalWithoutSayingSo) {
  const Plant tanks{
      2, 1, [](const BoundedVector& x, const BoundedVector& u) {
        const double flow = 0.15 * std::sqrt(std::max(0.0, x[0] - x[1]));
        return MakeVector({0.08 * u[0] - flow, flow - 0.1 * std::sqrt(std::max(0.0, x[1]))});
      }};
  for (uint64_t seed = 0; seed < 3; ++seed) {
    ModelFixture fixture(
        "dt: 2\nstate: [{name: upper, min: 0, max: 30}, {name: lower, min: 0, max: 30}]\n"
        "action: [{name: pump, min: 0, max: 10}]");
    RandomValues random(seed);
    std::mt19937_64 unused;
    BoundedVector state = MakeVector({5, 3});
    double set_point = 0;
    double integral = 2;
    for (int step = 0; step < 3000; ++step) {
      if (step % 200 == 0) set_point = random.SampleUniform(7, 19);
      integral = std::clamp(integral + 0.01 * (set_point - state[1]), 0.0, 10.0);
      const BoundedVector pump =
          MakeVector({std::clamp(integral + 0.6 * (set_point - state[1]), 0.0, 10.0)});
      const BoundedVector next = tanks.Step(state, pump, 2, unused) +
                                 0.007 * MakeVector({random.SampleNormal(), random.SampleNormal()});
      fixture.transitions.Add(state, pump, next);
      state = next;
    }
    const Policy policy =
        fixture.Solve("cost: (lower - 15)^2 + 0.05*(pump - 4.84)^2\ndiscounted: {rate: 0.15}")
            .policy;
    const ClosedLoopResult trajectory(policy, tanks, MakeVector({8, 6}), 800);
    if (trajectory.control_outputs.front().action_status == ActionStatus::kOutsideData) continue;
    EXPECT_NEAR(trajectory.states.back()[1], 15, 0.2) << seed;
  }
}

}  // namespace
}  // namespace klplan::testing
