// A robot's connection to its policy. Link klplan::client.
#pragma once

#include <chrono>
#include <memory>

#include <absl/status/statusor.h>

#include "klplan/answer.h"

namespace klplan::robot {

using Clock = std::chrono::steady_clock;

struct RecordOptions {
  std::string label = "robot";  // The label of the uploads.
  std::chrono::milliseconds upload_period = std::chrono::seconds(30);
  size_t buffer_steps = 100'000;  // When the buffer is full, new steps are dropped.
};

struct LoopOptions {
  std::string server = "127.0.0.1:50051";  // Or a comma-separated list of replicas.
  std::string credentials{};               // The path of a credentials file, for a server with TLS.
  std::string model_id{};
  std::string task = "default";
  Signature expected{};  // Required.

  uint32_t version = 0;     // 0 selects the version served at connection time.
  bool follow = false;      // Whether to switch to each newly served version.
  bool local_copy = false;  // Whether to download the policy as a fallback for timeouts.

  // The accepted statuses. Under any other, Act returns the safe action.
  std::vector<Status> obeyed = {Status::kFine, Status::kOutsideData};
  Action safe_action{};  // If empty, the model's safe action.
  int hold_steps = 0;    // Consecutive timeouts for which the last action is repeated.

  std::optional<RecordOptions> record{};  // Uploads the states and actions to the model.

  // Act stops waiting this long before its deadline, to allow for wake-up latency.
  std::chrono::microseconds margin{200};
  // The idle timeout: a connection that does not respond for this long is replaced.
  std::chrono::milliseconds patience{500};
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(10);
};

enum class Source : uint8_t {
  kServer,
  kLocalCopy,
  kHeld,  // The last action again: see `hold_steps`.
  kSafe,
};

// "server", "local_copy", "held" or "safe".
const char* Name(Source source);

// The action to apply. If it is not the policy's, `status` gives the reason.
struct Command : Answer {
  Source source = Source::kSafe;
};

// Not thread-safe, except for `trouble`. Network I/O runs on background threads under SCHED_OTHER,
// so a real-time caller preempts them.
class ControlLoop {
 public:
  // Returns FAILED_PRECONDITION if the model's signature differs from `options.expected`.
  static absl::StatusOr<ControlLoop> Connect(const LoopOptions& options);

  ControlLoop(ControlLoop&& other) noexcept;
  ControlLoop& operator=(ControlLoop&& other) noexcept;
  // Waits up to 1 s for recorded steps to upload. Use Flush for another deadline, or for the
  // status.
  ~ControlLoop();

  // Call once per dt. Returns by `deadline` regardless of the network, and never returns the answer
  // to an earlier state. Does not allocate or block on a lock.
  //
  // `time` is when `state` was measured, in seconds since the episode started. It indexes a finite
  // horizon and the recording. It defaults to the elapsed real time, so a simulator must pass it.
  Command Act(Values state, Clock::time_point deadline, std::optional<double> time = std::nullopt);

  // Reports that `action` was applied instead of the last result of Act, and replaces that result
  // in the recording and the pending actions. Returns false, with no effect, unless `action` has
  // one finite value per action.
  bool Applied(Values action);

  // Reports a reset of the robot. The next Act is at time zero, with no pending action.
  void StartEpisode();

  // Waits until all recorded steps are uploaded. Also fails if any step was dropped.
  absl::Status Flush(Clock::time_point deadline);

  // The version in use. Valid until the next Act.
  const Description& description() const;

  // The last error of a query, a version update or an upload. Thread-safe. Locks and allocates, so
  // call it outside a real-time thread.
  absl::Status trouble() const;

 private:
  class Impl;
  explicit ControlLoop(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace klplan::robot
