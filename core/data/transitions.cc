#include "core/data/transitions.h"

#include <algorithm>
#include <utility>

namespace klplan {

void Transitions::Take(const BoundedVector& state, const BoundedVector& action,
                       const BoundedVector& successor) {
  continues_.push_back(state.size() == last_successor_.size() && state == last_successor_);
  last_successor_ = successor;
  BoundedVector wrapped = state;
  space_.Wrap(wrapped);
  for (const BoundedVector& part : {wrapped, space_.ComputeDifference(state, successor), action}) {
    values_.insert(values_.end(), part.data(), part.data() + part.size());
  }
}

void Transitions::RetainIf(const std::function<bool(Index row)>& predicate) {
  Index retained_count = 0;
  bool is_retained = true;  // Whether the row before was kept.
  for (Index row = 0; row < size(); ++row) {
    const bool is_previous_retained = std::exchange(is_retained, predicate(row));
    if (!is_retained) continue;
    if (retained_count < row)
      std::copy_n(GetRowData(row), width(), values_.begin() + retained_count * width());
    continues_[retained_count++] = is_previous_retained && continues_[row];
  }
  if (!is_retained) last_successor_.resize(0);
  continues_.resize(retained_count);
  values_.resize(retained_count * width());
}

}  // namespace klplan
