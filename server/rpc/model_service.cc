#include "klplan/v1/model_service.grpc.pb.h"
#include "server/jobs/background.h"
#include "server/models/model_query_handler.h"
#include "server/models/upload_session.h"
#include "server/operation/concurrency_limiter.h"
#include "server/rpc/read_marker.h"
#include "server/rpc/services.h"
#include "server/rpc/translate.h"

namespace klplan {
namespace {

constexpr int kMaxConcurrentUploads = 64;
constexpr int kMaxConcurrentModelQueries = 16;

// Returns false at the end of the stream.
absl::StatusOr<bool> ReadUploadMessage(grpc::ServerReader<v1::CreateUploadRequest>& reader,
                                       v1::CreateUploadRequest& message) {
  SetReadMarker(message);
  if (reader.Read(&message)) return true;
  if (IsEndOfStream(message)) return false;
  return MakeInvalidArgumentError(
      "A message cannot be parsed as a klplan.v1.CreateUploadRequest. Nothing was uploaded.");
}

class ModelService final : public v1::ModelService::Service {
 public:
  ModelService(Backend& backend, const AccessController& access_controller)
      : backend_(backend), store_(*backend.store), access_controller_(access_controller) {}

  grpc::Status CreateModel(grpc::ServerContext* /*context*/, const v1::CreateModelRequest* request,
                           v1::Model* response) override {
    return SetResponse(backend_.catalog.CreateModel(*request), response);
  }

