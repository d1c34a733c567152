// Chains under each criterion, against value iteration and closed forms.
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

using ChainTest = FiniteTest;

constexpr const char* kExitAtZero = "first_exit: {}\nterminal: [{states: [0]}]\n";

// A symmetric random walk on 0..length, with a self-loop at the upper boundary.
std::string MakeCorridorCsv(int length) {
  std::string csv = "state,next_state,probability\n";
  for (int x = 1; x <= length; ++x) {
    csv += fmt::format("{0},{1},0.5\n{0},{2},0.5\n", x, x - 1, std::min(x + 1, length));
  }
  return csv;
}

TEST_F(ChainTest, FirstExitAndDiscountedMatchValueIterationAtEveryCostScale) {
  for (const double scale : {1e-3, 1.0, 50.0, 1e3, 1e6, 1e12, 1e100}) {
    for (const double discount : {1.0, 0.9}) {
      const Matrix passive = MakeRandomChain(20, 2, random);
      const Vector costs = MakeRandomCosts(20, 0, scale, random);
      CreateModel("chain: {}", FormatChainCsv(passive, costs));
      const std::string criterion = discount < 1 ? "discounted: {factor: 0.9}" : "first_exit: {}";
      ThrowIfError(
          SolveTask(fmt::format("{}\nterminal_costs: {{0: 0, 7: {}}}", criterion, 2 * scale)));
      Vector expected = Vector::Zero(20);
      for (int i = 0; i < 1500; ++i) {
        expected = ComputeReferenceBackup(passive, costs, discount * expected);
        expected[0] = 0;
        expected[7] = 2 * scale;
      }
      EXPECT_LT(ComputeMaxDifference(GetValues(), expected), 1e-10 * (1 + scale))
          << scale << " " << discount;
    }
  }
}

// A finite solution of v + gain = T v is unique up to a constant, so the equation is the check.
TEST_F(ChainTest, AverageCostSolvesItsEquationAtEveryCostScale) {
  for (const int states : {2, 15, 400}) {
    for (const double scale : {1e-3, 1.0, 50.0, 1e3, 1e6, 1e12, 1e100}) {
      const Matrix passive = MakeRandomChain(states, states == 400 ? 5 : 1, random);
      const Vector costs = MakeRandomCosts(states, -scale, scale, random);
      CreateModel("chain: {}", FormatChainCsv(passive, costs));
      const double gain = GetValueOrThrow(SolveTask("average: {}")).average_cost();
      const Vector values = GetValues();
      EXPECT_LT(ComputeMaxDifference(ComputeReferenceBackup(passive, costs, values),
                                     values.array() + gain),
                1e-9 * (1 + scale))
          << states << " " << scale;
      EXPECT_EQ(values.minCoeff(), 0);
    }
  }
}

// Value iteration alone cannot rank the ring's many local minima.
TEST_F(ChainTest, SolvesDiscountNearOneOnSlowlyMixingChain) {
  constexpr double kDiscount = 0.999999;
  Matrix passive = Matrix::Zero(600, 600);
  for (int x = 0; x < 600; ++x) passive(x, (x + 1) % 600) = passive((x + 1) % 600, x) = 0.5;
  const Vector costs = MakeRandomCosts(600, 0, 50, random);
  CreateModel("chain: {}", FormatChainCsv(passive, costs));
  ThrowIfError(SolveTask(fmt::format("discounted: {{factor: {}}}", kDiscount)));
  EXPECT_LT(ComputeMaxDifference(ComputeReferenceBackup(passive, costs, kDiscount * GetValues()),
                                 GetValues()),
            1e-7);
  EXPECT_LT(GetValues().maxCoeff(), 50 / (1 - kDiscount));
}

TEST_F(ChainTest, PeriodicChainGainEqualsMeanCost) {
  CreateModel("chain: {}", "state,next_state,probability,cost\na,b,1,1\nb,c,1,4\nc,a,1,7\n");
  EXPECT_NEAR(GetValueOrThrow(SolveTask("average: {}")).average_cost(), 4, 1e-10);
  EXPECT_LT(ComputeMaxDifference(GetValues(), Vector{{0, 3, 3}}), 1e-10);
}

