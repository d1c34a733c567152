// Tests the CSV and YAML parsers.
#include <absl/strings/str_replace.h>

#include "client/files/csv.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

constexpr const char* kCleanLog = "time,theta,omega,torque\n0,0.5,-1.25,2\n0.02,0.75,1e-3,3\n";

absl::StatusOr<v1::Table> ParseCsvWithModel(const std::string& csv,
                                            const std::string& model = kPendulumModel) {
  return ParseCsv(csv, FromYaml<v1::ModelSpec>(model));
}

std::string ModifyCleanLog(const std::vector<std::pair<std::string, std::string>>& replacements) {
  return absl::StrReplaceAll(kCleanLog, replacements);
}

TEST(Csv, ReadsTheModelsColumnsInItsUnits) {
  const v1::Table table =
      GetValueOrThrow(ParseCsvWithModel("note,Angle [deg],ms,u\n\"a, b\",90,20,1\n", R"(
time: {column: ms, scale: 0.001}
state: [{name: theta, column: "Angle [deg]", scale: 0.5}]
action: [{name: u}, {name: unlogged, drives: {theta: 1}}]
)"));
  EXPECT_EQ(
      table.DebugString(),
      FromYaml<v1::Table>(
          "columns: [{name: theta, values: 45}, {name: u, values: 1}, {name: time, values: 0.02}]")
          .DebugString());
}

TEST(Csv, CommonDialectsParseToSameTable) {
  const std::string clean = kCleanLog;
  const std::vector<std::string> variants = {
      ModifyCleanLog({{"\n", "\r\n"}}),
      ModifyCleanLog({{"\n", "\r"}}),
      ModifyCleanLog({{",", "\t"}}),
      ModifyCleanLog({{",", "   "}}),
      ModifyCleanLog({{",", " , "}}),
      ModifyCleanLog({{",", ";"}, {".", ","}}),
      ModifyCleanLog({{"\n", ",,\n,,,\n\n"}}),
      ModifyCleanLog({{"time", "# Time (s)"}, {"theta", "THETA"}, {"omega", "\"Omega\""}}),
      ModifyCleanLog({{"time", ",time"}, {"\n0", "\n7,0"}}),
      ModifyCleanLog(
          {{"\n0,", "\n1970-01-01T01:00:00+01:00,"}, {"0.02", "1970-01-01 00:00:00.02"}}),
      ModifyCleanLog({{"\n0,", "\n00:00:00,"}, {"0.02", "00:00:00.020"}}),
      ModifyCleanLog({{"\n0.02", "\n# paused; \"a while\n0.02"}}),
      ModifyCleanLog({{"torque\n", "torque\ns,rad,1/s,N m\n"}}),
      "\xEF\xBB\xBF" + clean,
      "Run 7, theta and omega against torque\n\nexported;today\n" + clean,
      clean.substr(0, clean.size() - 1),
  };
  for (const std::string& variant : variants) {
    const absl::StatusOr<v1::Table> table = ParseCsvWithModel(variant);
    EXPECT_EQ(table.ok() ? table->DebugString() : GetErrorMessage(table),
              GetValueOrThrow(ParseCsvWithModel(clean)).DebugString())
        << variant;
  }
}

TEST(Csv, ParseErrorsReportLineNumber) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {ModifyCleanLog({{"0.75", "1.2.3"}}), "line 3, column \"theta\": \"1.2.3\" is not a number"},
      {ModifyCleanLog({{"0.75", "NaN"}}),
       "line 3, column \"theta\": \"NaN\" is not a finite number"},
      {ModifyCleanLog({{"0.75", "\"1,750\""}}), "ambiguous"},
      {ModifyCleanLog({{"0.02", "#DIV/0!"}}),
       "line 3, column \"time\": \"#DIV/0!\" is not a number"},
      {ModifyCleanLog({{"0.02", "01/02/2024 12:00"}}), "A date must read as in"},
      {ModifyCleanLog({{"0.75", "0,75"}}), "line 3: the row has 5 cells, but the header has 4"},
      {ModifyCleanLog({{",1e-3,3", ""}}), "line 3: the row has 2 cells"},
      {ModifyCleanLog({{"0.75", "\"0.75"}}), "line 3: a quote is never closed"},
      {ModifyCleanLog({{"omega", "speed"}}),
       "no column \"omega\". The header has \"time\", \"theta\", \"speed\""},
      {ModifyCleanLog({{"time", "omega"}}), "appears twice"},
      {ModifyCleanLog({{"time", "timestamp"}}), "\"timestamp\" may be one"},
      {"theta;omega;torque\n1,250;2;3\n", "decimals or thousands"},
      {"theta,omega,torque,next_theta\n1,2,3,4\n", "no column \"next_omega\""},
      {"theta,omega,torque,theta_next,omega_next\n1,2,3,4,5\n", "looks like a successor"},
      {"theta,omega,torque,next_theta,next_omega\n1,,3,4,5\n",
       "line 2, column \"omega\": the cell is empty"},
      {std::string("\xFF\xFEt\0i\0", 6), "UTF-16"},
      {"\n\n", "empty"},
  };
  for (const auto& [csv, message] : cases)
    EXPECT_THAT(GetErrorMessage(ParseCsvWithModel(csv)), HasSubstr(message));
}

