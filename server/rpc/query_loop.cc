#include "server/rpc/query_loop.h"

#include "core/finite/problem/queries.h"
#include "server/jobs/background.h"
#include "server/rpc/answers.h"
#include "server/rpc/read_marker.h"
#include "server/rpc/translate.h"

namespace klplan {
namespace {

constexpr int kPendingCallCount = 16;  // Per method, so a burst does not wait for the loop.
constexpr int kMaxInlineBatchValueCount = 128;  // Scalar values, not states.

bool CanRunInline(const v1::QueryRequest& request) { return !request.path(); }
bool CanRunInline(const v1::QueryBatchRequest& request) {
  return request.states_size() + request.state_names_size() <= kMaxInlineBatchValueCount;
}

// Constructing a controller compiles the task's expressions, so each thread caches its last one.
Controller& GetThreadController(const std::shared_ptr<LoadedPolicy>& loaded) {
  thread_local std::weak_ptr<LoadedPolicy> last_policy;
  thread_local std::unique_ptr<Controller> controller;
  if (last_policy.lock() != loaded) {
    controller = std::make_unique<Controller>(loaded->policy);
    last_policy = loaded;
  }
  return *controller;
}

void RecordAnswerStatuses(const v1::Answer& answer, Metrics& metrics) {
  metrics.RecordAnswerStatus(answer.status());
}
void RecordAnswerStatuses(const v1::QueryBatchResponse& answers, Metrics& metrics) {
  for (int i = 0; i < answers.statuses_size(); ++i) metrics.RecordAnswerStatus(answers.statuses(i));
}

}  // namespace

// One RPC. It has one operation in the queue at a time, with itself as the tag, and the loop
// deletes it once it has none.
class QueryLoop::Call {
 public:
  explicit Call(QueryLoop& loop) : loop_(loop) { ++loop_.call_count_; }
  virtual ~Call() { --loop_.call_count_; }

  // `ok` is the result of the last operation. Returns false if the call has finished.
  virtual bool Proceed(bool ok) = 0;

 protected:
  QueryLoop& loop_;
  grpc::ServerContext context_;
};

template <typename Request, typename Response>
class QueryLoop::UnaryCall final : public Call {
 public:
  explicit UnaryCall(QueryLoop& loop) : Call(loop), writer_(&context_) {
    grpc::ServerCompletionQueue* queue = loop.queue_.get();
    if constexpr (std::is_same_v<Request, v1::QueryRequest>) {
      loop.loop_context_.service.RequestQuery(&context_, &request_, &writer_, queue, queue, this);
    } else {
      loop.loop_context_.service.RequestQueryBatch(&context_, &request_, &writer_, queue, queue,
                                                   this);
    }
  }

  bool Proceed(bool ok) override {
    if (!ok || std::exchange(answered_, true)) return false;
    loop_.HandleQuery(*loop_.loop_context_.access_controller.GetCallerToken(context_), request_,
                      response_, [this](const absl::Status& status) {
                        writer_.Finish(response_, ToGrpcStatus(status), this);
                      });
    new UnaryCall(loop_);
    return true;
  }

 private:
  Request request_;
  Response response_;
  grpc::ServerAsyncResponseWriter<Response> writer_;
  bool answered_ = false;
};

// Reads the next request only after the previous response is written, so a client that stops
// reading blocks only its own stream.
class QueryLoop::StreamCall final : public Call {
 public:
  explicit StreamCall(QueryLoop& loop) : Call(loop), stream_(&context_) {
    loop.loop_context_.service.RequestQueryStream(&context_, &stream_, loop.queue_.get(),
                                                  loop.queue_.get(), this);
  }

  bool Proceed(bool ok) override {
    if (state_ == StreamState::kReading) {
      if (ok) {
        HandleRequest();
      } else if (IsEndOfStream(request_)) {
        Finish(absl::OkStatus());
      } else {
        RejectUnparsableRequest();
      }
      return true;
    }
    if (!ok || state_ == StreamState::kFinishing) return false;
    if (state_ == StreamState::kWaiting) {
      new StreamCall(loop_);
      caller_token_ = loop_.loop_context_.access_controller.GetCallerToken(context_);
      permit_ = loop_.loop_context_.stream_limiter.TryAcquirePermit();
      if (!permit_.ok()) {
        Finish(permit_.status());
        return true;
      }
    }
    state_ = StreamState::kReading;
    SetReadMarker(request_);
    stream_.Read(&request_, this);
    return true;
  }

