#include "klplan/v1/solve_service.grpc.pb.h"
#include "server/operation/concurrency_limiter.h"
#include "server/rpc/services.h"
#include "server/rpc/translate.h"

namespace klplan {
namespace {

class SolveService final : public v1::SolveService::Service {
 public:
  explicit SolveService(SolveQueue& solves) : solves_(solves) {}

  grpc::Status StartSolve(grpc::ServerContext* /*context*/, const v1::StartSolveRequest* request,
                          v1::Solve* response) override {
    return SetResponse(solves_.StartSolve(*request), response);
  }

  grpc::Status WatchSolve(grpc::ServerContext* context, const v1::WatchSolveRequest* request,
                          grpc::ServerWriter<v1::Solve>* writer) override {
    const absl::StatusOr<ConcurrencyLimiter::Permit> permit = watch_limiter_.TryAcquirePermit();
    if (!permit.ok()) return ToGrpcStatus(permit.status());
    return ToGrpcStatus(solves_.WatchSolve(
        request->solve_id(), [&] { return !context->IsCancelled(); },
        [&](const v1::Solve& solve) { writer->Write(solve); }));
  }

  grpc::Status CancelSolve(grpc::ServerContext* /*context*/, const v1::CancelSolveRequest* request,
                           v1::Solve* response) override {
    return SetResponse(solves_.CancelSolve(request->solve_id()), response);
  }

  grpc::Status ListSolves(grpc::ServerContext* /*context*/, const v1::ListSolvesRequest* request,
                          v1::ListSolvesResponse* response) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_TRY(const Page page, ReadPage(*request));
      KLPLAN_TRY(auto solves, solves_.ListSolves(request->model_id(), page));
      WritePage(std::move(solves), GetPageSize(*request), &v1::Solve::solve_id,
                *response->mutable_solves(), *response);
      return absl::OkStatus();
    });
  }

 private:
  SolveQueue& solves_;
  // Each watch blocks a thread, and health checks and cancellations need free threads.
  ConcurrencyLimiter watch_limiter_{256, "watches of solves"};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSolveService(Backend& backend) {
  return std::make_unique<SolveService>(backend.solves);
}

}  // namespace klplan