// z = cosh(k (length + 1/2 - x)) / cosh(k (length + 1/2)), where cosh k = exp(cost).
TEST_F(ChainTest, LongCorridorMatchesClosedFormWhenZUnderflows) {
  constexpr int kLength = 20'000;
  CreateModel("chain: {}", MakeCorridorCsv(kLength));
  for (const double cost : {0.0, 1e-6, 0.01, 3.0, 500.0}) {
    ThrowIfError(SolveTask(fmt::format("{}cost: {}", kExitAtZero, cost)));
    const double k = cost + std::log1p(std::sqrt(-std::expm1(-2 * cost)));
    const auto log_cosh = [](double a) { return a + std::log1p(std::exp(-2 * a)); };
    Vector expected(kLength + 1);
    for (int x = 0; x <= kLength; ++x) {
      expected[x] = log_cosh(k * (kLength + 0.5)) - log_cosh(k * (kLength + 0.5 - x));
    }
    EXPECT_LT(ComputeMaxDifference(GetValues(), expected), 1e-7 * (1 + cost)) << cost;
  }
}

TEST_F(ChainTest, QueryReturnsOptimalTransitionsByDescendingProbability) {
  CreateModel("chain: {}", "state,next_state,probability\ntoss,heads,0.3\ntoss,tails,0.7\n");
  ThrowIfError(SolveTask("first_exit: {}\nterminal_costs: {heads: 0, tails: 1}"));
  const double z = 0.3 + 0.7 * std::exp(-1);
  const v1::Answer answer = GetValueOrThrow(QueryState("toss"));
  EXPECT_NEAR(answer.cost_to_go(), -std::log(z), 1e-14);
  EXPECT_EQ(answer.finite().action(), "heads");
  EXPECT_THAT(answer.finite().next_states(), ElementsAre("heads", "tails"));
  EXPECT_THAT(answer.finite().probabilities(),
              Pointwise(DoubleNear(1e-14), {0.3 / z, 1 - 0.3 / z}));
  EXPECT_EQ(GetValueOrThrow(QueryState("tails")).status(), v1::ANSWER_STATUS_TERMINAL);

  const auto batch = GetValueOrThrow(
      client->Call(&v1::PolicyService::Stub::QueryBatch,
                   MakeRequest<v1::QueryBatchRequest>("state_names: [tails, toss]")));
  EXPECT_THAT(batch.action_names(), ElementsAre("", "heads"));
  EXPECT_THAT(batch.costs_to_go(), ElementsAre(1, answer.cost_to_go()));

  RestartServer();
  EXPECT_EQ(GetValueOrThrow(QueryState("toss")).SerializeAsString(), answer.SerializeAsString());
}

TEST_F(ChainTest, CostsAndDynamicsVaryInTime) {
  const Matrix default_dynamics = MakeRandomChain(6, 2, random);
  const Matrix step_one_dynamics = MakeRandomChain(6, 3, random);
  std::string csv = "state,next_state,probability,cost,step\n";
  for (int x = 0; x < 6; ++x) {
    for (int y = 0; y < 6; ++y) {
      csv += fmt::format("{0},{1},{2},0,\n{0},{1},{3},2,1\n", x, y, default_dynamics(x, y),
                         step_one_dynamics(x, y));
    }
  }
  CreateModel("chain: {}", csv);
  ThrowIfError(SolveTask(
      "finite_horizon: {steps: 4}\ncost: 0.1*t*state\nstate_costs: {2: 't == 3 ? 9 : 1'}\n"
      "final_cost: state^2\nfinal_costs: {5: -30}"));
  Vector expected{{0, 1, 4, 9, 16, -5}};
  for (int t = 3; t >= 0; --t) {
    const v1::Answer answer = GetValueOrThrow(QueryState("4", fmt::format("time: {}", t)));
    EXPECT_NEAR(answer.finite().probabilities(0),
                ComputeOptimalTransitions(t == 1 ? step_one_dynamics : default_dynamics, expected)
                    .row(4)
                    .maxCoeff(),
                1e-12);
    Vector costs = Vector::LinSpaced(6, 0, 0.5 * t).array() + (t == 1 ? 2 : 0);
    costs[2] += t == 3 ? 9 : 1;
    expected =
        ComputeReferenceBackup(t == 1 ? step_one_dynamics : default_dynamics, costs, expected);
    EXPECT_LT(ComputeMaxDifference(GetValues(fmt::format("step: {}", t)), expected), 1e-12);
    EXPECT_NEAR(answer.cost_to_go(), expected[4], 1e-12);
    RestartServer();
  }
  EXPECT_EQ(GetValueOrThrow(QueryState("4", "time: 9")).status(), v1::ANSWER_STATUS_PAST_HORIZON);
  EXPECT_THAT(GetErrorMessage(SolveTask("average: {}")), HasSubstr("needs `finite_horizon`"));
}

