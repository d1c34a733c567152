// From a log to a served policy: train SERVER MODEL_ID model.yaml log.csv task.yaml
#include <iostream>

#include <klplan/api.h>

namespace {

namespace v1 = klplan::v1;

absl::Status Train(const std::vector<std::string>& arguments) {
  klplan::Client client(arguments[0]);
  const std::string& model_id = arguments[1];

  v1::CreateModelRequest create;
  create.set_model_id(model_id);
  KLPLAN_CHECK(klplan::ReadYaml(arguments[2], *create.mutable_spec()));
  KLPLAN_CHECK(client.Call(&v1::ModelService::Stub::CreateModel, create).status());

  v1::CreateUploadRequest upload;
  upload.set_model_id(model_id);
  KLPLAN_TRY(const v1::Table log, klplan::ReadCsv(arguments[3], create.spec()));
  KLPLAN_CHECK(client.Upload(upload, {log}).status());

  v1::StartSolveRequest solve;
  solve.set_model_id(model_id);
  KLPLAN_CHECK(klplan::ReadYaml(arguments[4], *solve.mutable_spec()));
  KLPLAN_TRY(const v1::Solve started, client.Call(&v1::SolveService::Stub::StartSolve, solve));
  KLPLAN_TRY(const v1::Solve solved, client.Await(started.solve_id()));
  std::cout << "Version " << solved.policy_version() << " is served.\n";
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 6 ? Train({argv + 1, argv + argc})
                : absl::InvalidArgumentError("Usage: train SERVER MODEL_ID MODEL LOG TASK");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
