#include "klplan/control_loop.h"

#include <algorithm>
#include <array>
#include <future>

#include "client/loop/async_query_channel.h"
#include "client/loop/recorder.h"
#include "core/base/algebra.h"
#include "core/base/identifier.h"
#include "core/space/delay.h"

namespace klplan::robot {
namespace {

constexpr auto kFinalFlushTimeout = std::chrono::seconds(1);
constexpr size_t kMinBufferStepCount = 10;

bool IsValidAction(Values action, const Signature& signature) {
  return action.size() == signature.actions.size() && AsVector(action).allFinite();
}

absl::Status CheckOptions(const LoopOptions& options) {
  if (options.follow && options.version != 0) {
    return MakeInvalidArgumentError("Give a version to stay on, or follow, but not both.");
  }
  if (!options.safe_action.empty() && !IsValidAction(options.safe_action, options.expected)) {
    return MakeInvalidArgumentError("safe_action needs a finite number for each action.");
  }
  if (!options.record) return absl::OkStatus();
  if (options.record->buffer_steps < kMinBufferStepCount) {
    return MakeInvalidArgumentError("record.buffer_steps must be at least {}.",
                                    kMinBufferStepCount);
  }
  KLPLAN_CHECK(CheckIdentifier("label", options.record->label));
  return absl::OkStatus();
}

}  // namespace

const char* Name(Source source) {
  return std::array{"server", "local_copy", "held", "safe"}.at(static_cast<size_t>(source));
}

class ControlLoop::Impl {
 public:
  Impl(LoopSettings options, std::unique_ptr<PolicySnapshot> snapshot)
      : options_(std::move(options)),
        snapshot_(std::move(snapshot)),
        action_count_(options_.expected.actions.size()),
        action_history_(kMaxDelaySteps * action_count_),
        query_channel_(options_),
        version_watcher_(options_, snapshot_->identity) {
    if (options_.record) recorder_.emplace(options_, GetDescription().pending_actions);
    StartEpisode();
  }

  ~Impl() { Flush(Clock::now() + kFinalFlushTimeout).IgnoreError(); }

  // Opens the stream and makes the server load the policy, so that the first Act waits for neither.
  absl::Status WarmUpConnection() {
    const std::vector<double> state(options_.expected.states.size());
    const Clock::time_point deadline = Clock::now() + options_.connect_timeout;
    do {
      query_channel_.TrySendQuery({snapshot_->identity, state, GetPendingActions(), 0});
      if (query_channel_.WaitForResponse(deadline) && query_channel_.GetAnswer())
        return absl::OkStatus();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    } while (Clock::now() < deadline);
    return MakeError(absl::StatusCode::kDeadlineExceeded, "The server answered no query. {}",
                     GetStatusMessage(query_channel_.GetLastError()));
  }

  Command ComputeCommand(Values state, Clock::time_point deadline,
                         std::optional<double> given_time) {
    version_watcher_.SwapIfUpdated(snapshot_);
    const Clock::time_point now = Clock::now();
    if (!episode_start_time_) episode_start_time_ = now;
    const double time =
        given_time.value_or(std::chrono::duration<double>(now - *episode_start_time_).count());
    const PolicyQuery query{snapshot_->identity, state, GetPendingActions(), time};
    const bool is_valid = GetDescription().Accepts(state, query.recent_actions, time);
    Command command = is_valid ? QueryWithFallback(query, deadline - options_.margin)
                               : MakeSafeCommand(Status::kBadQuery);
    ApplyFallbackAction(command);
    std::ranges::copy(GetRecentActions(kMaxDelaySteps - 1), action_history_.begin());
    std::ranges::copy_backward(command.action, action_history_.end());
    if (recorder_)
      is_valid ? recorder_->AddStep(time, state, command.action) : recorder_->EndEpisode();
    return command;
  }

  bool SetAppliedAction(Values action) {
    if (!IsValidAction(action, options_.expected)) return false;
    std::ranges::copy_backward(action, action_history_.end());
    if (recorder_) recorder_->ReplaceLastAction(action);
    return true;
  }

  void StartEpisode() {
    for (size_t i = 0; i < action_history_.size(); ++i)
      action_history_[i] = GetSafeAction()[i % action_count_];
    episode_start_time_.reset();
    remaining_hold_steps_ = 0;
    if (recorder_) recorder_->EndEpisode();
  }

  absl::Status Flush(Clock::time_point deadline) {
    return recorder_ ? recorder_->Flush(deadline) : absl::OkStatus();
  }

  const Description& GetDescription() const { return snapshot_->description; }

  absl::Status GetLastError() const {
    absl::Status status = query_channel_.GetLastError();
    status.Update(version_watcher_.GetLastError());
    if (recorder_) status.Update(recorder_->GetLastError());
    return status;
  }

