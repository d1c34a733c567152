// More transitions than are ever held at once.
#include "core/data/table.h"
#include "core/data/transition_reservoir.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

constexpr const char* kLineModel =
    "dt: 1\nstate: [{name: x}]\naction: [{name: u, min: -1, max: 1}]";

// One run, in which the state counts the steps.
TransitionReservoir MakeReservoirFromRun(int steps) {
  return GetValueOrThrow(
      TransitionReservoir::Create(ModelFixture(kLineModel).spaces, [&](TransitionSink& sink) {
        for (int i = 0; i < steps; ++i)
          sink.Add(MakeVector({1.0 * i}), MakeVector({0}), MakeVector({i + 1.0}));
        return absl::OkStatus();
      }));
}

TEST(TransitionReservoir, RetainsUniformlySampledBlocksAndMarksDiscontinuities) {
  EXPECT_TRUE(
      MakeReservoirFromRun(TransitionReservoir::kMaxTransitionCount).ContainsAllTransitions());
  const TransitionReservoir reservoir = MakeReservoirFromRun(2'000'000);
  const Transitions& retained = reservoir.transitions();
  EXPECT_EQ(reservoir.added_count(), 2'000'000);
  EXPECT_LE(retained.size(), TransitionReservoir::kMaxTransitionCount);
  std::array<double, 4> quarters{};
  Index breaks = 0;
  for (Index row = 1; row < retained.size(); ++row) {
    ASSERT_EQ(retained.continues(row), retained.state(row)[0] == retained.state(row - 1)[0] + 1)
        << row;
    breaks += retained.continues(row) ? 0 : 1;
    ++quarters[static_cast<int>(retained.state(row)[0]) / 500'000];
  }
  EXPECT_LT(breaks, retained.size() / 1000);
  EXPECT_THAT(quarters,
              ::testing::Each(::testing::Gt(TransitionReservoir::kMaxTransitionCount / 10)));
}

TEST(SplitTable, ChunksYieldTheSameTransitionsAsTheTable) {
  auto log = FromYaml<v1::Table>("columns: [{name: x}, {name: u}, {name: episode}]");
  for (int row = 0; row < 150'000; ++row) {
    log.mutable_columns(0)->add_values(std::sin(0.01 * row));
    log.mutable_columns(1)->add_values(std::cos(row));
    log.mutable_columns(2)->add_values(std::floor(row / 7000.0));
  }
  for (int row = 149'999; row > 0; row -= 3) log.mutable_columns(1)->add_empty_rows(row);
  ModelFixture whole(kLineModel);
  ModelFixture cut(kLineModel);
  ThrowIfError(ReadTable(whole.spaces, log, 0, whole.transitions));
  const std::vector<v1::Table> chunks = GetValueOrThrow(SplitTable(cut.spaces, log));
  EXPECT_EQ(chunks.size(), 4);
  for (const v1::Table& chunk : chunks)
    ThrowIfError(ReadTableChunk(cut.spaces, chunk, 0, cut.transitions));
  ASSERT_EQ(cut.transitions.size(), whole.transitions.size());
  for (Index row = 0; row < cut.transitions.size(); ++row) {
    ASSERT_EQ(cut.transitions.state(row), whole.transitions.state(row));
    ASSERT_EQ(cut.transitions.action(row), whole.transitions.action(row));
  }
}

// Each row adds the square of its features to the ComputeGramMatrix matrix, whose corner is then
// their weight.
TEST(FittedModel, UsesEveryRowBeyondTheReservoirCapacity) {
  constexpr int kRows = 600'000;
  const Spaces spaces = ModelFixture(kLineModel).spaces;
  const auto source = [](TransitionSink& sink) {
    std::mt19937_64 random(1);
    std::normal_distribution<double> normal;
    for (int i = 0; i < kRows; ++i) {
      const double x = normal(random);
      const double u = std::tanh(normal(random));
      sink.Add(MakeVector({x}), MakeVector({u}),
               MakeVector({0.9 * x + 0.2 * u + 0.1 * normal(random)}));
    }
    return absl::OkStatus();
  };
  const FittedModel fitted_model = GetValueOrThrow(FitDynamicsModel(spaces, source, Progress()));
  EXPECT_EQ(fitted_model.report.transitions(), kRows);
  EXPECT_NEAR(fitted_model.gram(0, 0), kRows, 0.1 * kRows);
  EXPECT_NEAR(fitted_model.dynamics.Evaluate(MakeVector({1}), MakeVector({1}))[0], 0.1, 1e-3);
  EXPECT_NEAR(std::sqrt(fitted_model.dynamics.noise(0, 0)), 0.1, 2e-3);
}

}  // namespace
}  // namespace klplan::testing
