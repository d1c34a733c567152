// Stores and backups of format 1.
#include "server/store/backup.h"
#include "server/store/schema.h"
#include "server/store/sqlite.h"
#include "tests/store/backend_fixture.h"

namespace klplan::testing {
namespace {

int64_t QueryInteger(Database& database, const std::string& statement) {
  int64_t value = 0;
  ThrowIfError(database.RunWithConnection([&](Sql& sql) {
    value = GetValueOrThrow(sql.QueryInteger(statement));
    return absl::OkStatus();
  }));
  return value;
}

// The parameter selects whether the sample is restored as a backup or opened as the store.
class MigrationTest : public BackendTest, public ::testing::WithParamInterface<bool> {
 protected:
  MigrationTest() {
    std::filesystem::copy(KLPLAN_SOURCE_DIR "/tests/data/store-format-1.db", sample);
  }

  // Changes the cart's only version in the sample.
  void EditSample(const std::function<void(stored::v1::Policy&, v1::PolicyInfo&)>& edit) const {
    Store store(OpenSqliteFile(sample));
    const ModelKey key = GetValueOrThrow(store.GetModel("cart")).key;
    stored::v1::Policy record = GetValueOrThrow(store.ReadPolicy(key, 1));
    v1::PolicyInfo info = GetValueOrThrow(store.ReadPolicyInfo(key, 1));
    edit(record, info);
    ThrowIfError(OpenSqliteFile(sample)->RunWithConnection([&](Sql& sql) {
      return sql.Run("UPDATE policies SET info = $2, record = $3 WHERE model = $1",
                     {key.value, SerializeWithChecksum(info), SerializeWithChecksum(record)});
    }));
  }

  void InstallSample() const {
    if (GetParam()) {
      ThrowIfError(RestoreStore(sample, options.GetStoreLocation()));
      return;
    }
    const auto target = GetValueOrThrow(OpenDatabase(options.GetStoreLocation()));
    ThrowIfError(PrepareSchema(*target, 1));
    ThrowIfError(target->RunTransaction([&](Sql& to) {
      for (const TableSchema& table : GetTableSchemas()) {
        if (table.first_format > 1) continue;
        ThrowIfError(OpenSqliteFile(sample)->RunWithConnection([&](Sql& from) {
          return from.Query(
              fmt::format("SELECT * FROM {}", table.name), {}, [&](const SqlRow& row) {
                std::string placeholders = "$1";
                for (size_t i = 2; i <= row.values.size(); ++i)
                  placeholders += fmt::format(", ${}", i);
                return to.Run(fmt::format("INSERT INTO {} VALUES ({})", table.name, placeholders),
                              row.values);
              });
        }));
      }
      return absl::OkStatus();
    }));
  }

  int64_t QueryStore(const std::string& statement) const {
    return QueryInteger(*GetValueOrThrow(OpenDatabase(options.GetStoreLocation())), statement);
  }

  static std::string GetCartDefect(const TestBackend& server) {
    return GetValueOrThrow(server->catalog.ListPolicies("cart", {})).at(0).defect();
  }

  const std::filesystem::path sample = temporary_directory.path() / "sample.db";
};

TEST_P(MigrationTest, ValidVersionsAreCheckedOnceAndStaleFitsAreDeleted) {
  ASSERT_GT(QueryInteger(*OpenSqliteFile(sample), "SELECT count(*) FROM embeddings"), 0);
  InstallSample();
  {
    const TestBackend server(options);
    EXPECT_EQ(GetCartDefect(server), "");
    EXPECT_EQ(server.GetCachedVersion("cart"), 1);
    EXPECT_EQ(GetValueOrThrow(server->catalog.ListPolicies("map", {})).at(0).defect(), "");
  }
  EXPECT_EQ(QueryStore("SELECT version FROM format"), 2);
  EXPECT_EQ(QueryStore("SELECT count(*) FROM unchecked_policies"), 0);
  EXPECT_EQ(QueryStore("SELECT count(*) FROM embeddings"), 0);
}

TEST_P(MigrationTest, AnIdenticalSolveReturnsNoResultOfTheEarlierRelease) {
  InstallSample();
  const TestBackend server(options);
  v1::StartSolveRequest request = MakeCartSolveRequest("cart");
  *request.mutable_spec() = GetValueOrThrow(server->catalog.GetPolicy({"cart", ""})).spec();
  const v1::Solve solve = GetValueOrThrow(server.SolveTask(request));
  EXPECT_FALSE(solve.fit_cached());
  EXPECT_FALSE(solve.policy_cached());
  EXPECT_TRUE(GetValueOrThrow(server.SolveTask(request)).policy_cached());
}

TEST_P(MigrationTest, ValueBelowBoundIsFlaggedAndNotReused) {
  EditSample([](stored::v1::Policy& record, v1::PolicyInfo& /*info*/) {
    record.mutable_field()->mutable_lattice()->mutable_values(0)->set_entries(7, -0.1);
  });
  InstallSample();
  for (int start = 0; start < 2; ++start) {
    ::testing::internal::CaptureStderr();
    const TestBackend server(options);
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("policy_defect"));
    EXPECT_THAT(GetCartDefect(server), HasSubstr("is -0.1 at x = "));
    EXPECT_EQ(server.GetCachedVersion("cart"), 1);
  }
  const TestBackend server(options);
  EXPECT_THAT(GetErrorMessage(server.SolveTask(ParseTextProto<v1::StartSolveRequest>(
                  "model_id: 'cart' spec {compose {policy_version: 1}}"))),
              HasSubstr("has a defect"));
  v1::Table more_rows = MakeCartTable();
  for (v1::Column& column : *more_rows.mutable_columns()) {
    column.mutable_values()->Truncate(8);
    for (double& value : *column.mutable_values()) value *= 0.9;
  }
  ThrowIfError(server.UploadTable("cart", more_rows));
  v1::StartSolveRequest request = MakeCartSolveRequest("cart");
  *request.mutable_spec() = GetValueOrThrow(server->catalog.GetPolicy({"cart", ""})).spec();
  EXPECT_EQ(GetValueOrThrow(server.SolveTask(request)).report().resumed_transitions(), 0);
}

TEST_P(MigrationTest, MisparsedComparisonChainIsFlagged) {
  EditSample([](stored::v1::Policy& /*record*/, v1::PolicyInfo& info) {
    info.mutable_spec()->add_forbidden("0.5 < x < 0.9");
  });
  InstallSample();
  EXPECT_THAT(GetCartDefect(TestBackend(options)),
              HasSubstr("chained comparison in \"0.5 < x < 0.9\""));
}

TEST_P(MigrationTest, ABackupKeepsItsStoresFormat) {
  InstallSample();
  const std::filesystem::path backup = temporary_directory.path() / "backup.db";
  ThrowIfError(BackUpStore(options.GetStoreLocation(), backup));
  const int expected_format = GetParam() ? 2 : 1;
  EXPECT_EQ(QueryInteger(*OpenSqliteFile(backup), "SELECT version FROM format"), expected_format);
  const StoreLocation restored = {temporary_directory.path() / "restored", ""};
  ThrowIfError(RestoreStore(backup, restored));
  EXPECT_EQ(GetValueOrThrow(GetValueOrThrow(Store::Open(restored))->ListUncheckedPolicies()).size(),
            2);
}

INSTANTIATE_TEST_SUITE_P(FromBackup, MigrationTest, ::testing::Bool());

}  // namespace
}  // namespace klplan::testing
