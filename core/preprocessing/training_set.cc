#include "core/preprocessing/training_set.h"

#include <memory>

#include "core/data/transition_reservoir.h"
#include "core/preprocessing/dense_regions.h"
#include "core/preprocessing/duplicates.h"
#include "core/preprocessing/episodes.h"

namespace klplan {
namespace {

// One operating point can hide a shorter stay at another from the sample, until it is subsampled.
constexpr int kMaxDensityRounds = 3;

// Makes `source` the training set's transitions.
absl::Status LoadSample(const Spaces& spaces, TransitionSource source, TrainingSet& training_set) {
  KLPLAN_TRY(const TransitionReservoir reservoir, TransitionReservoir::Create(spaces, source));
  training_set.sample = SortEpisodes(spaces, reservoir.transitions());
  training_set.size = reservoir.added_count();
  training_set.source = reservoir.ContainsAllTransitions() ? TransitionSource() : std::move(source);
  return absl::OkStatus();
}

// Returns a source that remains valid when the training set changes.
TransitionSource DetachSource(const TrainingSet& training_set) {
  if (training_set.source) return training_set.source;
  return [sample = std::make_shared<Transitions>(training_set.sample)](TransitionSink& sink) {
    return MakeMemorySource(*sample)(sink);
  };
}

absl::Status LimitDenseRegions(const Spaces& spaces, const DataRanges& ranges,
                               TrainingSet& training_set) {
  const TransitionSource source = DetachSource(training_set);
  DenseRegions regions(spaces, ranges);
  for (int round = 0; round < kMaxDensityRounds && regions.AddRegions(training_set.sample);
       ++round) {
    KLPLAN_TRY(TransitionSource limited, regions.LimitDensity(source));
    if (!limited) break;
    KLPLAN_CHECK(LoadSample(spaces, std::move(limited), training_set));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TrainingSet> PrepareTrainingSet(const Spaces& spaces,
                                               const TransitionSource& source) {
  TrainingSet training_set{.sample = Transitions(spaces), .source = {}};
  DataRanges ranges;
  KLPLAN_CHECK(LoadSample(
      spaces,
      [&](TransitionSink& sink) -> absl::Status {
        RangeEstimator estimator(spaces, sink);
        KLPLAN_CHECK(source(estimator));
        ranges = estimator.GetRanges();
        return absl::OkStatus();
      },
      training_set));
  if (training_set.source) training_set.source = source;
  training_set.uploaded_count = training_set.size;
  if (spaces.kernel.regulariser > 0) return training_set;

  KLPLAN_CHECK(LoadSample(
      spaces, RemoveRepeatedSequences(spaces, ranges, DetachSource(training_set)), training_set));
  KLPLAN_CHECK(LimitDenseRegions(spaces, ranges, training_set));
  if (HasCopiedRows(spaces, ranges, training_set.sample)) {
    KLPLAN_CHECK(LoadSample(spaces, RemoveRepeatedRows(spaces, ranges, DetachSource(training_set)),
                            training_set));
  }
  return training_set;
}

}  // namespace klplan
