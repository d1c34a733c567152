// The planner against answers that are known without it.
#include <Eigen/LU>
#include <fmt/format.h>

#include "core/base/statistics.h"
#include "core/policy/format.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

// x' = a x + b u, at a cost of x' q x + u' r u a step.
struct LinearQuadratic {
  // Iterates the Riccati recursion to its fixed point.
  LinearQuadratic& Solve(double discount) {
    p = q;
    for (int i = 0; i < 5000; ++i) {
      gain = -(r + discount * b.transpose() * p * b).inverse() * discount * b.transpose() * p * a;
      p = q + discount * a.transpose() * p * (a + b * gain);
    }
    return *this;
  }

  Matrix a, b, q, r;
  Matrix p{};
  Matrix gain{};
};

// Each point comes with a draw of the noise and its negative, so that the mean is fitted exactly.
void SampleLinear(const Matrix& a, const Matrix& b, const Vector& deviations,
                  ModelFixture& fixture) {
  constexpr int kPairs = 5000;
  const Spaces& spaces = fixture.spaces;
  std::mt19937_64 random(5);
  std::normal_distribution<double> normal;
  Matrix noise = Matrix::NullaryExpr(a.rows(), kPairs, [&] { return normal(random); });
  for (Index i = 0; i < noise.rows(); ++i) {
    noise.row(i) *= deviations[i] * std::sqrt(kPairs) / noise.row(i).norm();
  }
  for (int i = 0; i < kPairs; ++i) {
    const BoundedVector unit_coordinates =
        GetLowDiscrepancyPoint(i, spaces.state.size() + spaces.action.size());
    const BoundedVector state = spaces.state.MapFromUnitCube(unit_coordinates);
    BoundedVector action = 2 * unit_coordinates.tail(spaces.action.size()).array() - 1;
    if (!spaces.action.axes[0].drives.empty()) action.setZero();
    for (const double sign : {1, -1}) {
      fixture.transitions.Add(state, action, a * state + b * action + sign * noise.col(i));
    }
  }
}

// The worst errors of the lattice itself, without the regulator, in the middle of the ranges.
struct LatticeErrors {
  LatticeErrors(Policy policy, const LinearQuadratic& exact) {
    policy.regulator.reset();
    Controller controller(policy);
    const BoundedVector origin = BoundedVector::Zero(exact.a.rows());
    for (int i = 0; i < 24; ++i) {
      const BoundedVector state = MakeVector({std::cos(i), std::sin(i)});
      const double value_range =
          policy.value_function->Evaluate(state) - policy.value_function->Evaluate(origin);
      value = std::max(value, std::abs(value_range / state.dot(exact.p * state) - 1));
      action =
          std::max(action, (controller.ComputeAction(state).action - exact.gain * state).norm() /
                               exact.gain.norm());
    }
  }

  double value = 0;
  double action = 0;
};

constexpr double kSpringDt = 0.02;
constexpr const char* kSpringModel = R"(
dt: 0.02
state: [{name: x, min: -3, max: 3}, {name: v, min: -4, max: 4}]
action: [{name: u, min: -15, max: 15}]
)";
constexpr const char* kSpringCost = "cost: x^2 + 0.5*v^2 + 0.25*u^2\n";

// Open-loop unstable.
LinearQuadratic MakeSpringSystem() {
  return {Matrix{{1, kSpringDt}, {0.5 * kSpringDt, 1}}, Matrix{{0}, {kSpringDt}},
          kSpringDt * Matrix{{1, 0}, {0, 0.5}}, kSpringDt * Matrix{{0.25}}};
}

ModelFixture MakeSpringFixture(double deviation) {
  ModelFixture fixture(kSpringModel);
  SampleLinear(MakeSpringSystem().a, MakeSpringSystem().b, Vector{{0, deviation}}, fixture);
  return fixture;
}

TEST(Riccati, TheErrorFallsAsTheLatticeIsRefined) {
  const ModelFixture fixture = MakeSpringFixture(0);
  const LinearQuadratic exact = MakeSpringSystem().Solve(std::exp(-0.3 * kSpringDt));
  double previous_errors = 1;
  for (const int cells : {6, 12, 24, 48, 96}) {
    const SolveResult solve_result = fixture.Solve(fmt::format(
        "{0}discounted: {{rate: 0.3}}\nsolver: {{cells: [{1}, {1}]}}", kSpringCost, cells));
    const LatticeErrors errors(solve_result.policy, exact);
    EXPECT_LT(errors.value, previous_errors) << cells;
    previous_errors = errors.value;
  }
  EXPECT_LT(previous_errors, 0.0005);
}

