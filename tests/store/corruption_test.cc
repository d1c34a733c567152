// Corrupted records, and a full disk.
#include <sched.h>
#include <sys/mount.h>

#include "tests/store/backend_fixture.h"

namespace klplan::testing {
namespace {

class CorruptionTest : public BackendTest {
 protected:
  // Solves "cart" and "map", and flips a bit in one column of the cart's rows.
  void SolveAndFlipBit(const std::string& table, const std::string& column,
                       const char* key = "model") {
    {
      const TestBackend server(options);
      server.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
      server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
      ThrowIfError(server.SolveTask(MakeCartSolveRequest("cart")));
      ThrowIfError(server.SolveTask(MakeShortestPathRequest("map", 0)));
    }
    std::string bytes;
    ThrowIfError(
        GetValueOrThrow(OpenDatabase(options.GetStoreLocation()))->RunWithConnection([&](Sql& sql) {
          return sql.Query(fmt::format("SELECT {} FROM {} WHERE {} = 1", column, table, key), {},
                           [&](const SqlRow& row) {
                             bytes = row.GetBytes(0);
                             return absl::OkStatus();
                           });
        }));
    bytes.back() ^= 1;
    ExecuteSql(fmt::format("UPDATE {} SET {} = $1 WHERE {} = 1", table, column, key), {bytes});
  }

  static void ExpectDataLoss(const absl::Status& status, const std::string& what) {
    EXPECT_TRUE(absl::IsDataLoss(status)) << status;
    EXPECT_THAT(GetErrorMessage(status), HasSubstr(what + " is damaged"));
  }

  void ExpectOnlyCartIsCorruptedAndRecreatable() {
    const TestBackend server(options);
    ExpectDataLoss(server.LoadServedVersion("cart").status(), "model \"cart\"");
    EXPECT_EQ(GetValueOrThrow(server.LoadServedVersion("map")), 1);
    ThrowIfError(server.DeleteModel("cart"));
    server.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
    EXPECT_EQ(GetValueOrThrow(server.SolveTask(MakeCartSolveRequest("cart"))).policy_version(), 2);
  }
};

TEST_F(CorruptionTest, CorruptedPolicyIsReportedAndSolvedAgain) {
  SolveAndFlipBit("policies", "record");
  const TestBackend server(options);
  ExpectDataLoss(server.LoadServedVersion("cart").status(), "policy version 1");
  EXPECT_EQ(GetValueOrThrow(server.SolveTask(MakeCartSolveRequest("cart"))).policy_version(), 2);
  EXPECT_EQ(GetValueOrThrow(server.LoadServedVersion("cart")), 2);
}

TEST_F(CorruptionTest, CorruptedModelDoesNotAffectOthers) {
  SolveAndFlipBit("models", "spec", "key");
  ExpectOnlyCartIsCorruptedAndRecreatable();
}

TEST_F(CorruptionTest, CorruptedServedVersionServesNoPolicy) {
  SolveAndFlipBit("served", "choice");
  ExpectOnlyCartIsCorruptedAndRecreatable();
}

TEST_F(CorruptionTest, CorruptedFitIsRecomputed) {
  SolveAndFlipBit("embeddings", "record");
  EXPECT_FALSE(GetValueOrThrow(TestBackend(options).SolveTask(MakeCartSolveRequest("cart", 2)))
                   .fit_cached());
  EXPECT_TRUE(GetValueOrThrow(TestBackend(options).SolveTask(MakeCartSolveRequest("cart", 3)))
                  .fit_cached());
}

TEST_F(CorruptionTest, CorruptedUploadIsReportedAndNeverFitted) {
  SolveAndFlipBit("parts", "content");
  ExecuteSql("DELETE FROM embeddings");
  const TestBackend server(options);
  ExpectDataLoss(server.SolveTask(MakeCartSolveRequest("cart", 2)).status(), "upload 1");
  ThrowIfError(server->store->DeleteUpload(server.GetModelKey("cart"), 1, ""));
  ThrowIfError(server.UploadTable("cart", MakeCartTable()));
  ThrowIfError(server.SolveTask(MakeCartSolveRequest("cart", 2)));
}

TEST_F(CorruptionTest, CorruptedQueuedSolveFailsAndNextRuns) {
  options.queue.worker_count = 0;
  {
    const TestBackend server(options);
    server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
    for (const int goal : {0, 1}) server.StartSolve(MakeShortestPathRequest("map", goal));
  }
  ExecuteSql("UPDATE queue SET record = $1 WHERE solve = 1", {"noise"});
  options.queue.worker_count = 1;
  const TestBackend server(options);
  ExpectDataLoss(server.WaitForSolve(1).status(), "solve 1");
  ThrowIfError(server.WaitForSolve(2));
}

TEST_F(CorruptionTest, NewerStoreFormatIsRejected) {
  ThrowIfError(Store::Open(options.GetStoreLocation()));
  ExecuteSql("UPDATE format SET version = 3");
  EXPECT_THAT(GetErrorMessage(Backend::Open(options)), HasSubstr("has format 3"));
}

// A 16 MiB tmpfs, visible only to this thread and its descendants.
class SmallTmpfs {
 public:
  SmallTmpfs()
      : mounted_(unshare(CLONE_NEWNS) == 0 &&
                 mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                 mount("none", path().c_str(), "tmpfs", 0, "size=16m,mode=700") == 0) {}
  ~SmallTmpfs() { umount2(path().c_str(), MNT_DETACH); }

