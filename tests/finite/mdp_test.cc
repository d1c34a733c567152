// MDPs, against published values and against policy enumeration.
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

using MdpTest = FiniteTest;

constexpr const char* kMdpHeader = "state,action,next_state,probability,cost\n";

struct RandomMdp {
  static constexpr int kStateCount = 5;
  static constexpr int kActionCount = 3;

  explicit RandomMdp(std::mt19937& random) {
    for (int a = 0; a < kActionCount; ++a) {
      transitions.push_back(MakeRandomChain(kStateCount, 2, random));
      costs.push_back(MakeRandomCosts(kStateCount, 0.1, 2, random));
      for (int x = 0; x < kStateCount; ++x) {
        for (int y = 0; y < kStateCount; ++y) {
          csv += fmt::format("{},{},{},{},{}\n", x, a, y, transitions[a](x, y), costs[a][x]);
        }
      }
    }
  }

  // The minimum, over all policies, of the costs summed over 2^doublings steps.
  Vector ComputeOptimalTotalCosts(double discount, bool has_terminal_state, int doublings) const {
    Vector best = Vector::Constant(kStateCount, kInf);
    for (int policy = 0; policy < std::pow(kActionCount, kStateCount); ++policy) {
      Matrix step = Matrix::Zero(kStateCount, kStateCount);
      Vector total = Vector::Zero(kStateCount);
      for (int x = has_terminal_state ? 1 : 0, remaining_digits = policy; x < kStateCount;
           ++x, remaining_digits /= kActionCount) {
        step.row(x) = discount * transitions[remaining_digits % kActionCount].row(x);
        total[x] = costs[remaining_digits % kActionCount][x];
      }
      for (int i = 0; i < doublings; ++i) {
        total += step * total;
        step = step * step;
      }
      best = best.cwiseMin(total);
    }
    return best;
  }

  std::vector<Matrix> transitions;
  std::vector<Vector> costs;
  std::string csv = kMdpHeader;
};

TEST_F(MdpTest, ExactSolveMatchesPolicyEnumeration) {
  for (int trial = 0; trial < 4; ++trial) {
    const RandomMdp mdp(random);
    CreateModel("mdp: {}", mdp.csv);
    for (const double discount : {0.5, 0.9999}) {
      ThrowIfError(SolveTask(fmt::format("discounted: {{factor: {}}}", discount)));
      EXPECT_LT(
          ComputeMaxDifference(GetValues(), mdp.ComputeOptimalTotalCosts(discount, false, 20)),
          1e-10 / (1 - discount));
    }
    ThrowIfError(SolveTask("first_exit: {}\nterminal: [{when: state == 0}]"));
    EXPECT_LT(ComputeMaxDifference(GetValues(), mdp.ComputeOptimalTotalCosts(1, true, 20)), 1e-10);
    EXPECT_NEAR(GetValueOrThrow(SolveTask("average: {}")).average_cost(),
                mdp.ComputeOptimalTotalCosts(1, false, 24)[0] / 0x1p24, 1e-6);
  }
}

TEST_F(MdpTest, ForestManagementGivesItsPublishedValues) {
  CreateModel("mdp: {}", ReadFileContents(KLPLAN_SOURCE_DIR "/examples/finite/mdp/forest.csv"));
  ThrowIfError(SolveTask("discounted: {factor: 0.9}"));
  EXPECT_LT(ComputeMaxDifference(GetValues(), -Vector{{26.244, 29.484, 33.484}}), 1e-10);
  EXPECT_EQ(GetValueOrThrow(QueryState("1")).finite().action(), "wait");
  ThrowIfError(SolveTask("finite_horizon: {steps: 2}"));
  EXPECT_LT(ComputeMaxDifference(GetValues(), -Vector{{0.9, 3.6, 7.6}}), 1e-12);
  EXPECT_EQ(GetValueOrThrow(QueryState("1")).finite().action(), "wait");
  EXPECT_EQ(GetValueOrThrow(QueryState("1", "time: 1")).finite().action(), "cut");
}

