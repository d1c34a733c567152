#include "tests/server/service_fixture.h"

namespace klplan::testing {

v1::Table MakePendulumTable(int row_count, uint64_t seed) {
  v1::Table table;
  table.set_source(fmt::format("run{}", seed));
  for (const char* name : {"theta", "omega", "torque", "next_theta", "next_omega"}) {
    table.add_columns()->set_name(name);
  }
  SampleTransitions(
      MakePlant("pendulum", 0.1), ModelFixture(kPendulumModel).spaces,
      {.count = row_count, .seed = seed},
      [&](const BoundedVector& state, const BoundedVector& action, const BoundedVector& successor) {
        int column = 0;
        for (const double value : {state[0], state[1], action[0], successor[0], successor[1]}) {
          table.mutable_columns(column++)->add_values(value);
        }
      });
  return table;
}

void ServiceTest::SetUp() {
  options.listen = "127.0.0.1:0";
  options.backend.data_dir = temporary_directory.path() / "data";
  options.backend.store_uri = database.uri();
  RestartServer();
  ThrowIfError(CreateModel("arm"));
  ThrowIfError(UploadTable(MakePendulumTable(200, 1)));
}

void ServiceTest::RestartServer() {
  server.reset();
  server = GetValueOrThrow(Server::Start(options));
  client = std::make_unique<Client>(fmt::format("127.0.0.1:{}", server->port()));
}

absl::StatusOr<v1::Model> ServiceTest::CreateModel(const std::string& id,
                                                   const std::string& model) {
  v1::CreateModelRequest request;
  request.set_model_id(id);
  *request.mutable_spec() = FromYaml<v1::ModelSpec>(model);
  return client->Call(&Models::CreateModel, request);
}

absl::StatusOr<v1::Upload> ServiceTest::UploadTable(const v1::Table& table,
                                                    const std::string& fields) {
  return client->Upload(MakeRequest<v1::CreateUploadRequest>(fields), {table});
}

absl::StatusOr<v1::Solve> ServiceTest::StartSolve(const std::string& task,
                                                  const std::string& fields) {
  auto request = MakeRequest<v1::StartSolveRequest>(fields);
  *request.mutable_spec() = FromYaml<v1::TaskSpec>(task);
  return client->Call(&Solves::StartSolve, request);
}

absl::StatusOr<v1::Solve> ServiceTest::SolveTask(const std::string& task,
                                                 const std::string& fields) {
  KLPLAN_TRY(const v1::Solve started, StartSolve(task, fields));
  return client->Await(started.solve_id());
}

absl::StatusOr<v1::Solve> ServiceTest::CancelSolve(uint32_t solve_id) {
  v1::CancelSolveRequest request;
  request.set_solve_id(solve_id);
  return client->Call(&Solves::CancelSolve, request);
}

void ServiceTest::WaitUntilPlanning(uint32_t solve_id) {
  grpc::ClientContext context;
  v1::WatchSolveRequest request;
  request.set_solve_id(solve_id);
  const auto reader = client->GetStub<Solves>().WatchSolve(&context, request);
  v1::Solve solve;
  while (!solve.progress().starts_with("planning")) ASSERT_TRUE(reader->Read(&solve));
  context.TryCancel();
}

absl::StatusOr<v1::Answer> ServiceTest::Query(const std::string& fields) {
  return client->Call(&Policies::Query, MakeRequest<v1::QueryRequest>(fields));
}

}  // namespace klplan::testing
