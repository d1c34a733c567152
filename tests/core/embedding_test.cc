#include "core/base/statistics.h"
#include "core/embedding/format.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

constexpr const char* kOscillatorModel = R"(
dt: 0.05
state: [{name: q, min: -3, max: 3}, {name: v, min: -4, max: 4}]
action: [{name: u, min: -2, max: 2}]
)";

// The error of the last state's mean increment at fresh points, as a fraction of that increment.
double ComputeDriftError(const ModelFixture& fixture, const FittedModel& fitted_model,
                         Plant plant) {
  plant.sigma = 0;
  Predictor predictor(fixture.spaces, fitted_model.dynamics);
  double error = 0;
  double size = 0;
  SampleTransitions(
      plant, fixture.spaces, {.count = 500, .seed = 99},
      [&](const BoundedVector& state, const BoundedVector& action, const BoundedVector& successor) {
        const double truth = (successor - state).tail(1)[0];
        error += std::pow(predictor.PredictIncrement(state, action).tail(1)[0] - truth, 2);
        size += truth * truth;
      });
  return std::sqrt(error / size);
}

TEST(FittedModel, LearnsNonlinearDynamicsFromAFewTransitions) {
  const Plant plant = MakePlant("van-der-pol");
  const ModelFixture fixture = ModelFixture(kOscillatorModel).AddSamples(plant, 150);
  const FittedModel fitted_model = fixture.FitModel();
  EXPECT_LT(ComputeDriftError(fixture, fitted_model, plant), 0.003);
  EXPECT_LT(fitted_model.report.states(1).held_out_error(),
            fitted_model.report.states(1).linear_error() / 50);
}

