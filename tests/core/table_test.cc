#include "core/data/table.h"

#include "client/files/csv.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

class TableTest : public ::testing::Test {
 protected:
  absl::StatusOr<v1::TableReport> Read(const std::string& csv, double delay = 0) {
    return ReadTable(data.spaces, GetValueOrThrow(ParseCsv(csv, data.model)), delay,
                     data.transitions);
  }

  // Each transition as {state, action, increment}.
  std::vector<double> Steps() const {
    std::vector<double> numbers;
    for (Index i = 0; i < data.transitions.size(); ++i) {
      numbers.insert(numbers.end(), {data.transitions.state(i)[0], data.transitions.action(i)[0],
                                     data.transitions.increment(i)[0]});
    }
    return numbers;
  }

  static auto Are(const std::vector<double>& expected) {
    return Pointwise(DoubleNear(1e-9), expected);
  }

  ModelFixture data{
      "dt: 1\nstate: [{name: a, periodic: true}]\naction: [{name: u, min: -9, max: 9}]"};
};

TEST_F(TableTest, ActionsAreHeldAndAveragedAndStatesInterpolated) {
  ThrowIfError(Read("time,a,u\n0,0,4\n0.75,0.3,8\n1.5,0.9,0\n2.25,1.2,6\n"));
  EXPECT_THAT(Steps(), Are({0, 5, 0.5, 0.5, 4, 0.6}));
}

TEST_F(TableTest, AnglesAreInterpolatedAlongTheShortestArc) {
  ThrowIfError(Read("time,a,u\n0,3.0,1\n2,-3.0,1\n"));
  EXPECT_THAT(Steps(), Are({3, 1, kPi - 3, -kPi, 1, kPi - 3}));
}

TEST_F(TableTest, WithoutTimeRowsAreDtApartAndEpisodesAreNotBridged) {
  ThrowIfError(Read("episode,a,u\nfirst,0,1\nfirst,0.5,2\nsecond,2,3\nsecond,2.25,4\n"));
  EXPECT_THAT(Steps(), Are({0, 1, 0.5, 2, 3, 0.25}));
  EXPECT_FALSE(data.transitions.continues(1));
}

TEST_F(TableTest, GapsAreNotBridged) {
  const v1::TableReport report =
      GetValueOrThrow(Read("time,a,u\n0,0,1\n1,0.1,2\n2,0.3,3\n50.5,1,4\n51.5,1.4,5\n"));
  EXPECT_THAT(Steps(), Are({0, 1, 0.1, 0.1, 2, 0.2, 1, 4, 0.4}));
  EXPECT_THAT(report.notes(), ElementsAre(HasSubstr("1 gaps")));
}

TEST_F(TableTest, EveryRowIsUsedOrAccountedFor) {
  const v1::TableReport report = GetValueOrThrow(Read(R"(episode,time,a,u,note
    1,0,0,,before the first action
    1,1,0,1,replaced
    1,1,0.1,1,
    1,1.5,,,empty
    1,2,0.2,1,
    1,3,0.3,1,
    1,20,0.4,1,alone in a gap
    1,40,0.5,1,
    1,41,0.6,1,
    1,42,0.7,1,
    1,42.5,,2,after the last step
    2,0,0,1,too short)"));
  EXPECT_EQ(report.rows(), 12);
  EXPECT_EQ(report.rows_used(), 6);
  EXPECT_EQ(report.transitions(), 4);
  EXPECT_THAT(
      report.notes(),
      ElementsAre("1 left out with no reading in the model's columns (first: row 4)",
                  "1 left out for a later row with the same time (first: row 2)",
                  "1 left out in episodes that have no action, or less than one dt (first: row 12)",
                  "1 left out before every state and action is known (first: row 1)",
                  "1 left out after the last whole step (first: row 11)",
                  "1 left out in gaps between state rows (first: row 7)",
                  "2 gaps between state rows were not bridged"));
}

TEST_F(TableTest, CommandsAndStatesMayHaveRowsOfTheirOwn) {
  ThrowIfError(Read("time,a,u\n0,0,\n0.5,,2\n1,0.1,\n1.5,,4\n2,0.3,\n3,0.6,\n"));
  EXPECT_THAT(Steps(), Are({0.1, 3, 0.2, 0.3, 4, 0.3}));
}

TEST_F(TableTest, ADelayShiftsTheActions) {
  ThrowIfError(Read("a,u\n0,2\n0.1,4\n0.2,8\n0.3,0\n0.4,0\n", 1.5));
  EXPECT_THAT(Steps(), Are({0.2, 3, 0.1, 0.3, 6, 0.1}));
}

TEST_F(TableTest, DetectsCommonLogErrors) {
  EXPECT_THAT(GetErrorMessage(Read("time,a,u\n0,0,1\n1,0,1\n0.5,0,1\n")),
              HasSubstr("time runs backwards at row 3"));
  EXPECT_THAT(GetErrorMessage(Read("time,a,u\n0,0,1\n1000,0,1\n2000,0,1\n")),
              HasSubstr("not in seconds"));
  EXPECT_THAT(GetErrorMessage(Read("a,u\n0,1\n3,1\n12,1\n27,1\n48,1\n75,1\n")),
              HasSubstr("degrees"));
  EXPECT_THAT(GetErrorMessage(Read("a,u\n0,1\n")), HasSubstr("no step of dt"));
}

TEST_F(TableTest, RejectsNonFiniteValuesAndRaggedColumns) {
  v1::Table table = GetValueOrThrow(ParseCsv("a,u,next_a\n0,1,2\n1,2,3\n", data.model));
  table.mutable_columns(1)->set_values(1, std::nan(""));
  EXPECT_THAT(GetErrorMessage(ReadTable(data.spaces, table, 0, data.transitions)),
              HasSubstr("row 2, column \"u\" is nan"));
  table.mutable_columns(1)->add_values(0);
  EXPECT_THAT(GetErrorMessage(ReadTable(data.spaces, table, 0, data.transitions)),
              HasSubstr("has 3 rows"));
}

}  // namespace
}  // namespace klplan::testing
