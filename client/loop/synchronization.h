// Synchronisation primitives for the control loop's threads.
#pragma once

#include <cerrno>
#include <mutex>

#include <absl/time/time.h>
#include <semaphore.h>

#include "klplan/control_loop.h"

namespace klplan::robot {

// Lock-free on both sides, so neither can block the other. std::counting_semaphore spins and yields
// before it sleeps, which can cost a whole time slice.
class Semaphore {
 public:
  Semaphore() { sem_init(&semaphore_, 0, 0); }
  ~Semaphore() { sem_destroy(&semaphore_); }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;

  void Post() { sem_post(&semaphore_); }
  bool TryWait() { return sem_trywait(&semaphore_) == 0; }

  bool WaitUntil(Clock::time_point deadline) {
    const timespec timeout_time = absl::ToTimespec(absl::FromChrono(deadline.time_since_epoch()));
    while (sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &timeout_time) != 0) {
      if (errno != EINTR) return false;
    }
    return true;
  }

 private:
  sem_t semaphore_{};
};

// The status of a background thread's last attempt. Thread-safe.
class SynchronizedStatus {
 public:
  void SetStatus(absl::Status status) {
    const std::scoped_lock lock(mutex_);
    status_ = std::move(status);
  }

  absl::Status GetStatus() const {
    const std::scoped_lock lock(mutex_);
    return status_;
  }

 private:
  mutable std::mutex mutex_;
  absl::Status status_;
};

}  // namespace klplan::robot
