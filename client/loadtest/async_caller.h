// One simulated client's calls. They use a completion queue, so one thread can drive many clients.
#pragma once

#include <grpcpp/completion_queue.h>

#include "client/client.h"
#include "client/loadtest/workload.h"

namespace klplan {

enum class LoadMode : uint8_t { kStream, kUnary, kBatch };

// At most one call is in flight. Not thread-safe.
class AsyncCaller {
 public:
  // Events are delivered on `queue` with `tag`. The arguments must outlive this object.
  AsyncCaller(Client& client, const Workload& workload, LoadMode mode, grpc::CompletionQueue& queue,
              void* tag)
      : client_(client), workload_(workload), mode_(mode), queue_(queue), tag_(tag) {}

  void StartCall(size_t query_index);
  // Handles one completion event. Returns the call's status once it has finished.
  std::optional<absl::Status> HandleEvent(bool ok);

 private:
  enum class Phase : uint8_t { kOpening, kQuerying, kFinishing };

  void StartRpc();
  void SendQuery();

  Client& client_;
  const Workload& workload_;
  const LoadMode mode_;
  grpc::CompletionQueue& queue_;
  void* const tag_;

  std::shared_ptr<grpc::ClientContext> context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::QueryRequest, v1::Answer>> stream_;
  const v1::QueryRequest* query_ = nullptr;
  v1::Answer answer_;
  v1::QueryBatchResponse batch_response_;
  grpc::Status status_;
  Phase phase_ = Phase::kFinishing;
  int pending_event_count_ = 0;
  bool has_failed_ = false;
  bool can_retry_ = false;
};

}  // namespace klplan
