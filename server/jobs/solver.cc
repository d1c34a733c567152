#include "server/jobs/solver.h"

#include "core/finite/kind.h"
#include "core/finite/methods/solve_task.h"
#include "core/finite/problem/format.h"
#include "core/finite/problem/task_keys.h"
#include "core/methods/compose.h"
#include "core/methods/inverse.h"
#include "core/methods/solve_task.h"
#include "core/policy/format.h"
#include "server/models/names.h"
#include "server/store/digest.h"

namespace klplan {

SolveJobSpec SolveJobSpec::FromProto(const JobLease& lease, const stored::v1::SolveOrder& record) {
  StoredModel stored{lease.model, {}};
  stored.model.set_model_id(record.request().model_id());
  *stored.model.mutable_spec() = record.model();
  const v1::UploadRole role =
      finite::GetSampleRole(record.request().spec()).value_or(v1::UPLOAD_ROLE_DYNAMICS);
  return {record.request(),
          {stored, {record.dynamics().begin(), record.dynamics().end()}},
          {stored, {record.samples().begin(), record.samples().end()}, role},
          lease};
}

stored::v1::SolveOrder SolveJobSpec::ToProto() const {
  stored::v1::SolveOrder record;
  *record.mutable_request() = request;
  *record.mutable_model() = dataset.stored.model.spec();
  record.mutable_dynamics()->Add(dataset.uploads.begin(), dataset.uploads.end());
  record.mutable_samples()->Add(samples.uploads.begin(), samples.uploads.end());
  return record;
}

absl::StatusOr<SolveJobSpec> Solver::CreateJobSpec(const v1::StartSolveRequest& request) {
  KLPLAN_TRY(const StoredModel stored, store_.GetModel(request.model_id()));
  KLPLAN_CHECK(CheckIdentifier("task name", GetTaskNameOrDefault(request.task())));
  const v1::ModelSpec& model = stored.model.spec();
  const v1::TaskSpec& task = request.spec();
  KLPLAN_CHECK(finite::CheckTask(model, task));
  SolveJobSpec job_spec{request, {stored, {}}, {stored, {}}};
  if (!task.compose().empty() || task.has_basis()) return job_spec;
  if (!IsFinite(model)) {
    KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
    KLPLAN_CHECK(CheckSolvable(spaces, task, max_bytes_));
  }
  const std::optional<v1::UploadRole> role = finite::GetSampleRole(task);
  // With experience uploads, dynamics uploads are optional.
  const auto select_uploads =
      role == v1::UPLOAD_ROLE_EXPERIENCE ? Dataset::SelectUploads : Dataset::SelectNonEmptyUploads;
  KLPLAN_TRY(job_spec.dataset,
             select_uploads(store_, stored, request.labels(), v1::UPLOAD_ROLE_DYNAMICS));
  if (role) {
    KLPLAN_TRY(job_spec.samples,
               Dataset::SelectNonEmptyUploads(store_, stored, request.labels(), *role));
  }
  return job_spec;
}

absl::Status Solver::RunSolve(const SolveJobSpec& job_spec, v1::Solve& solve,
                              const Progress& progress) {
  KLPLAN_CHECK(progress.CheckNotCancelled());
  const StoredModel& stored = job_spec.dataset.stored;
  const bool is_finite = IsFinite(stored.model.spec());
  v1::TaskSpec task = job_spec.request.spec();
  KLPLAN_TRY(const ComponentPolicies components, LoadComponentPolicies(stored, task));
  const std::string key = ComputeDigest(fmt::format(
      "{} {} {} {}", job_spec.dataset.ComputeCacheKey(), job_spec.samples.ComputeCacheKey(),
      solve.task(), SerializeDeterministically(task)));
  KLPLAN_TRY(const uint32_t cached_version, store_.FindPolicy(stored.key, key));
  // A corrupted record is treated as a cache miss.
  if (absl::StatusOr<AnyPolicy> policy = ReadPolicy(store_, stored.key, is_finite, cached_version);
      policy.ok()) {
    *solve.mutable_fit() = policy->info.fit();
    *solve.mutable_report() = policy->info.report();
    solve.set_fit_cached(true);
    solve.set_policy_cached(true);
    solve.set_policy_version(cached_version);
    return PublishPolicy(job_spec, *std::move(policy), std::nullopt, solve);
  }

  KLPLAN_TRY(AnyPolicy solved_policy, is_finite
                                          ? SolveFinite(job_spec, components, solve, progress)
                                          : SolveContinuous(job_spec, components, solve, progress));
  KLPLAN_CHECK(progress.CheckNotCancelled());

  progress.Report("storing the policy");
  NewPolicy new_policy{key, {}, {}};
  if (is_finite) {
    new_policy.record =
        std::make_unique<stored::v1::FinitePolicy>(finite::ToProto(*solved_policy.finite));
  } else {
    new_policy.record = std::make_unique<stored::v1::Policy>(ToProto(solved_policy.policy));
  }
  new_policy.info.set_task(solve.task());
  *new_policy.info.mutable_model() =
      is_finite ? stored.model.spec() : solved_policy.policy.problem->model;
  *new_policy.info.mutable_spec() = task;
  *new_policy.info.mutable_fit() = solve.fit();
  *new_policy.info.mutable_report() = solve.report();
  return PublishPolicy(job_spec, std::move(solved_policy), std::move(new_policy), solve);
}

absl::StatusOr<Solver::ComponentPolicies> Solver::LoadComponentPolicies(const StoredModel& stored,
                                                                        v1::TaskSpec& task) {
  std::vector<v1::Component*> references(task.mutable_compose()->pointer_begin(),
                                         task.mutable_compose()->pointer_end());
  if (task.has_basis()) references.push_back(task.mutable_basis());
  const std::string& id = stored.model.model_id();
  // The previous solve may have just finished, possibly on another replica.
  if (!references.empty()) KLPLAN_CHECK(policies_.RefreshModel(id));
  ComponentPolicies components;
  for (v1::Component* component : references) {
    KLPLAN_TRY(components.emplace_back(),
               policies_.LoadPolicy({id, component->task(), component->policy_version()}));
    component->set_policy_version(components.back()->version);
    if (const std::string& defect = components.back()->info.defect(); !defect.empty()) {
      return MakeFailedPreconditionError("Version {} has a defect. {}", components.back()->version,
                                         defect);
    }
    // The model may have been recreated with another kind since the solve was queued.
    if ((components.back()->finite != nullptr) != IsFinite(stored.model.spec()))
      return MakeModelNotFoundError(id);
  }
  return components;
}

absl::StatusOr<AnyPolicy> Solver::SolveContinuous(const SolveJobSpec& job_spec,
                                                  const ComponentPolicies& components,
                                                  v1::Solve& solve, const Progress& progress) {
  const v1::ModelSpec& model = job_spec.dataset.stored.model.spec();
  const v1::TaskSpec& task = job_spec.request.spec();
  const auto accept = [&](absl::StatusOr<SolveResult> plan) -> absl::StatusOr<AnyPolicy> {
    KLPLAN_CHECK(plan.status());
    *solve.mutable_report() = plan->report;
    KLPLAN_CHECK(plan->validation_status);
    return AnyPolicy{std::move(plan->policy), nullptr};
  };
  if (!components.empty()) {
    std::vector<WeightedPolicy> weighted(components.size());
    for (int i = 0; i < task.compose_size(); ++i)
      weighted[i] = {components[i]->policy,
                     task.compose(i).has_weight() ? task.compose(i).weight() : 1};
    solve.set_fit_cached(true);
    return accept(ComposePolicies(weighted, progress));
  }
  KLPLAN_TRY(const FitCache::Result fit, fits_.GetOrFit(job_spec.dataset, progress));
  solve.set_fit_cached(fit.cached);
  *solve.mutable_fit() = fit.fitted_model->report;
  if (task.method() != "inverse") {
    const auto served = policies_.LoadPolicy({solve.model_id(), solve.task()}).value_or(nullptr);
    std::optional<WarmStart> warm_start;
    if (served && !served->finite && served->info.defect().empty()) {
      warm_start.emplace(WarmStart{served->policy, served->info});
    }
    return accept(SolveTask(model, task, *fit.fitted_model, max_bytes_, progress,
                            warm_start ? &*warm_start : nullptr));
  }
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
  KLPLAN_TRY(const TransitionReservoir expert,
             job_spec.samples.ReadSubsample(store_, spaces, progress));
  return accept(
      SolveInverseControl(model, task, *fit.fitted_model, expert.transitions(), progress));
}

absl::StatusOr<AnyPolicy> Solver::SolveFinite(const SolveJobSpec& job_spec,
                                              const ComponentPolicies& components, v1::Solve& solve,
                                              const Progress& progress) {
  const v1::TaskSpec& task = job_spec.request.spec();
  finite::SolveResult plan;
  if (components.empty()) {
    const double requested_bytes = task.solver().max_memory_mb() * 1024.0 * 1024.0;
    const double max_bytes =
        requested_bytes > 0 ? std::min(requested_bytes, max_bytes_) : max_bytes_;
    FitCache::FiniteResult fit;
    if (!job_spec.dataset.uploads.empty()) {
      KLPLAN_TRY(fit, fits_.GetOrBuildFiniteModel(job_spec.dataset, max_bytes, progress));
      solve.mutable_fit()->set_transitions(fit.model->rows);
    }
    solve.set_fit_cached(fit.cached);
    KLPLAN_TRY(finite::Rows samples, job_spec.samples.ReadRows(store_, progress));
    progress.Report("solving");
    KLPLAN_TRY(plan,
               finite::SolveTask(fit.model.get(), std::move(samples), task, {max_bytes, progress}));
  } else {
    std::vector<const finite::Policy*> policies;
    policies.reserve(components.size());
    for (const auto& component : components) policies.push_back(component->finite.get());
    solve.set_fit_cached(true);
    KLPLAN_TRY(plan, finite::SolveDerivedTask(policies, task));
  }
  *solve.mutable_report() = std::move(plan.report);
  return AnyPolicy{{}, std::make_shared<finite::Policy>(std::move(plan.policy))};
}

absl::Status Solver::PublishPolicy(const SolveJobSpec& job_spec, AnyPolicy policy,
                                   const std::optional<NewPolicy>& new_policy, v1::Solve& solve) {
  v1::Solve finished_solve = solve;
  finished_solve.set_state(v1::Solve::STATE_SUCCEEDED);
  KLPLAN_TRY(solve, store_.EndSolve(job_spec.lease, finished_solve, new_policy,
                                    !job_spec.request.no_serve()));
  if (new_policy) policy.info = new_policy->info;
  policy.info.set_policy_version(solve.policy_version());
  // The solve has succeeded even if this fails, and WatchSolve refreshes the cache again.
  policies_
      .RefreshModel(solve.model_id(), job_spec.lease.model, solve.policy_version(),
                    std::move(policy))
      .IgnoreError();
  return absl::OkStatus();
}

}  // namespace klplan
