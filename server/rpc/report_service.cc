#include "klplan/v1/report_service.grpc.pb.h"
#include "server/jobs/background.h"
#include "server/models/sample.h"
#include "server/operation/concurrency_limiter.h"
#include "server/rpc/services.h"
#include "server/rpc/translate.h"

namespace klplan {
namespace {

class ReportService final : public v1::ReportService::Service {
 public:
  explicit ReportService(Backend& backend) : backend_(backend) {}

  grpc::Status SampleTransitions(grpc::ServerContext* /*context*/,
                                 const v1::SampleTransitionsRequest* request,
                                 v1::SampleTransitionsResponse* response) override {
    return ToGrpcStatus(RunCatchingExceptions([&]() -> absl::Status {
      KLPLAN_TRY(const ConcurrencyLimiter::Permit permit, sample_limiter_.TryAcquirePermit());
      KLPLAN_TRY(*response, SampleUploads(*backend_.store, *request));
      return absl::OkStatus();
    }));
  }

 private:
  Backend& backend_;
  ConcurrencyLimiter sample_limiter_{16, "samples of transitions under way"};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeReportService(Backend& backend) {
  return std::make_unique<ReportService>(backend);
}

}  // namespace klplan
