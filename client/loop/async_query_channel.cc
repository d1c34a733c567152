#include "client/loop/async_query_channel.h"

#include <grpcpp/completion_queue.h>

#include "core/base/algebra.h"
#include "core/space/delay.h"

namespace klplan::robot {
namespace {

constexpr auto kReconnectInterval = std::chrono::milliseconds(100);

absl::StatusOr<Answer> ConvertAnswer(const v1::Answer& answer, const v1::PolicyInfo& policy) {
  KLPLAN_CHECK(GetAnswerError(answer));
  if (answer.policy_version() != policy.policy_version() ||
      answer.action_size() != policy.model().action_size() ||
      !AsVector(answer.action()).allFinite() || answer.status() < v1::ANSWER_STATUS_FINE ||
      answer.status() > v1::ANSWER_STATUS_PAST_HORIZON) {
    return absl::InternalError("The server's answer does not fit the policy.");
  }
  return Answer{Action(answer.action().begin(), answer.action().end()),
                static_cast<Status>(answer.status()), answer.cost_to_go(), answer.policy_version()};
}

}  // namespace

// A stream on a dedicated connection. Both are discarded after a timeout, because TCP can take
// minutes to detect that its peer is down or has recovered.
class AsyncQueryChannel::Session {
 public:
  Session(const LoopSettings& options, const std::stop_token& stop)
      : timeout_(options.patience),
        client_(options.endpoint, {.timeout = timeout_, .stop = stop}),
        context_(client_.CreateStreamContext()) {}

  ~Session() {
    context_->TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  absl::Status OpenStream(const PolicyIdentity& policy) {
    KLPLAN_CHECK(policy.VerifyUnchanged(client_));
    stream_ =
        client_.GetStub<v1::PolicyService::Stub>().AsyncQueryStream(context_.get(), &queue_, this);
    return WaitForOperations(1);
  }

  absl::StatusOr<v1::Answer> SendQuery(const v1::QueryRequest& request) {
    stream_->Write(request, this);
    stream_->Read(&answer_, this);
    KLPLAN_CHECK(WaitForOperations(2));
    return answer_;
  }

 private:
  absl::Status WaitForOperations(int operation_count) {
    const gpr_timespec deadline = gpr_time_add(
        gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(timeout_.count(), GPR_TIMESPAN));
    for (; operation_count > 0; --operation_count) {
      void* tag = nullptr;
      bool ok = false;
      if (queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) {
        return MakeError(absl::StatusCode::kDeadlineExceeded, "The server was silent for {} ms.",
                         timeout_.count());
      }
      if (!ok) return absl::UnavailableError("The connection to the server broke.");
    }
    return absl::OkStatus();
  }

  const std::chrono::milliseconds timeout_;
  Client client_;
  grpc::CompletionQueue queue_;
  std::shared_ptr<grpc::ClientContext> context_;
  v1::Answer answer_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::QueryRequest, v1::Answer>> stream_;
};

AsyncQueryChannel::AsyncQueryChannel(const LoopSettings& options) : options_(options) {
  request_.set_model_id(options.model_id);
  request_.mutable_state()->Reserve(kMaxStates);
  request_.mutable_recent_actions()->Reserve(kMaxDelaySteps * kMaxActions);
  thread_ = std::jthread([this](const std::stop_token& stop) { RunQueryLoop(stop); });
}

AsyncQueryChannel::~AsyncQueryChannel() {
  thread_.request_stop();
  request_ready_.Post();
}

bool AsyncQueryChannel::TrySendQuery(const PolicyQuery& query) {
  if (is_in_flight_) return false;
  while (response_ready_.TryWait()) {
  }
  policy_ = query.policy;
  request_.set_policy_version(policy_->request.policy_version());
  request_.mutable_state()->Assign(query.state.begin(), query.state.end());
  request_.mutable_recent_actions()->Assign(query.recent_actions.begin(),
                                            query.recent_actions.end());
  request_.set_time(query.time);
  is_in_flight_ = true;
  request_ready_.Post();
  return true;
}

bool AsyncQueryChannel::WaitForResponse(Clock::time_point deadline) {
  while (is_in_flight_ && response_ready_.WaitUntil(deadline)) {
  }
  return !is_in_flight_;
}

absl::StatusOr<v1::Answer> AsyncQueryChannel::QueryWithReconnect(std::unique_ptr<Session>& session,
                                                                 const std::stop_token& stop) {
  // The stream may have failed while idle and the server restarted since, so reconnect immediately.
  if (session) {
    if (absl::StatusOr<v1::Answer> answer = session->SendQuery(request_); answer.ok())
      return answer;
  } else if (Clock::now() < next_connect_time_) {
    return last_status_.GetStatus();
  }
  next_connect_time_ = Clock::now() + kReconnectInterval;
  session.reset();
  auto new_session = std::make_unique<Session>(options_, stop);
  KLPLAN_CHECK(new_session->OpenStream(*policy_));
  KLPLAN_TRY(v1::Answer answer, new_session->SendQuery(request_));
  session = std::move(new_session);
  return answer;
}

void AsyncQueryChannel::RunQueryLoop(const std::stop_token& stop) {
  const grpc::CompletionQueue grpc_library_reference;  // Prevents shutdown between sessions.
  std::unique_ptr<Session> session;
  while (request_ready_.WaitUntil(Clock::time_point::max()) && !stop.stop_requested()) {
    const absl::StatusOr<v1::Answer> response = QueryWithReconnect(session, stop);
    const absl::StatusOr<Answer> answer =
        response.ok() ? ConvertAnswer(*response, policy_->info) : response.status();
    answer_ = answer.ok() ? std::optional(*answer) : std::nullopt;
    last_status_.SetStatus(answer.status());
    policy_.reset();  // Released here, so that the control thread never deallocates.
    is_in_flight_ = false;
    response_ready_.Post();
  }
}

}  // namespace klplan::robot
