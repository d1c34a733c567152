// `forbidden` and `terminal` conditions: their geometry, their checks, and the policies under them.
#include <fmt/format.h>

#include "core/task/condition_checks.h"
#include "tests/support/fixtures.h"
#include "tests/support/random_values.h"

namespace klplan::testing {
namespace {

constexpr const char* kConstraintPlaneModel = R"(
dt: 0.05
state: [{name: x, min: -2, max: 2}, {name: y, min: -2, max: 2}]
action: [{name: a, min: -2, max: 2}, {name: b, min: -2, max: 2}]
)";

Condition ParseCondition(const std::string& text, const StateSpace& space) {
  return {GetValueOrThrow(Expression::Parse(text, space.GetNames())), space};
}

double ComputeSegmentDistance(const BoundedVector& from, const BoundedVector& to,
                              const BoundedVector& center) {
  const BoundedVector direction = to - from;
  const double fraction = std::clamp(
      (center - from).dot(direction) / std::max(direction.squaredNorm(), 1e-300), 0.0, 1.0);
  return (from + fraction * direction - center).norm();
}

TEST(Condition, SegmentIntersectionAndSignedDistanceMatchTheGeometryOfADisc) {
  const StateSpace space = ModelFixture(kConstraintPlaneModel).spaces.state;
  RandomValues random(1);
  int intersection_count = 0;
  for (int i = 0; i < 2000; ++i) {
    const BoundedVector center = random.SamplePoint(2, -1, 1);
    const double radius = random.SampleUniform(0.01, 0.5);
    const Condition disc = ParseCondition(
        fmt::format("hypot(x - ({}), y - ({})) < {}", center[0], center[1], radius), space);
    const BoundedVector from = random.SamplePoint(2, -2, 2);
    const BoundedVector to = random.SamplePoint(2, -2, 2);
    EXPECT_NEAR(disc.ComputeSignedDistance(from, MakeVector({0.1, 0.1}), 0),
                ((from - center).norm() - radius) / 0.1, 1e-9);
    const double clearance = ComputeSegmentDistance(from, to, center) - radius;
    // Within its resolution, the test may err only on the safe side.
    if (clearance > 0 && clearance < (to - from).norm() / 64) continue;
    ASSERT_EQ(disc.IntersectsSegment(from, to, MakeVector({0, 0}), {0, 0}), clearance < 0) << i;
    intersection_count += static_cast<int>(clearance < 0);
  }
  EXPECT_GT(intersection_count, 100);
}

TEST(Condition, ABoxAcrossTheWrapBoundaryCoversBothEndsAndNothingBetween) {
  const StateSpace space = ModelFixture(kPendulumModel).spaces.state;
  const StateBox box{MakeVector({3, 0}), MakeVector({3.4, 1})};
  EXPECT_TRUE(ParseCondition("theta < -3", space).MayHold(box, {0, 0}));
  EXPECT_FALSE(ParseCondition("abs(theta) < 2.8", space).MayHold(box, {0, 0}));
  EXPECT_TRUE(ParseCondition("abs(theta) > 2.8", space).AlwaysHolds(box, {0, 0}));
}

TEST(Condition, OneThatCanNeverHoldIsAnError) {
  const Spaces spaces = ModelFixture(kPendulumModel).spaces;
  const auto check = [&](const std::string& keys) {
    const auto spec = FromYaml<v1::TaskSpec>(kSwingUpTask + keys);
    return GetErrorMessage(CheckConditions(GetValueOrThrow(Task::Create(spec, spaces)), spaces));
  };
  for (const char* format :
       {"forbidden: [\"{}\"]", "success: \"{}\"", "terminal: [{{when: \"{}\"}}]"}) {
    for (const char* condition : {"theta > 3.5 && theta < 5", "2 < omega < 1", "omega^2 < -1",
                                  "cos(theta) > 1.5", "abs(theta - pi) < 0.2", "-4 < theta < -3"}) {
      EXPECT_THAT(check(fmt::format(fmt::runtime(format), condition)), HasSubstr("can never hold"))
          << format << " " << condition;
    }
    for (const char* condition : {"omega > 1000", "abs(wrap(theta - pi)) < 0.2", "theta > 3",
                                  "abs(theta) > 2.5", "3 < theta < 3.1416", "1 < omega < 1.001"}) {
      EXPECT_EQ(check(fmt::format(fmt::runtime(format), condition)), "no error") << condition;
    }
  }
}

// The cost pulls the state towards the boundary, so the policy rests at its margin.
TEST(Constraints, TheMarginToABoundaryFollowsTheNoise) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    RandomValues random(seed);
    const double deviation = random.SampleUniform(0.01, 0.06);
    const double boundary = random.SampleUniform(0.7, 1.1);
    Plant plant{1, 1, [](const BoundedVector& /*x*/, const BoundedVector& u) { return u; }};
    plant.sigma = deviation / std::sqrt(0.1);
    const std::string constraint =
        seed % 2 == 0 ? fmt::format("forbidden: [x > {}]", boundary)
                      : fmt::format("terminal: [{{when: x > {}, cost: 1000}}]", boundary);
    SCOPED_TRACE(constraint);
    const SolveResult result =
        ModelFixture(
            "dt: 0.1\nstate: [{name: x, min: -2, max: 2}]\naction: [{name: u, min: -2, max: 2}]")
            .AddSamples(plant, 3000)
            .Solve("cost: (x - 1.5)^2\ndiscounted: {rate: 0.2}\n" + constraint);
    const ClosedLoopResult trajectory(result.policy, plant, MakeVector({0}), 300);
    double mean = 0;
    for (const BoundedVector& state : trajectory.states) {
      ASSERT_LT(state[0], boundary);
      mean += state[0] / static_cast<double>(trajectory.states.size());
    }
    EXPECT_THAT((boundary - mean) / deviation, DoubleNear(5.5, 2));
  }
}