TEST_F(ChainTest, TimeVaryingStateCostDoesNotAffectOtherStates) {
  CreateModel("chain: {}", "state,next_state,probability\n0,0,1\n1,1,1\n2,2,1\n");
  ThrowIfError(SolveTask("finite_horizon: {steps: 3}\ncost: 1\nstate_costs: {0: 10, 1: 100*t}"));
  EXPECT_LT(ComputeMaxDifference(GetValues(), Vector{{33, 303, 3}}), 1e-12);
  EXPECT_LT(ComputeMaxDifference(GetValues("step: 2"), Vector{{11, 201, 1}}), 1e-12);
}

TEST_F(ChainTest, ObservedTransitionsAccumulateUntilProbabilitiesReplaceThem) {
  CreateModel("chain: {}", "state,next_state,cost\n1,0,1\n1,1,1\n1,2,1\n");
  ThrowIfError(UploadFile("state,next_state,cost\n1,0,1\n"));
  // State 2 was never left, so nothing is known of it, and it is avoided.
  EXPECT_EQ(GetValueOrThrow(SolveTask(kExitAtZero)).finite().unreachable_states(), 1);
  EXPECT_NEAR(GetValues()[1], -std::log(0.5 / (std::exp(1) - 0.25)), 1e-12);
  EXPECT_EQ(GetValueOrThrow(QueryState("2")).status(), v1::ANSWER_STATUS_UNREACHABLE);
  ThrowIfError(UploadFile("state,next_state,probability,cost\n1,0,1,5\n"));
  ThrowIfError(SolveTask(kExitAtZero));
  EXPECT_NEAR(GetValues()[1], 5, 1e-12);
}

TEST_F(ChainTest, AForbiddenStateIsNeverEntered) {
  CreateModel("chain: {}", "state,next_state,probability\n1,0,0.25\n1,2,0.75\n2,3,1\n");
  ThrowIfError(SolveTask(kExitAtZero + std::string("forbidden: [3]")));
  EXPECT_LT(ComputeMaxDifference(GetValues(), Vector{{0, std::log(4), kInf, kInf}}), 1e-12);
  EXPECT_THAT(GetValueOrThrow(QueryState("1")).finite().next_states(), ElementsAre("0"));
  EXPECT_EQ(GetValueOrThrow(QueryState("3")).status(), v1::ANSWER_STATUS_FORBIDDEN);
}

// The self-loop has probability 1/2, so it is a negative-cost cycle once the reward exceeds log 2.
TEST_F(ChainTest, AcceptsNegativeCostsButRejectsNegativeCostCycles) {
  CreateModel("chain: {}", "state,next_state,probability\n2,1,1\n1,0,0.5\n1,1,0.5\n");
  ThrowIfError(SolveTask(kExitAtZero + std::string("state_costs: {1: -0.69}")));
  EXPECT_NEAR(GetValues()[2], -std::log(0.5 / (std::exp(-0.69) - 0.5)), 1e-10);
  for (const double cost : {-0.6932, -1.0, -1e6}) {
    EXPECT_THAT(
        GetErrorMessage(SolveTask(fmt::format("{}state_costs: {{1: {}}}", kExitAtZero, cost))),
        HasSubstr("cycle through state \"1\" pays for ever"));
  }
  for (const int extra_successor_count : {1, 6}) {
    CreateModel("chain: {}", FormatChainCsv(MakeRandomChain(500, extra_successor_count, random),
                                            MakeRandomCosts(500, -1, 0.8, random)));
    EXPECT_THAT(GetErrorMessage(SolveTask(kExitAtZero)), HasSubstr("pays for ever"));
  }
}

TEST_F(ChainTest, RejectsAverageCostOnlyIfItDependsOnInitialState) {
  CreateModel("chain: {}",
              "state,next_state,probability\na,a,1\nb,b,1\nc,a,0.25\nc,b,0.25\nc,c,0.5\n");
  EXPECT_NEAR(
      GetValueOrThrow(SolveTask("average: {}\nstate_costs: {a: 2, b: 2, c: 3}")).average_cost(), 2,
      1e-12);
  EXPECT_NEAR(
      GetValueOrThrow(SolveTask("average: {}\nstate_costs: {a: 2, b: 2, c: 3000}")).average_cost(),
      2, 1e-12);
  // In the second case, the self-loop at c has a lower gain, despite its KL cost of log 2 per step.
  for (const char* costs : {"{a: 2, b: 2.001, c: 3}", "{a: 2, b: 2, c: 1.2}"}) {
    EXPECT_THAT(GetErrorMessage(SolveTask(fmt::format("average: {{}}\nstate_costs: {}", costs))),
                HasSubstr("depends on the start"));
  }
}

}  // namespace
}  // namespace klplan::testing
