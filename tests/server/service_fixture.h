// A real server on a loopback socket, over a real database.
#pragma once

#include "client/client.h"
#include "server/server.h"
#include "tests/support/fixtures.h"
#include "tests/support/postgres.h"

namespace klplan::testing {

using Models = v1::ModelService::Stub;
using Solves = v1::SolveService::Stub;
using Policies = v1::PolicyService::Stub;

// kQuickTask finishes quickly; kSlowTask runs long enough to be cancelled.
// NOLINTBEGIN(bugprone-throwing-static-initialization): only allocation can fail.
inline const std::string kQuickTask = kSwingUpTask + std::string("solver: {cells: [32, 32]}\n");
inline const std::string kSlowTask = kSwingUpTask + std::string("solver: {cells: [2000, 2000]}\n");
inline const std::string kRestTask =
    "cost: 1 - cos(theta) + torque^2\ndiscounted: {rate: 1}\nsolver: {cells: [32, 32]}\n";
// NOLINTEND(bugprone-throwing-static-initialization)

v1::Table MakePendulumTable(int row_count, uint64_t seed);

class ServiceTest : public ::testing::Test {
 protected:
  // The model "arm" exists, with one upload.
  void SetUp() override;
  void RestartServer();

  template <typename Request>
  static Request MakeRequest(const std::string& fields = "") {
    return FromYaml<Request>("model_id: arm\n" + fields);
  }

  absl::StatusOr<v1::Model> CreateModel(const std::string& id,
                                        const std::string& model = kPendulumModel);
  v1::Model GetModel() {
    return GetValueOrThrow(client->Call(&Models::GetModel, MakeRequest<v1::GetModelRequest>()));
  }
  absl::StatusOr<v1::Upload> UploadTable(const v1::Table& table, const std::string& fields = "");
  absl::StatusOr<v1::Solve> StartSolve(const std::string& task, const std::string& fields = "");
  absl::StatusOr<v1::Solve> SolveTask(const std::string& task, const std::string& fields = "");
  absl::StatusOr<v1::Solve> CancelSolve(uint32_t solve_id);
  // Blocks until the solve reports that it is solving on a lattice.
  void WaitUntilPlanning(uint32_t solve_id);
  absl::StatusOr<v1::Answer> Query(const std::string& fields = "state: [3, 0.5]");

  TemporaryDirectory temporary_directory;
  TestStore database;
  ServerOptions options;
  std::unique_ptr<Server> server;
  std::unique_ptr<Client> client;
};

}  // namespace klplan::testing
