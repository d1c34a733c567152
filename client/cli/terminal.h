// Progress display and interrupt handling for long-running commands.
#pragma once

#include <mutex>
#include <string>
#include <thread>

namespace klplan::cli {

// During its lifetime, shows the activity and the elapsed time on standard error, if that is a
// terminal, starting after 200 ms. Destroy it before printing a result.
class ProgressLine {
 public:
  explicit ProgressLine(std::string activity);

  // Thread-safe.
  void SetActivity(std::string activity);

 private:
  void RunRenderLoop(const std::stop_token& stop);

  std::mutex mutex_;
  std::string activity_;
  std::jthread thread_;
};

// Returns function(), showing a progress line while it runs.
template <typename Function>
auto RunWithProgress(std::string activity, const Function& function) {
  const ProgressLine line(std::move(activity));
  return function();
}

// During its lifetime, the first SIGINT requests a stop, and a second terminates the process.
class InterruptHandler {
 public:
  InterruptHandler();

  std::stop_token GetStopToken() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::jthread thread_;
};

}  // namespace klplan::cli
