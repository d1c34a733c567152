// Models that cannot support control fail the solve, and their usable neighbours do not.
#include <deque>
#include <source_location>

#include "core/embedding/format.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

constexpr const char* kUsable = "no error";
constexpr const char* kNotIdentifiable = "action \"u\" is not identifiable";

// A log of x' = v, v' = gain u - 0.2 v - gravity sin(x) + disturbance + noise, under feedback.
struct MassLog {
  std::string states = "{name: x}, {name: v}";
  std::vector<int> logged_states = {0, 1};
  std::function<double(double)> feedback_shape = std::identity();
  double position_gain = 2;
  double velocity_gain = 1.5;
  double set_point_range = 0;
  double dither = 0;
  double gain = 1;
  double gravity = 0;
  double process_noise = 0.05;
  double disturbance = 0;
  double sensor_noise = 0;
  bool controller_uses_sensor = true;  // Otherwise only the log has the sensor noise.
  int delay_steps = 0;
};

ModelFixture RecordMassLog(const MassLog& log, uint64_t seed) {
  constexpr double kDt = 0.05;
  ModelFixture fixture(
      fmt::format("dt: {}\nstate: [{}]\naction: [{{name: u, min: -9, max: 9}}]", kDt, log.states));
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::deque<double> pending_actions(log.delay_steps, 0);
  BoundedVector state = MakeVector({0, 0});
  BoundedVector measurement = state;
  double set_point = 0;
  double dither = 0;
  double disturbance = 0;
  for (int step = 0; step < 3000; ++step, pending_actions.pop_front()) {
    if (step % 100 == 0) set_point = log.set_point_range * uniform(random);
    if (step % 4 == 0) dither = log.dither * normal(random);
    disturbance = 0.98 * disturbance + 0.2 * log.disturbance * normal(random);
    const BoundedVector& input = log.controller_uses_sensor ? measurement : state;
    pending_actions.push_back(dither +
                              log.feedback_shape(log.position_gain * (set_point - input[0]) -
                                                 log.velocity_gain * input[1]));
    const double acceleration = log.gain * pending_actions.front() - 0.2 * state[1] -
                                log.gravity * std::sin(state[0]) + disturbance;
    state += kDt * MakeVector({state[1] + acceleration * kDt / 2, acceleration});
    state[1] += log.process_noise * std::sqrt(kDt) * normal(random);
    const BoundedVector next =
        state + log.sensor_noise * MakeVector({normal(random), normal(random)});
    fixture.transitions.Add(Vector(measurement)(log.logged_states),
                            MakeVector({pending_actions.back()}), Vector(next)(log.logged_states));
    measurement = next;
  }
  return fixture;
}

std::string DiagnoseModel(const ModelFixture& fixture) {
  return GetErrorMessage(
      CheckModelSupportsControl(GetValueOrThrow(FromProto(ToProto(fixture.FitModel())))));
}

void ExpectDiagnosis(const MassLog& log, const std::string& expected,
                     std::source_location caller = std::source_location::current()) {
  for (const uint64_t seed : {1, 2, 3}) {
    EXPECT_THAT(DiagnoseModel(RecordMassLog(log, seed)), HasSubstr(expected))
        << "line " << caller.line() << ", seed " << seed;
  }
}

double SaturateAction(double action) { return std::clamp(action, -0.08, 0.08); }

TEST(ModelDiagnostics, FeedbackWithoutExcitationIsNotIdentifiable) {
  ExpectDiagnosis({}, kNotIdentifiable);
  ExpectDiagnosis({.feedback_shape = SaturateAction}, kNotIdentifiable);
  ExpectDiagnosis({.feedback_shape = [](double u) { return 0.1 * std::tanh(20 * u); }},
                  kNotIdentifiable);
  ExpectDiagnosis({.dither = 0.001}, kNotIdentifiable);
}

TEST(ModelDiagnostics, SensorNoiseIsNotExcitation) {
  ExpectDiagnosis({.sensor_noise = 0.003}, kNotIdentifiable);
  for (const double noise : {0.001, 0.008}) {
    ExpectDiagnosis({.sensor_noise = noise, .controller_uses_sensor = false}, kNotIdentifiable);
  }
  ExpectDiagnosis(
      {.feedback_shape = SaturateAction, .sensor_noise = 0.003, .controller_uses_sensor = false},
      kNotIdentifiable);
}

TEST(ModelDiagnostics, ModestExcitationAndAWeakActionAreUsable) {
  ExpectDiagnosis({.dither = 0.03}, kUsable);
  ExpectDiagnosis({.dither = 0.05, .sensor_noise = 0.003, .controller_uses_sensor = false},
                  kUsable);
  ExpectDiagnosis({.set_point_range = 1, .process_noise = 0}, kUsable);
  ExpectDiagnosis({.set_point_range = 0.5, .sensor_noise = 0.01}, kUsable);
  ExpectDiagnosis({.dither = 1, .gain = 1e-4, .gravity = 1}, kUsable);
}

