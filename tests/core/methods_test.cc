// The alternatives to the lattice, on continuous models.
#include <Eigen/LU>

#include "core/methods/compose.h"
#include "core/methods/forecast.h"
#include "core/methods/inverse.h"
#include "core/policy/format.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

// dx = rate(x) dt + u dt + sigma dw.
Plant MakeLinePlant(double sigma, const std::function<double(double)>& rate) {
  return {1, 1,
          [rate](const BoundedVector& x, const BoundedVector& u) {
            return MakeVector({rate(x[0]) + u[0]});
          },
          sigma};
}

ModelFixture MakeLineFixture(const Plant& plant, double dt = 0.02, int count = 20'000) {
  return ModelFixture(fmt::format("dt: {}\nstate: [{{name: x, min: -3, max: 3}}]\naction: [{{name: "
                                  "u, drives: {{x: 1}}}}]",
                                  dt))
      .AddSamples(plant, count);
}

double ComputeMeanCost(const Policy& policy, const Plant& plant, const BoundedVector& start,
                       double seconds) {
  double sum = 0;
  for (uint64_t seed = 0; seed < 200; ++seed)
    sum += ClosedLoopResult(policy, plant, start, seconds, seed).cost;
  return sum / 200;
}

void ExpectEqualAfterRoundTrip(const Policy& policy, const BoundedVector& state, int step = 0) {
  const Policy stored = GetValueOrThrow(FromProto(ToProto(policy)));
  EXPECT_EQ(Controller(stored).ComputeAction(state, step).action,
            Controller(policy).ComputeAction(state, step).action);
}

void ExpectBasesNearTheLattice(const ModelFixture& fixture, const Plant& plant,
                               const std::string& task, double seconds) {
  const Policy bases = fixture.Solve(task + "method: bases").policy;
  const Policy lattice = fixture.Solve(task + "solver: {cells: [200, 200]}").policy;
  const double ratio = ComputeMeanCost(bases, plant, MakeVector({0, 0}), seconds) /
                       ComputeMeanCost(lattice, plant, MakeVector({0, 0}), seconds);
  fmt::print("Bases cost {:.4f} of the lattice's, in {} bytes.\n", ratio,
             ToProto(bases).ByteSizeLong());
  EXPECT_LT(ratio, 1.05);
  EXPECT_LT(ToProto(bases).ByteSizeLong(), 8000);
  ExpectEqualAfterRoundTrip(bases, MakeVector({1, 2}));
}

TEST(Bases, FortyMatchFortyThousandStatesOnTheInvertedPendulum) {
  const Plant plant = MakePlant("pendulum", 2);
  ExpectBasesNearTheLattice(
      ModelFixture("dt: 0.02\nstate: [{name: theta, periodic: true}, {name: omega, min: -9, max: "
                   "9}]\naction: [{name: torque, drives: {omega: 1}}]")
          .AddSamples(plant, 5000),
      plant, "cost: 0.05*omega^2 + 3*(1 + cos(theta))\naverage: {}\nkl_control_cost: true\n", 15);
}

TEST(Bases, FortyMatchFortyThousandStatesOnTheCarOnAHill) {
  const Plant plant = MakePlant("hill-car", 1);
  ExpectBasesNearTheLattice(
      ModelFixture("dt: 0.05\nstate: [{name: x, min: -3, max: 3}, {name: v, "
                   "min: -7, max: 7}]\naction: [{name: push, drives: {v: 1}}]")
          .AddSamples(plant, 3000),
      plant,
      "cost: 3\nfirst_exit: {}\nkl_control_cost: true\nterminal: [{when: "
      "'abs(x - 2.4) < 0.4 && abs(v) < 1'}]\n",
      60);
}

TEST(Bases, TheDefaultCountSuitsAnyNumberOfStates) {
  std::string model = "dt: 0.1\naction: [{name: u, min: -1, max: 1}]\nstate:\n";
  for (int i = 0; i < kMaxStates; ++i) model += fmt::format("  - {{name: x{}}}\n", i);
  const auto get_error = [&](const std::string& more) {
    return GetErrorMessage(CheckSolvable(
        ModelFixture(model).spaces,
        FromYaml<v1::TaskSpec>("cost: u^2\naverage: {}\nmethod: bases\n" + more), kMaxMemoryBytes));
  };
  EXPECT_EQ(get_error(""), "no error");
  EXPECT_THAT(get_error("bases: {count: 40}"), HasSubstr("from 2 to 16"));
}

