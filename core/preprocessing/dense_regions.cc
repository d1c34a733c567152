#include "core/preprocessing/dense_regions.h"

#include <algorithm>
#include <limits>

#include "core/base/hash.h"

namespace klplan {
namespace {

// Radii are fractions of the data's ranges, in the maximum norm.
constexpr double kMaxRegionRadius = 1.0 / 8;
constexpr double kMinCoreRadius = 1.0 / 512;
// A region's core holds this many times the transitions between one and three radii. A Laplace
// distribution reaches about 8, and must not be subsampled.
constexpr Index kMinDensityContrast = 12;
constexpr Index kProbeCount = 2000;
constexpr Index kCandidateCentreCount = 200;
constexpr Index kMinProbesInRegion = kProbeCount / 25;
constexpr size_t kShellsPerRegion = 4;
// Long enough for the averaging windows, and shorter than a trajectory's stay in a region.
constexpr Index kDensityBlockLength = 64;
// Limits each shell to this fraction of the transitions outside the regions. The data at one
// operating point spans about two shells.
constexpr double kMaxShellFraction = 0.1;
constexpr double kMinShellLimit = 6 * kDensityBlockLength;
// With fewer transitions that approach a region, the other data is outliers or a diverging run.
constexpr Index kMinApproachingTransitions = 50;

using BlockCallback = std::function<void(std::span<const Transition>, double sampling_key)>;

absl::Status ForEachBlock(const TransitionSource& source, const BlockCallback& callback) {
  class CallbackSink final : public BlockSink {
   public:
    explicit CallbackSink(const BlockCallback& on_block)
        : BlockSink(kDensityBlockLength), on_block_(on_block) {}

   private:
    void TakeBlock(std::span<const Transition> block, double sampling_key) override {
      on_block_(block, sampling_key);
    }

    const BlockCallback& on_block_;
  };
  return CallbackSink(callback).ReadBlocks(source);
}

}  // namespace

DenseRegions::DenseRegions(const Spaces& spaces, const DataRanges& ranges)
    : space_(spaces.state), ranges_(ranges), resolution_(ranges.action.resolution.minCoeff()) {
  for (int i = 0; i < space_.size(); ++i) {
    if (!space_.axes[i].invariant) state_indices_.push_back(i);
  }
  if (!state_indices_.empty())
    resolution_ = Vector(ranges.state.resolution)(state_indices_).minCoeff();
  periods_.setConstant(state_indices_.empty() ? spaces.action.size() : std::ssize(state_indices_),
                       std::numeric_limits<double>::infinity());
  for (Index i = 0; i < std::ssize(state_indices_); ++i) {
    const StateAxis& axis = space_.axes[state_indices_[i]];
    if (axis.periodic) periods_[i] = axis.width() / ranges.state.width[state_indices_[i]];
  }
}

BoundedVector DenseRegions::GetPosition(const BoundedVector& state,
                                        const BoundedVector& action) const {
  if (state_indices_.empty()) return ranges_.action.Normalize(action);
  BoundedVector wrapped = state;
  space_.Wrap(wrapped);
  const BoundedVector normalized = ranges_.state.Normalize(wrapped);
  BoundedVector position(periods_.size());
  for (Index i = 0; i < position.size(); ++i) position[i] = normalized[state_indices_[i]];
  return position;
}

BoundedVector DenseRegions::ComputeOffsets(const BoundedVector& first,
                                           const BoundedVector& second) const {
  const BoundedVector offsets = (first - second).cwiseAbs();
  return offsets.cwiseMin(periods_ - offsets);
}

double DenseRegions::ComputeDistanceToRegions(const BoundedVector& position) const {
  double distance = std::numeric_limits<double>::infinity();
  for (const Region& region : regions_) {
    distance =
        std::min(distance, ComputeOffsets(position, region.centre).maxCoeff() / region.radius);
  }
  return distance;
}

bool DenseRegions::AddRegions(const Transitions& sample) {
  if (static_cast<double>(sample.size()) <= kMinShellLimit) return false;
  std::vector<BoundedVector> probes;
  for (Index i = 0; i < kProbeCount; ++i) {
    const auto row = static_cast<Index>(CombineHash(0, i) % sample.size());
    probes.push_back(GetPosition(sample.state(row), sample.action(row)));
  }
  const size_t initial_region_count = regions_.size();
  Eigen::ArrayXd distances;
  for (;;) {
    std::erase_if(probes,
                  [&](const BoundedVector& probe) { return ComputeDistanceToRegions(probe) <= 1; });
    distances.resize(std::ssize(probes));
    // Scores a candidate by its probes at all radii, which favours the middle of a cluster.
    Index best_score = 0;
    Region best;
    for (Index candidate = 0; candidate < std::min(kCandidateCentreCount, distances.size());
         ++candidate) {
      for (Index i = 0; i < distances.size(); ++i) {
        distances[i] = ComputeOffsets(probes[i], probes[candidate]).maxCoeff();
      }
      Index score = 0;
      Region region{probes[candidate], 0};
      // Below half the resolution, each level of a quantised sensor has empty surroundings.
      for (double radius = kMaxRegionRadius; radius >= std::max(kMinCoreRadius, resolution_ / 2);
           radius /= 2) {
        const Index inside_count = (distances <= radius).count();
        const Index surrounding_count = (distances <= 3 * radius).count() - inside_count;
        score += inside_count;
        if (inside_count >= std::max(kMinProbesInRegion, kMinDensityContrast * surrounding_count)) {
          // The smallest core, with its tails. A larger one may include exploration around it.
          region.radius = std::min(3 * radius, kMaxRegionRadius);
        }
      }
      if (region.radius > 0 && score > best_score) {
        best_score = score;
        best = region;
      }
    }
    if (best_score == 0) return regions_.size() > initial_region_count;
    regions_.push_back(best);
  }
}

size_t DenseRegions::FindShell(std::span<const Transition> block) const {
  for (size_t index = 0; index < regions_.size(); ++index) {
    const Region& region = regions_[index];
    BoundedVector sum = BoundedVector::Zero(periods_.size());
    for (const Transition& transition : block) {
      // The cap keeps one outlier from moving the block out of the region.
      sum += ComputeOffsets(GetPosition(transition.state, transition.action), region.centre)
                 .cwiseMin(1);
    }
    double distance = sum.maxCoeff() / static_cast<double>(block.size());
    if (distance > region.radius) continue;
    size_t shell = 0;
    for (; shell + 1 < kShellsPerRegion && 2 * distance <= region.radius; distance *= 2) ++shell;
    return index * kShellsPerRegion + shell;
  }
  return regions_.size() * kShellsPerRegion;
}

absl::StatusOr<TransitionSource> DenseRegions::LimitDensity(const TransitionSource& source) const {
  std::vector<double> counts(regions_.size() * kShellsPerRegion + 1);
  Index approaching_count = 0;
  KLPLAN_CHECK(ForEachBlock(source, [&](std::span<const Transition> block, double /*key*/) {
    const size_t shell = FindShell(block);
    counts[shell] += static_cast<double>(block.size());
    if (shell + 1 < counts.size()) return;
    approaching_count += std::ranges::count_if(block, [&](const Transition& transition) {
      const auto& [state, action, successor] = transition;
      const double before = ComputeDistanceToRegions(GetPosition(state, action));
      const double after = ComputeDistanceToRegions(GetPosition(successor, action));
      // A successor inside a region may be the return from a single outlier.
      return after > 1 && after <= before;
    });
  }));
  const double limit = std::max(
      kMinShellLimit, kMaxShellFraction * counts.back() / static_cast<double>(regions_.size()));
  counts.back() = 0;  // The transitions outside the regions are all retained.
  if (approaching_count < kMinApproachingTransitions || std::ranges::max(counts) <= limit) {
    return TransitionSource();
  }
  return TransitionSource([regions = *this, source, counts, limit](TransitionSink& sink) {
    return ForEachBlock(source, [&](std::span<const Transition> block, double sampling_key) {
      if (sampling_key * counts[regions.FindShell(block)] >= limit) return;
      for (const auto& [state, action, successor] : block) sink.Add(state, action, successor);
    });
  });
}

}  // namespace klplan
