#include "server/models/policy_cache.h"

#include <algorithm>
#include <set>

#include "core/finite/kind.h"
#include "core/finite/problem/format.h"
#include "core/policy/action_limits.h"
#include "core/policy/format.h"
#include "server/models/defects.h"
#include "server/models/names.h"
#include "server/operation/log.h"

namespace klplan {
namespace {

size_t EstimatePolicyBytes(const LoadedPolicy& loaded) {
  if (loaded.finite) return loaded.info_bytes + loaded.finite->GetMemoryBytes();
  return loaded.info_bytes + loaded.policy.EstimateMemoryBytes(loaded.controllers.size());
}

}  // namespace

LoadedPolicy::LoadedPolicy(uint32_t policy_version, AnyPolicy loaded, int query_threads)
    : AnyPolicy(std::move(loaded)), version(policy_version), info_bytes(info.ByteSizeLong()) {
  for (int i = 0; !finite && i < query_threads; ++i) {
    controllers.push_back(std::make_unique<Controller>(policy));
  }
}

PolicyCache::PolicyCache(Store& store, int query_threads, size_t max_bytes)
    : store_(store), query_threads_(query_threads), max_bytes_(max_bytes) {
  for (auto& snapshot : snapshots_) snapshot = std::make_shared<Snapshot>();
}

std::shared_ptr<PolicyCache::ModelView> PolicyCache::MakeModelView(const StoredModel& stored) {
  auto view = std::make_shared<ModelView>();
  view->key = stored.key;
  view->corruption_status = stored.corruption_status;
  view->is_finite = IsFinite(stored.model.spec());
  if (!view->is_finite && view->corruption_status.ok()) {
    view->spec = stored.model.spec();
    const absl::StatusOr<Spaces> spaces = Spaces::Create(view->spec);
    view->corruption_status = spaces.status();
    if (spaces.ok()) view->actions = spaces->action;
  }
  for (const v1::ServedVersion& served : stored.model.served()) {
    view->served[served.task()] = served.policy_version();
  }
  return view;
}

bool PolicyCache::ModelView::MatchesStoredModel(const StoredModel& stored) const {
  const std::shared_ptr<ModelView> other = MakeModelView(stored);
  return key == other->key && corruption_status == other->corruption_status &&
         served == other->served && HaveEqualLimits(actions, other->actions);
}

std::shared_ptr<LoadedPolicy> PolicyCache::ModelView::RestrictPolicy(
    std::shared_ptr<LoadedPolicy> policy) const {
  if (is_finite || !corruption_status.ok()) return policy;
  AnyPolicy restricted{policy->policy, nullptr};
  restricted.policy.action_limits =
      FindActionRestriction(policy->policy.problem->spaces.action, actions);
  if (HaveEqualLimits(restricted.policy.GetActionLimits(), policy->policy.GetActionLimits())) {
    return policy;
  }
  restricted.info = policy->info;
  auto copy = std::make_shared<LoadedPolicy>(policy->version, std::move(restricted),
                                             static_cast<int>(policy->controllers.size()));
  copy->last_use = policy->last_use.load();
  copy->pinned = policy->pinned.load();
  return copy;
}

absl::StatusOr<std::pair<const PolicyCache::ModelView*, uint32_t>> PolicyCache::LookUpVersion(
    const Snapshot& snapshot, const PolicyName& name) {
  const auto model = snapshot.find(name.model_id);
  if (model == snapshot.end()) return MakeModelNotFoundError(name.model_id);
  const ModelView* view = model->second.get();
  KLPLAN_CHECK(view->corruption_status);
  if (name.version != 0) return std::pair(view, name.version);
  const auto served = view->served.find(GetTaskNameOrDefault(name.task));
  if (served != view->served.end()) return std::pair(view, served->second);
  if (view->served.empty() && name.task.empty()) {
    return MakeFailedPreconditionError(
        "Model \"{0}\" has no policy yet. Run: klplan solve {0} TASK.yaml", name.model_id);
  }
  return MakeFailedPreconditionError(
      "Model \"{0}\" has no policy for task \"{1:.128}\". See `klplan show {0}`, or run: "
      "klplan solve {0} TASK.yaml --task {1:.128}",
      name.model_id, GetTaskNameOrDefault(name.task));
}

absl::StatusOr<std::optional<v1::PolicyInfo>> PolicyCache::GetCachedPolicyInfo(
    const PolicyName& name) const {
  const std::shared_ptr<const Snapshot> snapshot = GetSnapshot(name.model_id);
  KLPLAN_TRY(const auto found, LookUpVersion(*snapshot, name));
  const auto& [view, version] = found;
  if (!view->loaded.contains(version)) return std::nullopt;
  v1::PolicyInfo info = view->loaded.at(version)->info;
  info.set_served(view->served.contains(info.task()) && view->served.at(info.task()) == version);
  if (!view->is_finite) DescribeActionRestriction(view->spec, info);
  return info;
}

absl::StatusOr<uint32_t> PolicyCache::ResolveVersion(const PolicyName& name) const {
  const std::shared_ptr<const Snapshot> snapshot = GetSnapshot(name.model_id);
  KLPLAN_TRY(const auto found, LookUpVersion(*snapshot, name));
  return found.second;
}

absl::StatusOr<std::shared_ptr<LoadedPolicy>> PolicyCache::FindPolicy(
    const PolicyName& name) const {
  if (query_threads_ > 0) return FindResidentPolicy(name);
  return absl::UnavailableError("This replica only solves. Send queries to another.");
}

absl::StatusOr<std::shared_ptr<LoadedPolicy>> PolicyCache::FindResidentPolicy(
    const PolicyName& name) const {
  const std::shared_ptr<const Snapshot> snapshot = GetSnapshot(name.model_id);
  KLPLAN_TRY(const auto found, LookUpVersion(*snapshot, name));
  const auto loaded = found.first->loaded.find(found.second);
  if (loaded == found.first->loaded.end()) return nullptr;
  loaded->second->last_use.store(logical_clock_.load(std::memory_order_relaxed),
                                 std::memory_order_relaxed);
  if (name.version != 0) loaded->second->pinned.store(true, std::memory_order_relaxed);
  return loaded->second;
}

absl::StatusOr<std::shared_ptr<LoadedPolicy>> PolicyCache::ReadRestrictedPolicy(
    const std::string& model_id, const ModelView& view, uint32_t version) {
  KLPLAN_TRY(AnyPolicy policy, ReadPolicy(store_, view.key, view.is_finite, version));
  LogPolicyDefect(model_id, policy.info);
  return view.RestrictPolicy(
      std::make_shared<LoadedPolicy>(version, std::move(policy), query_threads_));
}

absl::StatusOr<std::shared_ptr<LoadedPolicy>> PolicyCache::LoadPolicy(const PolicyName& name) {
  KLPLAN_TRY(std::shared_ptr<LoadedPolicy> loaded, FindResidentPolicy(name));
  if (loaded) return loaded;
  const std::shared_ptr<const Snapshot> snapshot = GetSnapshot(name.model_id);
  KLPLAN_TRY(const auto found, LookUpVersion(*snapshot, name));
  KLPLAN_TRY(loaded, ReadRestrictedPolicy(name.model_id, *found.first, found.second));
  loaded->pinned = name.version != 0;
  ReplaceSnapshot(name.model_id, found.first->key, {loaded}, [](Snapshot& /*snapshot*/) {});
  return loaded;
}

std::shared_ptr<const PolicyCache::ModelView> PolicyCache::FindModelView(
    const std::string& model_id) const {
  const std::shared_ptr<const Snapshot> snapshot = GetSnapshot(model_id);
  const auto found = snapshot->find(model_id);
  return found == snapshot->end() ? nullptr : found->second;
}

absl::Status PolicyCache::RefreshAllModels() {
  std::set<std::string> deleted_model_ids;
  for (const auto& shard : snapshots_) {
    for (const auto snapshot = shard.load(); const auto& [model_id, view] : *snapshot)
      deleted_model_ids.insert(model_id);
  }
  KLPLAN_TRY(const std::vector<StoredModel> models, store_.ListModels("", Page::kAll));
  for (const StoredModel& stored : models) {
    deleted_model_ids.erase(stored.model.model_id());
    KLPLAN_CHECK(SyncWithStoredModel(stored));
  }
  for (const std::string& model_id : deleted_model_ids) KLPLAN_CHECK(RefreshModel(model_id));
  return absl::OkStatus();
}

absl::Status PolicyCache::RefreshModel(const std::string& model_id) {
  KLPLAN_TRY(const std::optional<StoredModel> stored, store_.FindModel(model_id));
  return stored ? SyncWithStoredModel(*stored) : UpdateModelView(model_id, {}, {});
}

absl::Status PolicyCache::RefreshModel(const std::string& model_id, ModelKey key, uint32_t version,
                                       AnyPolicy policy) {
  if (query_threads_ == 0) return RefreshModel(model_id);
  return UpdateModelView(
      model_id, key, {std::make_shared<LoadedPolicy>(version, std::move(policy), query_threads_)});
}

absl::Status PolicyCache::SyncWithStoredModel(const StoredModel& stored) {
  const std::string& model_id = stored.model.model_id();
  std::shared_ptr<const ModelView> cached_view = FindModelView(model_id);
  if (cached_view && cached_view->MatchesStoredModel(stored)) return absl::OkStatus();
  if (!cached_view || cached_view->key != stored.key) cached_view = std::make_shared<ModelView>();
  const std::shared_ptr<const ModelView> view = MakeModelView(stored);
  absl::Status corruption_status = stored.corruption_status;
  PolicyList added;
  size_t bytes = published_bytes_;
  for (const auto& [task, version] : view->served) {
    if (query_threads_ == 0 || !stored.corruption_status.ok() ||
        cached_view->loaded.contains(version))
      continue;
    const auto previous = cached_view->served.find(task);
    const bool in_use =
        previous != cached_view->served.end() && cached_view->loaded.contains(previous->second);
    if (!in_use && bytes >= max_bytes_) continue;
    absl::StatusOr<std::shared_ptr<LoadedPolicy>> loaded =
        ReadRestrictedPolicy(model_id, *view, version);
    // The previous version is served until the database is available.
    if (absl::IsUnavailable(loaded.status())) return loaded.status();
    corruption_status.Update(loaded.status());
    if (loaded.ok()) bytes += EstimatePolicyBytes(*added.emplace_back(*std::move(loaded)));
  }
  if (!corruption_status.ok()) {
    Log(Severity::kError, "policy_unreadable",
        {{"model", model_id}, {"reason", GetStatusMessage(corruption_status)}});
  }
  return UpdateModelView(model_id, stored.key, added);
}

absl::Status PolicyCache::UpdateModelView(const std::string& model_id, ModelKey key,
                                          const PolicyList& added) {
  const std::scoped_lock lock(refresh_mutex_);
  KLPLAN_TRY(const std::optional<StoredModel> stored, store_.FindModel(model_id));
  if (!stored && !FindModelView(model_id)) return absl::OkStatus();
  ReplaceSnapshot(model_id, key, added, [&](Snapshot& snapshot) {
    if (!stored) {
      snapshot.erase(model_id);
      return;
    }
    const std::shared_ptr<ModelView> view = MakeModelView(*stored);
    std::shared_ptr<const ModelView>& entry = snapshot[model_id];
    if (entry && entry->key == view->key) view->loaded = entry->loaded;
    // A replaced version would otherwise stay until the cache was full.
    std::erase_if(view->loaded, [&](const auto& loaded) {
      return !loaded.second->pinned && std::ranges::count(stored->model.served(), loaded.first,
                                                          &v1::ServedVersion::policy_version) == 0;
    });
    for (auto& [version, loaded] : view->loaded) loaded = view->RestrictPolicy(loaded);
    entry = view;
  });
  return absl::OkStatus();
}

void PolicyCache::ReplaceSnapshot(const std::string& model_id, ModelKey key, PolicyList added,
                                  const std::function<void(Snapshot&)>& mutate) {
  const std::scoped_lock lock(write_mutex_);
  PublishSnapshot(model_id, [&](Snapshot& snapshot) {
    mutate(snapshot);
    const auto entry = snapshot.find(model_id);
    if (entry == snapshot.end() || entry->second->key != key) return;
    auto view = std::make_shared<ModelView>(*entry->second);
    for (auto& loaded : added) {
      loaded = view->RestrictPolicy(loaded);  // The limits may have changed since it was read.
      loaded->last_use = logical_clock_.load();
      view->loaded.emplace(loaded->version,
                           loaded);  // Retains an existing, possibly pinned, entry.
    }
    entry->second = std::move(view);
  });
  if (current_bytes_ > max_bytes_) EvictPolicies(added);
  published_bytes_ = current_bytes_;
  ++logical_clock_;
  std::erase_if(retired_snapshots_, [](const auto& old) { return old.use_count() == 1; });
}

void PolicyCache::PublishSnapshot(const std::string& model_id,
                                  const std::function<void(Snapshot&)>& mutate) {
  const auto count_model_bytes = [&](const Snapshot& snapshot) {
    size_t bytes = 0;
    if (!snapshot.contains(model_id)) return bytes;
    for (const auto& [version, loaded] : snapshot.at(model_id)->loaded)
      bytes += EstimatePolicyBytes(*loaded);
    return bytes;
  };
  auto snapshot = std::make_shared<Snapshot>(*GetSnapshot(model_id));
  current_bytes_ -= count_model_bytes(*snapshot);
  mutate(*snapshot);
  current_bytes_ += count_model_bytes(*snapshot);
  retired_snapshots_.push_back(snapshots_[GetShardIndex(model_id)].exchange(std::move(snapshot)));
}

void PolicyCache::EvictPolicies(const PolicyList& exempt_policies) {
  std::vector<std::tuple<uint64_t, std::string, uint32_t>> candidates;
  for (const auto& shard : snapshots_) {
    for (const auto snapshot = shard.load(); const auto& [model_id, view] : *snapshot) {
      for (const auto& [version, loaded] : view->loaded) {
        if (std::ranges::count(exempt_policies, loaded) == 0)
          candidates.emplace_back(loaded->last_use, model_id, version);
      }
    }
  }
  std::ranges::sort(candidates);
  for (const auto& [last_use, model_id, version] : candidates) {
    if (current_bytes_ <= max_bytes_) return;
    PublishSnapshot(model_id, [&](Snapshot& snapshot) {
      auto view = std::make_shared<ModelView>(*snapshot.at(model_id));
      view->loaded.erase(version);
      snapshot[model_id] = std::move(view);
    });
  }
}

absl::StatusOr<AnyPolicy> ReadPolicy(Store& store, ModelKey model, bool is_finite,
                                     uint32_t version) {
  AnyPolicy any;
  if (is_finite) {
    KLPLAN_TRY(const stored::v1::FinitePolicy record, store.ReadFinitePolicy(model, version));
    any.finite = std::make_shared<finite::Policy>(finite::FromProto(record));
  } else {
    KLPLAN_TRY(const stored::v1::Policy record, store.ReadPolicy(model, version));
    KLPLAN_TRY(any.policy, FromProto(record));
  }
  KLPLAN_TRY(any.info, store.ReadPolicyInfo(model, version));
  return any;
}

}  // namespace klplan
