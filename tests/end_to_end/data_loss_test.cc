// Commands and conditions under which a user's files or store could be lost.
#include <csignal>

#include <sys/resource.h>

#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

using DataLossTest = CliTestFixture;

TEST_F(DataLossTest, ExportAndReportReplaceOnlyFilesOfTheirOwnKind) {
  Create(kPendulumModel);
  Solve(kSwingUpTask + std::string("solver: {cells: [32, 32]}"));
  temporary_directory.Write("index.html", "<!doctype html>\n<title>Notes</title>");
  RunForOutput(
      "touch a.klplan; ln -s data.csv link; for i in 1 2; do klplan export arm a.klplan; "
      "klplan report arm a.html; done; truncate -s 100 a.klplan; klplan export arm a.klplan");
  for (const auto& [subcommand, file] : {std::pair{"report", "data.csv"},
                                         {"report", "link"},
                                         {"report", "index.html"},
                                         {"report", "a.klplan"},
                                         {"export", "task.yaml"},
                                         {"export", "a.html"},
                                         {"export", "data/klplan.db"}}) {
    const std::string expected_content = ReadFileContents(temporary_directory.path() / file);
    const ProcessResult process_result =
        RunShell(fmt::format("klplan {} arm {}", subcommand, file));
    EXPECT_EQ(process_result.exit_code, 1);
    EXPECT_THAT(process_result.err, HasSubstr(fmt::format("{} exists and is not", file)));
    EXPECT_TRUE(ReadFileContents(temporary_directory.path() / file) == expected_content) << file;
  }
  const std::string expected_policy = ReadFileContents(temporary_directory.path() / "a.klplan");
  EXPECT_THAT(RunShell("ulimit -f 1; klplan export arm a.klplan").err, HasSubstr("File too large"));
  EXPECT_TRUE(ReadFileContents(temporary_directory.path() / "a.klplan") == expected_policy);
}

TEST_F(DataLossTest, RejectsTruncatedDatabaseAndPreservesWal) {
  Create(kPendulumModel);
  server.reset();
  for (const int size : {1, 0}) {
    std::filesystem::resize_file(temporary_directory.path() / "data/klplan.db", size);
    const ProcessResult process_result =
        RunScript(temporary_directory.path(),
                  "timeout 20 klplan-server --listen 127.0.0.1:0 --data-dir data");
    EXPECT_EQ(process_result.exit_code, 1);
    EXPECT_THAT(process_result.err, HasSubstr(fmt::format("klplan.db has {} bytes", size)));
    EXPECT_GT(std::filesystem::file_size(temporary_directory.path() / "data/klplan.db-wal"), 0);
  }
  std::filesystem::remove(temporary_directory.path() / "data/klplan.db");
  server.emplace(temporary_directory.path());
  EXPECT_EQ(SplitLines(RunForOutput("klplan list")).size(), 1);
}

TEST_F(DataLossTest, FileSizeLimitFailsWriteAtomicallyAndIsLogged) {
  Create(kPendulumModel);
  RunForOutput("klplan sample pendulum model.yaml --count 60000 > large.csv");
  server->Stop(SIGTERM);
  rlimit original_limit{};
  getrlimit(RLIMIT_FSIZE, &original_limit);
  const rlimit inherited_limit = {1'000'000, original_limit.rlim_max};
  setrlimit(RLIMIT_FSIZE, &inherited_limit);
  server.emplace(temporary_directory.path());
  setrlimit(RLIMIT_FSIZE, &original_limit);

  // The first fails in COMMIT, and the second when SQLite's page cache spills.
  for (const int row_count : {30'000, 60'000}) {
    EXPECT_THAT(RunShell(fmt::format("head -n {} large.csv | klplan upload arm -", row_count)).err,
                HasSubstr("ulimit -f"));
  }
  EXPECT_THAT(ReadFileContents(temporary_directory.path() / "server.log"),
              HasSubstr("store_write_failed"));
  RunForOutput("klplan create other model.yaml");
  server.emplace(temporary_directory.path());
  EXPECT_EQ(RunForJson("klplan show arm").at("transitions").number_value(), 300);
  RunForOutput("klplan show other; klplan upload arm large.csv");
}

}  // namespace
}  // namespace klplan::testing
