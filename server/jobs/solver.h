// One solve, from a request to a served policy.
#pragma once

#include "server/models/fit_cache.h"
#include "server/models/policy_cache.h"

namespace klplan {

struct SolveJobSpec {
  static SolveJobSpec FromProto(const JobLease& lease, const stored::v1::SolveOrder& record);
  stored::v1::SolveOrder ToProto() const;

  v1::StartSolveRequest request;
  Dataset dataset;  // The dynamics. Empty where the task needs none.
  Dataset samples;  // The expert's transitions or the experience, where the task learns from those.
  JobLease lease{};  // Empty until the job is leased.
};

// Thread-safe.
class Solver {
 public:
  Solver(Store& store, FitCache& fits, PolicyCache& policies, double max_bytes)
      : store_(store), fits_(fits), policies_(policies), max_bytes_(max_bytes) {}

  // Validates `request` as far as is possible without a fit, and selects the uploads.
  absl::StatusOr<SolveJobSpec> CreateJobSpec(const v1::StartSolveRequest& request);

  // Reuses or computes the policy, stores and serves it, and ends the solve. On failure the solve
  // has not ended, and `solve` contains the partial reports.
  absl::Status RunSolve(const SolveJobSpec& job_spec, v1::Solve& solve, const Progress& progress);

 private:
  using ComponentPolicies = std::vector<std::shared_ptr<LoadedPolicy>>;

  // Loads the `compose` and `basis` policies of `task`, and writes their versions into it.
  absl::StatusOr<ComponentPolicies> LoadComponentPolicies(const StoredModel& stored,
                                                          v1::TaskSpec& task);
  // Both write the fit and solve reports to `solve`.
  absl::StatusOr<AnyPolicy> SolveContinuous(const SolveJobSpec& job_spec,
                                            const ComponentPolicies& components, v1::Solve& solve,
                                            const Progress& progress);
  absl::StatusOr<AnyPolicy> SolveFinite(const SolveJobSpec& job_spec,
                                        const ComponentPolicies& components, v1::Solve& solve,
                                        const Progress& progress);
  absl::Status PublishPolicy(const SolveJobSpec& job_spec, AnyPolicy policy,
                             const std::optional<NewPolicy>& new_policy, v1::Solve& solve);

  Store& store_;
  FitCache& fits_;
  PolicyCache& policies_;
  const double max_bytes_;
};

}  // namespace klplan
