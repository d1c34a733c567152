// What the captions of the thesis's figures 4.1 to 4.4 claim.
#include <Eigen/Cholesky>
#include <fmt/format.h>

#include "core/embedding/model_queries.h"
#include "core/embedding/validation.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

// One state, and an action that the data need not have.
ModelFixture MakeScalarFixture(const std::string& kernel) {
  return ModelFixture(
      fmt::format("dt: 1\nstate: [{{name: x, min: -5, max: 5}}]\naction: [{{name: u, drives: {{x: "
                  "1}}}}]\nkernel: {{{}}}",
                  kernel));
}

constexpr double kAmplitude = 4;

// The increment is a sinusoid of x, less `restoring_gain` times x, with standard normal noise.
ModelFixture MakeSinusoidFixture(int count, double restoring_gain, const std::string& kernel) {
  ModelFixture fixture = MakeScalarFixture(kernel);
  std::mt19937_64 random(count);
  std::normal_distribution<double> noise;
  for (int i = 0; i < count; ++i) {
    const double x = -5 + 10 * (i + 0.5) / count;
    fixture.transitions.Add(
        MakeVector({x}), MakeVector({0}),
        MakeVector({(1 - restoring_gain) * x + kAmplitude * std::sin(x) + noise(random)}));
  }
  return fixture;
}

v1::PredictResponse PredictAt(const ModelFixture& fixture, const FittedModel& fitted_model,
                              double x) {
  return GetValueOrThrow(PredictNextState(
      fixture.spaces, fitted_model,
      FromYaml<v1::PredictRequest>(fmt::format("state: {}\nexpressions: [x]", x))));
}

TEST(KernelMean, EstimatesTheSampleDensity) {
  const auto distance = [](int count) {
    ModelFixture fixture = MakeScalarFixture("width: 0.5");
    std::mt19937_64 random(1);
    std::normal_distribution<double> normal;
    for (int i = 0; i < count; ++i)
      fixture.transitions.Add(MakeVector({normal(random)}), MakeVector({0}), MakeVector({0}));
    const FittedModel fitted_model = fixture.FitModel();
    double mass = 0;
    double variation = 0;
    for (int i = -80; i <= 80; ++i) {
      const double x = i / 10.0;
      const double density = PredictAt(fixture, fitted_model, x).data_density();
      mass += density / 10;
      variation += std::abs(density - std::exp(-x * x / 2) / std::sqrt(2 * kPi)) / 20;
    }
    EXPECT_NEAR(mass, 1, 1e-6);
    return variation;
  };
  EXPECT_LT(distance(20), 0.25);
  // What is left is the kernel's smoothing bias: N(0, 1.25) is 0.054 from N(0, 1).
  EXPECT_NEAR(distance(4000), 0.054, 0.02);
}

TEST(KernelRegression, RecoversSinusoidAndNoiseDeviation) {
  const ModelFixture fixture =
      MakeSinusoidFixture(40, 0, "kind: gaussian, width: 0.8, regulariser: 0.03");
  const FittedModel fitted_model = fixture.FitModel();
  double squares = 0;
  for (int i = -40; i <= 40; ++i) {
    const double x = i / 10.0;
    const v1::Moments next = PredictAt(fixture, fitted_model, x).moments(0);
    squares += std::pow(next.mean() - x - kAmplitude * std::sin(x), 2) / 81;
    EXPECT_NEAR(next.deviation(), 1, 0.35);
  }
  EXPECT_LT(std::sqrt(squares), 0.8);
}