TEST(Samples, SolveTheHillCarTask) {
  const Plant plant = MakePlant("hill-car", 0.3);
  const ModelFixture fixture = ModelFixture(
                                   "dt: 0.05\nstate: [{name: x, min: -3, max: 3}, {name: v, min: "
                                   "-7, max: 7}]\naction: [{name: push, min: -2, max: 2}]")
                                   .AddSamples(plant, 1000);
  const Policy policy =
      fixture
          .Solve(
              "cost: 1 + 0.1*push^2\nfirst_exit: {}\nterminal: [{when: x > 2.5}]\nmethod: samples")
          .policy;
  EXPECT_LT(ClosedLoopResult(policy, plant, MakeVector({0, 0}), 60).elapsed_seconds, 15);
  ExpectEqualAfterRoundTrip(policy, MakeVector({1, 2}));
}

TEST(Samples, RespectTheMemoryLimit) {
  const ModelFixture line =
      MakeLineFixture(MakeLinePlant(0.5, [](double x) { return -x; }), 0.02, 500);
  const auto task = FromYaml<v1::TaskSpec>("cost: x^2 + u^2\naverage: {}\nmethod: samples");
  EXPECT_THAT(GetErrorMessage(SolveTask(line.model, task, line.FitModel(), 1000, Progress())),
              HasSubstr("--solve-memory-mb"));
}

TEST(Methods, RejectUnsupportedTasks) {
  const ModelFixture line =
      MakeLineFixture(MakeLinePlant(0.5, [](double x) { return -x * x * x; }), 0.02, 2000);
  const std::string horizon = "finite_horizon: {seconds: 1}\n";
  for (const auto& [task, cause] : std::vector<std::pair<std::string, std::string>>{
           {horizon + "method: simplex", "samples, bases, riccati"},
           {horizon + "method: samples", "no finite horizon"},
           {horizon + "method: riccati", "not linear"},
           {"average: {}\nmethod: riccati", "needs a finite horizon"},
           {"average: {}\nmethod: bases\nbases: {count: 5000}", "from 2 to 200"},
           {"average: {}\nbases: {count: 5}", "needs `method: bases`"},
           {"average: {}\nmethod: samples\nsolver: {cells: 8}", "for lattices"},
           {"average: {}\nmethod: inverse", "no `cost`"}}) {
    EXPECT_THAT(GetErrorMessage(line.TrySolve("cost: x^2 + u^2\n" + task)), HasSubstr(cause));
  }
  const ModelFixture linear =
      MakeLineFixture(MakeLinePlant(0, [](double x) { return -x; }), 0.02, 100);
  EXPECT_THAT(GetErrorMessage(linear.TrySolve(horizon + "method: riccati\ncost: x^4 + u^2")),
              HasSubstr("quadratic in the states"));
  EXPECT_THAT(
      GetErrorMessage(linear.TrySolve(horizon + "method: riccati\ncost: u^2\nfinal_cost: abs(x)")),
      HasSubstr("quadratic final_cost"));
}

