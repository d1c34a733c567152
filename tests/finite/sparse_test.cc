// The linear solvers, on systems whose solution is chosen first.
#include "core/finite/sparse/linear_system.h"
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

// A row-stochastic grid walk with random weights and `random_edge_count` extra edges per row.
finite::SparseMatrix MakeGridRandomWalk(int side, int random_edge_count) {
  std::mt19937 random(1);
  const int size = side * side;
  finite::SparseMatrix walk;
  for (int row = 0; row < size; ++row) {
    std::vector<int> columns = {row + 1, row + side, row + size - side, row};
    for (int i = 0; i < random_edge_count; ++i)
      columns.push_back(static_cast<int>(random() % size));
    const Vector weights = MakeRandomCosts(static_cast<int>(columns.size()), 0.1, 1, random);
    for (Index i = 0; i < weights.size(); ++i)
      walk.Add(columns[i] % size, weights[i] / weights.sum());
    walk.EndRow();
  }
  return walk;
}

TEST(LinearSystem, EachMethodRecoversKnownSolution) {
  const Progress progress;
  for (const auto& [random_edge_count, bytes, expect_lu] :
       {std::tuple{0, kMaxMemoryBytes, true}, {3, kMaxMemoryBytes, false}, {0, 1e3, false}}) {
    const finite::SparseMatrix walk = MakeGridRandomWalk(90, random_edge_count);
    std::mt19937 random(2);
    Vector expected = MakeRandomCosts(90 * 90, -1, 1, random);
    expected.array() -= expected.mean();
    Vector right_hand_side;
    Multiply(walk, expected, right_hand_side);
    right_hand_side = expected - 0.95 * right_hand_side;
    finite::LinearSystem system(finite::SparseMatrixView(walk), {bytes, progress});
    ASSERT_TRUE(system.Prepare(0.95));
    EXPECT_EQ(system.UsesLu(), expect_lu);
    Vector x = Vector::Zero(expected.size());
    ASSERT_TRUE(system.Solve(right_hand_side, 1e-13, x));
    EXPECT_LT(ComputeMaxDifference(x, expected), 1e-11);
    double offset = 0;
    ASSERT_TRUE(system.SolveWithOffset(right_hand_side.array() + 3, 1e-13, x, offset));
    EXPECT_LT(ComputeMaxDifference(x, expected), 1e-10);
    EXPECT_NEAR(offset, 3, 1e-10);
  }
}

TEST(LinearSystem, LuDetectsWhetherSpectralRadiusIsBelowOne) {
  const Progress progress;
  const finite::SparseMatrix walk = MakeGridRandomWalk(40, 0);
  finite::LinearSystem system(finite::SparseMatrixView(walk), {kMaxMemoryBytes, progress});
  EXPECT_FALSE(system.Prepare(1 + 1e-9));
  EXPECT_TRUE(system.Prepare(1 - 1e-9));
}

}  // namespace
}  // namespace klplan::testing
