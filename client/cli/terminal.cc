#include "client/cli/terminal.h"

#include <atomic>
#include <csignal>

#include <fmt/format.h>
#include <unistd.h>

#include "client/sleep.h"

namespace klplan::cli {
namespace {

std::atomic<bool> sigint_received = false;

}  // namespace

ProgressLine::ProgressLine(std::string activity) : activity_(std::move(activity)) {
  if (isatty(STDERR_FILENO) == 0) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { RunRenderLoop(stop); });
}

void ProgressLine::SetActivity(std::string activity) {
  const std::scoped_lock lock(mutex_);
  activity_ = std::move(activity);
}

void ProgressLine::RunRenderLoop(const std::stop_token& stop) {
  constexpr const char* kEraseLine = "\r\x1b[K";
  const auto start_time = std::chrono::steady_clock::now();
  while (SleepUnlessStopped(stop, std::chrono::milliseconds(200))) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_time;
    const std::scoped_lock lock(mutex_);
    // A line that wraps cannot be erased.
    fmt::print(stderr, "{}{:.66}... {:.1f} s", kEraseLine, activity_, elapsed.count());
  }
  fmt::print(stderr, kEraseLine);
}

InterruptHandler::InterruptHandler()
    : thread_([this](const std::stop_token& stop) {
        while (SleepUnlessStopped(stop, std::chrono::milliseconds(5))) {
          if (sigint_received) source_.request_stop();
        }
        std::signal(SIGINT, SIG_DFL);
      }) {
  struct sigaction one_shot_action{};
  one_shot_action.sa_handler = [](int /*signal*/) { sigint_received = true; };
  one_shot_action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &one_shot_action, nullptr);
}

}  // namespace klplan::cli
