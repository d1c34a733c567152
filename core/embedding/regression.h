// Transitions as a regression problem in units of about one.
#pragma once

#include <span>
#include <vector>

#include "core/data/transitions.h"
#include "core/embedding/dynamics.h"

namespace klplan {

KernelType GetKernelType(KernelOptions::Kind kind);
// The kernel with the widths that the user gave.
Kernel MakeUserKernel(const Encoder& encoder, const Spaces& spaces);
// The width along each state and action, in its own unit.
std::vector<double> GetKernelWidths(const Encoder& encoder, const Spaces& spaces,
                                    const Kernel& kernel);

struct Regression {
  // Rejects too few transitions, and a logged action that never varies.
  static absl::StatusOr<Regression> Create(const Spaces& spaces, const Transitions& transitions);

  // Replaces the inputs and targets by those of other transitions, in the same units.
  absl::Status Encode(const Transitions& transitions);

  Encoder encoder;
  Spaces spaces;
  Vector scales;   // The typical size of each state's increment.
  Matrix inputs;   // Features, a column a transition.
  Matrix targets;  // (increment - known input term) / `scales`, by column.
};

inline constexpr int kFoldCount = 4;

// Consecutive transitions, averaged with triangular weights.
//
// Sensor noise enters one increment and leaves with the next, so it cancels in the average. Fitted
// one step at a time, it would be fitted as damping and bias part of the actions' effect.
struct Window {
  Index first = 0;
  Index center_index = 0;
  Index last = 0;
  int half_width_steps = 1;        // The weight is zero at this distance from the centre.
  int validation_block_index = 0;  // Windows of one block are held out together.

  // Which of kFoldCount it is held out in. No fold lines up with a grid of samples.
  int fold() const {
    return static_cast<int>(kFoldCount *
                            std::fmod(validation_block_index * 0.6180339887498949, 1.0));
  }
  double GetWeight(Index row) const {
    return 1 - static_cast<double>(std::abs(row - center_index)) / half_width_steps;
  }
};

// Covers the transitions with windows that overlap by half, and never span a discontinuity.
std::vector<Window> MakeWindows(const Transitions& transitions, int half_width_steps);

// At most `count` of the numbers below `size`, in order, chosen at random but repeatably.
std::vector<Index> Subsample(Index size, Index count);
std::vector<Window> Subsample(const std::vector<Window>& windows, Index count);

// The indices of at most `count` windows without near duplicates. Otherwise tuning on a mostly
// stationary log would fit the quantisation noise.
std::vector<Index> SubsampleDistinctWindows(const Regression& regression,
                                            const std::vector<Window>& windows, Index count);

// The indices of the `count` rows of `points` nearest to row `centre`, excluding its own validation
// block. `points` has a row for each window.
std::vector<Index> FindNeighbours(const std::vector<Window>& windows, const Matrix& points,
                                  Index centre, Index count);

// The regression over some windows, a row for each.
class Batch {
 public:
  Batch(const Regression& regression, std::span<const Window> windows);

  Index size() const { return linear.rows(); }
  // Averages a number for each row of step_inputs into one for each window.
  void Average(const double* steps, double* windows) const;

  Matrix step_inputs;  // The features of every step of every window.
  Matrix linear;       // [1, mean features].
  Matrix targets;
  Vector precision;  // How many independent steps each average is worth.

 private:
  std::vector<Index> ends_;
  std::vector<double> step_weights_;
};

}  // namespace klplan
