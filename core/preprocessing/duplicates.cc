#include "core/preprocessing/duplicates.h"

#include <bit>
#include <deque>
#include <numbers>

#include <absl/container/flat_hash_set.h>

#include "core/base/hash.h"
#include "core/data/block_sink.h"

namespace klplan {
namespace {

// Irrational, so that the levels of a quantised sensor do not fall on rounding boundaries.
constexpr double kHashLevelsPerRange = 65'536 * std::numbers::sqrt2;
constexpr size_t kMinRepeatedSequenceLength = 16;
// Bounds the set at 19 MB. Later transitions are still compared with the recorded ones.
constexpr size_t kMaxRecordedHashes = 1'800'000;
// Below this fraction of chance matches, dropping them biases the fit negligibly.
constexpr double kMaxChanceMatchFraction = 0.002;

class TransitionHasher {
 public:
  TransitionHasher(const Spaces& spaces, DataRanges ranges)
      : space_(spaces.state), ranges_(std::move(ranges)) {}

  uint64_t HashState(BoundedVector state, uint64_t hash) const {
    space_.Wrap(state);
    return HashValues(ranges_.state.Normalize(state), hash);
  }
  uint64_t HashAction(const BoundedVector& action) const {
    return HashValues(ranges_.action.Normalize(action), 0);
  }

 private:
  static uint64_t HashValues(const BoundedVector& normalized, uint64_t hash) {
    for (const double value : normalized) {
      const double level = std::floor(value * kHashLevelsPerRange + 0.5);
      hash = CombineHash(hash, std::bit_cast<uint64_t>(level));
    }
    return hash;
  }

  StateSpace space_;
  DataRanges ranges_;
};

// Drops the transitions that are covered by a repeated sequence of `match_length` tokens. A token
// is one transition; with `match_length` above 1, it includes the equal ones that directly follow.
class RepetitionFilter final : public TransitionSink {
 public:
  RepetitionFilter(const TransitionHasher& hasher, size_t match_length, TransitionSink& output)
      : hasher_(hasher), match_length_(match_length), output_(output) {}

  void FinishEpisode() {
    MarkRepeatedSequence();
    while (!pending_.empty()) EmitOldestToken();
  }

 private:
  struct Token {
    Transition transition;
    uint64_t hash = 0;
    uint64_t count = 1;
    bool is_repeated = false;
  };

  void Take(const BoundedVector& state, const BoundedVector& action,
            const BoundedVector& successor) override {
    if (!pending_.empty()) {
      Token& last = pending_.back();
      if (state != last.transition.successor) {
        FinishEpisode();
      } else if (match_length_ > 1 && state == successor && state == last.transition.state &&
                 action == last.transition.action) {
        ++last.count;
        return;
      } else {
        MarkRepeatedSequence();
      }
    }
    if (pending_.size() == match_length_) EmitOldestToken();
    pending_.push_back(
        {{state, action, successor},
         hasher_.HashState(successor, hasher_.HashState(state, hasher_.HashAction(action)))});
  }

  void MarkRepeatedSequence() {
    if (pending_.size() < match_length_) return;
    uint64_t hash = 0;
    for (const Token& token : pending_) hash = CombineHash(hash, token.hash + token.count);
    if (recorded_.size() < kMaxRecordedHashes ? recorded_.insert(hash).second
                                              : !recorded_.contains(hash)) {
      return;
    }
    for (Token& token : pending_) token.is_repeated = true;
  }

  void EmitOldestToken() {
    const Token& token = pending_.front();
    const auto& [state, action, successor] = token.transition;
    for (uint64_t i = 0; i < token.count && !token.is_repeated; ++i) {
      output_.Add(state, action, successor);
    }
    pending_.pop_front();
  }

  const TransitionHasher& hasher_;
  size_t match_length_;
  TransitionSink& output_;
  std::deque<Token> pending_;  // The last tokens of the current episode.
  absl::flat_hash_set<uint64_t> recorded_;
};

TransitionSource RemoveRepetitions(TransitionHasher hasher, size_t match_length,
                                   TransitionSource source) {
  return [hasher = std::move(hasher), match_length,
          source = std::move(source)](TransitionSink& sink) -> absl::Status {
    RepetitionFilter filter(hasher, match_length, sink);
    KLPLAN_CHECK(source(filter));
    filter.FinishEpisode();
    return absl::OkStatus();
  };
}

}  // namespace

TransitionSource RemoveRepeatedSequences(const Spaces& spaces, const DataRanges& ranges,
                                         TransitionSource source) {
  return RemoveRepetitions({spaces, ranges}, kMinRepeatedSequenceLength, std::move(source));
}

// Where rows are equal by chance, distinct rows also share their state and action, and others their
// action and successor. Repeated trials from one state show only the former.
bool HasCopiedRows(const Spaces& spaces, const DataRanges& ranges, const Transitions& sample) {
  const TransitionHasher hasher(spaces, ranges);
  absl::flat_hash_set<uint64_t> rows;
  absl::flat_hash_set<uint64_t> origins;
  absl::flat_hash_set<uint64_t> destinations;
  for (Index row = 0; row < sample.size(); ++row) {
    const BoundedVector successor = sample.state(row) + sample.increment(row);
    const uint64_t action_hash = hasher.HashAction(sample.action(row));
    const uint64_t origin_hash = hasher.HashState(sample.state(row), action_hash);
    origins.insert(origin_hash);
    destinations.insert(hasher.HashState(successor, action_hash));
    rows.insert(hasher.HashState(successor, origin_hash));
  }
  const size_t chance_match_count = rows.size() - std::max(origins.size(), destinations.size());
  return std::ssize(rows) < sample.size() &&
         static_cast<double>(chance_match_count) <=
             kMaxChanceMatchFraction * static_cast<double>(rows.size());
}

TransitionSource RemoveRepeatedRows(const Spaces& spaces, const DataRanges& ranges,
                                    TransitionSource source) {
  return RemoveRepetitions({spaces, ranges}, 1, std::move(source));
}

}  // namespace klplan
