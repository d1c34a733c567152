// Backup and restore, and the sample store that later releases must be able to read.
#include "server/store/backup.h"

#include <future>

#include "tests/store/backend_fixture.h"

namespace klplan::testing {
namespace {

class BackupTest : public BackendTest {
 protected:
  std::filesystem::path file = temporary_directory.path() / "backup.db";
};

TEST_F(BackupTest, BackupUnderLoadIsConsistentAndRestoresIntoSqlite) {
  const TestBackend server(options);
  server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 500));
  std::atomic<uint32_t> solved = 0;
  std::atomic<bool> done = false;
  auto load = std::async(std::launch::async, [&] {
    for (int i = 1; !done; ++i) {
      ThrowIfError(server.UploadTable("map", MakePathTable(500 * i, 500 * (i + 1))));
      solved =
          GetValueOrThrow(server.SolveTask(MakeShortestPathRequest("map", 0))).policy_version();
    }
  });
  WaitUntil("three solves", [&] { return solved >= 3; });
  const uint32_t acknowledged = solved;
  const absl::StatusOr<CopyReport> report = BackUpStore(options.GetStoreLocation(), file);
  done = true;
  load.get();
  EXPECT_THAT(GetValueOrThrow(report).corrupted_records, ElementsAre());
  EXPECT_EQ(std::filesystem::status(file).permissions(),
            std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);

  BackendOptions restored;
  restored.data_dir = temporary_directory.path() / "restored";
  EXPECT_EQ(GetValueOrThrow(RestoreStore(file, restored.GetStoreLocation())).record_count,
            report->record_count);
  const TestBackend copy(restored);
  EXPECT_GE(GetValueOrThrow(copy.LoadServedVersion("map")), acknowledged);
  const v1::Model model = GetValueOrThrow(copy->store->GetModel("map")).model;
  const v1::Solve solve = GetValueOrThrow(copy.SolveTask(MakeShortestPathRequest("map", 0)));
  EXPECT_EQ(solve.fit().transitions(), 500 * model.uploads());
  EXPECT_EQ(GetValueOrThrow(copy->catalog.ListPolicies("map", {})).size(), model.uploads() - 1);
  EXPECT_GT(GetValueOrThrow(copy.SolveTask(MakeShortestPathRequest("map", 1))).policy_version(),
            solved + 1000);
}

TEST_F(BackupTest, BackupAndRestoreRejectOverwritesAndInvalidFiles) {
  EXPECT_THAT(GetErrorMessage(BackUpStore(options.GetStoreLocation(), file)),
              HasSubstr("cannot be read as a klplan"));
  TestBackend(options).CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
  ThrowIfError(BackUpStore(options.GetStoreLocation(), file));
  EXPECT_THAT(GetErrorMessage(BackUpStore(options.GetStoreLocation(), file)),
              HasSubstr("exists already"));
  EXPECT_THAT(GetErrorMessage(RestoreStore(file, options.GetStoreLocation())),
              HasSubstr("not empty"));
  temporary_directory.Write("notes.txt", std::string(999, 'x'));
  EXPECT_THAT(GetErrorMessage(RestoreStore(temporary_directory.path() / "notes.txt",
                                           options.GetStoreLocation())),
              HasSubstr("cannot be read as a klplan"));
  EXPECT_EQ(GetValueOrThrow(TestBackend(options)->store->GetModel("map")).model.transitions(), 9);
}

TEST_F(BackupTest, CorruptedRecordsAreReported) {
  TestBackend(options).CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
  ExecuteSql("UPDATE parts SET content = $1", {"noise"});
  EXPECT_THAT(GetValueOrThrow(BackUpStore(options.GetStoreLocation(), file)).corrupted_records,
              ElementsAre("parts 1 1"));
}

// The sample is a backup of a cart and a map, each solved once. It must never be regenerated.
TEST_F(BackupTest, FormatOneIsStillRead) {
  const std::filesystem::path sample = KLPLAN_SOURCE_DIR "/tests/data/store-format-1.db";
  if (IsPostgresSelected()) {
    ThrowIfError(RestoreStore(sample, options.GetStoreLocation()));
  } else {
    std::filesystem::create_directory(options.data_dir);
    std::filesystem::copy(sample, options.data_dir / "klplan.db");
  }
  const TestBackend server(options);
  const auto cart = GetValueOrThrow(server->policies.LoadPolicy({"cart", ""}));
  EXPECT_NEAR(cart->controllers[0]->ComputeAction(BoundedVector::Constant(1, 0.5)).action[0], -0.45,
              0.05);
  EXPECT_EQ(GetValueOrThrow(server.LoadServedVersion("map")), 1);
  EXPECT_TRUE(GetValueOrThrow(server->store->GetModel("map")).model.served(0).held());
  // A solve was left in the queue.
  EXPECT_EQ(GetValueOrThrow(server.WaitForSolve(3)).fit().transitions(), 9);
  EXPECT_EQ(GetValueOrThrow(server.UploadTable("map", MakePathTable(0, 9))).upload_id(), 0);
  EXPECT_FALSE(GetValueOrThrow(server.SolveTask(MakeCartSolveRequest("cart", 2)))
                   .fit_cached());  // Another algorithm revision.
  EXPECT_EQ(GetValueOrThrow(server->store->ListGrants()).at(0).token().name(), "rover");
}

}  // namespace
}  // namespace klplan::testing
