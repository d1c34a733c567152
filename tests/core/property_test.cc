// What must hold for any spaces and any plant, tried on seeded random ones.
#include "core/policy/format.h"
#include "tests/support/fixtures.h"
#include "tests/support/random_values.h"

namespace klplan::testing {
namespace {

std::string SampleRange(RandomValues& random) {
  const double width = random.SampleScale();
  const double min = width * random.SampleUniform(-2, 1);
  return fmt::format("min: {}, max: {}", min, min + width);
}

TEST(Properties, WrappingDifferencesAndNearestActionsHoldInAnySpace) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    RandomValues random(seed);
    const std::string action =
        random.SampleBoolean()
            ? SampleRange(random)
            : fmt::format("values: [{}, 0, {}]", random.SampleScale(), -random.SampleScale());
    const Spaces spaces =
        ModelFixture(
            fmt::format(
                "dt: 1\nstate: [{{name: x, periodic: true, {}}}]\naction: [{{name: u, {}}}]",
                SampleRange(random), action))
            .spaces;
    const StateAxis& axis = spaces.state.axes[0];
    const ActionAxis& allowed = spaces.action.axes[0];
    for (int trial = 0; trial < 100; ++trial) {
      const double from = axis.width() * random.SampleUniform(-50, 50);
      // A whole number of turns from an end is the hardest case for rounding.
      const double to = random.SampleBoolean()
                            ? axis.min + std::round(random.SampleUniform(-9, 9)) * axis.width()
                            : axis.width() * random.SampleUniform(-50, 50);
      const double wrapped = axis.Wrap(to);
      ASSERT_TRUE(wrapped >= axis.min && wrapped < axis.max + 1e-12 * axis.width());
      ASSERT_EQ(axis.Wrap(wrapped), wrapped);
      ASSERT_NEAR(std::remainder(wrapped - to, axis.width()), 0, 1e-12 * axis.width());
      ASSERT_NEAR(axis.ComputeDifference(from, to), std::remainder(to - from, axis.width()),
                  1e-12 * axis.width());

      const double requested = random.SampleScale() * random.SampleUniform(-2, 2);
      const double nearest = allowed.Project(requested);
      ASSERT_TRUE(allowed.continuous() ? nearest >= allowed.min && nearest <= allowed.max
                                       : std::ranges::count(allowed.values, nearest) == 1);
      ASSERT_LE(std::abs(nearest - requested),
                std::abs(allowed.Project(random.SampleScale() * random.SampleUniform(-2, 2)) -
                         requested));
    }
  }
}

// x' = a x + b u, in any units. The Riccati equation is then a scalar one.
TEST(Properties, AnyLinearPlantInAnyUnitsGetsItsOptimalFeedbackAndKeepsItsLimits) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    RandomValues random(seed);
    const double length = random.SampleScale();
    const double force = random.SampleScale();
    const double dt = random.SampleScale();
    const double a = random.SampleUniform(0.9, 1.03);
    const double b =
        random.SampleUniform(0.1, 0.3) * length / force * (random.SampleBoolean() ? 1 : -1);
    const double q = random.SampleScale() / (length * length);
    const double r = q * std::pow(length / force, 2) * random.SampleUniform(1, 5);
    const double discount = random.SampleUniform(0.9, 0.995);
    ModelFixture fixture(
        fmt::format("dt: {0}\nstate: [{{name: x, min: -{1}, max: {1}}}]\naction: [{{name: u, min: "
                    "-{2}, max: {2}}}]",
                    dt, length, force));
    for (int i = 0; i < 40; ++i) {
      const double x = length * random.SampleUniform(-1, 1);
      const double u = force * random.SampleUniform(-1, 1);
      fixture.transitions.Add(MakeVector({x}), MakeVector({u}), MakeVector({a * x + b * u}));
    }
    const Policy policy = GetValueOrThrow(FromProto(ToProto(
        fixture
            .Solve(fmt::format("cost: {}*x^2 + {}*u^2\ndiscounted: {{factor: {}}}", q, r, discount))
            .policy)));

    double p = 0;
    double gain = 0;
    for (int step = 0; step < 5000; ++step) {
      gain = discount * a * b * p / (r * dt + discount * b * b * p);
      p = q * dt + discount * a * p * (a - b * gain);
    }
    Controller controller(policy);
    for (const double x : {-0.6 * length, 0.05 * length, 0.5 * length}) {
      const ControlOutput control_output = controller.ComputeAction(MakeVector({x}));
      EXPECT_NEAR(control_output.action[0], -gain * x, 0.01 * force);
      EXPECT_NEAR(control_output.cost_to_go, p * x * x, 0.01 * p * length * length);
    }
    for (const double x : {-1e300, 7 * length, 1e-300})
      EXPECT_LE(std::abs(controller.ComputeAction(MakeVector({x})).action[0]), force);
  }
}

}  // namespace
}  // namespace klplan::testing
