#include "client/loadtest/background_load.h"

namespace klplan {

BackgroundLoad::BackgroundLoad(Endpoint server, v1::ModelSpec model, v1::Table data,
                               std::optional<v1::TaskSpec> task)
    : server_(std::move(server)),
      model_(std::move(model)),
      data_({std::move(data)}),
      task_(std::move(task)),
      thread_([this](const std::stop_token& stop) { RunLoadLoop(stop); }) {}

BackgroundLoadReport BackgroundLoad::Stop() {
  thread_ = {};
  return report_;
}

absl::Status BackgroundLoad::RunIteration(Client& client, const std::string& model_id) {
  v1::CreateUploadRequest upload_request;
  upload_request.set_model_id(model_id);
  KLPLAN_CHECK(client.Upload(upload_request, data_).status());
  ++report_.uploads;
  if (!task_) return absl::OkStatus();
  v1::StartSolveRequest solve_request;
  solve_request.set_model_id(model_id);
  *solve_request.mutable_spec() = *task_;
  KLPLAN_TRY(const v1::Solve started,
             client.Call(&v1::SolveService::Stub::StartSolve, solve_request));
  KLPLAN_CHECK(client.Await(started.solve_id()).status());
  ++report_.solves;
  return absl::OkStatus();
}

void BackgroundLoad::RunLoadLoop(const std::stop_token& stop) {
  Client load_client(server_, {.stop = stop});
  // These calls are not cancelled by `stop`, or the temporary model could leak.
  Client lifecycle_client(server_, {.timeout = std::chrono::seconds(10)});
  v1::CreateModelRequest create_request;
  create_request.set_model_id("loadtest-" + GenerateRequestId());
  *create_request.mutable_spec() = model_;
  v1::DeleteModelRequest delete_request;
  delete_request.set_model_id(create_request.model_id());
  while (report_.error.ok() && !stop.stop_requested()) {
    report_.error =
        lifecycle_client.Call(&v1::ModelService::Stub::CreateModel, create_request).status();
    if (!report_.error.ok()) return;
    const absl::Status iteration_status = RunIteration(load_client, create_request.model_id());
    if (!stop.stop_requested()) report_.error = iteration_status;
    report_.error.Update(
        lifecycle_client.Call(&v1::ModelService::Stub::DeleteModel, delete_request).status());
  }
}

}  // namespace klplan