  bool mounted() const { return mounted_; }
  const std::filesystem::path& path() const { return temporary_directory_.path(); }
  void FillDisk() const {
    temporary_directory_.Write("ballast", std::string(size_t{16} << 20U, 'x'));
  }
  void FreeDiskSpace() const { std::filesystem::remove(path() / "ballast"); }

 private:
  TemporaryDirectory temporary_directory_;
  const bool mounted_;
};

TEST(FullDisk, WritesFailAtomicallyWhileQueriesContinueUntilSpaceIsFreed) {
  const SmallTmpfs disk;
  if (!disk.mounted()) GTEST_SKIP() << "Only root can mount the small file system.";
  const TestStore database;
  BackendOptions options;
  options.data_dir = disk.path() / "data";
  options.store_uri = database.uri();
  if (IsPostgresSelected()) {
    Postgres::ChangeOwner(disk.path());
    ThrowIfError(
        GetValueOrThrow(OpenDatabase(options.GetStoreLocation()))->RunWithConnection([&](Sql& sql) {
          KLPLAN_CHECK(
              sql.Run(fmt::format("CREATE TABLESPACE small LOCATION '{}'", disk.path().string())));
          return sql.Run("ALTER ROLE klplan SET default_tablespace = small");
        }));
  }
  std::optional<TestBackend> server(options);
  server->CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 20'000));
  ThrowIfError(server->SolveTask(MakeShortestPathRequest("map", 0)));
  // The next server queues this and a later one runs it, so the disk fills between the two.
  server.reset();
  options.queue.worker_count = 0;
  server.emplace(options);
  const uint32_t queued = server->StartSolve(MakeShortestPathRequest("map", 1));

  disk.FillDisk();
  const absl::Status upload = server->UploadTable("map", MakePathTable(20'000, 90'000)).status();
  EXPECT_TRUE(absl::IsResourceExhausted(upload));
  EXPECT_THAT(GetErrorMessage(upload), HasSubstr("disk is full"));
  EXPECT_EQ(GetValueOrThrow((*server)->store->GetModel("map")).model.transitions(), 20'000);
  server.reset();
  options.queue.worker_count = 1;
  server.emplace(options);
  EXPECT_THAT(GetErrorMessage(server->WaitForSolve(queued)), HasSubstr("disk is full"));
  EXPECT_EQ(server->GetCachedVersion("map"), 1);

  disk.FreeDiskSpace();
  ThrowIfError(server->UploadTable("map", MakePathTable(20'000, 90'000)));
  WaitUntil("the queue moves",
            [&] { return HasEnded(GetValueOrThrow((*server)->store->GetSolve(queued))); });
  EXPECT_TRUE(GetValueOrThrow(server->SolveTask(MakeShortestPathRequest("map", 2))).served());
}

}  // namespace
}  // namespace klplan::testing
