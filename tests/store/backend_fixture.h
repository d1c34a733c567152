// A backend without its transport, over a real database.
#pragma once

#include "server/backend.h"
#include "server/models/upload_session.h"
#include "tests/store/samples.h"
#include "tests/support/postgres.h"

namespace klplan::testing {

// One server's backend, with test helpers.
struct TestBackend {
  explicit TestBackend(const BackendOptions& options)
      : backend(GetValueOrThrow(Backend::Open(options))) {
    ThrowIfError(backend->Start());
  }

  Backend* operator->() const { return backend.get(); }
  ModelKey GetModelKey(const std::string& id) const {
    return GetValueOrThrow(backend->store->GetModel(id)).key;
  }

  absl::StatusOr<v1::Upload> UploadTable(const std::string& id, const v1::Table& table) const {
    v1::CreateUploadRequest request;
    request.set_model_id(id);
    *request.mutable_table() = table;
    ConcurrencyLimiter mebibyte_limiter(512, "MiB");
    KLPLAN_TRY(UploadSession session,
               UploadSession::Create(*backend->store, request, mebibyte_limiter));
    KLPLAN_CHECK(session.AddMessage(request));
    return std::move(session).Commit(*backend);
  }

  void CreateModelWithData(const v1::CreateModelRequest& model, const v1::Table& table) const {
    ThrowIfError(backend->catalog.CreateModel(model));
    ThrowIfError(UploadTable(model.model_id(), table));
  }

  absl::Status DeleteModel(const std::string& id) const {
    return backend->catalog.DeleteModel(
        ParseTextProto<v1::DeleteModelRequest>(fmt::format("model_id: '{}'", id)));
  }

  uint32_t StartSolve(const v1::StartSolveRequest& request) const {
    return GetValueOrThrow(backend->solves.StartSolve(request)).solve_id();
  }

  // A solve that did not succeed is returned as its error.
  absl::StatusOr<v1::Solve> WaitForSolve(uint32_t solve_id) const {
    v1::Solve last;
    KLPLAN_CHECK(backend->solves.WatchSolve(
        solve_id, [] { return true; }, [&](const v1::Solve& solve) { last = solve; }));
    if (last.state() == v1::Solve::STATE_SUCCEEDED) return last;
    return absl::Status(static_cast<absl::StatusCode>(last.error_code()), last.error());
  }

  absl::StatusOr<v1::Solve> SolveTask(const v1::StartSolveRequest& request) const {
    KLPLAN_TRY(const v1::Solve started, backend->solves.StartSolve(request));
    return WaitForSolve(started.solve_id());
  }

  void WaitForRunningCount(uint64_t expected_count) const {
    WaitUntil("the solves run",
              [&] { return backend->solves.GetSolveCounts().running == expected_count; });
  }

  // Returns the served version, loading it from the store on a cache miss.
  absl::StatusOr<uint32_t> LoadServedVersion(const std::string& id) const {
    KLPLAN_TRY(const auto loaded, backend->policies.LoadPolicy({id, ""}));
    return loaded->version;
  }
  uint32_t GetCachedVersion(const std::string& id, uint32_t version = 0) const {
    const auto loaded = backend->policies.FindPolicy({id, "", version});
    return loaded.ok() && *loaded ? (*loaded)->version : 0;
  }

  std::unique_ptr<Backend> backend;
};

class BackendTest : public ::testing::Test {
 protected:
  BackendTest() {
    options.data_dir = temporary_directory.path() / "data";
    options.store_uri = database.uri();
  }

  // No server may be running.
  void ExecuteSql(const std::string& statement, const SqlValues& values = {}) const {
    ThrowIfError(
        GetValueOrThrow(OpenDatabase(options.GetStoreLocation()))->RunWithConnection([&](Sql& sql) {
          return sql.Run(statement, values);
        }));
  }

  TemporaryDirectory temporary_directory;
  TestStore database;
  BackendOptions options;
};

}  // namespace klplan::testing