 private:
  enum class StreamState : uint8_t { kWaiting, kReading, kWriting, kFinishing };

  void HandleRequest() {
    answer_.Clear();
    loop_.HandleQuery(*caller_token_, request_, answer_,
                      [this](const absl::Status& status) { WriteAnswer(status); });
  }

  void RejectUnparsableRequest() {
    if (Metrics* metrics = loop_.loop_context_.metrics.get()) {
      metrics->RecordQuery({}, /*cached=*/false, /*failed=*/true);
    }
    answer_.Clear();
    WriteAnswer(
        MakeInvalidArgumentError("The message cannot be parsed as a klplan.v1.QueryRequest."));
  }

  void WriteAnswer(const absl::Status& status) {
    state_ = StreamState::kWriting;
    if (!status.ok()) {
      answer_.set_error(GetStatusMessage(status));
      answer_.set_error_code(status.raw_code());
    }
    stream_.Write(answer_, this);
  }

  void Finish(const absl::Status& status) {
    state_ = StreamState::kFinishing;
    stream_.Finish(ToGrpcStatus(status), this);
  }

  std::shared_ptr<const v1::Token> caller_token_;  // Revoking it cancels the stream.
  absl::StatusOr<ConcurrencyLimiter::Permit> permit_;
  v1::QueryRequest request_;
  v1::Answer answer_;
  grpc::ServerAsyncReaderWriter<v1::Answer, v1::QueryRequest> stream_;
  StreamState state_ = StreamState::kWaiting;
};

template <typename Request, typename Response, typename Done>
void QueryLoop::HandleQuery(const v1::Token& caller_token, const Request& request,
                            Response& response, Done done) {
  using Clock = std::chrono::steady_clock;
  Metrics* metrics = loop_context_.metrics.get();
  const auto finish = [&response, done, metrics,
                       start_time = metrics != nullptr ? Clock::now() : Clock::time_point()](
                          const absl::Status& status, bool cached) {
    if (metrics != nullptr) {
      metrics->RecordQuery(Clock::now() - start_time, cached, !status.ok());
      if (status.ok()) RecordAnswerStatuses(response, *metrics);
    }
    done(status);
  };
  const absl::Status access_status = CheckModelAccess(caller_token, request.model_id());
  const auto found = access_status.ok()
                         ? loop_context_.policies.FindPolicy(PolicyName::FromRequest(request))
                         : access_status;
  if (!found.ok()) {
    finish(found.status(), false);
  } else if (const std::shared_ptr<LoadedPolicy>& loaded = *found;
             loaded && CanRunInline(request)) {
    response.set_policy_version(loaded->version);
    finish(loaded->finite ? finite::FillQueryResponse(request, *loaded->finite, response)
                          : FillAnswer(request, *loaded->controllers[loop_index_], response),
           true);
  } else {
    ThreadPool& pool = loaded ? loop_context_.slow_query_pool : loop_context_.policy_load_pool;
    pool.Post([this, &request, &response, finish, cached = loaded] {
      finish(RunCatchingExceptions([&]() -> absl::Status {
               KLPLAN_TRY(const auto policy, cached ? cached
                                                    : loop_context_.policies.LoadPolicy(
                                                          PolicyName::FromRequest(request)));
               response.set_policy_version(policy->version);
               if (policy->finite)
                 return finite::FillQueryResponse(request, *policy->finite, response);
               return FillAnswer(request, GetThreadController(policy), response);
             }),
             cached != nullptr);
    });
  }
}

QueryLoop::QueryLoop(int loop_index, std::unique_ptr<grpc::ServerCompletionQueue> queue,
                     QueryLoopContext& loop_context)
    : loop_index_(loop_index), queue_(std::move(queue)), loop_context_(loop_context) {}

void QueryLoop::Start() {
  for (int i = 0; i < kPendingCallCount; ++i) {
    new UnaryCall<v1::QueryRequest, v1::Answer>(*this);
    new UnaryCall<v1::QueryBatchRequest, v1::QueryBatchResponse>(*this);
    new StreamCall(*this);
  }
  thread_ = std::jthread([this] {
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) {
      auto* call = static_cast<Call*>(tag);
      if (!call->Proceed(ok)) delete call;
    }
  });
}

void QueryLoop::Stop() {
  // Server shutdown fails every pending call. The queue is shut down only after the last call is
  // deleted, because starting an operation on a shut-down queue aborts the process.
  while (call_count_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  queue_->Shutdown();
  thread_.join();
}

}  // namespace klplan
