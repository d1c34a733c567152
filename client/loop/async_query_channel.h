// Sends a control loop's queries to the server on a background thread.
#pragma once

#include <atomic>

#include "client/loop/policy_snapshot.h"

namespace klplan::robot {

struct PolicyQuery {
  const std::shared_ptr<const PolicyIdentity>& policy;
  Values state;
  Values recent_actions;
  double time = 0;
};

// At most one query is in flight, so queries never queue on a slow network, and the stored answer
// is always that of the last query sent. The public methods do not allocate or lock.
class AsyncQueryChannel {
 public:
  // `options` must outlive this object.
  explicit AsyncQueryChannel(const LoopSettings& options);
  ~AsyncQueryChannel();

  // Returns false, and sends nothing, while an earlier query is in flight.
  bool TrySendQuery(const PolicyQuery& query);
  // Waits until no query is in flight. Returns false if `deadline` passes first.
  bool WaitForResponse(Clock::time_point deadline);
  // Valid after WaitForResponse returns true. Empty if the query failed.
  const std::optional<Answer>& GetAnswer() const { return answer_; }

  absl::Status GetLastError() const { return last_status_.GetStatus(); }

 private:
  class Session;

  void RunQueryLoop(const std::stop_token& stop);
  absl::StatusOr<v1::Answer> QueryWithReconnect(std::unique_ptr<Session>& session,
                                                const std::stop_token& stop);

  const LoopSettings& options_;

  // Owned by the background thread while `is_in_flight_`, and by the caller otherwise.
  std::shared_ptr<const PolicyIdentity> policy_;
  v1::QueryRequest request_;
  std::optional<Answer> answer_;
  std::atomic<bool> is_in_flight_ = false;

  Semaphore request_ready_;
  Semaphore response_ready_;
  Clock::time_point next_connect_time_;
  SynchronizedStatus last_status_;
  std::jthread thread_;
};

}  // namespace klplan::robot
