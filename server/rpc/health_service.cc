#include <thread>

#include "grpc/health/v1/health.grpc.pb.h"
#include "server/operation/concurrency_limiter.h"
#include "server/rpc/services.h"
#include "server/rpc/translate.h"

namespace klplan {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

class HealthService final : public grpc::health::v1::Health::Service {
 public:
  explicit HealthService(const std::atomic<bool>& stopping) : stopping_(stopping) {}

  grpc::Status Check(grpc::ServerContext* /*context*/, const HealthCheckRequest* request,
                     HealthCheckResponse* response) override {
    *response = GetHealth(request->service());
    if (response->status() != HealthCheckResponse::SERVICE_UNKNOWN) return grpc::Status::OK;
    return {grpc::NOT_FOUND, "There is no such service."};
  }

  // Health changes once, when the server stops.
  grpc::Status Watch(grpc::ServerContext* context, const HealthCheckRequest* request,
                     grpc::ServerWriter<HealthCheckResponse>* writer) override {
    const absl::StatusOr<ConcurrencyLimiter::Permit> permit = watch_limiter_.TryAcquirePermit();
    if (!permit.ok()) return ToGrpcStatus(permit.status());
    writer->Write(GetHealth(request->service()));
    while (!stopping_ && !context->IsCancelled()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    writer->Write(GetHealth(request->service()));
    return grpc::Status::OK;
  }

 private:
  HealthCheckResponse GetHealth(const std::string& service) const {
    HealthCheckResponse health;
    health.set_status(stopping_ ? HealthCheckResponse::NOT_SERVING : HealthCheckResponse::SERVING);
    if (!service.empty() &&
        google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(service) == nullptr) {
      health.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
    }
    return health;
  }

  const std::atomic<bool>& stopping_;
  ConcurrencyLimiter watch_limiter_{
      32, "watches of its health"};  // Each blocks a thread, and needs no token.
};

}  // namespace

std::unique_ptr<grpc::Service> MakeHealthService(const std::atomic<bool>& stopping) {
  return std::make_unique<HealthService>(stopping);
}

}  // namespace klplan
