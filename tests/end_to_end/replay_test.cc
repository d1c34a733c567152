#include <absl/strings/str_split.h>

#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

using ReplayTest = CliTestFixture;

double GetListEntryNumber(const JsonObject& object, const char* list, int index, const char* key) {
  return object.at(list).list_value().values(index).struct_value().fields().at(key).number_value();
}

TEST_F(ReplayTest, ReproducesLoggedActionsAndReportsVersionDifferences) {
  Create(kPendulumModel + std::string("delay: 0.03"));
  Solve();
  RunForOutput("klplan simulate arm pendulum 3 0 --seconds 2 --csv > run.csv");
  Solve("{cost: 1 - cos(theta) + torque^2, average: {}}");
  const std::string replay = "klplan replay arm run.csv --version 1 --against 2";

  const JsonObject summary = RunForJson(replay);
  EXPECT_EQ(summary.at("steps").number_value(), 100);
  EXPECT_LT(GetListEntryNumber(summary, "differences", 0, "largest"), 1e-6);
  const std::vector<std::string> rows = SplitLines(RunForOutput(replay + " --csv"));
  ASSERT_EQ(rows.size(), 101);
  EXPECT_EQ(rows[0],
            "time,theta,omega,torque,torque_v1,cost_to_go_v1,status_v1,torque_v2,cost_to_go_v2,"
            "status_v2");
  const auto get_cells = [&](size_t row) -> std::vector<std::string> {
    return absl::StrSplit(rows[row], ',');
  };
  EXPECT_EQ(std::stod(get_cells(11)[0]), 0.2);
  EXPECT_EQ(
      std::stod(get_cells(11)[7]),
      std::stod(RunForOutput(fmt::format("klplan query arm {} {} {} {}", get_cells(11)[1],
                                         get_cells(11)[2], get_cells(9)[3], get_cells(10)[3]))));
  double max_difference = 0;
  for (size_t row = 1; row < rows.size(); ++row) {
    max_difference = std::max(
        max_difference, std::abs(std::stod(get_cells(row)[4]) - std::stod(get_cells(row)[7])));
  }
  EXPECT_GT(max_difference, 1);
  EXPECT_EQ(GetListEntryNumber(summary, "differences", 2, "largest"), max_difference);
}

TEST_F(ReplayTest, AcceptsLogWithoutActionColumn) {
  Create(kPendulumModel);
  Solve();
  temporary_directory.Write("hand.csv", "time,theta,omega\n7,3,0\n7.02,3,20\n7.04,3,0\n");
  EXPECT_THAT(
      RunForOutput("klplan replay arm hand.csv"),
      AllOf(HasSubstr("1 steps fine"), HasSubstr("1 steps outside_range, first at time 7.020")));
}

}  // namespace
}  // namespace klplan::testing