// The plant drifts slightly more than its logs show, away from the goal.
TEST(Constraints, APolicyDoesNotRestAtTheEdgeOfAGoal) {
  const auto make_slider = [](double drift) {
    return Plant{1, 1, [drift](const BoundedVector& /*x*/, const BoundedVector& u) {
                   return MakeVector({u[0] + drift});
                 }};
  };
  const Policy policy =
      ModelFixture(
          "dt: 0.1\nstate: [{name: x, min: -2, max: 2}]\naction: [{name: u, min: -1, max: 1}]")
          .AddSamples(make_slider(0), 100)
          .Solve("cost: 1 + 0.1*u^2\nfirst_exit: {}\nterminal: [{when: x > 1}]")
          .policy;
  for (const double gap : {0.0, 1e-5, 1e-3, 0.025, 0.05}) {
    EXPECT_NEAR(
        ClosedLoopResult(policy, make_slider(-0.003), MakeVector({1 - gap}), 5).elapsed_seconds,
        0.1, 1e-9)
        << gap;
  }
}

TEST(Constraints, NoStepCrossesABandThinnerThanAStepOrACell) {
  const Plant plant = MakePlant("double-integrator");
  const ModelFixture fixture =
      ModelFixture(
          "dt: 0.05\nstate: [{name: x, min: -3, max: 3}, {name: v, min: -3, max: 3}]\n"
          "action: [{name: u, min: -2, max: 2}]")
          .AddSamples(plant, 200);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    RandomValues random(seed);
    const double center = random.SampleUniform(0.5, 0.9);
    const SolveResult result =
        fixture.Solve(fmt::format("cost: x^2 + 0.1*v^2 + 0.1*u^2\ndiscounted: {{rate: "
                                  "0.2}}\nforbidden: [\"abs(x - {}) < {}\"]\n"
                                  "solver: {{cells: [96, 64]}}",
                                  center, std::pow(10.0, -1.5 - static_cast<double>(seed))));
    const ClosedLoopResult trajectory(result.policy, plant, MakeVector({2, 0}), 20);
    for (const BoundedVector& state : trajectory.states) ASSERT_GT(state[0], center) << seed;
    EXPECT_LT(trajectory.states.back()[0], center + 0.1) << seed;
  }
}

TEST(Constraints, TheRegulatorStaysOutOfASmallObstacleNearTheGoal) {
  const Plant plane{2, 2, [](const BoundedVector& /*x*/, const BoundedVector& u) { return u; }};
  const ModelFixture fixture = ModelFixture(kConstraintPlaneModel).AddSamples(plane, 100);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    RandomValues random(seed);
    const double bearing = random.SampleUniform(-kPi, kPi);
    const BoundedVector center =
        random.SampleUniform(0.4, 1) * MakeVector({std::cos(bearing), std::sin(bearing)});
    const SolveResult result = fixture.Solve(
        fmt::format("cost: x^2 + y^2 + a^2 + b^2\ndiscounted: {{rate: 0.2}}\nsolver: {{cells: [80, "
                    "80]}}\nforbidden: [\"hypot(x - ({}), y - ({})) < 0.1\"]",
                    center[0], center[1]));
    ASSERT_TRUE(result.policy.regulator) << seed;
    const ClosedLoopResult trajectory(result.policy, plane, 1.6 * center, 12);
    for (size_t i = 1; i < trajectory.states.size(); ++i)
      ASSERT_GT(ComputeSegmentDistance(trajectory.states[i - 1], trajectory.states[i], center),
                0.1);
    EXPECT_LT(trajectory.states.back().norm(), 0.01) << seed;
  }
}

}  // namespace
}  // namespace klplan::testing
