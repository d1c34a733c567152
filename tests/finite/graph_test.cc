// Shortest paths, against Bellman and Ford's algorithm and against geometry.
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

using GraphTest = FiniteTest;

TEST_F(GraphTest, DistancesAndPathsAreShortestForEveryKindOfWeight) {
  constexpr int kNodeCount = 150;
  const std::vector<std::function<double(double)>> weights = {
      [](double /*u*/) { return 1; }, [](double u) { return std::floor(4 * u); },  // Some are zero.
      [](double u) { return u; }, [](double u) { return 1 + 1e-11 * u; },
      [](double u) { return std::pow(10, 60 * u - 30); }};
  for (const auto& weight : weights) {
    for (const bool directed : {false, true}) {
      Matrix edges = Matrix::Constant(kNodeCount, kNodeCount, kInf);
      std::string csv = "from,to,weight\n";
      for (int i = 0; i < 2 * kNodeCount; ++i) {
        const int from = i % kNodeCount;
        const int to = static_cast<int>(random() % kNodeCount);
        const double w = weight(MakeRandomCosts(1, 0, 1, random)[0]);
        csv += fmt::format("{},{},{}\n", from, to, w);
        edges(from, to) = std::min(edges(from, to), w);
        if (!directed) edges(to, from) = edges(from, to);
      }
      CreateModel(fmt::format("graph: {{directed: {}}}", directed), csv);
      EXPECT_TRUE(GetValueOrThrow(SolveTask("shortest_path: {goals: [0, 1, 2]}"))
                      .finite()
                      .shortest_path()
                      .certified());
      Vector expected = Vector::Constant(kNodeCount, kInf);
      expected.head(3).setZero();
      for (int pass = 0; pass < 40; ++pass) {
        for (int x = 3; x < kNodeCount; ++x)
          expected[x] = (edges.row(x).transpose() + expected).minCoeff();
      }
      const Vector actual = GetValues();
      for (int x = 0; x < kNodeCount; ++x) {
        EXPECT_TRUE(actual[x] == expected[x] || std::abs(actual[x] / expected[x] - 1) < 1e-12) << x;
      }
      const int start = 3 + static_cast<int>(random() % 100);
      const v1::FiniteAnswer answer =
          GetValueOrThrow(QueryState(std::to_string(start), "path: true")).finite();
      double length = answer.path().empty() ? kInf : 0;
      for (int i = answer.path_size() - 1; i > 0; --i) {
        length += edges(std::stoi(answer.path(i - 1)), std::stoi(answer.path(i)));
      }
      EXPECT_EQ(length, actual[start]);
    }
  }
}

TEST_F(GraphTest, ThousandsOfHopsAreExact) {
  constexpr int kLength = 2500;
  constexpr int kWidth = 12;
  std::string csv = "from,to\n";
  for (int node = 0; node < kLength * kWidth; ++node) {
    if (node % kWidth > 0) csv += fmt::format("n{},n{}\n", node - 1, node);
    if (node >= kWidth) csv += fmt::format("n{},n{}\n", node - kWidth, node);
  }
  CreateModel("graph: {}", csv);
  ThrowIfError(SolveTask("shortest_path: {goals: [n0]}"));
  const v1::ListValuesResponse table = ListValues();
  ASSERT_EQ(table.costs_to_go_size(), kLength * kWidth);
  for (int i = 0; i < table.costs_to_go_size(); ++i) {
    const int node = std::stoi(table.state_names(i).substr(1));
    ASSERT_EQ(table.costs_to_go(i), node / kWidth + node % kWidth);
  }
  EXPECT_EQ(GetValueOrThrow(QueryState("n29999", "path: true")).finite().path_size(),
            kLength + kWidth - 1);
}

TEST_F(GraphTest, DimacsPreservesIsolatedNodesAndDirectedArcs) {
  CreateModel("graph: {directed: true}", "c a comment\np sp 5 3\na 1 2 7\na 2 3 1\na 3 4 2\n");
  EXPECT_EQ(GetValueOrThrow(SolveTask("shortest_path: {goals: [3]}")).finite().unreachable_states(),
            2);
  EXPECT_EQ(ComputeMaxDifference(GetValues(), Vector{{8, 1, 0, kInf, kInf}}), 0);
  EXPECT_EQ(GetValueOrThrow(QueryState("5")).status(), v1::ANSWER_STATUS_UNREACHABLE);
  EXPECT_THAT(GetValueOrThrow(QueryState("1")).action(), ElementsAre(2));

  CreateModel("graph: {directed: true}", "p tw 3 2\n1 2\n2 3\n");
  ThrowIfError(SolveTask("shortest_path: {goals: [1]}"));
  EXPECT_EQ(ComputeMaxDifference(GetValues(), Vector{{0, 1, 2}}), 0);
}

TEST_F(GraphTest, MapDiagonalsDoNotCrossBlockedCorners) {
  CreateModel("graph: {}", "type octile\nheight 3\nwidth 4\nmap\n...@\n.T..\n.@@W\n");
  ThrowIfError(SolveTask("shortest_path: {goals: ['0:2']}"));
  EXPECT_EQ(GetValueOrThrow(QueryState("3:1")).cost_to_go(), 6);
  EXPECT_EQ(GetValueOrThrow(QueryState("3:2")).status(), v1::ANSWER_STATUS_UNREACHABLE);
  CreateModel("graph: {}", "type octile\nheight 3\nwidth 4\nmap\n....\n....\n....\n");
  ThrowIfError(SolveTask("shortest_path: {goals: ['0:0']}"));
  EXPECT_DOUBLE_EQ(GetValueOrThrow(QueryState("3:2")).cost_to_go(), 1 + 2 * std::sqrt(2));
  ThrowIfError(SolveTask("shortest_path: {goals: ['0:0']}\nforbidden: ['1:1', '2:1']"));
  EXPECT_DOUBLE_EQ(GetValueOrThrow(QueryState("3:2")).cost_to_go(), 3 + std::sqrt(2));
}

}  // namespace
}  // namespace klplan::testing