// Eight integrators in a row, which no lattice could hold.
TEST(Primitives, TheRiccatiMethodMatchesTheTextbookRecursionInEightStates) {
  constexpr int kStates = 8;
  constexpr double kDt = 0.1;
  Matrix a = Matrix::Identity(kStates, kStates);
  a.diagonal(1).setConstant(kDt);
  const Vector b = kDt * Vector::Unit(kStates, kStates - 1);
  std::string model = "dt: 0.1\naction: [{name: u, min: -50, max: 50}]\nstate:\n";
  std::string squares = "0";
  for (int i = 0; i < kStates; ++i) {
    model += fmt::format("  - {{name: x{}, min: -{}, max: 4}}\n", i, 2 + i);
    squares += fmt::format(" + x{}^2", i);
  }
  ModelFixture fixture(model);
  SampleTransitions(
      {kStates, 1,
       [](const BoundedVector& x, const BoundedVector&) { return BoundedVector::Zero(x.size()); }},
      fixture.spaces, {.count = 200},
      [&](const BoundedVector& x, const BoundedVector& u, const BoundedVector&) {
        fixture.transitions.Add(x, u, a * x + b * u[0]);
      });
  const SolveResult solve_result = fixture.Solve(fmt::format(
      "cost: (1 + t)*({0}) + u^2\nfinal_cost: {0}\nfinite_horizon: {{seconds: 2}}\nmethod: riccati",
      squares));

  Controller controller(solve_result.policy);
  const BoundedVector state = Vector::LinSpaced(kStates, -0.5, 1);
  Matrix p = Matrix::Identity(kStates, kStates);
  for (int step = 19; step >= 0; --step) {
    const Eigen::RowVectorXd gain = b.transpose() * p * a / (kDt + b.dot(p * b));
    p = (1 + step * kDt) * kDt * Matrix::Identity(kStates, kStates) +
        a.transpose() * p * (a - b * gain);
    const ControlOutput control_output = controller.ComputeAction(state, step);
    EXPECT_NEAR(control_output.action[0], -gain.dot(state), 1e-3);
    EXPECT_NEAR(control_output.cost_to_go / state.dot(p * state), 1, 1e-4);
  }
  ExpectEqualAfterRoundTrip(solve_result.policy, state, 7);
}

