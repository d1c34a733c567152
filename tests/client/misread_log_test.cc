// Generated logs that could be misread, and similar logs that must be accepted.
#include <fmt/format.h>

#include "client/client.h"
#include "client/draft/yaml_writer.h"
#include "client/files/csv.h"
#include "core/preprocessing/upload_validation.h"
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

struct PendulumRow {
  int index = 0;
  double time = 0;
  double theta = 0;  // In [-pi, pi).
  double omega = 0;
  double torque = 0;
  double next_theta = 0;
  double next_omega = 0;
};

struct PendulumLogOptions {
  double period = 0.02;
  double jitter = 0;       // The maximum relative variation of each period.
  int episode_length = 0;  // In rows, after which the state is reset. Zero for no resets.
};

// A pendulum that is spun in both directions, so that its angle wraps repeatedly.
std::vector<PendulumRow> SimulatePendulum(uint64_t seed, const PendulumLogOptions& options = {}) {
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<PendulumRow> rows;
  PendulumRow row{.theta = uniform(random), .omega = 5};
  for (; row.index < 1500; ++row.index) {
    if (options.episode_length > 0 && row.index % options.episode_length == 0) {
      row.theta = kPi * uniform(random);
      row.omega = 6 * uniform(random);
    }
    const double period = options.period * (1 + options.jitter * uniform(random));
    row.torque = 2 * uniform(random) + (row.index / 500 == 1 ? -1.5 : 1.5);
    row.next_omega =
        row.omega + period * (3 * row.torque - 3 * std::sin(row.theta) - 0.8 * row.omega);
    row.next_theta = WrapInto(row.theta + period * (row.omega + row.next_omega) / 2, -kPi, 2 * kPi);
    rows.push_back(row);
    row.time += period;
    row.theta = row.next_theta;
    row.omega = row.next_omega;
  }
  return rows;
}

using RowFormatter = std::function<std::vector<double>(const PendulumRow&)>;

std::string FormatLog(const std::string& header, const std::vector<PendulumRow>& rows,
                      const RowFormatter& get_cells) {
  std::string csv = header + "\n";
  for (const PendulumRow& row : rows)
    csv += fmt::format("{:.15g}\n", fmt::join(get_cells(row), ","));
  return csv;
}

// The model's columns, after one more that `get_value` fills.
std::string FormatWithColumn(const std::string& header, const std::vector<PendulumRow>& rows,
                             const std::function<double(const PendulumRow&)>& get_value) {
  return FormatLog(header + ",theta,omega,torque", rows, [&](const PendulumRow& row) {
    return std::vector{get_value(row), row.theta, row.omega, row.torque};
  });
}

std::string FormatTimedLog(const std::vector<PendulumRow>& rows) {
  return FormatWithColumn("time", rows, &PendulumRow::time);
}

std::string MakePendulumModel(const std::string& theta = "periodic: true",
                              const std::string& omega = "min: -9, max: 9", double dt = 0.02) {
  return fmt::format(
      "dt: {}\nstate: [{{name: theta, {}}}, {{name: omega, {}}}]\n"
      "action: [{{name: torque, min: -3.5, max: 3.5}}]\n",
      dt, theta, omega);
}

absl::StatusOr<v1::Table> PrepareCsv(const std::string& csv, const std::string& model_yaml) {
  const auto spec = FromYaml<v1::ModelSpec>(model_yaml);
  KLPLAN_TRY(v1::Table table, ParseCsv(csv, spec));
  KLPLAN_CHECK(PrepareTable(spec, GetValueOrThrow(Spaces::Create(spec)), table).status());
  return table;
}

std::string GetUploadError(const std::string& csv,
                           const std::string& model_yaml = MakePendulumModel()) {
  return GetErrorMessage(PrepareCsv(csv, model_yaml));
}

