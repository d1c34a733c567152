// A connection to a klplan server.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <grpcpp/client_context.h>

#include "client/endpoint.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "klplan/v1/access_service.grpc.pb.h"
#include "klplan/v1/analysis_service.grpc.pb.h"
#include "klplan/v1/model_service.grpc.pb.h"
#include "klplan/v1/policy_service.grpc.pb.h"
#include "klplan/v1/report_service.grpc.pb.h"
#include "klplan/v1/solve_service.grpc.pb.h"

namespace klplan {

// Returns 128 random bits in hexadecimal, for a `request_id`.
std::string GenerateRequestId();

struct CallLimits {
  std::optional<std::chrono::milliseconds>
      timeout{};           // Applies to every call except query streams.
  std::stop_token stop{};  // Cancels every call.
};

// Every call blocks: gRPC's callback API stalls after idling. Thread-safe.
class Client {
 public:
  // Connects on first use. The socket is not shared with other clients.
  explicit Client(Endpoint endpoint, CallLimits limits = {});

  // Waits up to `timeout` for the channel to connect. After a disconnection, gRPC can take five
  // seconds to reconnect unless a thread is waiting.
  bool WaitForConnection(std::chrono::milliseconds timeout);

  // Makes a unary call, as in Call(&v1::ModelService::Stub::GetModel, request).
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    if constexpr (requires { request.request_id(); }) {
      if (request.request_id().empty()) {
        Request request_with_id = request;
        request_with_id.set_request_id(GenerateRequestId());
        return Call(method, request_with_id);
      }
    }
    Response response;
    KLPLAN_CHECK(
        ConvertStatus((GetStub<Stub>().*method)(CreateCallContext().get(), request, &response)));
    return response;
  }

  // Makes a server-streaming call, and passes each message to `on_response`.
  template <typename Stub, typename Request, typename Response, typename Callback>
  absl::Status ReadStream(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                              grpc::ClientContext*, const Request&),
                          const Request& request, const Callback& on_response) {
    const auto context = CreateCallContext();
    const auto reader = (GetStub<Stub>().*method)(context.get(), request);
    for (Response response; reader->Read(&response);) on_response(response);
    return ConvertStatus(reader->Finish());
  }

  // Makes a paginated list call, and merges all pages.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> ListAllPages(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                                     const Request&, Response*),
                                        Request request) {
    Response merged_response;
    do {
      KLPLAN_TRY(const Response page, Call(method, request));
      merged_response.MergeFrom(page);
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    merged_response.clear_next_page_token();
    return merged_response;
  }

  // Sends `tables` in chunks within gRPC's message limit. `header` holds the model ID and labels.
  absl::StatusOr<v1::Upload> Upload(v1::CreateUploadRequest header,
                                    const std::vector<v1::Table>& tables);

  // Returns the bytes of a version's policy file.
  absl::StatusOr<std::string> ExportPolicy(const v1::GetPolicyRequest& policy_request);

  // Waits for a solve to finish, across server restarts. Returns the error of a failed solve.
  absl::StatusOr<v1::Solve> Await(uint32_t solve_id,
                                  const std::function<void(const v1::Solve&)>& on_update = nullptr);

  template <typename Stub>
  Stub& GetStub() {
    return std::get<Stub>(stubs_);
  }

  const Endpoint& GetEndpoint() const { return endpoint_; }

  // Contexts for direct calls on a stub. A stream's context has no timeout.
  std::shared_ptr<grpc::ClientContext> CreateCallContext() const;
  std::shared_ptr<grpc::ClientContext> CreateStreamContext() const;
  absl::Status ConvertStatus(const grpc::Status& status) const;

 private:
  // Returns true if `status` is UNAVAILABLE and the channel reconnects within the reconnect
  // timeout.
  bool WaitForReconnection(const absl::Status& status);
  absl::StatusOr<v1::Upload> SendUpload(v1::CreateUploadRequest header,
                                        const std::vector<v1::Table>& tables);

  Endpoint endpoint_;
  CallLimits limits_;
  std::shared_ptr<grpc::ChannelInterface> channel_;
  std::tuple<v1::ModelService::Stub, v1::SolveService::Stub, v1::PolicyService::Stub,
             v1::AnalysisService::Stub, v1::ReportService::Stub, v1::AccessService::Stub,
             grpc::health::v1::Health::Stub>
      stubs_;
};

// Returns the error in a streamed `answer`, or OK.
absl::Status GetAnswerError(const v1::Answer& answer);

// A bidirectional query stream with in-order responses. Not thread-safe.
class QueryStream {
 public:
  explicit QueryStream(Client& client);

  // Keep at most a few hundred queries in flight. Receive reports a write failure.
  void Send(const v1::QueryRequest& request) { stream_->Write(request); }
  // Fails only if the stream fails. A rejected query sets `answer.error`.
  absl::Status Receive(v1::Answer& answer);
  // Sends one query and returns its answer or error. Retries once on another replica if
  // UNAVAILABLE.
  absl::StatusOr<v1::Answer> Query(const v1::QueryRequest& request);

 private:
  void OpenStream();

  Client& client_;
  std::shared_ptr<grpc::ClientContext> context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::QueryRequest, v1::Answer>> stream_;
  absl::Status stream_status_;
};

}  // namespace klplan