  grpc::Status GetModel(grpc::ServerContext* context, const v1::GetModelRequest* request,
                        v1::Model* response) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_CHECK(access_controller_.AuthorizeModelAccess(*context, request->model_id()));
      KLPLAN_TRY(const StoredModel stored, store_.GetModel(request->model_id()));
      *response = stored.model;
      return absl::OkStatus();
    });
  }

  grpc::Status ListModels(grpc::ServerContext* /*context*/, const v1::ListModelsRequest* request,
                          v1::ListModelsResponse* response) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_TRY(auto found, store_.ListModels(request->page_token(), GetPageSize(*request) + 1));
      std::vector<v1::Model> models;
      models.reserve(found.size());
      for (StoredModel& stored : found) models.push_back(std::move(stored.model));
      WritePage(std::move(models), GetPageSize(*request), &v1::Model::model_id,
                *response->mutable_models(), *response);
      return absl::OkStatus();
    });
  }

  grpc::Status UpdateModel(grpc::ServerContext* /*context*/, const v1::UpdateModelRequest* request,
                           v1::Model* response) override {
    return SetResponse(backend_.catalog.UpdateModel(*request), response);
  }

  grpc::Status DeleteModel(grpc::ServerContext* /*context*/, const v1::DeleteModelRequest* request,
                           v1::DeleteModelResponse* /*response*/) override {
    return ToGrpcStatus(backend_.catalog.DeleteModel(*request));
  }

  grpc::Status CreateUpload(grpc::ServerContext* context,
                            grpc::ServerReader<v1::CreateUploadRequest>* reader,
                            v1::Upload* response) override {
    return ToGrpcStatus(RunCatchingExceptions([&]() -> absl::Status {
      KLPLAN_TRY(const ConcurrencyLimiter::Permit permit, upload_limiter_.TryAcquirePermit());
      v1::CreateUploadRequest message;
      KLPLAN_TRY(bool has_message, ReadUploadMessage(*reader, message));
      if (!has_message) return MakeInvalidArgumentError("The upload has no message.");
      KLPLAN_CHECK(access_controller_.AuthorizeModelAccess(*context, message.model_id()));
      KLPLAN_TRY(UploadSession session,
                 UploadSession::Create(store_, message, upload_mebibyte_limiter_));
      while (has_message) {
        KLPLAN_CHECK(session.AddMessage(std::exchange(message, {})));
        KLPLAN_TRY(has_message, ReadUploadMessage(*reader, message));
      }
      if (context->IsCancelled()) return absl::CancelledError("The upload was cancelled.");
      // Only the commit runs at low priority: a thread that blocks in gRPC also polls for other
      // calls' queries.
      const auto commit_upload = [&](const Progress& /*progress*/) -> absl::Status {
        KLPLAN_TRY(*response, std::move(session).Commit(backend_));
        return absl::OkStatus();
      };
      return RunInBackground(commit_upload, [] { return false; });
    }));
  }

  grpc::Status ListUploads(grpc::ServerContext* /*context*/, const v1::ListUploadsRequest* request,
                           v1::ListUploadsResponse* response) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_TRY(const StoredModel stored, store_.GetModel(request->model_id()));
      KLPLAN_TRY(const Page page, ReadPage(*request));
      KLPLAN_TRY(auto uploads, store_.ListUploads(stored.key, page));
      WritePage(std::move(uploads), GetPageSize(*request), &v1::Upload::upload_id,
                *response->mutable_uploads(), *response);
      return absl::OkStatus();
    });
  }

  grpc::Status DeleteUpload(grpc::ServerContext* /*context*/,
                            const v1::DeleteUploadRequest* request,
                            v1::DeleteUploadResponse* /*response*/) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_TRY(const StoredModel stored, store_.GetModel(request->model_id()));
      return store_.DeleteUpload(stored.key, request->upload_id(), request->request_id());
    });
  }

  grpc::Status Fit(grpc::ServerContext* context, const v1::FitRequest* request,
                   v1::FitResponse* response) override {
    return RunModelQuery(*context, &ModelQueryHandler::Fit, *request, *response);
  }

  grpc::Status Predict(grpc::ServerContext* context, const v1::PredictRequest* request,
                       v1::PredictResponse* response) override {
    return RunModelQuery(*context, &ModelQueryHandler::Predict, *request, *response);
  }

  grpc::Status GetDriftField(grpc::ServerContext* context, const v1::GetDriftFieldRequest* request,
                             v1::GetDriftFieldResponse* response) override {
    return RunModelQuery(*context, &ModelQueryHandler::GetDriftField, *request, *response);
  }

  grpc::Status Retrodict(grpc::ServerContext* context, const v1::RetrodictRequest* request,
                         v1::RetrodictResponse* response) override {
    return RunModelQuery(*context, &ModelQueryHandler::Retrodict, *request, *response);
  }

  grpc::Status Validate(grpc::ServerContext* context, const v1::ValidateRequest* request,
                        v1::ValidateResponse* response) override {
    return RunModelQuery(*context, &ModelQueryHandler::Validate, *request, *response);
  }

  grpc::Status Suggest(grpc::ServerContext* context, const v1::SuggestRequest* request,
                       v1::SuggestResponse* response) override {
    return RunModelQuery(*context, &ModelQueryHandler::Suggest, *request, *response);
  }

 private:
  template <typename Method, typename Request, typename Response>
  grpc::Status RunModelQuery(grpc::ServerContext& context, Method method, const Request& request,
                             Response& response) {
    const auto work = [&](const Progress& progress) -> absl::Status {
      KLPLAN_TRY(const ConcurrencyLimiter::Permit permit, model_query_limiter_.TryAcquirePermit());
      KLPLAN_TRY(response, (ModelQueryHandler(backend_, progress).*method)(request));
      return absl::OkStatus();
    };
    return ToGrpcStatus(RunInBackground(work, [&] { return context.IsCancelled(); }));
  }

  Backend& backend_;
  Store& store_;
  const AccessController& access_controller_;
  ConcurrencyLimiter upload_limiter_{kMaxConcurrentUploads, "uploads under way"};
  ConcurrencyLimiter upload_mebibyte_limiter_{
      static_cast<int>(std::clamp(backend_.max_solve_bytes / (1U << 21U), 64.0, 1e6)),
      "MiB of uploads under way"};
  ConcurrencyLimiter model_query_limiter_{kMaxConcurrentModelQueries,
                                          "fits and predictions under way"};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeModelService(Backend& backend,
                                                const AccessController& access_controller) {
  return std::make_unique<ModelService>(backend, access_controller);
}

}  // namespace klplan
