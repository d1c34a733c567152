#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <utility>

#include "core/base/status.h"

namespace klplan {

// Progress reporting and cancellation for a long-running operation. Thread-safe.
class Progress {
 public:
  using Listener = std::function<void(const std::string&)>;

  Progress() = default;
  explicit Progress(Listener listener) : listener_(std::move(listener)) {}

  void Report(const std::string& activity) const {
    if (listener_) listener_(activity);
  }

  void Cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }
  absl::Status CheckNotCancelled() const {
    return cancelled() ? absl::CancelledError("The solve was cancelled.") : absl::OkStatus();
  }

 private:
  Listener listener_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace klplan