TEST(FittedModel, ErrorFallsAsNoisyDataGrows) {
  const Plant plant = MakePlant("van-der-pol", 1);
  const auto error = [&](int count) {
    const ModelFixture fixture = ModelFixture(kOscillatorModel).AddSamples(plant, count);
    return ComputeDriftError(fixture, fixture.FitModel(), plant);
  };
  const double many = error(50'000);
  EXPECT_LT(many, 0.05);
  EXPECT_LT(many, error(1000) / 3);
}

TEST(FittedModel, EstimatesDriftAndNoiseFromPassiveData) {
  const Plant plant = MakePlant("pendulum", 0.5);
  const ModelFixture fixture = ModelFixture(R"(
dt: 0.01
state: [{name: theta, periodic: true}, {name: omega, min: -9, max: 9}]
action: [{name: torque, min: -5, max: 5, drives: {omega: 1}}]
)")
                                   .AddSamples(plant, 80'000);
  const FittedModel fitted_model = fixture.FitModel();
  EXPECT_LT(ComputeDriftError(fixture, fitted_model, plant), 0.02);
  EXPECT_NEAR(fitted_model.action_noise(0, 0), 0.25, 0.01);
  EXPECT_NEAR(std::sqrt(fitted_model.dynamics.noise(1, 1)), 0.5 * std::sqrt(0.01), 0.001);
}

TEST(FittedModel, FindsTheNoiseInActionUnitsWhereTheEffectIsLearned) {
  const Plant plant{
      1, 1,
      [](const BoundedVector& x, const BoundedVector& u) { return MakeVector({-x[0] + 4 * u[0]}); },
      0.3};
  const FittedModel fitted_model =
      ModelFixture(
          "dt: 0.05\nstate: [{name: x, min: -1, max: 1}]\naction: [{name: u, min: -3, max: 3}]")
          .AddSamples(plant, 20'000)
          .FitModel();
  EXPECT_NEAR(fitted_model.action_noise(0, 0), 0.09, 0.005);
}

TEST(FittedModel, FindsTheNoiseInActionUnitsWhereTheEffectPassesThroughZero) {
  const Plant plant{2, 1,
                    [](const BoundedVector& x, const BoundedVector& u) {
                      return MakeVector({x[1], std::sin(x[0]) - std::cos(x[0]) * u[0]});
                    },
                    1};
  const FittedModel fitted_model = ModelFixture(R"yaml(
dt: 0.01
state: [{name: a, periodic: true}, {name: w, min: -9, max: 9}]
action: [{name: u, drives: {w: -cos(a)}}]
)yaml")
                                       .AddSamples(plant, 20'000)
                                       .FitModel();
  EXPECT_NEAR(fitted_model.action_noise(0, 0), 1, 0.05);
}

TEST(FittedModel, ResistsOutliersInInputsAndTargets) {
  const Plant plant = MakePlant("van-der-pol", 0.05);
  ModelFixture fixture(kOscillatorModel);
  int row = 0;
  SampleTransitions(plant, fixture.spaces, {.count = 3000},
                    [&](BoundedVector state, const BoundedVector& action, BoundedVector successor) {
                      if (++row % 15 == 0)
                        successor[1] += 1 + action[0];     // An unlogged disturbance.
                      if (row % 500 == 1) state[1] = 1e6;  // A sensor glitch.
                      fixture.transitions.Add(state, action, successor);
                    });
  const FittedModel fitted_model = fixture.FitModel();
  EXPECT_LT(ComputeDriftError(fixture, fitted_model, plant), 0.02);
  EXPECT_NEAR(std::sqrt(fitted_model.dynamics.noise(1, 1)), 0.05 * std::sqrt(0.05), 0.002);
  EXPECT_NEAR(fitted_model.report.outlier_share(), 1.0 / 15, 0.01);
  EXPECT_LT(fitted_model.high[1], 7);
}

TEST(FittedModel, DoesNotClassifyLocalFeatureAsOutliers) {
  const Plant plant{
      2, 1, [](const BoundedVector& x, const BoundedVector& u) {
        return MakeVector({x[1], u[0] - x[0] - 4 * std::exp(-std::pow((x[0] - 1) / 0.3, 2))});
      }};
  const ModelFixture fixture = ModelFixture(kOscillatorModel).AddSamples(plant, 2000);
  EXPECT_LT(ComputeDriftError(fixture, fixture.FitModel(), plant), 0.03);
}

// Least squares on single steps of this log finds about half the true gain, and false damping.
TEST(FittedModel, IsUnbiasedBySensorNoiseInFeedbackLog) {
  const Plant plant = MakePlant("pendulum");
  ModelFixture fixture(kPendulumModel);
  std::mt19937_64 random(3);
  std::normal_distribution<double> normal;
  BoundedVector state = MakeVector({0, 0});
  BoundedVector measured = state;
  for (int step = 0; step < 6000; ++step) {
    const BoundedVector action =
        MakeVector({3 * std::sin(step * 0.05) + 2 * std::sin(step * 0.013) + 0.3 * measured[1]});
    state = plant.Step(state, action, fixture.spaces.dt, random);
    const BoundedVector next = state + MakeVector({0, 0.3 * normal(random)});
    fixture.transitions.Add(measured, action, next);
    measured = next;
  }
  const FittedModel fitted_model = fixture.FitModel();
  EXPECT_GT(fitted_model.report.window_steps(), 1);
  EXPECT_LT(ComputeDriftError(fixture, fitted_model, plant), 0.04);
}

TEST(FittedModel, InvariantStatesExtrapolateWithoutLimit) {
  const ModelFixture fixture = ModelFixture(R"(
dt: 0.1
state: [{name: x, min: -1, max: 1, invariant: true}, {name: y, min: -1, max: 1, invariant: true},
        {name: heading, periodic: true}]
action: [{name: speed, min: -1, max: 1}, {name: turn, min: -2, max: 2}]
)")
                                   .AddSamples(MakePlant("differential-drive"), 400);
  const FittedModel fitted_model = fixture.FitModel();
  const BoundedVector step = Predictor(fixture.spaces, fitted_model.dynamics)
                                 .PredictIncrement(MakeVector({500, -90, 1}), MakeVector({1, 0}));
  EXPECT_LT((step - MakeVector({0.1 * std::cos(1), 0.1 * std::sin(1), 0})).norm(), 1e-3);
}

TEST(FittedModel, UncertaintyGrowsAwayFromData) {
  const FittedModel fitted_model =
      ModelFixture(kOscillatorModel).AddSamples(MakePlant("hill-car"), 500).FitModel();
  const auto uncertainty = [&](double q) {
    Matrix input(1, 3);
    fitted_model.dynamics.encoder.Encode(MakeVector({q, 0}), MakeVector({0}), input.data());
    return fitted_model.ComputeUncertainty(input).maxCoeff();
  };
  EXPECT_LT(uncertainty(1), 0.01);
  EXPECT_GT(uncertainty(7), 0.3);
}

TEST(FittedModel, RejectsInsufficientDataAndConstantAction) {
  EXPECT_THAT(
      GetErrorMessage(ModelFixture(kPendulumModel).AddSamples(MakePlant("pendulum"), 5).TryFit()),
      HasSubstr("has 5 and needs at least 12"));
  ModelFixture still(kPendulumModel);
  for (int i = 0; i < 100; ++i) {
    still.transitions.Add(GetLowDiscrepancyPoint(i, 2), MakeVector({0.5}),
                          GetLowDiscrepancyPoint(i + 7, 2));
  }
  EXPECT_THAT(GetErrorMessage(still.TryFit()), HasSubstr("\"torque\" never varies"));
}

TEST(FittedModel, WarnsOfStateCorrelatedActionAndUnmarkedAngle) {
  ModelFixture fixture(
      "dt: 0.1\nstate: [{name: a}, {name: w}]\naction: [{name: u, min: -9, max: 9}]");
  for (int i = 0; i < 1000; ++i) {
    const BoundedVector state = 2 * kPi * (GetLowDiscrepancyPoint(i, 2).array() - 0.5);
    const double angle = std::remainder(state[0] + 0.1 * state[1], 2 * kPi);
    fixture.transitions.Add(state, MakeVector({-state[1]}), MakeVector({angle, 0.9 * state[1]}));
  }
  EXPECT_THAT(fixture.FitModel().report.warnings(),
              ElementsAre(HasSubstr("follows the state"), HasSubstr("periodic")));
}

TEST(FittedModel, FitIsDeterministicAndRoundTripsThroughProto) {
  const ModelFixture fixture =
      ModelFixture(kOscillatorModel).AddSamples(MakePlant("van-der-pol", 0.1), 3000);
  const FittedModel first = fixture.FitModel();
  const FittedModel second = GetValueOrThrow(FromProto(ToProto(fixture.FitModel())));
  EXPECT_EQ(first.dynamics.weights, second.dynamics.weights);
  const Matrix inputs = Matrix::Random(5, 3);
  EXPECT_EQ(first.ComputeUncertainty(inputs), second.ComputeUncertainty(inputs));
}

}  // namespace
}  // namespace klplan::testing