TEST(KernelBayes, PosteriorConcentratesAtPreimagesOfTheObservation) {
  const ModelFixture fixture = MakeSinusoidFixture(400, 1, "");
  const FittedModel fitted_model = fixture.FitModel();
  for (const auto& [prior, slope] : {std::pair{"1", 0.0}, {"exp(0.3*x)", 0.3}}) {
    auto request = FromYaml<v1::RetrodictRequest>(
        "next_state: 0\nexpressions: ['abs(x + pi) < 0.7', 'abs(x) < 0.7', 'abs(x - pi) < 0.7']");
    request.set_prior(prior);
    const v1::RetrodictResponse posterior =
        GetValueOrThrow(InferPreviousState(fixture.spaces, fitted_model, request, Progress()));
    // Bayes' rule on the true law, by quadrature.
    const Eigen::ArrayXd x = Eigen::ArrayXd::LinSpaced(10'001, -5, 5);
    const Eigen::ArrayXd truth = (slope * x - (kAmplitude * x.sin()).square() / 2).exp();
    for (int peak = 0; peak < 3; ++peak) {
      EXPECT_NEAR(posterior.moments(peak).mean(),
                  ((x - (peak - 1) * kPi).abs() < 0.7).select(truth, 0).sum() / truth.sum(), 0.07)
          << prior;
    }
  }
}

// The thesis's grids of passive transitions, which avoid the wrap boundary.
ModelFixture MakePendulumGrid(int points_per_axis, double width, double regulariser) {
  ModelFixture fixture(fmt::format(
      "dt: 0.01\nstate: [{{name: theta, min: -3, max: 3}}, {{name: omega, min: -6, max: 6}}]\n"
      "action: [{{name: u, drives: {{omega: 1}}}}]\nkernel: {{kind: gaussian, width: {}, "
      "regulariser: {}}}",
      width, regulariser));
  const Plant plant = MakePlant("pendulum", 0.5);
  std::mt19937_64 random(points_per_axis);
  fixture.spaces.state.ForEachOnGrid(
      BoundedVector::Constant(2, points_per_axis), [&](const BoundedVector& state) {
        fixture.transitions.Add(state, MakeVector({0}),
                                plant.Step(state, MakeVector({0}), 0.01, random));
        return true;
      });
  return fixture;
}

struct FitQuality {
  double score;
  double drift_error;  // As a fraction of the true drift.
};

FitQuality EvaluateFitQuality(double width, double regulariser) {
  const ModelFixture fixture = MakePendulumGrid(9, width, regulariser);
  const FittedModel fitted_model = fixture.FitModel();
  const auto drift_field =
      GetValueOrThrow(EvaluateDriftField(fixture.spaces, fitted_model, v1::GetDriftFieldRequest()));
  EXPECT_EQ(drift_field.states_size(), 16 * 16 * 2);
  const Plant plant = MakePlant("pendulum");
  Vector truth(drift_field.drifts_size());
  for (int i = 0; i < truth.size(); i += 2)
    truth.segment(i, 2) =
        plant.rate(MakeVector({drift_field.states(i), drift_field.states(i + 1)}), MakeVector({0}));
  return {GetValueOrThrow(ValidateModel(fixture.spaces, fitted_model,
                                        MakePendulumGrid(16, 1, 1).transitions, 0))
              .score(),
          (AsVector(drift_field.drifts()) - truth).norm() / truth.norm()};
}

TEST(EmbeddingScoring, ScoreRanksDriftFieldsByAccuracy) {
  const FitQuality chosen = EvaluateFitQuality(4, 1e-6);
  const FitQuality narrow = EvaluateFitQuality(0.4, 1e-6);
  EXPECT_LT(chosen.drift_error, 0.4);
  EXPECT_GT(narrow.drift_error, 1.5 * chosen.drift_error);
  EXPECT_LT(chosen.score, narrow.score);
}

TEST(EmbeddingScoring, WiderKernelsScoreBetterAndNeedLessRegularisation) {
  const auto find_best_score = [](double width) {
    std::array<double, 13> scores{};
    for (int exponent = 0; exponent < 13; ++exponent)
      scores[exponent] = EvaluateFitQuality(width, std::pow(10.0, -exponent)).score;
    auto* const best = std::ranges::min_element(scores);
    EXPECT_LT(*best, std::min(scores.front(), scores.back())) << width;
    return std::pair(*best, best - scores.begin());
  };
  const auto [narrow_score, narrow_exponent] = find_best_score(1);
  const auto [wide_score, wide_exponent] = find_best_score(4);
  EXPECT_LT(wide_score, narrow_score);
  EXPECT_GT(wide_exponent, narrow_exponent);
}

TEST(KernelEmbedding, TheScoreIsEquation49WithTheLawAsWeightsOnAGrid) {
  const Matrix covariance{{0.5, 0.2}, {0.2, 0.3}};
  const Matrix error{{0.7, -0.4}};
  const Vector grid_coordinates = Vector::LinSpaced(41, -4, 4);
  Matrix points(41 * 41, 2);
  points << grid_coordinates.replicate(41, 1),
      grid_coordinates.transpose().replicate(41, 1).reshaped();
  Vector weights =
      (-covariance.llt().matrixL().solve(points.transpose()).colwise().squaredNorm() / 2)
          .array()
          .exp();
  weights /= weights.sum();
  const Kernel kernel{.inverse_length_scales = Vector::Constant(2, std::sqrt(0.5))};
  EXPECT_NEAR(ComputeEmbeddingScore(error, covariance),
              1 - 2 * weights.dot(ComputeGramMatrix(kernel, points, error).col(0)) +
                  weights.dot(ComputeGramMatrix(kernel, points, points) * weights),
              1e-6);
}

TEST(KernelEmbedding, FixedHyperparametersMatchTheDenseEstimator) {
  constexpr double kWidth = 0.8;
  const std::map<std::string, std::function<double(double)>> kernel_functions = {
      {"gaussian", [](double d) { return std::exp(-d * d / 2); }},
      {"matern",
       [](double d) {
         return (1 + std::sqrt(5) * d + 5 * d * d / 3) * std::exp(-std::sqrt(5) * d);
       }},
      {"wavelet", [](double d) { return std::cos(1.75 * d) * std::exp(-d * d / 2); }}};
  for (const auto& entry : kernel_functions) {
    for (const int count : {60, 2100}) {
      const ModelFixture fixture = MakeSinusoidFixture(
          count, 0, fmt::format("kind: {}, width: {}, regulariser: 1e-3", entry.first, kWidth));
      const Transitions& data = fixture.transitions;
      const auto row = [&](double x) {
        return Vector::NullaryExpr(count, [&data, &entry, x](Index i) {
          return entry.second(std::abs(data.state(i)[0] - x) / kWidth);
        });
      };
      Matrix gram = count * 1e-3 * Matrix::Identity(count, count);
      for (int i = 0; i < count; ++i) gram.col(i) += row(data.state(i)[0]);
      const Vector dual = gram.llt().solve(
          Vector::NullaryExpr(count, [&](Index i) { return data.increment(i)[0]; }));
      const FittedModel fitted_model = fixture.FitModel();
      EXPECT_EQ(fitted_model.report.exact(), count == 60);
      EXPECT_NEAR(fitted_model.report.widths(0), kWidth, 1e-12);
      for (const double x : {-4.3, 0.2, 2.9})
        EXPECT_NEAR(PredictAt(fixture, fitted_model, x).drift(0), dual.dot(row(x)), 1e-4)
            << entry.first << count;
    }
  }
}

TEST(KernelEmbedding, EveryKernelIsTunedAndOnlyGaussianIsDiscontinuousAtWrap) {
  for (const std::string kind : {"periodic", "gaussian", "matern", "wavelet"}) {
    ModelFixture fixture(
        "dt: 1\nstate: [{name: x, periodic: true}]\naction: [{name: u, drives: {x: 1}}]\nkernel: "
        "{kind: " +
        kind + "}");
    std::mt19937_64 random(1);
    std::normal_distribution<double> noise(0, 0.02);
    const auto truth = [](double x) { return 0.5 * std::sin(3 * x) * std::cos(x); };
    for (int i = 0; i < 300; ++i) {
      const double x = -kPi + 2 * kPi * i / 300;
      fixture.transitions.Add(MakeVector({x}), MakeVector({0}),
                              MakeVector({x + truth(x) + noise(random)}));
    }
    const FittedModel fitted_model = fixture.FitModel();
    const auto drift = [&](double x) { return fitted_model.dynamics.Evaluate(MakeVector({x}))[0]; };
    for (const double x : {-2.0, 0.4, 1.0, 1 + 2 * kPi})
      EXPECT_NEAR(drift(x), truth(x), 0.025) << kind;
    EXPECT_EQ(std::abs(drift(kPi - 1e-9) - drift(kPi + 1e-9)) > 1e-6, kind == "gaussian");
  }
}

TEST(KernelEmbedding, InfersPreviousStateAndFlagsUnreachableObservations) {
  const Plant plant = MakePlant("cart-pole");
  const ModelFixture fixture = ModelFixture(kCartPoleModel).AddSamples(plant, 600);
  const FittedModel fitted_model = fixture.FitModel();
  const BoundedVector before = MakeVector({0.5, 3.1, -1, 4});
  std::mt19937_64 random(1);
  const BoundedVector after = plant.Step(before, MakeVector({3}), 0.05, random);
  auto request = FromYaml<v1::RetrodictRequest>(
      fmt::format("next_state: [{}]\naction: 3", fmt::join(after.begin(), after.end(), ",")));
  const auto posterior =
      GetValueOrThrow(InferPreviousState(fixture.spaces, fitted_model, request, Progress()));
  for (int i = 0; i < 4; ++i) EXPECT_NEAR(posterior.states(i).mean(), before[i], 0.02);
  EXPECT_LT(posterior.surprise(), 2);

  request.set_prior("x < 0");
  EXPECT_GT(GetValueOrThrow(InferPreviousState(fixture.spaces, fitted_model, request, Progress()))
                .surprise(),
            100);
  request.set_prior("x");
  EXPECT_THAT(
      GetErrorMessage(InferPreviousState(fixture.spaces, fitted_model, request, Progress())),
      HasSubstr("not negative"));
}

}  // namespace
}  // namespace klplan::testing