TEST(Yaml, AcceptsCommonSyntaxVariants) {
  const auto task = FromYaml<v1::TaskSpec>(
      "\xEF\xBB\xBF---\r\nCost: 1\r\naverage:\r\nklControlCost: yes\r\nforbidden: x > 1\r\nstarts: "
      "[[1, +2e0]]\r\n");
  EXPECT_EQ(
      task.ShortDebugString(),
      R"(cost: "1" average { } kl_control_cost: true forbidden: "x > 1" starts { state: 1 state: 2 })");
}

TEST(Yaml, ParseErrorsReportLineNumber) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"cost: 1\ndiscount: {rate: 1}",
       "line 2: unknown key \"discount\". The keys here are cost, discounted"},
      {"cost: 1\ncost: 2", "line 2: cost is given twice"},
      {"average: {}\nfirst_exit: {}", "line 2: first_exit cannot be given together with average"},
      {"discounted:\n  rate: 0,2", "line 2: rate must be a finite number"},
      {"discounted: 0.2", "as in {rate: ...}"},
      {"kl_control_cost: maybe", "true or false"},
      {"cost: x > 1 ? 2 : 3", "expressions in quotes"},
      {"cost: 1\n---\naverage: {}", "second document"},
      {"# Old Macs end lines so.\rcost:\r", "line 2: cost has no value"},
      {"# nothing", "empty"},
  };
  for (const auto& [yaml, message] : cases) {
    v1::TaskSpec task;
    EXPECT_THAT(GetErrorMessage(ParseYaml(yaml, task)), HasSubstr(message));
  }
}

// A quote character disables chunking.
TEST(Csv, ChunkedParsingMatchesSequentialParsing) {
  const auto model = FromYaml<v1::ModelSpec>(kPendulumModel);
  std::string rows = "episode;theta;omega;torque\r\n";
  for (int i = 0; i < 150'000; ++i) {
    rows += fmt::format("{};{};{};{}\r\n", i % 9 == 0 ? "" : fmt::format("run{}", i / 7000 % 13), i,
                        i == 0 ? "0,5" : "1", i % 5 == 0 ? "" : "2");
  }
  const v1::Table table = GetValueOrThrow(ParseCsv(rows + "a;1;1;1", model));
  EXPECT_EQ(table.columns(0).values_size(), 150'001);
  EXPECT_TRUE(table.SerializeAsString() ==
              GetValueOrThrow(ParseCsv(rows + "\"a\";1;1;1", model)).SerializeAsString());
  EXPECT_THAT(GetErrorMessage(ParseCsv(rows + "a;x;1;1", model)), HasSubstr("line 150002, column"));
  EXPECT_THAT(GetErrorMessage(ParseCsv(rows + "a;0.5;1;1", model)),
              HasSubstr("line 150002 has a decimal point, and line 2 a comma"));
}

TEST(Yaml, RejectsStrayComma) {
  v1::ModelSpec model;
  EXPECT_THAT(GetErrorMessage(ParseYaml("# A model\n{dt: 1},\n", model)),
              AllOf(HasSubstr("line 2"), HasSubstr("stray comma")));
}

}  // namespace
}  // namespace klplan::testing
