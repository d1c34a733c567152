// Answers queries from a completion queue. gRPC's callback threads sleep when idle, which would
// stall the first query after a pause by some 70 ms.
#pragma once

#include <thread>

#include "server/operation/concurrency_limiter.h"
#include "server/operation/metrics.h"
#include "server/rpc/services.h"
#include "server/rpc/thread_pool.h"

namespace klplan {

// The state that a server's query loops share.
struct QueryLoopContext {
  AsyncPolicyService& service;
  PolicyCache& policies;
  const AccessController& access_controller;
  ConcurrencyLimiter stream_limiter;
  std::unique_ptr<Metrics> metrics;  // Null if metrics are disabled.
  ThreadPool slow_query_pool;
  ThreadPool policy_load_pool;  // Separate, so a slow store does not delay cached policies.
};

class QueryLoop {
 public:
  // `loop_index` is this loop's index in LoadedPolicy::controllers.
  QueryLoop(int loop_index, std::unique_ptr<grpc::ServerCompletionQueue> queue,
            QueryLoopContext& loop_context);

  // Call once the server has started.
  void Start();
  // Call once the server has been shut down.
  void Stop();

 private:
  class Call;
  template <typename Request, typename Response>
  class UnaryCall;
  class StreamCall;

  // Fills `response`, then calls done(status), on this thread or in a thread pool.
  template <typename Request, typename Response, typename Done>
  void HandleQuery(const v1::Token& caller_token, const Request& request, Response& response,
                   Done done);

  const int loop_index_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  QueryLoopContext& loop_context_;
  std::atomic<int> call_count_ = 0;  // Active and pending calls.
  std::jthread thread_;
};

}  // namespace klplan