TEST(Riccati, DiscountedCostAndActionMatchWithDefaultSettings) {
  const double discount = std::exp(-0.3 * kSpringDt);
  const LinearQuadratic exact = MakeSpringSystem().Solve(discount);
  const SolveResult solve_result =
      MakeSpringFixture(0.05).Solve(kSpringCost + std::string("discounted: {rate: 0.3}"));
  const LatticeErrors errors(solve_result.policy, exact);
  EXPECT_LT(errors.value, 0.005);
  EXPECT_LT(errors.action, 0.01);
  const BoundedVector state = MakeVector({0.4, -0.7});
  const double noise_cost = discount / (1 - discount) * exact.p(1, 1) * 0.05 * 0.05;
  const ControlOutput control_output = Controller(solve_result.policy).ComputeAction(state);
  EXPECT_NEAR(control_output.cost_to_go / (state.dot(exact.p * state) + noise_cost), 1, 0.02);
  EXPECT_NEAR(control_output.action[0], (exact.gain * state)[0], 0.005);
}

TEST(Riccati, AverageCostMatchesWhetherTheNoiseSpansCellsOrNot) {
  const LinearQuadratic exact = MakeSpringSystem().Solve(1);
  for (const double deviation : {0.1, 0.002}) {
    const SolveResult solve_result =
        MakeSpringFixture(deviation).Solve(kSpringCost + std::string("average: {}"));
    EXPECT_NEAR(
        solve_result.report.average_cost() * kSpringDt / (exact.p(1, 1) * deviation * deviation), 1,
        0.03);
    EXPECT_LT(LatticeErrors(solve_result.policy, exact).action, 0.01);
  }
}

TEST(Riccati, TwoCoupledActionsMatch) {
  ModelFixture fixture(R"(
dt: 0.05
state: [{name: x, min: -3, max: 3}, {name: y, min: -3, max: 3}]
action: [{name: a, min: -6, max: 6}, {name: b, min: -5, max: 8}]
)");
  LinearQuadratic exact{Matrix{{1.01, 0.05}, {-0.03, 1}}, 0.05 * Matrix{{1, 0.5}, {-0.3, 1}},
                        0.05 * Matrix{{2, 0}, {0, 1}}, 0.05 * Matrix{{1, 0.1}, {0.1, 0.5}}};
  SampleLinear(exact.a, exact.b, Vector::Zero(2), fixture);
  const SolveResult solve_result =
      fixture.Solve("cost: 2*x^2 + y^2 + a^2 + 0.2*a*b + 0.5*b^2\ndiscounted: {factor: 0.99}");
  const LatticeErrors errors(solve_result.policy, exact.Solve(0.99));
  EXPECT_LT(errors.value, 0.03);
  EXPECT_LT(errors.action, 0.03);
}

TEST(Riccati, AFiniteHorizonWithATimeVaryingCostMatches) {
  const SolveResult solve_result = MakeSpringFixture(0).Solve(
      "cost: t*x^2 + 0.25*u^2\nfinal_cost: 2*x^2 + v^2\nfinite_horizon: {seconds: 1.5}");
  const Policy policy = GetValueOrThrow(FromProto(ToProto(solve_result.policy)));
  Controller controller(policy);
  const LinearQuadratic spring = MakeSpringSystem();
  Matrix p{{2, 0}, {0, 1}};
  const BoundedVector state = MakeVector({0.8, -0.3});
  for (int step = 74; step >= 0; --step) {
    const Matrix gain = -(spring.r + spring.b.transpose() * p * spring.b).inverse() *
                        spring.b.transpose() * p * spring.a;
    p = Matrix{{step * kSpringDt * kSpringDt, 0}, {0, 0}} +
        spring.a.transpose() * p * (spring.a + spring.b * gain);
    const ControlOutput control_output =
        GetValueOrThrow(controller.EvaluateQuery({state[0], state[1]}, {}, step * kSpringDt));
    ASSERT_NEAR(control_output.cost_to_go / state.dot(p * state), 1, 0.01) << step;
    ASSERT_NEAR(control_output.action[0], (gain * state)[0], 0.02) << step;
  }
  EXPECT_EQ(GetValueOrThrow(controller.EvaluateQuery({1, 1}, {}, 1.5)).action_status,
            ActionStatus::kPastHorizon);
  EXPECT_THAT(GetErrorMessage(controller.EvaluateQuery({1, 1}, {})), HasSubstr("needs the time"));
}

// dx = (-x + u) dt + sigma dW, sampled exactly.
constexpr double kSigma = 0.5;

ModelFixture MakeDiffusionFixture(double dt, bool passive) {
  ModelFixture fixture(
      fmt::format("dt: {}\nstate: [{{name: x, min: -4, max: 4}}]\naction: [{{name: u, {}}}]", dt,
                  passive ? "drives: {x: 1}" : "min: -9, max: 9"));
  const double decay = std::exp(-dt);
  SampleLinear(Matrix{{decay}}, Matrix{{1 - decay}},
               Vector{{kSigma * std::sqrt((1 - decay * decay) / 2)}}, fixture);
  return fixture;
}

