#include "core/finite/analysis/trajectory.h"
#include "core/finite/kind.h"
#include "core/methods/forecast.h"
#include "klplan/v1/analysis_service.grpc.pb.h"
#include "server/jobs/background.h"
#include "server/operation/concurrency_limiter.h"
#include "server/rpc/services.h"
#include "server/rpc/translate.h"

namespace klplan {
namespace {

class AnalysisService final : public v1::AnalysisService::Service {
 public:
  explicit AnalysisService(Backend& backend) : backend_(backend), store_(*backend.store) {}

  grpc::Status GetTrajectory(grpc::ServerContext* context, const v1::ForecastRequest* request,
                             grpc::ServerWriter<v1::Trajectory>* writer) override {
    return RunAnalysis(
        *context, *writer, [&](const auto& send, const Progress& progress) -> absl::Status {
          KLPLAN_TRY(const auto loaded,
                     backend_.policies.LoadPolicy(PolicyName::FromRequest(*request)));
          if (!loaded->finite) {
            KLPLAN_TRY(const v1::Trajectory trajectory,
                       ComputeMostProbableTrajectory(loaded->policy, *request, progress));
            return send(trajectory) ? absl::OkStatus() : absl::CancelledError();
          }
          return finite::SendTrajectory(*request, *loaded->finite, send,
                                        {backend_.max_solve_bytes, progress});
        });
  }

  grpc::Status ListDistributions(grpc::ServerContext* context, const v1::ForecastRequest* request,
                                 grpc::ServerWriter<v1::Distribution>* writer) override {
    return RunAnalysis(
        *context, *writer, [&](const auto& send, const Progress& progress) -> absl::Status {
          KLPLAN_TRY(const auto loaded,
                     backend_.policies.LoadPolicy(PolicyName::FromRequest(*request)));
          if (!loaded->finite) {
            KLPLAN_TRY(const auto distributions,
                       ForecastDistributions(loaded->policy, *request, progress));
            return std::ranges::all_of(distributions, send) ? absl::OkStatus()
                                                            : absl::CancelledError();
          }
          return finite::ListDistributions(*request, *loaded->finite, send, progress);
        });
  }

  grpc::Status Estimate(grpc::ServerContext* context, const v1::EstimateRequest* request,
                        grpc::ServerWriter<v1::Distribution>* writer) override {
    return RunAnalysis(
        *context, *writer, [&](const auto& send, const Progress& progress) -> absl::Status {
          KLPLAN_TRY(const StoredModel stored, store_.GetModel(request->model_id()));
          if (!stored.model.spec().has_chain()) {
            return MakeFailedPreconditionError(
                "Estimates need a chain, and this model's kind is {}. See docs/estimation.md.",
                GetKindName(stored.model.spec()));
          }
          KLPLAN_TRY(const Dataset dynamics,
                     Dataset::SelectNonEmptyUploads(store_, stored, request->labels()));
          KLPLAN_TRY(const Dataset observed,
                     Dataset::SelectNonEmptyUploads(store_, stored, request->labels(),
                                                    v1::UPLOAD_ROLE_OBSERVATIONS));
          KLPLAN_TRY(const auto chain, backend_.fits.GetOrBuildFiniteModel(
                                           dynamics, backend_.max_solve_bytes, progress));
          KLPLAN_TRY(finite::Rows rows, observed.ReadRows(store_, progress));
          return finite::EstimateStates(*request, *chain.model, std::move(rows), send,
                                        {backend_.max_solve_bytes, progress});
        });
  }

 private:
  // Runs work(send, progress) on a low-priority thread.
  template <typename Response, typename Work>
  grpc::Status RunAnalysis(grpc::ServerContext& context, grpc::ServerWriter<Response>& writer,
                           const Work& work) {
    const absl::StatusOr<ConcurrencyLimiter::Permit> permit = analysis_limiter_.TryAcquirePermit();
    if (!permit.ok()) return ToGrpcStatus(permit.status());
    const std::function<bool(const Response&)> send = [&](const Response& response) {
      return writer.Write(response);
    };
    return ToGrpcStatus(
        RunInBackground([&](const Progress& progress) { return work(send, progress); },
                        [&] { return context.IsCancelled(); }));
  }

  Backend& backend_;
  Store& store_;
  ConcurrencyLimiter analysis_limiter_{16, "forecasts and estimates under way"};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAnalysisService(Backend& backend) {
  return std::make_unique<AnalysisService>(backend);
}

}  // namespace klplan
