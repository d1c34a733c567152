// The sequence of lattice resolutions that a solve goes through, and its limits.
#pragma once

#include <optional>
#include <vector>

#include "core/policy/lattice_value_function.h"
#include "core/simulation/rollouts.h"

namespace klplan {

class LatticeRefinementSchedule {
 public:
  // Returns RESOURCE_EXHAUSTED, with the estimate, if the least useful lattice would not fit.
  static absl::StatusOr<LatticeRefinementSchedule> Create(const Spaces& spaces,
                                                          const v1::SolverOptions& options,
                                                          int action_count,
                                                          double max_memory_bytes);
  static absl::StatusOr<LatticeRefinementSchedule> Create(const Problem& problem,
                                                          double max_memory_bytes) {
    return Create(problem.spaces, problem.task.spec.solver(), problem.actions.size(),
                  max_memory_bytes);
  }

  // Whether the user chose the last lattice.
  bool IsFixed() const { return !requested_cell_counts_.empty(); }
  std::vector<int> GetInitialResolution() const;

  // Returns RESOURCE_EXHAUSTED, with the estimate, if the lattice would not fit in memory.
  absl::Status CheckMemoryLimit(const std::vector<int>& cell_counts, int stage_count) const;
  // Whether it also stays within the work that a solve may take by default.
  bool IsWithinWorkLimit(const std::vector<int>& cell_counts, int stage_count) const;

  // The next lattice, if the limits allow one. It has more cells along the states in which the
  // cost-to-go is most curved where the rollouts went.
  std::optional<std::vector<int>> GetNextResolution(const PreparedProblem& prepared,
                                                    const LatticeValueFunction& value_function,
                                                    const RolloutResults& results) const;

 private:
  int dimensions_ = 0;
  int action_count_ = 0;
  double max_memory_bytes_ = 0;
  std::vector<int> requested_cell_counts_;
};

// The hold that typically crosses a few cells. Shorter ones let interpolation diffuse the motion,
// and longer ones deny the plan the control that the robot has.
// Where a run can end, the noise must not carry a hold further either, or it would skip exits.
int ChooseHoldSteps(const PreparedProblem& prepared, const std::vector<int>& cell_counts);

}  // namespace klplan