TEST_F(MdpTest, MachineRepairsEmbeddingMatchesThePublishedQuality) {
  const std::string csv = RunShell("awk -f \"$EXAMPLES/mdp/repair.awk\"").out;
  CreateModel("mdp: {}", csv);
  ThrowIfError(SolveTask("finite_horizon: {steps: 50}"));
  const v1::EmbeddingReport report =
      GetValueOrThrow(SolveTask("finite_horizon: {steps: 50}\nmethod: embedding", "task: embedded"))
          .finite()
          .embedding();
  EXPECT_GT(report.r_squared(), 0.993);
  EXPECT_LT(report.excess_cost(), 0.009);

  // Recomputes both metrics from the served policy.
  std::vector<Matrix> transitions(10, Matrix::Zero(100, 100));
  std::istringstream rows(csv.substr(csv.find('\n')));
  char comma = 0;
  for (double x = 0, u = 0, y = 0, p = 0, cost = 0;
       rows >> x >> comma >> u >> comma >> y >> comma >> p >> comma >> cost;) {
    transitions[std::lround(u)](std::lround(x) - 1, std::lround(y) - 1) = p;
  }
  Matrix exact = Matrix::Zero(100, 51);
  Matrix policy_costs = exact;
  Matrix embedded = exact;
  for (int t = 49; t >= 0; --t) {
    auto request = MakeRequest<v1::QueryBatchRequest>(fmt::format("task: embedded\ntime: {}", t));
    for (int x = 1; x <= 100; ++x) request.add_states(x);
    const auto batch = GetValueOrThrow(client->Call(&v1::PolicyService::Stub::QueryBatch, request));
    embedded.col(t) = AsVector(batch.costs_to_go());
    for (int x = 0; x < 100; ++x) {
      const auto cost = [&](int u, const Matrix& values) {
        return 0.02 * (x + 1) + 0.1 * u + transitions[u].row(x).dot(values.col(t + 1));
      };
      policy_costs(x, t) = cost(std::stoi(batch.action_names(x)), policy_costs);
      exact(x, t) = kInf;
      for (int u = 0; u < 10; ++u) exact(x, t) = std::min(exact(x, t), cost(u, exact));
    }
  }
  EXPECT_LT(ComputeMaxDifference(GetValues(), exact.col(0)), 1e-11);
  EXPECT_NEAR(report.excess_cost(), policy_costs.col(0).sum() / exact.col(0).sum() - 1, 1e-9);
  const auto direction = [](const Matrix& values) -> Vector {
    return (values.leftCols(50).reshaped().array() - values.leftCols(50).mean())
        .matrix()
        .normalized();
  };
  EXPECT_NEAR(report.r_squared(), std::pow(direction(exact).dot(direction(embedded)), 2), 1e-9);
}

// With two actions and two successors, q + KL(p_a || p) = cost(a) determines q and p.
TEST_F(MdpTest, EmbeddingSatisfiesKlCostEquations) {
  const auto kl = [](double u, double p) {
    return u * std::log(u / p) + (1 - u) * std::log((1 - u) / (1 - p));
  };
  CreateModel("mdp: {}",
              fmt::format("{0}s,a,0,0.9,{1}\ns,a,1,0.1,{1}\ns,b,0,0.2,{2}\ns,b,1,0.8,{2}\n",
                          kMdpHeader, 3 + kl(0.9, 0.4), 3 + kl(0.2, 0.4)));
  const v1::SolveReport report = GetValueOrThrow(
      SolveTask("first_exit: {}\nterminal_costs: {0: 0, 1: 2}\nmethod: embedding\nembedding: "
                "{cost_scale: 1}"));
  EXPECT_LT(report.finite().embedding().equation_error(), 1e-12);
  EXPECT_NEAR(GetValueOrThrow(QueryState("s")).cost_to_go(), 3 - std::log(0.4 + 0.6 * std::exp(-2)),
              1e-12);
  EXPECT_EQ(GetValueOrThrow(QueryState("s")).finite().action(), "a");
}

TEST_F(MdpTest, FirstExitSelectsProperPolicyAndRejectsNegativeCostCycles) {
  const std::string task = "first_exit: {}\nterminal: [{states: [goal]}]\n";
  CreateModel(
      "mdp: {}",
      kMdpHeader + std::string("a,idle,b,1,0\nb,idle,a,1,0\nb,walk,goal,1,5\n"
                               "a,jump,goal,0.99,1\na,jump,pit,0.01,1\npit,idle,pit,1,0\n"));
  EXPECT_EQ(GetValueOrThrow(SolveTask(task)).finite().unreachable_states(), 1);
  EXPECT_EQ(GetValueOrThrow(QueryState("a")).cost_to_go(), 5);
  EXPECT_EQ(GetValueOrThrow(QueryState("a")).finite().action(), "idle");
  EXPECT_EQ(GetValueOrThrow(QueryState("b")).finite().action(), "walk");
  ThrowIfError(SolveTask(task + "state_costs: {a: -0.3, b: 0.3}"));
  EXPECT_EQ(GetValueOrThrow(QueryState("b")).finite().action(), "walk");
  EXPECT_THAT(GetErrorMessage(SolveTask(task + "state_costs: {a: -0.301, b: 0.3}")),
              HasSubstr("pays for ever"));
}

// Value iteration would need millions of sweeps on this ring.
TEST_F(MdpTest, AverageCostFindsMinimumCostStateOnLongRing) {
  constexpr int kLength = 3000;
  std::string csv = kMdpHeader;
  for (int x = 0; x < kLength; ++x) {
    csv += fmt::format("{0},stay,{0},1,{1}\n{0},go,{2},1,50\n", x, x == 1234 ? 1 : 1.001 + x % 7,
                       (x + 1) % kLength);
  }
  CreateModel("mdp: {}", csv);
  EXPECT_NEAR(GetValueOrThrow(SolveTask("average: {}")).average_cost(), 1, 1e-9);
  EXPECT_NEAR(GetValueOrThrow(QueryState("1235")).cost_to_go(), 49.0 * (kLength - 1), 1e-6);
  EXPECT_EQ(GetValueOrThrow(QueryState("1239")).finite().action(), "go");

  ThrowIfError(UploadFile(kMdpHeader + std::string("0,go,0,1,50\n")));
  EXPECT_THAT(GetErrorMessage(SolveTask("average: {}")), HasSubstr("depends on the start"));
}

}  // namespace
}  // namespace klplan::testing
