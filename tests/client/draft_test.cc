// Tests `klplan init` on common log formats.
#include <absl/strings/str_replace.h>

#include "client/draft/yaml_writer.h"
#include "client/files/csv.h"
#include "core/data/table.h"
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

// Returns the log of `plant` under a random input every 10 ms, with rows formatted by `pattern`.
std::string GenerateRandomInputLog(const std::string& header, const std::string& pattern,
                                   const Plant& plant = MakePlant("pendulum")) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> torques(-2, 2);
  std::string csv = header + "\n";
  BoundedVector x = BoundedVector::Constant(plant.states, 1.5);
  for (int64_t row = 0; row < 600; ++row) {
    const double u = torques(random);
    const BoundedVector next = plant.Step(x, MakeVector({u}), 0.01, random);
    csv += fmt::format(
        fmt::runtime(pattern + "\n"), fmt::arg("row", row),
        fmt::arg("s", 0.01 * static_cast<double>(row)),
        fmt::arg("later", 0.01 * static_cast<double>(row) + 0.001), fmt::arg("ms", 10 * row),
        fmt::arg("ns", 1'700'000'000'000'000'000 + 10'000'000 * row), fmt::arg("x", x[0]),
        fmt::arg("deg", x[0] * 180 / kPi), fmt::arg("v", x.tail(1)[0]), fmt::arg("u", u),
        fmt::arg("nx", next[0]), fmt::arg("nv", next.tail(1)[0]));
    x = next;
  }
  return csv;
}

// Returns the drafted model after a YAML round trip, without the action limits. Checks that the log
// and the drafted task are valid for it.
std::string DraftModelText(const std::string& csv, const DraftHints& hints = {}) {
  const absl::StatusOr<Draft> draft = Draft::FromCsv(csv, hints);
  if (!draft.ok()) return GetErrorMessage(draft);
  ModelFixture data(FormatModelYaml(*draft));
  ThrowIfError(Task::Create(FromYaml<v1::TaskSpec>(FormatTaskYaml(*draft)), data.spaces));
  EXPECT_GT(GetValueOrThrow(ReadTable(data.spaces, GetValueOrThrow(ParseCsv(csv, data.model)), 0,
                                      data.transitions))
                .transitions(),
            590);
  v1::ActionSpec& action = *data.model.mutable_action(0);
  EXPECT_THAT((std::array{action.min(), action.max()}), Pointwise(DoubleNear(0.05), {-2.0, 2.0}));
  action.clear_min();
  action.clear_max();
  return data.model.ShortDebugString();
}

std::string FormatExpectedSpec(const std::string& yaml) {
  return FromYaml<v1::ModelSpec>("{dt: 0.01, " + yaml + "}").ShortDebugString();
}

TEST(Init, InfersRolesUnitsAndPeriod) {
  const std::string expected_spec = FormatExpectedSpec(
      "state: [{name: pos, periodic: true}, {name: vel, rate_of: pos}], action: [{name: torque}]");
  EXPECT_EQ(DraftModelText(GenerateRandomInputLog(",time,pos,vel,torque,pos_des,mode",
                                                  "{row},{s},{x},{v},{u},{nx},run")),
            expected_spec);
  EXPECT_EQ(DraftModelText(GenerateRandomInputLog("pos,vel,torque,next_pos,next_vel",
                                                  "{x},{v},{u},{nx},{nv}")),
            expected_spec);
  EXPECT_EQ(DraftModelText(absl::StrReplaceAll(
                GenerateRandomInputLog("Run 7;of 9\n\ntime;pos;vel;torque", "{s};{x};{v};{u}"),
                {{".", ","}, {"\n", "\r\n"}})),
            expected_spec);
  EXPECT_EQ(DraftModelText(GenerateRandomInputLog("t,Angle [deg],Speed,PWM", "{ms},{deg},{v},{u}")),
            FormatExpectedSpec(
                "time: {column: t, scale: 0.001}, action: [{name: pwm, column: PWM}], state: "
                "[{name: angle, periodic: true, "
                "column: 'Angle [deg]', scale: 0.01745329252}, {name: speed, column: Speed, "
                "rate_of: angle}]"));
}

