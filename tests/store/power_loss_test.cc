// Power loss, which unlike SIGKILL discards unsynced writes.
#include <sqlite3.h>

#include "tests/store/backend_fixture.h"

namespace klplan::testing {
namespace {

// An SQLite VFS shim that records each file's contents at its last sync. Not thread-safe.
class SyncRecorder {
 public:
  // `before_sync` is called before each sync takes effect.
  explicit SyncRecorder(std::function<void()> before_sync) : before_sync_(std::move(before_sync)) {
    instance = this;
    shim_.zName = "recorder";
    shim_.xOpen = Open;
    sqlite3_vfs_register(&shim_, 1);
  }
  ~SyncRecorder() { sqlite3_vfs_unregister(&shim_); }

  // Writes a possible state of the files after a power loss. Each block written since its file's
  // last sync is persisted with probability `persist_probability`.
  void SimulatePowerLoss(const std::filesystem::path& from, const std::filesystem::path& to,
                         double persist_probability) {
    constexpr size_t kBlockSize = 4096;
    std::filesystem::create_directory(to);
    for (const std::string name : {"klplan.db", "klplan.db-wal"}) {
      std::string disk = synced_[from / name];
      const std::string cache = ReadFileBytes(from / name);
      for (size_t begin = 0; begin < cache.size(); begin += kBlockSize) {
        if (!std::bernoulli_distribution(persist_probability)(random_)) continue;
        const std::string block = cache.substr(begin, kBlockSize);
        disk.resize(std::max(disk.size(), begin + block.size()));
        disk.replace(begin, block.size(), block);
      }
      std::ofstream(to / name) << disk;
    }
  }

 private:
  static std::string ReadFileBytes(const std::filesystem::path& file) {
    return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
  }

  static int Open(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags, int* out) {
    const int result = instance->real_->xOpen(instance->real_, name, file, flags, out);
    if (result != SQLITE_OK || name == nullptr) return result;
    TrackedFile& tracked = instance->files_[file] = {name, *file->pMethods, file->pMethods->xSync};
    tracked.methods.xSync = Sync;
    file->pMethods = &tracked.methods;
    return result;
  }

  static int Sync(sqlite3_file* file, int flags) {
    const TrackedFile& tracked = instance->files_.at(file);
    instance->before_sync_();
    instance->synced_[tracked.name] = ReadFileBytes(tracked.name);
    return tracked.sync(file, flags);
  }

  struct TrackedFile {
    std::string name;
    sqlite3_io_methods methods;
    int (*sync)(sqlite3_file*, int);
  };

  static inline SyncRecorder* instance = nullptr;
  sqlite3_vfs* real_ = sqlite3_vfs_find(nullptr);
  sqlite3_vfs shim_ = *real_;
  std::function<void()> before_sync_;
  std::map<sqlite3_file*, TrackedFile> files_;
  std::map<std::string, std::string> synced_;
  std::mt19937 random_{1};
};

constexpr int kEdgesPerStep = 300;

// Odd steps upload, and even steps publish a policy that records the step.
void ApplyStep(Store& store, int step) {
  const ModelKey model{1};
  if (step % 2 == 1) {
    NewUpload upload;
    upload.tables = {MakePathTable(kEdgesPerStep * step, kEdgesPerStep * (step + 1))};
    upload.reports.emplace_back().set_transitions(kEdgesPerStep);
    ThrowIfError(store.AddUpload(model, upload));
    return;
  }
  ThrowIfError(store.AddSolve(model, {}, 1));
  const LeasedSolve leased =
      GetValueOrThrow(store.AcquireSolveLease(std::chrono::hours(1))).value();
  auto record = std::make_unique<stored::v1::Policy>();
  record->mutable_doubt()->mutable_entries()->Resize(5000, step);
  ThrowIfError(
      store.EndSolve(leased.lease, leased.solve, NewPolicy{"", {}, std::move(record)}, true));
}

// Returns the number of stored steps, and checks that each is complete.
uint32_t CountStoredSteps(const StoreLocation& location) {
  const auto store = GetValueOrThrow(Store::Open(location));
  const auto [key, model, corruption_status] = GetValueOrThrow(store->GetModel("map"));
  int edge_count = 0;
  for (uint32_t upload = 1; upload <= model.uploads(); ++upload) {
    ThrowIfError(store->ReadUpload(key, upload, [&](const v1::Table& table, auto /*delay*/) {
      edge_count += table.columns(0).values_size();
      return absl::OkStatus();
    }));
  }
  EXPECT_EQ(edge_count, kEdgesPerStep * model.uploads());
  const uint32_t version = model.served().empty() ? 0 : model.served(0).policy_version();
  EXPECT_EQ(GetValueOrThrow(store->ListPolicies(key, {})).size(), version);
  if (version > 0) {
    EXPECT_EQ(GetValueOrThrow(store->ReadPolicy(key, version)).doubt().entries(4999), 2 * version);
  }
  return model.uploads() + version;
}

TEST(SqlitePower, PowerLossAtAnySyncPreservesDurabilityAndAtomicity) {
  const TemporaryDirectory temporary_directory;
  const std::filesystem::path data = temporary_directory.path() / "data";
  int acknowledged = -1;
  std::vector<std::pair<std::filesystem::path, int>> crash_images;
  {
    std::function<void(double)> save_crash_image;
    SyncRecorder recorder([&] { save_crash_image(crash_images.size() % 2 == 0 ? 0.5 : 0.97); });
    save_crash_image = [&](double persist_probability) {
      if (acknowledged < 0) return;
      crash_images.emplace_back(temporary_directory.path() / std::to_string(crash_images.size()),
                                acknowledged);
      recorder.SimulatePowerLoss(data, crash_images.back().first, persist_probability);
    };
    // Closing the store checkpoints its write-ahead log, which a power loss can also interrupt.
    for (int session_index = 0; session_index < 3; ++session_index) {
      const auto store = GetValueOrThrow(Store::Open({data, ""}));
      if (session_index == 0) ThrowIfError(store->CreateModel(MakeGraphModelRequest("map")));
      acknowledged = std::max(acknowledged, 0);
      for (int i = 0; i < 6; ++i) {
        ApplyStep(*store, acknowledged + 1);
        ++acknowledged;
        save_crash_image(0);
      }
    }
  }
  EXPECT_GT(crash_images.size(), 2 * acknowledged);
  RecordProperty("cuts", static_cast<int>(crash_images.size()));
  for (const auto& [directory, steps] : crash_images) {
    EXPECT_THAT(CountStoredSteps({directory, ""}), ::testing::AnyOf(steps, steps + 1)) << directory;
  }
}

// With these settings, PostgreSQL would acknowledge a commit up to ten seconds before flushing it.
TEST(ReplicaPower, SynchronousCommitIsEnforced) {
  Postgres postgres;
  const StoreLocation location{"", postgres.uri() + "&options=-c%20synchronous_commit%3Doff"};
  ThrowIfError(GetValueOrThrow(OpenDatabase(location))->RunWithConnection([](Sql& sql) {
    KLPLAN_CHECK(sql.Run("ALTER SYSTEM SET wal_writer_delay = 10000"));
    return sql.Run("SELECT pg_reload_conf()");
  }));
  const auto store = GetValueOrThrow(Store::Open(location));
  ThrowIfError(store->CreateModel(MakeGraphModelRequest("map")));
  for (int step = 1; step <= 6; ++step) ApplyStep(*store, step);
  postgres.Crash();
  postgres.Start();
  EXPECT_EQ(CountStoredSteps(location), 6);
}

}  // namespace
}  // namespace klplan::testing
