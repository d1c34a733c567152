// Logs of a swinging pendulum: as they should be, without velocities, and with the usual mistakes.
#include <Eigen/QR>

#include "client/files/csv.h"
#include "core/data/table.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

constexpr double kDegrees = 180 / kPi;

struct LogStyle {
  double time_unit = 1;
  double angle_unit = 1;
  double speed_unit = 1;  // Zero for no column.
  bool wrapped = false;
  double period = 0.002;
};

// The torque is drawn afresh for each row, which is the hardest case for a derived velocity.
std::string MakeSwingLog(const LogStyle& style) {
  const Plant plant = MakePlant("pendulum");
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> torques(-3, 3);
  std::string csv =
      style.speed_unit == 0 ? "time,theta,unused,torque\n" : "time,theta,omega,torque\n";
  BoundedVector state = MakeVector({0, 8.5});
  for (int row = 0; row < 2000; ++row) {
    const double torque = torques(random);
    const double angle = style.wrapped ? WrapInto(state[0], -kPi, 2 * kPi) : state[0];
    csv += fmt::format("{},{},{},{}\n", row * style.period * style.time_unit,
                       angle * style.angle_unit, state[1] * style.speed_unit, torque);
    state = plant.Step(state, MakeVector({torque}), style.period, random);
  }
  return csv;
}

std::string MakeSwingModel(const std::string& theta = "periodic: true",
                           const std::string& omega = "min: -9, max: 9") {
  return fmt::format(
      "dt: 0.02\nstate: [{{name: theta, {}}}, {{name: omega, {}}}]\naction: [{{name: torque, min: "
      "-3, max: 3}}]",
      theta, omega);
}

absl::StatusOr<v1::TableReport> ReadSwing(ModelFixture& data, const LogStyle& style) {
  return ReadTable(data.spaces, GetValueOrThrow(ParseCsv(MakeSwingLog(style), data.model)), 0,
                   data.transitions);
}

std::string GetValidationError(const LogStyle& style, const std::string& model = MakeSwingModel()) {
  ModelFixture data(model);
  return GetErrorMessage(ReadSwing(data, style));
}

TEST(UnitValidation, AcceptsValidLogs) {
  EXPECT_EQ(GetValidationError({}), "no error");
  EXPECT_EQ(GetValidationError({.wrapped = true}), "no error");
  EXPECT_EQ(GetValidationError({}, MakeSwingModel("periodic: false", "rate_of: theta")),
            "no error");
  EXPECT_EQ(GetValidationError({}, MakeSwingModel("periodic: true", "min: -0.1, max: 0.1")),
            "no error");
  EXPECT_EQ(
      GetValidationError({.angle_unit = kDegrees, .speed_unit = kDegrees, .wrapped = true},
                         MakeSwingModel("periodic: true, min: -180, max: 180", "rate_of: theta")),
      "no error");
}

TEST(UnitValidation, DetectsDegreesWithSmallSteps) {
  EXPECT_THAT(GetValidationError({.angle_unit = kDegrees, .speed_unit = kDegrees}),
              HasSubstr("in degrees"));
  EXPECT_THAT(GetValidationError({.angle_unit = kDegrees}), HasSubstr("in degrees"));
  EXPECT_THAT(GetValidationError({.angle_unit = kDegrees, .wrapped = true}),
              HasSubstr("wraps at 360"));
  EXPECT_THAT(GetValidationError({.angle_unit = kDegrees, .speed_unit = 0},
                                 MakeSwingModel("periodic: true", "rate_of: theta")),
              HasSubstr("in degrees"));
  EXPECT_THAT(GetValidationError({.speed_unit = kDegrees},
                                 MakeSwingModel("periodic: true", "rate_of: theta")),
              HasSubstr("changes 0.0175 times as fast"));
}

TEST(UnitValidation, DetectsMillisecondsInHighRateLog) {
  EXPECT_THAT(GetValidationError({.time_unit = 1000}), HasSubstr("scale: 0.001"));
  EXPECT_THAT(GetValidationError({.time_unit = 1000, .period = 5e-5}), HasSubstr("scale: 0.001"));
  EXPECT_THAT(GetValidationError({.period = 0.1}), HasSubstr("far slower than dt"));
}

TEST(UnitValidation, AnAngleThatWrapsMustBeMarked) {
  EXPECT_THAT(GetValidationError({.wrapped = true}, MakeSwingModel("periodic: false")),
              HasSubstr("Add `periodic: true` to it"));
}

// Regresses the acceleration on the plant's own terms: torque - 0.5 omega - 9.81 sin(theta).
TEST(DerivedVelocity, ObeysThePlantsEquation) {
  for (const double period : {0.02, 0.002}) {
    ModelFixture data(MakeSwingModel("periodic: true", "rate_of: theta"));
    const v1::TableReport report =
        GetValueOrThrow(ReadSwing(data, {.speed_unit = 0, .wrapped = true, .period = period}));
    EXPECT_THAT(report.notes(), ::testing::Contains("omega was derived from theta"));
    const Transitions& steps = data.transitions;
    Matrix terms(steps.size(), 3);
    Vector accelerations(steps.size());
    for (Index i = 0; i < steps.size(); ++i) {
      const Vector middle = steps.state(i) + steps.increment(i) / 2;
      terms.row(i) << steps.action(i)[0], middle[1], std::sin(middle[0]);
      accelerations[i] = steps.increment(i)[1] / 0.02;
    }
    const Vector fitted = terms.householderQr().solve(accelerations);
    EXPECT_THAT(fitted, Pointwise(DoubleNear(0.03), {1.0, -0.5, -9.81})) << period;
  }
}

TEST(DerivedVelocity, NeedsAnotherStateAndALog) {
  EXPECT_THAT(GetErrorMessage(Spaces::Create(
                  FromYaml<v1::ModelSpec>(MakeSwingModel("periodic: true", "rate_of: angle")))),
              HasSubstr("not another state"));
  ModelFixture data(MakeSwingModel("periodic: true", "rate_of: theta"));
  const v1::Table table =
      GetValueOrThrow(ParseCsv("theta,torque,next_theta,next_omega\n1,2,3,4", data.model));
  EXPECT_THAT(GetErrorMessage(ReadTable(data.spaces, table, 0, data.transitions)),
              HasSubstr("no column \"omega\""));
}

}  // namespace
}  // namespace klplan::testing
