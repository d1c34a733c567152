// The handlers that may block, each on a thread of gRPC's.
#pragma once

#include <atomic>
#include <memory>

#include "klplan/v1/policy_service.grpc.pb.h"
#include "server/backend.h"
#include "server/rpc/access_controller.h"

namespace klplan {

// QueryLoop handles its three query methods.
using AsyncPolicyService =
    v1::PolicyService::WithAsyncMethod_Query<v1::PolicyService::WithAsyncMethod_QueryBatch<
        v1::PolicyService::WithAsyncMethod_QueryStream<v1::PolicyService::Service>>>;

// Reports SERVING until `stopping` is set. gRPC's built-in health service uses the callback API,
// whose threads would share the polling and add a context switch to every query.
std::unique_ptr<grpc::Service> MakeHealthService(const std::atomic<bool>& stopping);
std::unique_ptr<grpc::Service> MakeAccessService(Backend& backend,
                                                 const AccessController& access_controller);
std::unique_ptr<grpc::Service> MakeModelService(Backend& backend,
                                                const AccessController& access_controller);
std::unique_ptr<grpc::Service> MakeSolveService(Backend& backend);
std::unique_ptr<grpc::Service> MakeAnalysisService(Backend& backend);
std::unique_ptr<grpc::Service> MakeReportService(Backend& backend);
std::unique_ptr<AsyncPolicyService> MakePolicyService(Backend& backend,
                                                      const AccessController& access_controller);

}  // namespace klplan
