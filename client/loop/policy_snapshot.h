// A control loop's current policy version, and the thread that polls for updates.
#pragma once

#include <thread>

#include "client/client.h"
#include "client/loop/settings.h"
#include "client/loop/synchronization.h"
#include "core/space/spaces.h"
#include "klplan/local_policy.h"

namespace klplan::robot {

// The request that selects a version, and the server's response to it.
struct PolicyIdentity {
  // Returns FAILED_PRECONDITION if the version number now denotes another policy, as after the
  // server's store is replaced.
  absl::Status VerifyUnchanged(Client& client) const;

  v1::GetPolicyRequest request;
  v1::PolicyInfo info;
};

// Returns the request for the version that `options` selects.
v1::GetPolicyRequest MakePolicyRequest(const LoopSettings& options);

struct PolicySnapshot {
  // Fetches the version in `request`, and checks it against `options.expected`.
  static absl::StatusOr<std::unique_ptr<PolicySnapshot>> FetchSnapshot(
      Client& client, const LoopSettings& options, v1::GetPolicyRequest request);

  std::shared_ptr<const PolicyIdentity> identity;
  Description description;
  ActionSpace action_limits;
  std::optional<LocalPolicy> local_copy;
};

// Polls the version's action limits and, with `follow`, the served version. Loads each new snapshot
// off the control thread.
class PolicyVersionWatcher {
 public:
  // `options` must outlive this object.
  PolicyVersionWatcher(const LoopSettings& options, std::shared_ptr<const PolicyIdentity> identity);

  // Swaps `current` with a newer snapshot, if one is ready. Does not block or deallocate.
  void SwapIfUpdated(std::unique_ptr<PolicySnapshot>& current);

  absl::Status GetLastError() const { return last_status_.GetStatus(); }

 private:
  absl::Status PollVersion(Client& client);

  const LoopSettings& options_;
  std::shared_ptr<const PolicyIdentity> identity_;  // Of the newest snapshot.
  std::mutex mutex_;
  std::unique_ptr<PolicySnapshot>
      standby_snapshot_;  // The next, or the previous until it is freed.
  bool has_pending_snapshot_ = false;
  SynchronizedStatus last_status_;
  std::jthread thread_;
};

}  // namespace klplan::robot