// With the cost 6 x^2 + 2 u^2, whose second term is the KL cost, the Hamilton-Jacobi-Bellman
// equation has the solution p x^2 + sigma^2 p / rate.
double ComputeHjbCurvature(double rate) {
  return -(2 + rate) + std::sqrt((2 + rate) * (2 + rate) + 12);
}

template <typename Measure>
void ExpectConvergenceInDt(double exact, const Measure& measure) {
  double previous_errors = 1;
  for (const double dt : {0.16, 0.04, 0.01}) {
    const double error = std::abs(measure(dt) / exact - 1);
    EXPECT_LT(error, previous_errors / 2) << dt;
    previous_errors = error;
  }
  EXPECT_LT(previous_errors, 0.05);
}

TEST(Lemmas, TheCostToGoConvergesAsDtShrinks) {
  ExpectConvergenceInDt(ComputeHjbCurvature(0.5) * (1 + kSigma * kSigma / 0.5), [](double dt) {
    return MakeDiffusionFixture(dt, false)
        .Solve("cost: 6*x^2 + 2*u^2\ndiscounted: {rate: 0.5}")
        .policy.value_function->Evaluate(MakeVector({1}));
  });
}

TEST(Lemmas, TheKlCostToGoConvergesAsDtShrinks) {
  ExpectConvergenceInDt(ComputeHjbCurvature(0.5) * (1 + kSigma * kSigma / 0.5), [](double dt) {
    return MakeDiffusionFixture(dt, true)
        .Solve("cost: 6*x^2\nkl_control_cost: true\ndiscounted: {rate: 0.5}")
        .policy.value_function->Evaluate(MakeVector({1}));
  });
}

TEST(Lemmas, TheErgodicDesirabilityConvergesAsDtShrinks) {
  ExpectConvergenceInDt(ComputeHjbCurvature(0), [](double dt) {
    const SolveResult solve_result =
        MakeDiffusionFixture(dt, true).Solve("cost: 6*x^2\nkl_control_cost: true\naverage: {}");
    return solve_result.policy.value_function->Evaluate(MakeVector({1})) -
           solve_result.policy.value_function->Evaluate(MakeVector({0}));
  });
}

// Equation 5.18 on the true Gaussian law: z = exp(-q dt) P z / eigenvalue.
TEST(Ergodic, MatchesThePowerIterationOfTheLinearEquation) {
  constexpr double kDt = 0.01;
  const Vector grid = Vector::LinSpaced(301, -3, 3);
  Matrix step = Matrix::NullaryExpr(grid.size(), grid.size(), [&](Index from, Index to) {
    return std::exp(-std::pow(grid[to] - grid[from] * (1 - kDt), 2) / (2 * kSigma * kSigma * kDt));
  });
  const Vector costs = 3 * (1 - (2 * grid.array() - 1).cos());
  const Vector row_factors = (-kDt * costs).array().exp() / step.rowwise().sum().array();
  step = row_factors.asDiagonal() * step;
  Vector z = Vector::Ones(grid.size());
  for (int i = 0; i < 3000; ++i) z = step * z.normalized();

  const SolveResult solve_result = MakeDiffusionFixture(kDt, true).Solve(
      "cost: 3*(1 - cos(2*x - 1))\nkl_control_cost: true\naverage: {}");
  EXPECT_NEAR(solve_result.report.average_cost() / (-std::log(z.norm()) / kDt), 1, 0.04);
  const double value_range = solve_result.policy.value_function->Evaluate(MakeVector({grid[110]})) -
                             solve_result.policy.value_function->Evaluate(MakeVector({grid[175]}));
  EXPECT_NEAR(value_range / std::log(z[175] / z[110]), 1, 0.03);
}

// From rest at x, full thrust and then full braking reach the origin in 2 sqrt(x). Entering a box
// around it, a little sooner, takes 2 sqrt(x - box + box^2 / 2) - box.
TEST(FirstExit, MatchesTheMinimumTimeDoubleIntegrator) {
  const Plant plant = MakePlant("double-integrator");
  const SolveResult solve_result =
      ModelFixture(R"(
dt: 0.02
state: [{name: x, min: -2, max: 2}, {name: v, min: -2, max: 2}]
action: [{name: u, values: [-1, 0, 1]}]
)")
          .AddSamples(plant, 100)
          .Solve("cost: 1\nfirst_exit: {}\nterminal: [{when: abs(x) < 0.1 && abs(v) < 0.1}]");
  for (const double start : {0.5, 1.0, 1.5}) {
    const double exact = 2 * std::sqrt(start - 0.1 + 0.005) - 0.1;
    EXPECT_NEAR(solve_result.policy.value_function->Evaluate(MakeVector({start, 0})), exact, 0.05);
    EXPECT_NEAR(
        ClosedLoopResult(solve_result.policy, plant, MakeVector({start, 0}), 10).elapsed_seconds,
        exact, 0.05);
  }
}

}  // namespace
}  // namespace klplan::testing
