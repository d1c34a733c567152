#include "client/loadtest/async_caller.h"

namespace klplan {

void AsyncCaller::StartCall(size_t query_index) {
  query_ = &workload_.queries[query_index % workload_.queries.size()];
  can_retry_ = mode_ == LoadMode::kStream && client_.GetEndpoint().HasReplicas();
  stream_ ? SendQuery() : StartRpc();
}

void AsyncCaller::StartRpc() {
  auto& stub = client_.GetStub<v1::PolicyService::Stub>();
  context_ = client_.CreateStreamContext();
  phase_ = mode_ == LoadMode::kStream ? Phase::kOpening : Phase::kFinishing;
  pending_event_count_ = 1;
  has_failed_ = false;
  if (mode_ == LoadMode::kStream) {
    stream_ = stub.AsyncQueryStream(context_.get(), &queue_, tag_);
  } else if (mode_ == LoadMode::kUnary) {
    stub.AsyncQuery(context_.get(), *query_, &queue_)->Finish(&answer_, &status_, tag_);
  } else {
    stub.AsyncQueryBatch(context_.get(), workload_.batch, &queue_)
        ->Finish(&batch_response_, &status_, tag_);
  }
}

void AsyncCaller::SendQuery() {
  phase_ = Phase::kQuerying;
  pending_event_count_ = 2;
  stream_->Write(*query_, tag_);
  stream_->Read(&answer_, tag_);
}

std::optional<absl::Status> AsyncCaller::HandleEvent(bool ok) {
  has_failed_ = has_failed_ || !ok;
  if (--pending_event_count_ > 0) return std::nullopt;
  if (phase_ == Phase::kFinishing) {
    stream_.reset();
    absl::Status status = client_.ConvertStatus(status_);
    if (has_failed_) status.Update(absl::UnavailableError("The server closed the stream."));
    if (!absl::IsUnavailable(status) || !std::exchange(can_retry_, false)) return status;
    StartRpc();
  } else if (has_failed_) {
    phase_ = Phase::kFinishing;
    pending_event_count_ = 1;
    stream_->Finish(&status_, tag_);
  } else if (phase_ == Phase::kOpening) {
    SendQuery();
  } else {
    return GetAnswerError(answer_);
  }
  return std::nullopt;
}

}  // namespace klplan
