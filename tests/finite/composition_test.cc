// Composition and Green's function bases, against direct solves.
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

class CompositionTest : public FiniteTest {
 protected:
  static constexpr int kSide = 20;

  void SetUp() override {
    FiniteTest::SetUp();
    CreateModel("chain: {}", RunShell("awk -v side=20 -f \"$EXAMPLES/composition/room.awk\"").out);
  }

  // The walls' costs, from their coordinates scaled to run from 0 to 1.
  static std::string FormatTerminalCosts(const std::function<double(double, double)>& cost) {
    std::string text = "terminal_costs:\n";
    for (int i = 1; i <= kSide; ++i) {
      for (const auto& [x, y] : {std::pair{0, i}, {kSide + 1, i}, {i, 0}, {i, kSide + 1}}) {
        text += fmt::format("  '{}:{}': {}\n", x, y, cost(x / (kSide + 1.0), y / (kSide + 1.0)));
      }
    }
    return text;
  }

  static std::string FormatFirstExitTask(double cost) {
    return fmt::format("first_exit: {{}}\ncost: {}\n", cost);
  }
};

TEST_F(CompositionTest, CompositionMatchesDirectSolveWhenZUnderflows) {
  for (const double scale : {1.0, 2000.0}) {
    const auto west = [&](double x, double y) { return scale * (x + y * y); };
    const auto east = [&](double x, double y) { return scale * (1 - x + std::sin(5 * y)); };
    const std::string task = FormatFirstExitTask(0.1 * scale);
    ThrowIfError(SolveTask(task + FormatTerminalCosts(west), "task: west"));
    ThrowIfError(SolveTask(task + FormatTerminalCosts(east), "task: east"));
    ThrowIfError(SolveTask(task + FormatTerminalCosts([&](double x, double y) {
                             return static_cast<double>(
                                 -std::log(0.3L * std::exp(0.0L - west(x, y)) +
                                           2 * std::exp(0.0L - east(x, y))));
                           })));
    RestartServer();
    const v1::SolveReport report = GetValueOrThrow(
        SolveTask("compose: [{task: west, weight: 0.3}, {task: east, weight: 2}]", "task: mix"));
    EXPECT_EQ(report.sweeps(), 0);
    EXPECT_LT(ComputeMaxDifference(GetValues("task: mix"), GetValues()), 1e-9);
    EXPECT_NEAR(GetValueOrThrow(QueryState("9:4", "task: mix")).finite().probabilities(0),
                GetValueOrThrow(QueryState("9:4")).finite().probabilities(0), 1e-9);
  }
}

TEST_F(CompositionTest, ComposesOnlyTasksThatDifferInTerminalCosts) {
  const std::string walls = FormatTerminalCosts([](double x, double /*y*/) { return x; });
  ThrowIfError(SolveTask(FormatFirstExitTask(0.1) + walls, "task: a"));
  for (const auto& [task, expected_message] : std::vector<std::pair<std::string, std::string>>{
           {FormatFirstExitTask(0.2) + walls, "running cost"},
           {FormatFirstExitTask(0.1) + walls + "  '3:3': 0", "terminal states"},
           {"discounted: {factor: 0.9}\ncost: 0.1\n" + walls, "first_exit"}}) {
    ThrowIfError(SolveTask(task, "task: b"));
    EXPECT_THAT(GetErrorMessage(SolveTask("compose: [a, b]")), HasSubstr(expected_message));
  }
  ThrowIfError(UploadFile("state,next_state,probability\n3:3,3:4,1\n"));
  ThrowIfError(SolveTask(FormatFirstExitTask(0.1) + walls, "task: b"));
  EXPECT_THAT(GetErrorMessage(SolveTask("compose: [a, b]")), HasSubstr("other uploads"));
  EXPECT_THAT(GetErrorMessage(SolveTask("compose: [a, c]")), HasSubstr("no policy for task \"c\""));
  EXPECT_THAT(GetErrorMessage(SolveTask("compose: [{task: a, weight: -1}]")),
              HasSubstr("negative"));
  EXPECT_THAT(GetErrorMessage(SolveTask("basis: a\n" + walls)), HasSubstr("method: green"));
}

TEST_F(CompositionTest, TenSingularVectorsApproximateSmoothCostsWithinErrorBound) {
  const std::string base = FormatFirstExitTask(0.01) + "method: green\n" +
                           FormatTerminalCosts([](double, double) { return 0; });
  ThrowIfError(SolveTask(base, "task: ten"));
  ThrowIfError(SolveTask(base + "green: {rank: 200}", "task: all"));
  RestartServer();
  const std::vector<std::function<double(double, double)>> smooth = {
      [](double x, double y) { return x + y / 2; },
      [](double x, double y) { return std::pow(x - 0.8, 2) + std::pow(y - 0.3, 2); },
      [](double x, double y) { return std::sin(3 * x) * std::cos(2 * y); }};
  for (const auto& cost : smooth) {
    ThrowIfError(SolveTask(FormatFirstExitTask(0.01) + FormatTerminalCosts(cost)));
    const v1::GreenReport report =
        GetValueOrThrow(SolveTask("basis: ten\n" + FormatTerminalCosts(cost), "task: b"))
            .finite()
            .green();
    const Vector errors = (GetValues("task: b") - GetValues()).cwiseAbs();
    RecordProperty(
        fmt::format("cost{}", &cost - smooth.data()),
        fmt::format("mean {:.2g} max {:.2g} bound {:.2g}", errors.sum() / (kSide * kSide),
                    errors.maxCoeff(), report.error_bound()));
    EXPECT_EQ(report.singular_values_size(), 10);
    EXPECT_LE(errors.maxCoeff(), report.error_bound());
    EXPECT_LT(errors.sum() / (kSide * kSide), 0.02);
    ThrowIfError(SolveTask("basis: all\n" + FormatTerminalCosts(cost), "task: b"));
    EXPECT_LT(ComputeMaxDifference(GetValues("task: b"), GetValues()), 1e-9);
  }

  // The truncation goes below zero here.
  const std::string discontinuous_costs =
      FormatTerminalCosts([](double x, double y) { return x == 0 && y < 0.2 ? 0 : 900; });
  ThrowIfError(SolveTask(FormatFirstExitTask(0.01) + discontinuous_costs));
  const double bound = GetValueOrThrow(SolveTask("basis: ten\n" + discontinuous_costs, "task: b"))
                           .finite()
                           .green()
                           .error_bound();
  EXPECT_LE(ComputeMaxDifference(GetValues("task: b"), GetValues()), bound + 1e-9);
}

// With no running cost, the Green's function of a fair walk between two ends is (1 - s, s).
TEST_F(CompositionTest, SingularValuesMatchGreensFunction) {
  CreateModel("chain: {}", "state,next_state,probability\n1,0,.5\n1,2,.5\n2,1,.5\n2,3,.5\n");
  EXPECT_THAT(
      GetValueOrThrow(SolveTask("first_exit: {}\nterminal: [{states: [0, 3]}]\nmethod: green"))
          .finite()
          .green()
          .singular_values(),
      Pointwise(DoubleNear(1e-12), {1.0, 1.0 / 3}));
}

}  // namespace
}  // namespace klplan::testing
