#pragma once

#include <functional>
#include <vector>

#include "core/base/algebra.h"
#include "core/space/spaces.h"

namespace klplan {

// Receives transitions of one dt in chronological order.
class TransitionSink {
 public:
  virtual ~TransitionSink() = default;

  // The numbers must be finite and fit the spaces.
  void Add(const BoundedVector& state, const BoundedVector& action,
           const BoundedVector& successor) {
    Take(state, action, successor);
    ++added_count_;
  }
  Index added_count() const { return added_count_; }

 private:
  // By default they are only counted.
  virtual void Take(const BoundedVector& /*state*/, const BoundedVector& /*action*/,
                    const BoundedVector& /*successor*/) {}

  Index added_count_ = 0;
};

// Gives a sink the same steps each time that it is called.
using TransitionSource = std::function<absl::Status(TransitionSink&)>;

// Steps in memory: a state, the action held during the step, and the state's increment.
class Transitions : public TransitionSink {
 public:
  using View = Eigen::Map<const Vector>;

  explicit Transitions(const Spaces& spaces)
      : space_(spaces.state), action_size_(spaces.action.size()) {}

  // Removes the rows for which `predicate` is false.
  void RetainIf(const std::function<bool(Index row)>& predicate);

  Index size() const { return static_cast<Index>(continues_.size()); }
  View state(Index row) const { return {GetRowData(row), space_.size()}; }
  View increment(Index row) const { return {GetRowData(row) + space_.size(), space_.size()}; }
  View action(Index row) const {
    return {GetRowData(row) + Index{2} * space_.size(), action_size_};
  }

  // Whether this step starts where the one before it ended.
  bool continues(Index row) const { return continues_[row]; }

 private:
  void Take(const BoundedVector& state, const BoundedVector& action,
            const BoundedVector& successor) override;
  Index width() const { return 2 * space_.size() + action_size_; }
  const double* GetRowData(Index row) const { return values_.data() + row * width(); }

  StateSpace space_;
  int action_size_;
  std::vector<double> values_;
  std::vector<bool> continues_;
  BoundedVector last_successor_;
};

}  // namespace klplan
