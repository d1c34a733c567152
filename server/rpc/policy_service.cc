#include "core/finite/problem/queries.h"
#include "core/methods/inverse.h"
#include "server/models/export.h"
#include "server/operation/concurrency_limiter.h"
#include "server/rpc/services.h"
#include "server/rpc/translate.h"

namespace klplan {
namespace {

constexpr Index kValuesPerChunk = 16'384;
constexpr size_t kBytesPerChunk = 1U << 20U;

absl::Status SendValues(Policy policy, grpc::ServerWriter<v1::ListValuesResponse>& writer) {
  policy.action_limits.reset();  // Values and inferred costs are those of the solve.
  v1::ListValuesResponse chunk;
  for (const StateAxis& axis : policy.problem->spaces.state.axes) chunk.add_names(axis.name);
  std::optional<InferredCost> inferred;
  if (policy.problem->task.spec.method() == "inverse") inferred.emplace(policy);
  bool is_stream_open = true;
  policy.value_function->ForEachSample([&](const BoundedVector& state, double value) {
    if (chunk.costs_to_go_size() == kValuesPerChunk) {
      is_stream_open = writer.Write(chunk);
      chunk.clear_states();
      chunk.clear_costs_to_go();
      chunk.clear_state_costs();
      chunk.clear_identified();
    }
    chunk.mutable_states()->Add(state.begin(), state.end());
    chunk.add_costs_to_go(value);
    if (inferred) {
      const InferredCost::Estimate estimate = inferred->Evaluate(state);
      chunk.add_state_costs(estimate.cost);
      chunk.add_identified(estimate.identified);
    }
    return is_stream_open;
  });
  return is_stream_open && writer.Write(chunk) ? absl::OkStatus() : absl::CancelledError();
}

class PolicyService final : public AsyncPolicyService {
 public:
  PolicyService(Backend& backend, const AccessController& access_controller)
      : backend_(backend), access_controller_(access_controller) {}

  grpc::Status GetPolicy(grpc::ServerContext* context, const v1::GetPolicyRequest* request,
                         v1::PolicyInfo* response) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_CHECK(access_controller_.AuthorizeModelAccess(*context, request->model_id()));
      KLPLAN_TRY(*response, backend_.catalog.GetPolicy(PolicyName::FromRequest(*request)));
      return absl::OkStatus();
    });
  }

  grpc::Status ListPolicies(grpc::ServerContext* /*context*/,
                            const v1::ListPoliciesRequest* request,
                            v1::ListPoliciesResponse* response) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_TRY(const Page page, ReadPage(*request));
      KLPLAN_TRY(auto policies, backend_.catalog.ListPolicies(request->model_id(), page));
      WritePage(std::move(policies), GetPageSize(*request), &v1::PolicyInfo::policy_version,
                *response->mutable_policies(), *response);
      return absl::OkStatus();
    });
  }

  grpc::Status ServePolicy(grpc::ServerContext* /*context*/, const v1::ServePolicyRequest* request,
                           v1::PolicyInfo* response) override {
    return SetResponse(backend_.catalog.ServePolicy(*request), response);
  }

  grpc::Status ListValues(grpc::ServerContext* /*context*/, const v1::ListValuesRequest* request,
                          grpc::ServerWriter<v1::ListValuesResponse>* writer) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_TRY(const ConcurrencyLimiter::Permit permit, download_limiter_.TryAcquirePermit());
      KLPLAN_TRY(const auto loaded,
                 backend_.policies.LoadPolicy(PolicyName::FromRequest(*request)));
      if (!loaded->finite) return SendValues(loaded->policy, *writer);
      return finite::ListValues(*request, *loaded->finite,
                                [&](const auto& chunk) { return writer->Write(chunk); });
    });
  }

  grpc::Status ExportPolicy(grpc::ServerContext* context, const v1::ExportPolicyRequest* request,
                            grpc::ServerWriter<v1::ExportPolicyResponse>* writer) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_CHECK(access_controller_.AuthorizeModelAccess(*context, request->model_id()));
      KLPLAN_TRY(const ConcurrencyLimiter::Permit permit, download_limiter_.TryAcquirePermit());
      KLPLAN_TRY(const std::string file,
                 ExportPolicyFile(backend_, PolicyName::FromRequest(*request)));
      v1::ExportPolicyResponse chunk;
      for (size_t begin = 0; begin < file.size(); begin += kBytesPerChunk) {
        chunk.set_chunk(file.substr(begin, kBytesPerChunk));
        if (!writer->Write(chunk)) return absl::CancelledError();
      }
      return absl::OkStatus();
    });
  }

 private:
  Backend& backend_;
  const AccessController& access_controller_;
  ConcurrencyLimiter download_limiter_{64, "exports and lists of values under way"};
};

}  // namespace

std::unique_ptr<AsyncPolicyService> MakePolicyService(Backend& backend,
                                                      const AccessController& access_controller) {
  return std::make_unique<PolicyService>(backend, access_controller);
}

}  // namespace klplan
