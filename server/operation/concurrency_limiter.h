#pragma once

#include <atomic>
#include <memory>

#include "core/base/status.h"

namespace klplan {

// A non-blocking counting semaphore. Thread-safe.
class ConcurrencyLimiter {
 public:
  struct PermitReleaser {
    void operator()(std::atomic<int>* active_count) const { --*active_count; }
  };
  using Permit = std::unique_ptr<std::atomic<int>, PermitReleaser>;

  // `resource_name` is a plural noun phrase for the error message.
  ConcurrencyLimiter(int max_count, const char* resource_name)
      : max_count_(max_count), resource_name_(resource_name) {}

  // The permit is released on destruction, and must not outlive the limiter.
  absl::StatusOr<Permit> TryAcquirePermit() {
    const bool is_available = active_count_++ < max_count_;
    Permit permit(&active_count_);
    if (is_available) return permit;
    return MakeError(absl::StatusCode::kResourceExhausted,
                     "The server has {} {}, which is its limit. Try again later.", max_count_,
                     resource_name_);
  }

  int active_count() const { return active_count_; }
  int max_count() const { return max_count_; }

 private:
  const int max_count_;
  const char* resource_name_;
  std::atomic<int> active_count_ = 0;
};

}  // namespace klplan
