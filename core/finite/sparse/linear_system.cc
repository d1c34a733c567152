#include "core/finite/sparse/linear_system.h"

#include "core/finite/sparse/bicgstab.h"

namespace klplan::finite {
namespace {

constexpr double kMaxFrontSize = 12'000;

// The level structure of breadth-first search. `width` estimates the largest LU front, and the
// Krylov iteration count is proportional to `depth`.
struct BreadthFirstProfile {
  explicit BreadthFirstProfile(const SparseMatrix& graph) {
    std::vector<bool> visited(graph.GetRowCount());
    Ids level;
    Ids next;
    for (Id root = 0; root < graph.GetRowCount() && width < kMaxFrontSize; ++root) {
      if (visited[root]) continue;
      visited[root] = true;
      level = {root};
      for (double level_count = 1; !level.empty() && width < kMaxFrontSize; ++level_count) {
        for (const Id row : level) {
          for (const Id entry : graph.GetRowEntries(row)) {
            const Id column = graph.columns[entry];
            if (!visited[column]) next.push_back(column);
            visited[column] = true;
          }
        }
        width = std::max(width, static_cast<double>(next.size()));
        depth = std::max(depth, level_count);
        level = std::exchange(next, {});
      }
    }
  }

  double width = 0;
  double depth = 0;
};

}  // namespace

LinearSystem::LinearSystem(const SparseMatrixView& matrix, const SolveContext& context)
    : matrix_(matrix), context_(context) {
  const BreadthFirstProfile profile(matrix.pattern);
  uses_lu_ = profile.width < kMaxFrontSize &&
             std::pow(profile.width, 3) < 1e6 + 20 * profile.depth * matrix.pattern.GetEntryCount();
  max_iterations_ = static_cast<int>(std::min(300 + 10 * profile.depth, 20'000.0));
}

bool LinearSystem::Prepare(double scale) {
  scale_ = scale;
  return !uses_lu_ || Factor() || exceeds_memory_limit_;
}

bool LinearSystem::Factor() {
  if (!lu_ && !exceeds_memory_limit_) {
    std::optional<AssemblyTree> tree =
        AssemblyTree::Build(matrix_.pattern, context_.max_memory_bytes);
    if (tree) lu_.emplace(*std::move(tree));
    uses_lu_ = lu_.has_value();
    exceeds_memory_limit_ = !uses_lu_;
  }
  return uses_lu_ && lu_->Factor(matrix_.weights, scale_, context_.progress);
}

bool LinearSystem::Solve(const Vector& right_hand_side, double tolerance, Vector& x) {
  return Solve(right_hand_side, tolerance, false, x);
}

bool LinearSystem::SolveWithOffset(const Vector& right_hand_side, double tolerance, Vector& x,
                                   double& offset) {
  const bool solved = Solve(right_hand_side, tolerance, true, x);
  const double mean = x.mean();
  offset = mean * (1 - scale_ + (uses_lu_ ? 0 : 1));
  x.array() -= mean;
  return solved;
}

bool LinearSystem::Solve(const Vector& right_hand_side, double tolerance, bool use_rank_one_shift,
                         Vector& x) {
  if (!uses_lu_) {
    const BicgstabOptions options{scale_, use_rank_one_shift, tolerance, max_iterations_};
    if (SolveBicgstab(matrix_, right_hand_side, options, x, context_.progress)) return true;
    if (context_.progress.cancelled() || !Factor()) return false;
  }
  x = lu_->Solve(right_hand_side);
  return x.allFinite();
}

}  // namespace klplan::finite