TEST(Init, ReadsTheExportsOfRosAndPlotJuggler) {
  EXPECT_EQ(DraftModelText(GenerateRandomInputLog(
                "%time,field.header.seq,field.name0,field.position0,field.velocity0,field.effort0",
                "{ns},{row},joint,{x},{v},{u}")),
            FormatExpectedSpec(
                "time: {column: '%time', scale: 1e-9}, action: [{name: effort0, column: "
                "field.effort0}], state: [{name: position0, "
                "column: field.position0}, {name: velocity0, column: field.velocity0, rate_of: "
                "position0}]"));
  EXPECT_EQ(
      DraftModelText(GenerateRandomInputLog(
          "__time,/rig/cmd/data,/rig/state/theta,/rig/state/omega", "{s},,{x},{v}\n{later},{u},,")),
      FormatExpectedSpec("time: {column: __time, scale: 1}, action: [{name: cmd_data, column: "
                         "/rig/cmd/data}], state: [{name: state_theta, "
                         "periodic: true, column: /rig/state/theta}, {name: state_omega, column: "
                         "/rig/state/omega, rate_of: state_theta}]"));
}

TEST(Init, AddsVelocityOnlyForSecondOrderDynamics) {
  EXPECT_EQ(DraftModelText(GenerateRandomInputLog("# u, th", "{u},{x}"), {{}, {}, 0.01}),
            FormatExpectedSpec(
                "state: [{name: th, periodic: true}, {name: th_rate, rate_of: th}], action: "
                "[{name: u}]"));
  const Plant tank{1, 1,
                   [](const BoundedVector& level, const BoundedVector& inflow) -> BoundedVector {
                     return inflow - level;
                   }};
  EXPECT_EQ(DraftModelText(GenerateRandomInputLog("time,level,u", "{s},{x},{u}", tank)),
            FormatExpectedSpec("state: [{name: level}], action: [{name: u}]"));
}

TEST(Init, RequiresFlagsForUninferableSettings) {
  EXPECT_THAT(DraftModelText(GenerateRandomInputLog("u,th", "{u},{x}")), HasSubstr("--dt"));
  EXPECT_THAT(DraftModelText(GenerateRandomInputLog("time,a,b,c", "{s},{x},{v},{u}")),
              HasSubstr("--action"));
  EXPECT_THAT(
      DraftModelText(GenerateRandomInputLog("time,a,b,c", "{s},{x},{v},{u}"), {{}, {"d"}, {}}),
      HasSubstr("no column \"d\""));
  EXPECT_THAT(DraftModelText(GenerateRandomInputLog("", "{s},{x},{v},{u}")),
              HasSubstr("no header"));
}

TEST(Init, ReportsInvalidCellWithoutDroppingColumn) {
  EXPECT_THAT(
      DraftModelText(GenerateRandomInputLog("time,pos,vel,u\n-0.01,n/a,0,0", "{s},{x},{v},{u}")),
      HasSubstr("line 2, column \"pos\""));
}

TEST(Init, EscapesHeadersInYaml) {
  const std::string header = "x\"}, #\\ \n- {name: y";
  const std::string csv = GenerateRandomInputLog(
      "time,\"x\"\"}, #\\ \n- {name: y\",vel,u,\"des\ndt: 9\"", "{s},{x},{v},{u},{nx}");
  const auto model =
      FromYaml<v1::ModelSpec>(FormatModelYaml(GetValueOrThrow(Draft::FromCsv(csv, {}))));
  EXPECT_EQ(model.dt(), 0.01);
  ASSERT_EQ(model.state_size(), 2);
  EXPECT_EQ(model.state(0).column(), header);
}

TEST(Init, DoesNotOverwriteExistingFile) {
  const TemporaryDirectory temporary_directory;
  temporary_directory.Write("run.csv",
                            GenerateRandomInputLog("time,pos,vel,torque", "{s},{x},{v},{u}"));
  temporary_directory.Write("task.yaml", "mine");
  const ProcessResult process_result =
      RunScript(temporary_directory.path(), "klplan init run.csv --server 127.0.0.1:0");
  EXPECT_THAT(process_result.err, HasSubstr("task.yaml exists"));
  EXPECT_EQ(ReadFileContents(temporary_directory.path() / "task.yaml"), "mine");
  EXPECT_FALSE(std::filesystem::exists(temporary_directory.path() / "model.yaml"));
}

}  // namespace
}  // namespace klplan::testing