TEST(ModelDiagnostics, CollinearActionsAreNotIdentifiable) {
  for (const double independent_part : {0.0, 0.1}) {
    ModelFixture fixture(
        "dt: 0.1\nstate: [{name: x}]\naction: [{name: u, min: -9, max: 9}, {name: w, min: -9, max: "
        "9}]");
    std::mt19937_64 random(1);
    std::normal_distribution<double> normal;
    for (int i = 0; i < 1000; ++i) {
      const double x = normal(random);
      const double u = normal(random);
      const double w = 1 - 2 * u + independent_part * normal(random);
      fixture.transitions.Add(MakeVector({x}), MakeVector({u, w}),
                              MakeVector({x + 0.1 * (u + w) + 1e-3 * normal(random)}));
    }
    EXPECT_THAT(DiagnoseModel(fixture),
                HasSubstr(independent_part == 0 ? kNotIdentifiable : kUsable));
  }
}

TEST(ModelDiagnostics, AFalseInvariantIsNamed) {
  MassLog log{.states = "{name: x, invariant: true}, {name: v}",
              .set_point_range = 2,
              .dither = 0.3,
              .process_noise = 0.02};
  ExpectDiagnosis(log, kUsable);
  log.disturbance = 0.2;
  ExpectDiagnosis(log, kUsable);
  log.disturbance = 0;
  log.gravity = 1;
  ExpectDiagnosis(log, "Remove `invariant` from \"x\"");
}

TEST(ModelDiagnostics, AMissingRateIsNamed) {
  const std::string remedy = "{name: x_rate, rate_of: x}";
  MassLog log{
      .states = "{name: x}", .logged_states = {0}, .set_point_range = 1, .sensor_noise = 1e-3};
  ExpectDiagnosis(log, remedy);
  log.dither = 0.5;
  ExpectDiagnosis(log, remedy);
  log.position_gain = log.velocity_gain = 0;
  log.gravity = 1;
  ExpectDiagnosis(log, remedy);
}

TEST(ModelDiagnostics, ASlowDisturbanceIsNotAMissingRate) {
  ExpectDiagnosis({.states = "{name: v}",
                   .logged_states = {1},
                   .position_gain = 0,
                   .dither = 1,
                   .process_noise = 0,
                   .disturbance = 0.7,
                   .sensor_noise = 1e-3},
                  kUsable);
}

TEST(ModelDiagnostics, ALargeUndeclaredDelayIsNamed) {
  ExpectDiagnosis({.dither = 1, .delay_steps = 4}, "Set `delay: 0.2`");
  ExpectDiagnosis({.states = "{name: v}",
                   .logged_states = {1},
                   .position_gain = 0,
                   .dither = 1,
                   .delay_steps = 8},
                  "Set `delay: 0.4`");
  ExpectDiagnosis({.set_point_range = 2, .delay_steps = 1}, kUsable);
}

TEST(ModelDiagnostics, RowsInRandomOrderExplainNothingAndFailTheSolve) {
  ModelFixture shuffled(kPendulumModel);
  BoundedVector previous = MakeVector({0, 0});
  SampleTransitions(MakePlant("pendulum"), shuffled.spaces, {.count = 1000},
                    [&](const BoundedVector& state, const BoundedVector& action,
                        const BoundedVector& /*successor*/) {
                      shuffled.transitions.Add(std::exchange(previous, state), action, state);
                    });
  EXPECT_THAT(shuffled.FitModel().report.warnings(),
              ::testing::Contains(HasSubstr("explains nothing")));
  EXPECT_THAT(GetErrorMessage(shuffled.TrySolve(kSwingUpTask)), HasSubstr("explains nothing"));
}

TEST(ModelDiagnostics, ARandomWalkIsUsableOnlyIfAnActionMovesIt) {
  const auto diagnose_walk = [](const std::string& action_options, double gain) {
    ModelFixture fixture(fmt::format(
        "dt: 0.1\nstate: [{{name: x, min: -3, max: 3}}]\naction: [{{name: u, min: -1, max: 1{}}}]",
        action_options));
    std::mt19937_64 random(1);
    std::normal_distribution<double> normal;
    for (int i = 0; i < 5000; ++i) {
      const double x = normal(random);
      const double u = action_options.empty() ? std::tanh(normal(random)) : 0;
      fixture.transitions.Add(MakeVector({x}), MakeVector({u}),
                              MakeVector({x + gain * u + 0.3 * normal(random)}));
    }
    return DiagnoseModel(fixture);
  };
  EXPECT_THAT(diagnose_walk("", 0), HasSubstr("explains nothing"));
  EXPECT_EQ(diagnose_walk("", 0.1), kUsable);
  EXPECT_EQ(diagnose_walk(", drives: {x: 1}", 0), kUsable);
}

}  // namespace
}  // namespace klplan::testing
