#include "core/embedding/normal_equations_accumulator.h"

#include "core/base/parallel.h"
#include "core/embedding/robust.h"

namespace klplan {
namespace {

constexpr Index kChunkWindows = 512;
// A fold's chunks are assigned to its lanes round-robin, and each lane has its own sums.
constexpr Index kLanesPerFold = 2;
constexpr Index kBufferedRows = 32'768;

// Passes on its rows in batches. It splits an episode only at multiples of kBufferedRows from the
// episode's start, so that the windows do not depend on the order of the episodes.
class Buffer final : public TransitionSink {
 public:
  Buffer(const Spaces& spaces, std::function<absl::Status(const Transitions&)> consumer)
      : rows_(spaces), consumer_(std::move(consumer)) {}

  // Returns the first error so far.
  absl::Status Flush() {
    if (status_.ok()) status_ = consumer_(rows_);
    rows_.RetainIf([](Index /*row*/) { return false; });
    return status_;
  }

 private:
  void Take(const BoundedVector& state, const BoundedVector& action,
            const BoundedVector& successor) override {
    if (rows_.size() == 0 || state != last_successor_) episode_length_ = 0;
    if (episode_length_ == 0 ? rows_.size() >= kBufferedRows / 2
                             : episode_length_ % kBufferedRows == 0) {
      Flush().IgnoreError();
    }
    ++episode_length_;
    last_successor_ = successor;
    rows_.Add(state, action, successor);
  }

  Transitions rows_;
  Index episode_length_ = 0;
  BoundedVector last_successor_;
  std::function<absl::Status(const Transitions&)> consumer_;
  absl::Status status_;
};

}  // namespace

NormalEquationsAccumulator::NormalEquationsAccumulator(const RidgeFit& tuned, Index expected_count,
                                                       const Progress& progress)
    : lane_sums_(kFoldCount * kLanesPerFold,
                 {tuned.coefficients.rows(), tuned.coefficients.cols()}),
      tuned_(tuned),
      scales_(ComputeErrorScales(tuned.errors)),
      expected_count_(expected_count),
      progress_(progress) {}

NormalEquations NormalEquationsAccumulator::ComputeNormalEquations(
    const Regression& regression, std::span<const Window> windows) const {
  const Batch batch(regression, windows);
  const Matrix features = tuned_.basis.ComputeFeatures(batch);
  if (regression.spaces.kernel.regulariser > 0) return {features, batch.targets, batch.precision};
  const Matrix errors =
      batch.precision.cwiseSqrt().asDiagonal() * (batch.targets - features * tuned_.coefficients);
  return {features, batch.targets,
          batch.precision.cwiseProduct(ComputeStudentWeights(errors, scales_))};
}

absl::Status NormalEquationsAccumulator::Add(const Regression& regression,
                                             std::span<const Window> windows) {
  progress_.Report(
      fmt::format("fitting: {}% of the data",
                  100 * window_count * windows.front().half_width_steps / expected_count_));
  std::array<std::vector<Window>, kFoldCount> folds;
  for (const Window& window : windows) folds[window.fold()].push_back(window);
  ParallelForEach(std::ssize(lane_sums_), [&](Index lane) {
    const std::span<const Window> fold = folds[lane / kLanesPerFold];
    const Index count = std::ssize(fold);
    for (Index first = lane % kLanesPerFold * kChunkWindows;
         first < count && !progress_.cancelled(); first += kLanesPerFold * kChunkWindows) {
      lane_sums_[lane].Add(ComputeNormalEquations(
          regression, fold.subspan(first, std::min(kChunkWindows, count - first))));
    }
  });
  window_count += std::ssize(windows);
  return progress_.CheckNotCancelled();
}

NormalEquations NormalEquationsAccumulator::SumFolds(std::optional<int> excluded_fold) const {
  NormalEquations sums(tuned_.coefficients.rows(), tuned_.coefficients.cols());
  for (Index lane = 0; lane < std::ssize(lane_sums_); ++lane) {
    if (lane / kLanesPerFold != excluded_fold) sums.Add(lane_sums_[lane]);
  }
  return sums;
}

absl::Status NormalEquationsAccumulator::Add(const Regression& reference, int half_width_steps,
                                             const TransitionSource& source) {
  Regression regression{reference.encoder, reference.spaces, reference.scales, {}, {}};
  Buffer buffer(reference.spaces, [&](const Transitions& rows) -> absl::Status {
    KLPLAN_CHECK(regression.Encode(rows));
    return Add(regression, MakeWindows(rows, half_width_steps));
  });
  KLPLAN_CHECK(source(buffer));
  return buffer.Flush();
}

}  // namespace klplan
