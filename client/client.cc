#include "client/client.h"

#include <algorithm>

#include <absl/random/random.h>

#include "client/sleep.h"
#include "core/data/table_chunks.h"

namespace klplan {
namespace {

// The server receives uploads on its query threads, so large messages add query latency.
constexpr int kMaxNumbersPerMessage = 8192;
constexpr int kMaxTextsPerMessage = 8192;
constexpr int kMaxEmptyWatchCount = 100;
constexpr auto kPollInterval = std::chrono::milliseconds(100);
constexpr auto kReconnectTimeout = std::chrono::seconds(15);

int CountRows(const v1::Table& table) {
  int row_count = 0;
  for (const v1::Column& column : table.columns())
    row_count = std::max(row_count, column.values_size());
  return row_count;
}

absl::Status MakeStatusFromCode(int code, const std::string& message) {
  return {static_cast<absl::StatusCode>(code), message};
}

}  // namespace

std::string GenerateRequestId() {
  absl::BitGen random;
  return fmt::format("{:016x}{:016x}", absl::Uniform<uint64_t>(random),
                     absl::Uniform<uint64_t>(random));
}

absl::Status GetAnswerError(const v1::Answer& answer) {
  return MakeStatusFromCode(answer.error_code(), answer.error());
}

Client::Client(Endpoint endpoint, CallLimits limits)
    : endpoint_(std::move(endpoint)),
      limits_(std::move(limits)),
      channel_(endpoint_.OpenChannel()),
      stubs_(channel_, channel_, channel_, channel_, channel_, channel_, channel_) {}

bool Client::WaitForConnection(std::chrono::milliseconds timeout) {
  return channel_->WaitForConnected(std::chrono::system_clock::now() + timeout);
}

std::shared_ptr<grpc::ClientContext> Client::CreateStreamContext() const {
  struct CancellableContext {
    explicit CancellableContext(const std::stop_token& stop)
        : cancel_on_stop(stop, [this] { context.TryCancel(); }) {}
    grpc::ClientContext context;
    std::stop_callback<std::function<void()>> cancel_on_stop;
  };
  const auto cancellable = std::make_shared<CancellableContext>(limits_.stop);
  return {cancellable, &cancellable->context};
}

std::shared_ptr<grpc::ClientContext> Client::CreateCallContext() const {
  std::shared_ptr<grpc::ClientContext> context = CreateStreamContext();
  if (limits_.timeout) context->set_deadline(std::chrono::system_clock::now() + *limits_.timeout);
  return context;
}

absl::Status Client::ConvertStatus(const grpc::Status& status) const {
  // An UNAVAILABLE from the server itself ends with a period, and leaves the channel READY.
  if (status.error_code() != grpc::UNAVAILABLE ||
      (status.error_message().ends_with('.') && channel_->GetState(false) == GRPC_CHANNEL_READY)) {
    return MakeStatusFromCode(status.error_code(), status.error_message());
  }
  return MakeError(
      absl::StatusCode::kUnavailable,
      "Cannot reach a server at {}. Start klplan-server, or name it with --server or "
      "KLPLAN_SERVER. {} ({})",
      endpoint_.address,
      endpoint_.credentials
          ? "It must have TLS and fit the credentials; a server without TLS takes no --credentials."
          : "A server with TLS also needs --credentials or KLPLAN_CREDENTIALS.",
      status.error_message());
}

bool Client::WaitForReconnection(const absl::Status& status) {
  const auto deadline = std::chrono::steady_clock::now() + kReconnectTimeout;
  while (absl::IsUnavailable(status) && std::chrono::steady_clock::now() < deadline &&
         SleepUnlessStopped(limits_.stop, kPollInterval)) {
    if (WaitForConnection(kPollInterval)) return true;
  }
  return false;
}

absl::StatusOr<v1::Upload> Client::Upload(v1::CreateUploadRequest header,
                                          const std::vector<v1::Table>& tables) {
  if (header.request_id().empty()) header.set_request_id(GenerateRequestId());
  absl::StatusOr<v1::Upload> upload = SendUpload(header, tables);
  // gRPC retries only calls of up to 256 KiB.
  return endpoint_.HasReplicas() && WaitForReconnection(upload.status())
             ? SendUpload(header, tables)
             : upload;
}

absl::StatusOr<v1::Upload> Client::SendUpload(v1::CreateUploadRequest header,
                                              const std::vector<v1::Table>& tables) {
  const auto context = CreateCallContext();
  v1::Upload upload;
  const auto writer = GetStub<v1::ModelService::Stub>().CreateUpload(context.get(), &upload);
  v1::CreateUploadRequest message = std::move(header);
  message.set_more(true);
  bool is_open = true;
  for (const v1::Table& table : tables) {
    const int row_count = CountRows(table);
    const int rows_per_message = ComputeChunkRowCount(table, kMaxNumbersPerMessage);
    int sent_text_count = 0;  // Entries of `table.texts()`.
    for (int begin = 0;
         is_open && (begin == 0 || begin < row_count || sent_text_count < table.texts_size());
         begin += rows_per_message) {
      *message.mutable_table() = SliceTable(table, begin, begin + rows_per_message);
      for (const int end = std::min(sent_text_count + kMaxTextsPerMessage, table.texts_size());
           sent_text_count < end; ++sent_text_count) {
        message.mutable_table()->add_texts(table.texts(sent_text_count));
      }
      is_open = writer->Write(message);
    }
  }
  message.clear_table();
  message.set_more(false);
  if (is_open) writer->WriteLast(message, {});
  KLPLAN_CHECK(ConvertStatus(writer->Finish()));
  return upload;
}

absl::StatusOr<std::string> Client::ExportPolicy(const v1::GetPolicyRequest& policy_request) {
  v1::ExportPolicyRequest request;
  request.set_model_id(policy_request.model_id());
  request.set_task(policy_request.task());
  request.set_policy_version(policy_request.policy_version());
  const auto deadline =
      std::chrono::steady_clock::now() + limits_.timeout.value_or(kReconnectTimeout);
  std::string bytes;
  absl::Status status;
  do {  // Retries while the server's concurrent export limit is reached.
    bytes.clear();
    status =
        ReadStream(&v1::PolicyService::Stub::ExportPolicy, request,
                   [&](const v1::ExportPolicyResponse& response) { bytes += response.chunk(); });
  } while (absl::IsResourceExhausted(status) && std::chrono::steady_clock::now() < deadline &&
           SleepUnlessStopped(limits_.stop, kPollInterval));
  KLPLAN_CHECK(status);
  return bytes;
}

absl::StatusOr<v1::Solve> Client::Await(uint32_t solve_id,
                                        const std::function<void(const v1::Solve&)>& on_update) {
  v1::WatchSolveRequest request;
  request.set_solve_id(solve_id);
  v1::Solve latest_solve;
  absl::Status watch_status;
  int empty_watch_count = 0;
  do {  // A solve resumes after a server restart.
    ++empty_watch_count;
    watch_status =
        ReadStream(&v1::SolveService::Stub::WatchSolve, request, [&](const v1::Solve& solve) {
          latest_solve = solve;
          empty_watch_count = 0;
          if (on_update) on_update(solve);
        });
    // A server that is shutting down cancels the calls that it has not dispatched.
    if (absl::IsCancelled(watch_status) && !limits_.stop.stop_requested())
      watch_status = ConvertStatus({grpc::UNAVAILABLE, "it is stopping"});
  } while (empty_watch_count < kMaxEmptyWatchCount && WaitForReconnection(watch_status));
  KLPLAN_CHECK(watch_status);
  KLPLAN_CHECK(MakeStatusFromCode(latest_solve.error_code(), latest_solve.error()));
  return latest_solve;
}

QueryStream::QueryStream(Client& client) : client_(client) { OpenStream(); }

void QueryStream::OpenStream() {
  stream_.reset();
  context_ = client_.CreateStreamContext();
  stream_ = client_.GetStub<v1::PolicyService::Stub>().QueryStream(context_.get());
  stream_status_ = absl::OkStatus();
}

absl::Status QueryStream::Receive(v1::Answer& answer) {
  if (stream_status_.ok() && !stream_->Read(&answer)) {
    stream_status_ = client_.ConvertStatus(stream_->Finish());
    stream_status_.Update(absl::UnavailableError("The server closed the stream."));
  }
  return stream_status_;
}

absl::StatusOr<v1::Answer> QueryStream::Query(const v1::QueryRequest& request) {
  Send(request);
  v1::Answer answer;
  if (absl::IsUnavailable(Receive(answer)) && client_.GetEndpoint().HasReplicas()) {
    OpenStream();
    Send(request);
    Receive(answer).IgnoreError();
  }
  KLPLAN_CHECK(stream_status_);
  KLPLAN_CHECK(GetAnswerError(answer));
  return answer;
}

}  // namespace klplan
