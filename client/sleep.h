#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace klplan {

// Sleeps for `duration`, or until `stop` is requested. Returns false if it was requested.
template <typename Duration>
bool SleepUnlessStopped(const std::stop_token& stop, Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace klplan
