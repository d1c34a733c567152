// The in-memory cache of policies that serve queries.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include <absl/container/flat_hash_map.h>

#include "core/finite/problem/policy.h"
#include "core/policy/policy.h"
#include "server/store/store.h"

namespace klplan {

// A model's policy, of either kind.
struct AnyPolicy {
  Policy policy;                                 // Empty on a finite model.
  std::shared_ptr<const finite::Policy> finite;  // Null on a continuous one.
  v1::PolicyInfo info{};
};

// A policy in memory. A continuous one has a controller for each query thread.
struct LoadedPolicy : AnyPolicy {
  LoadedPolicy(uint32_t policy_version, AnyPolicy loaded, int query_threads);

  const uint32_t version;
  const size_t info_bytes;
  std::vector<std::unique_ptr<Controller>> controllers;
  std::atomic<uint64_t> last_use = 0;
  std::atomic<bool> pinned = false;  // Whether it was ever requested by version number.
};

absl::StatusOr<AnyPolicy> ReadPolicy(Store& store, ModelKey model, bool is_finite,
                                     uint32_t version);

struct PolicyName {
  template <typename Request>
  static PolicyName FromRequest(const Request& request) {
    return {request.model_id(), request.task(), request.policy_version()};
  }

  const std::string& model_id;
  const std::string& task;
  uint32_t version = 0;  // Zero selects the task's served version.
};

// Caches the store in immutable snapshots, one per shard of the models. Each change replaces a
// snapshot atomically. Every returned policy is restricted to its model's current actions.
// Thread-safe.
class PolicyCache {
 public:
  // If `query_threads` is 0, caches only the policies that solves use, and FindPolicy returns
  // UNAVAILABLE.
  PolicyCache(Store& store, int query_threads, size_t max_bytes);

  // Synchronises every model with the store.
  absl::Status RefreshAllModels();

  // Returns null on a cache miss. Does not block on writers or perform I/O.
  absl::StatusOr<std::shared_ptr<LoadedPolicy>> FindPolicy(const PolicyName& name) const;
  // Like FindPolicy, but reads the store on a cache miss.
  absl::StatusOr<std::shared_ptr<LoadedPolicy>> LoadPolicy(const PolicyName& name);

  // Synchronises `model_id` with the store. A new version is preloaded if the cache has capacity or
  // the version that it replaces was cached.
  absl::Status RefreshModel(const std::string& model_id);
  // Also inserts `policy` as `version`, atomically with the refresh.
  absl::Status RefreshModel(const std::string& model_id, ModelKey key, uint32_t version,
                            AnyPolicy policy);

  // Does not read the store. Returns nullopt on a cache miss.
  absl::StatusOr<std::optional<v1::PolicyInfo>> GetCachedPolicyInfo(const PolicyName& name) const;
  // Returns the version number that `name` refers to.
  absl::StatusOr<uint32_t> ResolveVersion(const PolicyName& name) const;

  // The estimated memory use of the cached policies.
  size_t GetMemoryBytes() const { return published_bytes_; }

 private:
  using PolicyList = std::vector<std::shared_ptr<LoadedPolicy>>;

  struct ModelView {
    bool MatchesStoredModel(const StoredModel& stored) const;
    // `policy`, or a copy of it that is restricted to `actions` and to no earlier limits.
    std::shared_ptr<LoadedPolicy> RestrictPolicy(std::shared_ptr<LoadedPolicy> policy) const;

    ModelKey key;
    absl::Status corruption_status;
    bool is_finite = false;
    v1::ModelSpec spec;   // Empty on a finite model.
    ActionSpace actions;  // Those of `spec`.
    absl::flat_hash_map<std::string, uint32_t> served;
    std::map<uint32_t, std::shared_ptr<LoadedPolicy>> loaded;
  };
  using Snapshot = absl::flat_hash_map<std::string, std::shared_ptr<const ModelView>>;

  static std::shared_ptr<ModelView> MakeModelView(const StoredModel& stored);
  static absl::StatusOr<std::pair<const ModelView*, uint32_t>> LookUpVersion(
      const Snapshot& snapshot, const PolicyName& name);
  absl::StatusOr<std::shared_ptr<LoadedPolicy>> FindResidentPolicy(const PolicyName& name) const;
  absl::StatusOr<std::shared_ptr<LoadedPolicy>> ReadRestrictedPolicy(const std::string& model_id,
                                                                     const ModelView& view,
                                                                     uint32_t version);
  std::shared_ptr<const ModelView> FindModelView(const std::string& model_id) const;
  absl::Status SyncWithStoredModel(const StoredModel& stored);
  absl::Status UpdateModelView(const std::string& model_id, ModelKey key, const PolicyList& added);
  // Publishes a changed copy of the snapshot, with `added_count` in it if the model still has that
  // key.
  void ReplaceSnapshot(const std::string& model_id, ModelKey key, PolicyList added,
                       const std::function<void(Snapshot&)>& mutate);
  // Both require write_mutex_. `mutate` may modify only `model_id`.
  void PublishSnapshot(const std::string& model_id, const std::function<void(Snapshot&)>& mutate);
  void EvictPolicies(const PolicyList& exempt_policies);

  static size_t GetShardIndex(const std::string& model_id) {
    return std::hash<std::string>()(model_id) % kShardCount;
  }
  std::shared_ptr<const Snapshot> GetSnapshot(const std::string& model_id) const {
    return snapshots_[GetShardIndex(model_id)];
  }

  static constexpr size_t kShardCount = 256;

  Store& store_;
  const int query_threads_;
  const size_t max_bytes_;
  std::array<std::atomic<std::shared_ptr<const Snapshot>>, kShardCount> snapshots_;
  std::atomic<uint64_t> logical_clock_ = 0;  // The time base of LoadedPolicy::last_use.

  std::atomic<size_t> published_bytes_ = 0;  // As of the last completed change and eviction.
  size_t current_bytes_ = 0;                 // Guarded by write_mutex_.

  // Held from reading a model until its view is published, so that a stale view never replaces a
  // newer one.
  std::mutex refresh_mutex_;
  std::mutex write_mutex_;  // Held while a snapshot is replaced. Never held in store calls.
  // Retains replaced snapshots until no query references them, so that no query thread frees one.
  std::vector<std::shared_ptr<const Snapshot>> retired_snapshots_;
};

}  // namespace klplan