 private:
  Values GetRecentActions(size_t step_count) const {
    return Values(action_history_).last(step_count * action_count_);
  }
  Values GetPendingActions() const { return GetRecentActions(GetDescription().pending_actions); }

  const Action& GetSafeAction() const {
    return options_.safe_action.empty() ? GetDescription().safe_action : options_.safe_action;
  }

  Command MakeSafeCommand(Status status) const {
    return {{GetSafeAction(), status, 0, GetDescription().policy_version}, Source::kSafe};
  }

  Command QueryWithFallback(const PolicyQuery& query, Clock::time_point deadline) {
    bool is_sent = query_channel_.TrySendQuery(query);
    // Evaluates the local policy while the query is in flight: there is no time after the deadline.
    Command fallback = MakeSafeCommand(Status::kNoAnswer);
    if (std::optional<LocalPolicy>& local_policy = snapshot_->local_copy) {
      fallback = {local_policy->Query(query.state, query.recent_actions, query.time),
                  Source::kLocalCopy};
    }
    // A late response to an earlier query is discarded.
    if (!is_sent)
      is_sent = query_channel_.WaitForResponse(deadline) && query_channel_.TrySendQuery(query);
    if (is_sent && query_channel_.WaitForResponse(deadline) && query_channel_.GetAnswer())
      return {*query_channel_.GetAnswer(), Source::kServer};
    return fallback;
  }

  // Replaces the action unless its status is in `options_.obeyed`.
  void ApplyFallbackAction(Command& command) {
    if (command.status == Status::kNoAnswer && remaining_hold_steps_ > 0) {
      --remaining_hold_steps_;
      const BoundedVector held_action =
          snapshot_->action_limits.Project(AsVector(GetRecentActions(1)));
      command.action.assign(held_action.begin(), held_action.end());
      command.source = Source::kHeld;
    } else if (command.source != Source::kSafe &&
               std::ranges::count(options_.obeyed, command.status) > 0) {
      remaining_hold_steps_ = options_.hold_steps;
    } else {
      remaining_hold_steps_ = 0;
      command.action = GetSafeAction();
      command.source = Source::kSafe;
    }
  }

  const LoopSettings options_;
  std::unique_ptr<PolicySnapshot> snapshot_;
  const size_t action_count_;
  std::vector<double> action_history_;  // The applied actions, oldest first.
  std::optional<Clock::time_point> episode_start_time_;
  int remaining_hold_steps_ = 0;
  AsyncQueryChannel query_channel_;
  PolicyVersionWatcher version_watcher_;
  std::optional<Recorder> recorder_;
};

absl::StatusOr<ControlLoop> ControlLoop::Connect(const LoopOptions& options) {
  KLPLAN_CHECK(CheckOptions(options));
  const auto connect = [&]() -> absl::StatusOr<ControlLoop> {
    // Threads inherit the scheduling policy, and a real-time caller cannot preempt equal
    // priorities.
    const sched_param default_priority{};
    pthread_setschedparam(pthread_self(), SCHED_OTHER, &default_priority);
    KLPLAN_TRY(Endpoint endpoint, Endpoint::Load(options.server, {options.credentials}));
    const LoopSettings settings{options, std::move(endpoint)};
    Client client(settings.endpoint, {.timeout = options.connect_timeout});
    client.WaitForConnection(options.connect_timeout);
    KLPLAN_TRY(std::unique_ptr<PolicySnapshot> snapshot,
               PolicySnapshot::FetchSnapshot(client, settings, MakePolicyRequest(settings)));
    auto impl = std::make_unique<Impl>(settings, std::move(snapshot));
    KLPLAN_CHECK(impl->WarmUpConnection());
    return ControlLoop(std::move(impl));
  };
  return std::async(std::launch::async, connect).get();
}

ControlLoop::ControlLoop(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
ControlLoop::ControlLoop(ControlLoop&& other) noexcept = default;
ControlLoop& ControlLoop::operator=(ControlLoop&& other) noexcept = default;
ControlLoop::~ControlLoop() = default;

Command ControlLoop::Act(Values state, Clock::time_point deadline, std::optional<double> time) {
  return impl_->ComputeCommand(state, deadline, time);
}

bool ControlLoop::Applied(Values action) { return impl_->SetAppliedAction(action); }
void ControlLoop::StartEpisode() { impl_->StartEpisode(); }
absl::Status ControlLoop::Flush(Clock::time_point deadline) { return impl_->Flush(deadline); }
const Description& ControlLoop::description() const { return impl_->GetDescription(); }
absl::Status ControlLoop::trouble() const { return impl_->GetLastError(); }

}  // namespace klplan::robot