class MisreadLog : public ::testing::TestWithParam<uint64_t> {
 protected:
  std::mt19937_64 random{GetParam()};
  std::normal_distribution<double> normal;
  std::vector<PendulumRow> rows = SimulatePendulum(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Seeds, MisreadLog, ::testing::Values(1, 2, 3));

TEST_P(MisreadLog, RejectsAnUnusedTimeInAnyUnit) {
  for (const double jitter : {0.0, 0.1, 0.9}) {
    rows = SimulatePendulum(GetParam(), {.period = 0.005, .jitter = jitter});
    for (const double unit : {1.0, 1e-3, 1e-6, 1e-9}) {
      const std::string csv = FormatWithColumn(
          "Zeit", rows, [&](const PendulumRow& row) { return (1000 + row.time) / unit; });
      EXPECT_THAT(GetUploadError(csv), HasSubstr("time: {column: \"Zeit\", scale:"))
          << jitter << " " << unit;
      EXPECT_EQ(GetUploadError(csv, MakePendulumModel() +
                                        fmt::format("time: {{column: Zeit, scale: {}}}", unit)),
                "no error");
      EXPECT_EQ(GetUploadError(csv, MakePendulumModel() + "time: {column: none}"), "no error");
    }
  }
}

TEST_P(MisreadLog, RejectsTheUnusedTimeOfADriftingLoop) {
  const auto get_time = [](const PendulumRow& row) {
    return row.time * (0.7 + 0.0002 * row.index);
  };
  EXPECT_THAT(GetUploadError(FormatWithColumn("ts", SimulatePendulum(GetParam(), {.period = 0.005}),
                                              get_time)),
              HasSubstr("like a time stamp"));
}

TEST_P(MisreadLog, DistinguishesAKilohertzClockFromAnIndex) {
  EXPECT_EQ(GetUploadError(FormatWithColumn("n", rows, &PendulumRow::index)), "no error");
  EXPECT_THAT(GetUploadError(FormatWithColumn("n", SimulatePendulum(GetParam(), {.period = 0.001}),
                                              &PendulumRow::index)),
              HasSubstr("like a time stamp"));
}

TEST_P(MisreadLog, AcceptsCountersSumsAndTimesThatAgreeWithDt) {
  double sum = 0;
  const std::vector<std::function<double(const PendulumRow&)>> columns = {
      [](const PendulumRow& row) { return row.index % 256; },
      [](const PendulumRow& row) { return row.index + row.index / 10; },
      [](const PendulumRow& row) { return row.index / 15; },
      [](const PendulumRow& row) { return 7 * row.index; },
      [](const PendulumRow& row) { return std::round(1000 * row.time); },
      [&](const PendulumRow& row) { return sum += row.torque * row.torque; },
      [&](const PendulumRow& row) { return sum += std::abs(row.omega); },
      [&](const PendulumRow& row) { return row.omega + 0.01 * normal(random); },
      &PendulumRow::next_omega};
  for (size_t i = 0; i < columns.size(); ++i) {
    EXPECT_EQ(GetUploadError(FormatWithColumn("other", rows, columns[i])), "no error") << i;
  }
}

TEST_P(MisreadLog, RejectsUnusedSuccessors) {
  const auto format_transitions = [&](const std::string& header,
                                      const std::vector<PendulumRow>& transitions) {
    return FormatLog(header + ",theta,omega,torque,b,a", transitions, [](const PendulumRow& row) {
      // NOLINTNEXTLINE(bugprone-integer-division): a counter that increases every 25 rows.
      return std::vector{row.time,      static_cast<double>(row.index / 25),
                         row.theta,     row.omega,
                         row.torque,    row.next_omega,
                         row.next_theta};
    });
  };
  const auto mentions_both_columns = HasSubstr("unused columns \"a\", \"b\" look like successor");
  for (const int episode_length : {1, 4, 25, 400}) {
    rows = SimulatePendulum(GetParam(), {.episode_length = episode_length});
    EXPECT_THAT(GetUploadError(format_transitions("time,n", rows)), mentions_both_columns)
        << episode_length;
  }
  EXPECT_EQ(GetUploadError(format_transitions("time,episode", rows)), "no error");
  std::ranges::shuffle(rows, random);
  EXPECT_THAT(GetUploadError(format_transitions("m,n", rows)), mentions_both_columns);
}

TEST_P(MisreadLog, RejectsUnusedSuccessorsOfAGrid) {
  const std::string csv = FormatLog("theta,omega,torque,a,b", rows, [](const PendulumRow& row) {
    const std::div_t outer = std::div(row.index, 100);
    const std::div_t inner = std::div(outer.rem, 10);
    const double theta = 0.1 * outer.quot;
    const double omega = inner.quot - 5;
    const double torque = 0.3 * inner.rem;
    return std::vector{theta, omega, torque, theta + 0.02 * omega,
                       omega + 0.06 * (torque - std::sin(theta))};
  });
  EXPECT_THAT(GetUploadError(csv), HasSubstr("\"a\", \"b\" look like successor"));
}

TEST_P(MisreadLog, AcceptsFilteredCopiesOfNoiseAtRest) {
  double theta_filtered = 0;
  double omega_filtered = 0;
  EXPECT_EQ(GetUploadError(FormatLog("theta,omega,torque,a,b", rows,
                                     [&](const PendulumRow&) {
                                       const double theta = 1e-3 * normal(random);
                                       const double omega = 1e-2 * normal(random);
                                       theta_filtered += 0.8 * (theta - theta_filtered);
                                       omega_filtered += 0.8 * (omega - omega_filtered);
                                       return std::vector{theta, omega, -theta, theta_filtered,
                                                          omega_filtered};
                                     })),
            "no error");
}

TEST_P(MisreadLog, RejectsUnitsThatContradictTheModel) {
  const auto format_in_units = [&](const std::string& header, double omega_factor,
                                   double torque_factor = 1) {
    return FormatLog(header, rows, [&](const PendulumRow& row) {
      return std::vector{row.time, row.theta, omega_factor * row.omega, torque_factor * row.torque};
    });
  };
  const std::string header = "time,theta,omega,torque\n";
  const std::string degrees = format_in_units(header + "s,rad,deg/s,Nm", 180 / kPi);
  EXPECT_THAT(GetUploadError(degrees),
              AllOf(HasSubstr("in deg/s"), HasSubstr("scale: 0.01745329252")));
  EXPECT_THAT(GetUploadError(degrees, MakePendulumModel("periodic: true", "")),
              HasSubstr("in deg/s"));
  EXPECT_THAT(GetUploadError(format_in_units(header, 180 / kPi)), HasSubstr("in deg/s"));
  EXPECT_THAT(GetUploadError(format_in_units(header + "[s],[rad],[RPM],[Nm]", 30 / kPi)),
              HasSubstr("in RPM"));
  EXPECT_THAT(GetUploadError(format_in_units(header + "# s,rad,rev/s,Nm", 0.5 / kPi)),
              HasSubstr("in rev/s"));
  EXPECT_THAT(GetUploadError(format_in_units(header + "s,rad,rad/s,Ncm", 1, 100)),
              HasSubstr("scale: 0.01`"));
  EXPECT_THAT(GetUploadError(format_in_units(header + "ms,rad,rad/s,Nm", 1)),
              HasSubstr("time is in ms"));
  EXPECT_THAT(GetUploadError(format_in_units(header + "s,\u00b0,rad/s,Nm", 1)),
              HasSubstr("its period is 6.283"));
  EXPECT_THAT(GetUploadError(format_in_units("time,theta,omega [deg/s],torque", 180 / kPi),
                             MakePendulumModel("periodic: true", "column: 'omega [deg/s]'")),
              HasSubstr("in deg/s"));
  const std::string radians = format_in_units(header + "s,rad,rad/s,Nm", 1);
  EXPECT_THAT(GetUploadError(radians, MakePendulumModel("periodic: true", "scale: 0.01745")),
              HasSubstr("converts from degrees"));
  EXPECT_EQ(GetUploadError(radians), "no error");
  for (const char* omega :
       {"min: -9, max: 9, scale: 0.01745329252", "min: -500, max: 500", "scale: 1"}) {
    EXPECT_EQ(GetUploadError(degrees, MakePendulumModel("periodic: true", omega)), "no error");
  }
  EXPECT_EQ(GetUploadError(degrees, FormatModelYaml(GetValueOrThrow(Draft::FromCsv(degrees, {})))),
            "no error");
}

TEST_P(MisreadLog, RejectsReadingsRepeatedForLongerThanDt) {
  for (const double hold_count : {1.5, 2.0, 5.0, 0.0}) {
    std::vector<PendulumRow> held = rows;
    for (size_t i = 1; i < held.size(); ++i) {
      const auto position = static_cast<double>(i);
      // A hold count of 0 stands for random dropouts.
      const bool is_fresh = hold_count == 0 ? normal(random) > 0
                                            : std::floor(position / hold_count) >
                                                  std::floor((position - 1) / hold_count);
      if (!is_fresh) held[i].theta = held[i - 1].theta;
    }
    EXPECT_THAT(GetUploadError(FormatTimedLog(held)), HasSubstr("\"theta\" repeats")) << hold_count;
  }
}

TEST_P(MisreadLog, DropsRepeatedReadingsOfOversampledLog) {
  for (PendulumRow& row : rows) row.omega = rows[row.index - row.index % 4].omega;
  const v1::Table table = GetValueOrThrow(
      PrepareCsv(FormatTimedLog(rows), MakePendulumModel("periodic: true", "", 0.08)));
  EXPECT_THAT(table.columns(0).empty_rows(), ::testing::IsEmpty());
  EXPECT_THAT(table.columns(1).empty_rows(),
              AllOf(::testing::SizeIs(3 * (rows.size() / 4 - 1)),
                    ::testing::Each(::testing::Truly([](uint32_t row) { return row % 4 != 0; }))));
}

TEST_P(MisreadLog, AcceptsQuantisedSensorsSetPointsAndStops) {
  const std::string model = MakePendulumModel("", "");
  for (const double quantum : {0.003, 0.03, 0.3}) {
    double position = 0;
    double set_point = 0;
    EXPECT_EQ(
        GetUploadError(FormatLog("theta,omega,torque", rows,
                                 [&](const PendulumRow& row) {
                                   if (row.index % 10 == 0) set_point = normal(random);
                                   if (row.index < 1000) position += 0.002 * row.omega;
                                   return std::vector{
                                       quantum *
                                           std::round((position + 1e-3 * normal(random)) / quantum),
                                       set_point, row.torque};
                                 }),
                       model),
        "no error")
        << quantum;
  }
  double position = 0;
  EXPECT_EQ(GetUploadError(FormatLog("theta,omega,torque", rows,
                                     [&](const PendulumRow& row) {
                                       const double speed = std::max(0.0, normal(random));
                                       return std::vector{
                                           std::exchange(position, position + 0.02 * speed),
                                           row.omega, speed};
                                     }),
                           model),
            "no error");
}

TEST_P(MisreadLog, RejectsRowsFarOutsideTheActionLimits) {
  for (const double slope : {0.01, 0.4}) {
    std::vector<PendulumRow> extended = rows;
    for (int i = 0; i < 1000; ++i) {
      PendulumRow row = extended.back();
      row.time += 0.02;
      row.theta = WrapInto(row.theta + 0.05, -kPi, 2 * kPi);
      row.omega += 0.003;
      row.torque += slope;
      extended.push_back(row);
    }
    EXPECT_THAT(GetUploadError(FormatTimedLog(extended)), HasSubstr("to 2500: \"torque\" reaches"));
  }
  for (PendulumRow& row : rows) row.torque *= 8;
  EXPECT_EQ(GetUploadError(FormatTimedLog(rows)), "no error");
  rows[99].torque = 9999;
  EXPECT_THAT(GetUploadError(FormatTimedLog(rows)), HasSubstr("reaches 9999, outside its limits"));
}

TEST_P(MisreadLog, FindsAnyWrapPeriod) {
  for (const double period : {1.0, 100.0, 2000.0, 4096.0}) {
    const std::string csv = FormatLog("time,theta,omega,torque", rows, [&](const PendulumRow& row) {
      return std::vector{row.time, (row.theta / (2 * kPi) + 0.5) * period,
                         row.omega / (2 * kPi) * period, row.torque};
    });
    EXPECT_THAT(GetUploadError(csv, MakePendulumModel("", "")),
                HasSubstr(fmt::format("period of {}, but is not periodic", period)));
    EXPECT_NE(GetUploadError(csv, MakePendulumModel("periodic: true", "")), "no error");
    EXPECT_THAT(GetUploadError(csv, MakePendulumModel("periodic: true, min: 0, max: 360", "")),
                HasSubstr("has a period of 360"));
    const Draft draft = GetValueOrThrow(Draft::FromCsv(csv, {}));
    EXPECT_EQ(draft.model.state(0).max() - draft.model.state(0).min(), period);
    EXPECT_EQ(GetUploadError(csv, FormatModelYaml(draft)), "no error");
    ThrowIfError(Task::Create(FromYaml<v1::TaskSpec>(FormatTaskYaml(draft)),
                              GetValueOrThrow(Spaces::Create(draft.model))));
  }
}

TEST_P(MisreadLog, AcceptsSwitchesAndResetsFromRest) {
  EXPECT_EQ(GetUploadError(FormatLog("theta,omega,torque", rows,
                                     [&](const PendulumRow& row) {
                                       return std::vector{
                                           1 - std::exp(-0.05 * (row.index % 150)),
                                           row.index / 100 % 2 + 0.01 * normal(random), row.torque};
                                     }),
                           MakePendulumModel("", "")),
            "no error");
}

TEST_P(MisreadLog, InitFindsAnUnnamedTime) {
  const Draft draft =
      GetValueOrThrow(Draft::FromCsv(FormatWithColumn("X_Value", rows, &PendulumRow::time), {}));
  EXPECT_EQ(draft.model.time().column(), "X_Value");
  EXPECT_EQ(draft.model.dt(), 0.02);
  EXPECT_EQ(draft.model.state_size(), 2);
}

TEST_P(MisreadLog, InitDraftsAVelocityDespiteSensorNoise) {
  for (const bool is_second_order : {false, true}) {
    double position = 0;
    double velocity = 0;
    const std::string csv = FormatLog("time,gap,cmd", rows, [&](const PendulumRow& row) {
      const double reading = position + 0.004 * normal(random);
      const double command = 10 * normal(random) - 10 * position;
      velocity = is_second_order ? velocity + 0.02 * (command - 2 * velocity) : 0.1 * command;
      position += 0.02 * velocity;
      return std::vector{row.time, reading, command};
    });
    EXPECT_EQ(GetValueOrThrow(Draft::FromCsv(csv, {})).model.state_size(), is_second_order ? 2 : 1);
  }
}

TEST_P(MisreadLog, MatchesAHeaderInAnyUnicodeForm) {
  EXPECT_EQ(GetUploadError(FormatWithColumn("Dure\u0301e", rows, &PendulumRow::time),
                           MakePendulumModel() + "time: {column: Dur\u00e9e}"),
            "no error");
}

using UploadTest = CliTestFixture;

TEST_F(UploadTest, TheServerChecksTheUnusedColumnsOfRawTables) {
  Create(kPendulumModel);
  Client client(server->address());
  v1::Table table = GetValueOrThrow(ParseCsv(FormatTimedLog(SimulatePendulum(1, {.period = 0.005})),
                                             FromYaml<v1::ModelSpec>(kPendulumModel)));
  table.mutable_columns(3)->set_name("header.stamp");
  const auto request = FromYaml<v1::CreateUploadRequest>("model_id: arm");
  EXPECT_THAT(GetErrorMessage(client.Upload(request, {table})),
              HasSubstr("\"header.stamp\" increases like a time stamp"));
  table.mutable_columns(3)->set_name("time");
  EXPECT_EQ(GetValueOrThrow(client.Upload(request, {table})).transitions(), 374);
}

TEST_F(UploadTest, AppliesNewDelayOrLabelWithoutDuplicatingTransitions) {
  temporary_directory.Write("model.yaml", kPendulumModel);
  temporary_directory.Write("log.csv", FormatTimedLog(SimulatePendulum(1)));
  RunForOutput("klplan create arm model.yaml; klplan upload arm log.csv --label first");
  const auto expect_transition_count = [&](const std::string& options, int count) {
    EXPECT_THAT(RunShell("klplan fit arm --json " + options).out,
                HasSubstr(fmt::format("\"transitions\":{},", count)));
    EXPECT_EQ(RunForJson("klplan show arm").at("transitions").number_value(),
              RunForJson("klplan show arm").at("uploads").number_value() > 1 ? 1499 : count);
  };
  EXPECT_THAT(RunForOutput("klplan upload arm log.csv"), HasSubstr("duplicate"));
  RunForOutput("klplan upload arm log.csv --label second");
  for (const char* options : {"", "--label first", "--label second"})
    expect_transition_count(options, 1499);
  // The first two rows then precede the first action.
  RunForOutput("klplan upload arm log.csv --delay 0.04");
  EXPECT_THAT(RunForOutput("klplan upload arm log.csv --delay 0.04"), HasSubstr("duplicate"));
  expect_transition_count("", 1497);
  RunForOutput("klplan remove arm 1; klplan remove arm 3");
  expect_transition_count("", 1497);
}

}  // namespace
}  // namespace klplan::testing
