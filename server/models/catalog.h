// Writes to models and served versions, synchronised with the policy cache.
#pragma once

#include "server/models/policy_cache.h"
#include "server/store/store.h"

namespace klplan {

// Thread-safe.
class Catalog {
 public:
  Catalog(Store& store, PolicyCache& policies) : store_(store), policies_(policies) {}

  absl::StatusOr<v1::Model> CreateModel(const v1::CreateModelRequest& request);
  absl::StatusOr<v1::Model> UpdateModel(const v1::UpdateModelRequest& request);
  absl::Status DeleteModel(const v1::DeleteModelRequest& request);

  absl::StatusOr<v1::PolicyInfo> GetPolicy(const PolicyName& name);
  absl::StatusOr<std::vector<v1::PolicyInfo>> ListPolicies(const std::string& model_id, Page page);
  absl::StatusOr<v1::PolicyInfo> ServePolicy(const v1::ServePolicyRequest& request);

 private:
  Store& store_;
  PolicyCache& policies_;
};

}  // namespace klplan