// For Brownian motion with no running cost, z is the Gaussian convolution of the final z.
TEST(Primitives, AMixOfThemSolvesATaskWithTwoGoals) {
  const ModelFixture line =
      MakeLineFixture(MakeLinePlant(1, [](double) { return 0; }), 0.01, 200'000);
  const auto solve_for_goal = [&](double goal) {
    return line
        .Solve(fmt::format("cost: 0\nkl_control_cost: true\nkl_noise: 1\nfinal_cost: 2*(x - "
                           "{})^2\nfinite_horizon: {{seconds: 1}}\nmethod: riccati",
                           goal))
        .policy;
  };
  const Policy mixed =
      GetValueOrThrow(
          ComposePolicies({{solve_for_goal(-1.5), 0.3}, {solve_for_goal(1.5), 0.7}}, Progress()))
          .policy;
  const auto exact = [](double x, double t) {
    const double spread = 1 + 4 * (1 - t);
    return -std::log((0.3 * std::exp(-2 * std::pow(x + 1.5, 2) / spread) +
                      0.7 * std::exp(-2 * std::pow(x - 1.5, 2) / spread)) /
                     std::sqrt(spread));
  };
  Controller controller(mixed);
  for (const double t : {0.0, 0.6}) {
    for (const double x : {-2.0, -0.6, 0.0, 1.0}) {
      const ControlOutput control_output = GetValueOrThrow(controller.EvaluateQuery({x}, {}, t));
      EXPECT_NEAR(control_output.cost_to_go, exact(x, t), 0.06);
      EXPECT_NEAR(control_output.action[0], (exact(x - 1e-4, t) - exact(x + 1e-4, t)) / 2e-4, 0.08);
    }
  }
  ExpectEqualAfterRoundTrip(mixed, MakeVector({0.3}), 50);
}

std::string FormatCorridorTask(const std::string& left, const std::string& right) {
  return fmt::format(
      "cost: 0.5\nkl_control_cost: true\nfirst_exit: {{}}\nsolver: {{cells: 240}}\nterminal: "
      "[{{when: x < -2, cost: '{}'}}, {{when: x > 2, cost: '{}'}}]\n",
      left, right);
}

// With no drift, z'' = z inside the corridor. Testing once a step widens it by 0.58 deviations.
TEST(Composition, ItsPartsMatchTheLinearEquationsClosedForm) {
  const Policy policy = MakeLineFixture(MakeLinePlant(1, [](double) { return 0; }), 0.005, 100'000)
                            .Solve(FormatCorridorTask("0", "5"))
                            .policy;
  const double edge = 2 + 0.5826 * std::sqrt(0.005);
  for (const double x : {-1.7, -0.5, 0.5, 1.5}) {
    const double z =
        (std::sinh(edge - x) + std::exp(-5) * std::sinh(edge + x)) / std::sinh(2 * edge);
    EXPECT_NEAR(Controller(policy).ComputeAction(MakeVector({x})).cost_to_go, -std::log(z), 0.08);
  }
}

TEST(Composition, AMixOfFirstExitTasksEqualsTheirDirectSolution) {
  const ModelFixture line =
      MakeLineFixture(MakeLinePlant(1, [](double x) { return -0.3 * x; }), 0.005, 100'000);
  const Policy left = line.Solve(FormatCorridorTask("0", "5")).policy;
  const Policy right = line.Solve(FormatCorridorTask("5", "1")).policy;
  const Policy mixed =
      GetValueOrThrow(ComposePolicies({{left, 0.2}, {right, 0.8}}, Progress())).policy;
  const Policy direct =
      line.Solve(FormatCorridorTask("-log(0.2 + 0.8*exp(-5))", "-log(0.2*exp(-5) + 0.8*exp(-1))"))
          .policy;
  for (const double x : {-1.7, -0.5, 0.0, 0.4, 1.5}) {
    const ControlOutput composed = Controller(mixed).ComputeAction(MakeVector({x}));
    const ControlOutput solved = Controller(direct).ComputeAction(MakeVector({x}));
    EXPECT_NEAR(composed.cost_to_go, solved.cost_to_go, 0.03);
    EXPECT_NEAR(composed.action[0], solved.action[0], 0.05);
  }
  const Policy again =
      GetValueOrThrow(ComposePolicies({{mixed, 1}, {left, 0.6}}, Progress())).policy;
  EXPECT_NEAR(again.value_function->Evaluate(MakeVector({0.2})),
              GetValueOrThrow(ComposePolicies({{left, 0.8}, {right, 0.8}}, Progress()))
                  .policy.value_function->Evaluate(MakeVector({0.2})),
              1e-12);

  const auto get_error = [&](const std::string& task) {
    return GetErrorMessage(ComposePolicies({{left}, {line.Solve(task).policy}}, Progress()));
  };
  EXPECT_THAT(get_error("cost: 1" + FormatCorridorTask("0", "1").substr(9)),
              HasSubstr("the same cost"));
  EXPECT_THAT(get_error(FormatCorridorTask("0", "1") + "kl_noise: 2"),
              HasSubstr("`kl_noise` must agree"));
  EXPECT_THAT(get_error("cost: x^2\nkl_control_cost: true\ndiscounted: {rate: 1}"),
              HasSubstr("`first_exit` or"));
  EXPECT_THAT(GetErrorMessage(ComposePolicies({{left, 0}}, Progress())), HasSubstr("above zero"));
}

TEST(Composition, RejectsPartsWithShiftedRanges) {
  ModelFixture line = MakeLineFixture(MakeLinePlant(1, [](double) { return 0; }));
  const Policy before = line.Solve(FormatCorridorTask("0", "5")).policy;
  line.model.mutable_state(0)->set_min(-2.5);
  line.model.mutable_state(0)->set_max(3.5);
  EXPECT_THAT(GetErrorMessage(ComposePolicies(
                  {{before}, {line.Solve(FormatCorridorTask("5", "0")).policy}}, Progress())),
              HasSubstr("different uploads or models"));
}

// The slides' diffusion, dx = a(x) dt + u dt + sigma dw with q = 5 x^2, under a drift of our own.
TEST(MostProbableTrajectory, SolvesTheDeterministicProblemWithHalfTheDivergence) {
  constexpr double kNoiseDeviation = 1.2;
  const auto drift = [](double x) { return 4 * std::sin(2 * x + 1); };
  const SolveResult solve_result =
      MakeLineFixture(MakeLinePlant(0, drift), 0.005, 400)
          .Solve(
              "cost: 5*x^2\nkl_control_cost: true\nkl_noise: 1.2\nfinite_horizon: "
              "{seconds: 1}\nfinal_cost: (x - 1)^2");
  const v1::Trajectory trajectory = GetValueOrThrow(ComputeMostProbableTrajectory(
      solve_result.policy, FromYaml<v1::ForecastRequest>("state: -1"), Progress()));
  ASSERT_EQ(trajectory.times_size(), 201);

  // Gradient descent on the path's own points, by the midpoint rule.
  const auto optimum = [&](double divergence) {
    constexpr double kStep = 0.025;
    const auto segment_cost = [&](double from, double to) {
      const double x = (from + to) / 2;
      return kStep *
             (5 * x * x + std::pow(((to - from) / kStep - drift(x)) / kNoiseDeviation, 2) / 2 +
              divergence * 4 * std::cos(2 * x + 1));
    };
    Vector path = Vector::LinSpaced(41, -1, 0.5);
    for (int sweep = 0; sweep < 3000; ++sweep) {
      for (int i = 1; i <= 40; ++i) {
        const auto local = [&](double x) {
          return segment_cost(path[i - 1], x) +
                 (i < 40 ? segment_cost(x, path[i + 1]) : std::pow(x - 1, 2));
        };
        path[i] -= 0.02 * (local(path[i] + 1e-6) - local(path[i] - 1e-6)) / 2e-6;
      }
    }
    return path;
  };
  const Vector found = AsVector(trajectory.numbers())(Eigen::seqN(0, 41, 10));
  EXPECT_LT((found - optimum(1)).cwiseAbs().maxCoeff(), 0.02);
  EXPECT_GT((found - optimum(0)).cwiseAbs().maxCoeff(), 0.1);
}

TEST(Forecast, TheDistributionIsThatOfTheClosedLoopsOrnsteinUhlenbeckProcess) {
  // The optimal feedback is u = -2 x.
  const SolveResult solve_result =
      MakeLineFixture(MakeLinePlant(0.5, [](double) { return 0; }), 0.01, 100'000)
          .Solve("cost: 4*x^2 + u^2\naverage: {}");
  const auto distributions = GetValueOrThrow(ForecastDistributions(
      solve_result.policy, FromYaml<v1::ForecastRequest>("state: 2\nseconds: 1.5"), Progress()));
  EXPECT_EQ(distributions.size(), 151);
  for (const v1::Distribution& at : distributions) {
    EXPECT_NEAR(at.means(0), 2 * std::exp(-2 * at.time()), 0.04);
    EXPECT_NEAR(at.deviations(0), 0.25 * std::sqrt(1 - std::exp(-4 * at.time())), 0.02);
  }
  EXPECT_THAT(GetErrorMessage(ForecastDistributions(
                  solve_result.policy, FromYaml<v1::ForecastRequest>("state: 2"), Progress())),
              HasSubstr("never ends"));
}

// Short runs of a policy, from the part of the ranges within `extent` of zero.
Transitions SimulateExpertRuns(const ModelFixture& fixture, const Policy& policy,
                               const Plant& plant, int runs, double extent, bool with_actions) {
  Transitions expert(fixture.spaces);
  std::mt19937_64 random(runs);
  std::uniform_real_distribution<double> uniform(-extent, extent);
  for (int run = 0; run < runs; ++run) {
    const ClosedLoopResult trajectory(
        policy, plant, BoundedVector::NullaryExpr(plant.states, [&] { return uniform(random); }),
        10 * fixture.spaces.dt, run);
    for (size_t i = 0; i < trajectory.control_outputs.size(); ++i)
      expert.Add(trajectory.states[i],
                 with_actions ? trajectory.control_outputs[i].action : MakeVector({0}),
                 trajectory.states[i + 1]);
  }
  return expert;
}

// The root mean square error of the inferred cost, less the constant that cannot be known.
double ComputeCostError(const Policy& policy, const std::vector<BoundedVector>& states,
                        const std::function<double(const BoundedVector&)>& truth) {
  InferredCost costs(policy);
  Eigen::ArrayXd errors(states.size());
  for (Index i = 0; i < errors.size(); ++i)
    errors[i] = costs.Evaluate(states[i]).cost - truth(states[i]);
  return std::sqrt((errors - errors.mean()).square().mean());
}

TEST(Inverse, RecoversCostFromStatesAndFlagsUnidentifiedStates) {
  const Plant plant = MakeLinePlant(1, [](double x) { return -0.5 * x; });
  const ModelFixture line = MakeLineFixture(plant, 0.02, 100'000);
  const FittedModel fitted_model = line.FitModel();
  const Policy expert_policy =
      line.Solve("cost: 2*(1 - cos(2*x))\nkl_control_cost: true\naverage: {}").policy;
  const auto learn = [&](int runs) {
    return GetValueOrThrow(SolveInverseControl(
        line.model, FromYaml<v1::TaskSpec>("method: inverse\naverage: {}"), fitted_model,
        SimulateExpertRuns(line, expert_policy, plant, runs, 1.5, false), Progress()));
  };
  std::vector<BoundedVector> states;
  for (int i = -12; i <= 12; ++i) states.push_back(MakeVector({i / 10.0}));
  const auto truth = [](const BoundedVector& x) { return 2 * (1 - std::cos(2 * x[0])); };
  const SolveResult solve_result = learn(20'000);
  const double error = ComputeCostError(solve_result.policy, states, truth);
  EXPECT_LT(error, 0.2);
  EXPECT_LT(error, ComputeCostError(learn(300).policy, states, truth) / 2);
  EXPECT_GT(solve_result.report.inverse().log_likelihood(),
            solve_result.report.inverse().passive_log_likelihood());
  for (const BoundedVector& state : states)
    EXPECT_NEAR(Controller(solve_result.policy).ComputeAction(state).action[0],
                Controller(expert_policy).ComputeAction(state).action[0], 0.15);
  EXPECT_TRUE(InferredCost(solve_result.policy).Evaluate(MakeVector({0.5})).identified);
  EXPECT_FALSE(InferredCost(solve_result.policy).Evaluate(MakeVector({2.9})).identified);
  EXPECT_GT(solve_result.report.inverse().unidentified_states(), 0);
  ExpectEqualAfterRoundTrip(solve_result.policy, MakeVector({1}));
}

TEST(Inverse, RecoversTheCostOfASecondOrderPlantAndImitatesItsExpert) {
  const Plant plant = MakePlant("double-integrator", 0.5);
  const ModelFixture fixture = ModelFixture(
                                   "dt: 0.02\nstate: [{name: x, min: -2, max: 2}, {name: v, min: "
                                   "-2, max: 2}]\naction: [{name: u, drives: {v: 1}}]")
                                   .AddSamples(plant, 20'000);
  const std::string criterion = "discounted: {rate: 0.1}\n";
  const Policy expert_policy =
      fixture.Solve(criterion + "cost: 3*x^2 + v^2\nkl_control_cost: true").policy;
  const SolveResult solve_result = GetValueOrThrow(SolveInverseControl(
      fixture.model, FromYaml<v1::TaskSpec>(criterion + "method: inverse"), fixture.FitModel(),
      SimulateExpertRuns(fixture, expert_policy, plant, 200, 1, true), Progress()));
  std::vector<BoundedVector> states(25);
  for (int i = 0; i < 25; ++i) states[i] = 0.4 * MakeVector({i % 5 - 2.0, std::floor(i / 5.0) - 2});
  // Adding f(x) to the cost-to-go adds -f'(x) v to the cost and changes no action, so only the part
  // that is even in v can be known. The rest should be small.
  InferredCost costs(solve_result.policy);
  const auto known = [&](const BoundedVector& s) {
    return 3 * s[0] * s[0] + s[1] * s[1] +
           (costs.Evaluate(s).cost - costs.Evaluate(MakeVector({s[0], -s[1]})).cost) / 2;
  };
  EXPECT_LT(ComputeCostError(solve_result.policy, states, known), 0.05);
  EXPECT_LT(std::abs(costs.Evaluate(MakeVector({0.8, 0.8})).cost -
                     costs.Evaluate(MakeVector({0.8, -0.8})).cost),
            1);
  EXPECT_LT((ClosedLoopResult(solve_result.policy, plant, MakeVector({1, 0}), 3).states.back() -
             ClosedLoopResult(expert_policy, plant, MakeVector({1, 0}), 3).states.back())
                .norm(),
            0.03);
  EXPECT_THAT(solve_result.report.warnings(), ::testing::Contains(HasSubstr("only some slopes")));
}

}  // namespace
}  // namespace klplan::testing
