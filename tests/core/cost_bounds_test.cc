// The lower bounds that a task's costs imply, and the test of a policy's values against them.
#include "core/task/cost_bounds.h"

#include "core/policy/lattice_value_function.h"
#include "core/policy/value_bound.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

constexpr const char* kBoundedMassModel = R"(
dt: 0.1
state: [{name: x, min: -2, max: 3}, {name: v, min: -1, max: 1}]
action: [{name: u, min: -4, max: 5}, {name: w, drives: {v: 1}}]
)";

std::shared_ptr<Problem> MakeBoundedMassProblem(const std::string& task_yaml) {
  auto problem = std::make_shared<Problem>();
  problem->spaces = GetValueOrThrow(Spaces::Create(FromYaml<v1::ModelSpec>(kBoundedMassModel)));
  problem->task = GetValueOrThrow(Task::Create(FromYaml<v1::TaskSpec>(task_yaml), problem->spaces));
  return problem;
}

TEST(CostBounds, TheRunningBoundIsJustBelowTheMinimumOfGeneratedCosts) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int i = 0; i < 50; ++i) {
    // (x - goal)^2 + offset, expanded so that a single enclosure is loose.
    const double goal = uniform(random);
    const double offset = 10 * uniform(random);
    const auto problem = MakeBoundedMassProblem(
        fmt::format("{{cost: 'x^2 - 2*{0}*x + ({0})^2 + {1}', average: {{}}}}", goal, offset));
    const double bound = ComputeRunningCostLowerBound(problem->task, problem->spaces);
    EXPECT_LE(bound, offset + 1e-12);
    EXPECT_GT(bound, offset - 0.01);
  }
}

TEST(CostBounds, TheValueBoundFollowsTheCriterion) {
  const std::vector<std::pair<std::string, double>> cases = {
      {"cost: x^2 + 0.5*u*u + 0.5*w*w, discounted: {rate: 1}", 0},
      {"cost: x, discounted: {factor: 0.9}", -2},
      {"cost: w, discounted: {factor: 0.9}", -HUGE_VAL},
      {"cost: 5, discounted: {factor: 0.9}, terminal: [{when: x > 1, cost: 2}]", 2},
      {"cost: 5, discounted: {factor: 0.9}, terminal: [{when: x > 1, cost: 9}]", 5},
      {"cost: 1, first_exit: {}, terminal: [{when: x > 1, cost: 7}, {when: v > 1, cost: 3}]", 3},
      {"cost: u^2, first_exit: {}, terminal: [{when: x > 1, cost: 7}]", 0},
      {"cost: 1, first_exit: {}, terminal: [{when: x > 1, cost: x}]", 1},
      {"cost: 1, first_exit: {}, terminal: [{when: x > 1, cost: -x}]", -HUGE_VAL},
      {"cost: u, first_exit: {}, terminal: [{when: x > 1}]", -HUGE_VAL},
      {"cost: -t, finite_horizon: {seconds: 2}, final_cost: v", -5},
      {"cost: 3, finite_horizon: {seconds: 2}, final_cost: 1 + v^2", 1},
      {"cost: (x - 9)^2, final_cost: (v - 9)^2, finite_horizon: {seconds: 2}, method: riccati", 0},
      {"cost: 0, discounted: {rate: 1}, method: inverse", -HUGE_VAL},
      {"cost: x - 100, average: {}", 0}};
  for (const auto& [task_yaml, expected] : cases) {
    const auto problem = MakeBoundedMassProblem("{" + task_yaml + "}");
    EXPECT_THAT(ComputeValueLowerBound(problem->task, problem->spaces), DoubleNear(expected, 1e-9))
        << task_yaml;
  }
}

TEST(ValueBound, AViolationDoesNotDependOnScaleOffsetOrPenalties) {
  for (const auto& [scale, offset] : {std::pair{1.0, 0.0}, {1e-8, 0}, {1e8, 0}, {1, -300}}) {
    const auto problem = MakeBoundedMassProblem(
        fmt::format("{{cost: {}*x^2 + {}, discounted: {{factor: 0.9}}}}", scale, offset));
    const auto find_violation = [&](double min_value) {
      const Lattice lattice(problem->spaces.state, {8, 8});
      Vector values = Vector::Ones(lattice.size());
      values.head(10).setConstant(1e6);
      values[40] = min_value;
      Policy policy;
      policy.problem = problem;
      policy.value_function =
          std::make_shared<LatticeValueFunction>(lattice, scale * values.array() + offset, 0);
      return FindValueBoundViolation(policy).value_or("none");
    };
    EXPECT_EQ(find_violation(0), "none");
    EXPECT_EQ(find_violation(-1e-3), "none");
    EXPECT_THAT(find_violation(-0.2), HasSubstr("below the lower bound"));
    EXPECT_THAT(find_violation(std::nan("")), HasSubstr("NaN"));
  }
}

TEST(ValueBound, AFittedFunctionMayOvershootNearATerminalRegion) {
  const auto find_violation = [](const std::string& method, Index negative_count) {
    Policy policy;
    policy.problem = MakeBoundedMassProblem(
        "{cost: 1, first_exit: {}, terminal: [{when: x < -1.1}], method: '" + method + "'}");
    const Lattice lattice(policy.problem->spaces.state, {10, 10});
    Vector values = Vector::Ones(lattice.size());
    values.head(negative_count).setConstant(-1);  // The first 22 points are terminal.
    policy.value_function = std::make_shared<LatticeValueFunction>(lattice, values, 0);
    return FindValueBoundViolation(policy).has_value();
  };
  EXPECT_FALSE(find_violation("", 22));
  EXPECT_TRUE(find_violation("", 25));
  EXPECT_FALSE(find_violation("bases", 25));
  EXPECT_TRUE(find_violation("bases", 40));
}

}  // namespace
}  // namespace klplan::testing
