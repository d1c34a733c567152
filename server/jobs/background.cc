#include "server/jobs/background.h"

#include <chrono>
#include <future>

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

namespace klplan {

void LowerCurrentThreadPriority() {
  constexpr int kNiceness = 10;
  setpriority(PRIO_PROCESS, gettid(), kNiceness);
  const sched_param unused{};
  sched_setscheduler(0, SCHED_BATCH, &unused);  // Never preempts a query on wake-up.
}

absl::Status RunCatchingExceptions(const std::function<absl::Status()>& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("The server ran out of memory. Set solver.max_memory_mb.");
  } catch (const std::exception& error) {
    return MakeError(absl::StatusCode::kInternal, "klplan failed: {}", error.what());
  }
}

absl::Status RunInBackground(const std::function<absl::Status(const Progress&)>& work,
                             const std::function<bool()>& should_cancel) {
  Progress progress;
  std::future<absl::Status> result = std::async(std::launch::async, [&] {
    LowerCurrentThreadPriority();
    return RunCatchingExceptions([&] { return work(progress); });
  });
  while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (should_cancel()) progress.Cancel();
  }
  return result.get();
}

}  // namespace klplan
