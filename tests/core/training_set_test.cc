// The fit depends on the information in the data, not on its order, copies or balance.
#include "core/preprocessing/training_set.h"

#include <tbb/global_control.h>

#include "core/data/block_sink.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

struct PendulumLogOptions {
  int step_count = 3000;
  uint64_t seed = 1;
  BoundedVector start = MakeVector({2, 2});
  double resolution = 0;  // Of the sensors. They have Gaussian noise if this is zero.
  // Of the measured state. The action is random if this is empty.
  std::function<double(const BoundedVector&)> feedback = nullptr;
};

using RecordedEpisode = std::vector<Transition>;

RecordedEpisode RecordPendulumEpisode(const PendulumLogOptions& options) {
  const Plant plant = MakePlant("pendulum");
  std::mt19937_64 random(options.seed);
  std::normal_distribution<double> normal;
  const auto measure = [&](const BoundedVector& state) -> BoundedVector {
    if (options.resolution > 0)
      return (state / options.resolution).array().round() * options.resolution;
    return state + MakeVector({1e-3 * normal(random), 1e-2 * normal(random)});
  };
  RecordedEpisode episode;
  BoundedVector state = options.start;
  BoundedVector measurement = measure(state);
  double action = 0;
  for (int step = 0; step < options.step_count; ++step) {
    if (options.feedback) {
      action = options.feedback(measurement);
    } else if (step % 5 == 0) {
      action = static_cast<double>(random() % 7) - 3;
    }
    state = plant.Step(state, MakeVector({action}), 0.02, random);
    episode.push_back({measurement, MakeVector({action}), measure(state)});
    measurement = episode.back().successor;
  }
  return episode;
}

TransitionSource MakeEpisodeSource(const std::vector<RecordedEpisode>& episodes) {
  return [&episodes](TransitionSink& sink) {
    for (const RecordedEpisode& episode : episodes) {
      for (const auto& [state, action, successor] : episode) sink.Add(state, action, successor);
    }
    return absl::OkStatus();
  };
}

FittedModel FitEpisodes(const std::vector<RecordedEpisode>& episodes,
                        const std::string& model = kPendulumModel) {
  return GetValueOrThrow(
      FitDynamicsModel(ModelFixture(model).spaces, MakeEpisodeSource(episodes), Progress()));
}

Index CountTrainingRows(const std::vector<RecordedEpisode>& episodes) {
  return GetValueOrThrow(
             PrepareTrainingSet(ModelFixture(kPendulumModel).spaces, MakeEpisodeSource(episodes)))
      .size;
}

// The root mean square difference of the predicted accelerations, relative to a typical one.
double ComputeModelDifference(const FittedModel& reference, const KernelMap& other) {
  double sum = 0;
  for (Index i = 0; i < reference.sample.size(); ++i) {
    const BoundedVector state = reference.sample.states.col(i);
    const BoundedVector action = reference.sample.actions.col(i);
    sum += std::pow(
        reference.dynamics.Evaluate(state, action)[1] - other.Evaluate(state, action)[1], 2);
  }
  return std::sqrt(sum / static_cast<double>(reference.sample.size())) / reference.scales[1];
}

std::vector<RecordedEpisode> SampleIsolatedTransitions(int count, uint64_t seed) {
  std::vector<RecordedEpisode> rows;
  SampleTransitions(
      MakePlant("pendulum", 0.3), ModelFixture(kPendulumModel).spaces,
      {.count = count, .seed = seed},
      [&](const BoundedVector& state, const BoundedVector& action, const BoundedVector& successor) {
        rows.push_back({{state, action, successor}});
      });
  return rows;
}

TEST(TrainingSet, RepeatedRowsCountOnce) {
  for (const uint64_t seed : {1, 2, 3}) {
    const std::vector<RecordedEpisode> rows = SampleIsolatedTransitions(200, seed);
    std::vector<RecordedEpisode> copies = rows;
    std::mt19937_64 random(seed);
    for (int i = 0; i < 1500; ++i) copies.push_back(rows[random() % rows.size()]);
    std::ranges::shuffle(copies, random);
    const FittedModel expected = FitEpisodes(rows);
    const FittedModel actual = FitEpisodes(copies);
    EXPECT_LT(ComputeModelDifference(expected, actual.dynamics), 1e-6);
    EXPECT_NEAR(actual.report.states(1).held_out_error(), 0.3 * std::sqrt(0.02), 0.01);
  }
}

TEST(TrainingSet, OverlappingLogsCountOnceAtAnyResolution) {
  for (const double resolution : {0.0, 0.05}) {
    const RecordedEpisode log = RecordPendulumEpisode({.resolution = resolution});
    RecordedEpisode tail(log.begin() + 701, log.end());
    // Resampling a log from another start changes the rounding.
    for (Transition& transition : tail) {
      transition.state *= 1 + 1e-13;
      transition.successor *= 1 + 1e-13;
    }
    EXPECT_EQ(CountTrainingRows({log}), 3000);
    EXPECT_NEAR(CountTrainingRows({{log.begin(), log.begin() + 2000}, tail, log}), 3000, 5);
  }
}

TEST(TrainingSet, OverlappingLogsCountOnceBeyondTheSampleSize) {
  const RecordedEpisode log = RecordPendulumEpisode({.step_count = 150'000});
  EXPECT_EQ(CountTrainingRows({{log.begin() + 333, log.end()}, log}), 150'000);
}

// The state moves by one level in a tenth of the steps. Counting equal rows once would make it
// half.
TEST(TrainingSet, RowsThatAreEqualByChanceKeepTheirFrequency) {
  for (const bool is_log : {false, true}) {
    std::mt19937_64 random(1);
    RecordedEpisode rows;
    double level = 0;
    for (int i = 0; i < 20'000; ++i) {
      if (!is_log || std::abs(level) > 10) level = static_cast<double>(random() % 21) - 10;
      const double action = random() % 2 == 0 ? 1 : -1;
      rows.push_back({MakeVector({level}), MakeVector({action}),
                      MakeVector({level + (random() % 10 == 0 ? action : 0)})});
      level = rows.back().successor[0];
    }
    const Spaces spaces =
        ModelFixture("dt: 1\nstate: [{name: x}]\naction: [{name: u, values: [-1, 1]}]").spaces;
    const Transitions sample =
        GetValueOrThrow(PrepareTrainingSet(spaces, MakeEpisodeSource({rows}))).sample;
    double moved = 0;
    for (Index row = 0; row < sample.size(); ++row) moved += std::abs(sample.increment(row)[0]);
    EXPECT_GT(sample.size(), 17'000);
    EXPECT_NEAR(moved / static_cast<double>(sample.size()), 0.1, 0.015);
  }
}

TEST(TrainingSet, DataAtOperatingPointsDoesNotChangeTheFit) {
  const auto balance = [](const BoundedVector& x) { return -25 * (x[0] - kPi) - 7 * x[1]; };
  const auto release = [](const BoundedVector& /*x*/) { return 0.0; };
  const RecordedEpisode exploration = RecordPendulumEpisode({.step_count = 6000});
  const RecordedEpisode at_goal = RecordPendulumEpisode(
      {.step_count = 200'000, .start = MakeVector({kPi, 0}), .feedback = balance});
  const RecordedEpisode at_rest =
      RecordPendulumEpisode({.step_count = 8000, .start = MakeVector({0, 0}), .feedback = release});
  const FittedModel expected = FitEpisodes({exploration});
  for (const std::vector<RecordedEpisode>& episodes :
       {std::vector{exploration, at_rest}, std::vector{at_goal, exploration, at_rest}}) {
    const FittedModel actual = FitEpisodes(episodes);
    EXPECT_LT(ComputeModelDifference(expected, actual.dynamics), 0.02);
    EXPECT_NEAR(actual.scales[1] / expected.scales[1], 1, 0.15);
    EXPECT_NEAR(actual.high[1] / expected.high[1], 1, 0.05);
    EXPECT_TRUE(CheckModelSupportsControl(actual).ok());
  }
}

TEST(TrainingSet, ALogAtRestDoesNotDisplaceIsolatedTransitionsAroundIt) {
  std::vector<RecordedEpisode> episodes = SampleIsolatedTransitions(3000, 1);
  episodes.push_back(RecordPendulumEpisode({.step_count = 50'000,
                                            .start = MakeVector({0, 0}),
                                            .feedback = [](const BoundedVector&) { return 0.0; }}));
  const Transitions sample = GetValueOrThrow(PrepareTrainingSet(ModelFixture(kPendulumModel).spaces,
                                                                MakeEpisodeSource(episodes)))
                                 .sample;
  Index excited_count = 0;
  for (Index row = 0; row < sample.size(); ++row)
    excited_count += sample.action(row)[0] != 0 ? 1 : 0;
  EXPECT_GT(excited_count, 2980);
  EXPECT_LT(sample.size(), 4500);
}

TEST(TrainingSet, OutliersAndADivergingRunDoNotMakeTheOtherDataLookDense) {
  std::vector<RecordedEpisode> episodes = SampleIsolatedTransitions(20'000, 1);
  for (size_t i = 0; i < episodes.size(); i += 100) {
    episodes[i][0].state[1] = 1e4 * static_cast<double>(i + 1);
  }
  EXPECT_EQ(CountTrainingRows(episodes), 20'000);

  const Spaces spaces =
      ModelFixture("dt: 1\nstate: [{name: x}]\naction: [{name: u, min: -1, max: 1}]").spaces;
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  RecordedEpisode log;
  for (double x = 0; log.size() < 5400; x = log.back().successor[0]) {
    const double action = normal(random);
    log.push_back({MakeVector({x}), MakeVector({action}),
                   MakeVector({(log.size() < 5000 ? 0.9 : 1.02) * x + 0.1 * action})});
  }
  EXPECT_GT(GetValueOrThrow(PrepareTrainingSet(spaces, MakeEpisodeSource({log}))).size, 5350);
}

TEST(TrainingSet, TheOrderOfEpisodesAndTheThreadCountDoNotChangeTheFit) {
  for (const int step_count : {500, 40'000}) {
    std::vector<RecordedEpisode> episodes = SampleIsolatedTransitions(100, 1);
    for (const uint64_t seed : {1, 2, 3, 4}) {
      episodes.push_back(RecordPendulumEpisode({.step_count = step_count, .seed = seed}));
    }
    const FittedModel expected = FitEpisodes(episodes);
    std::ranges::shuffle(episodes, std::mt19937_64(1));
    const tbb::global_control single_thread(tbb::global_control::max_allowed_parallelism, 1);
    const FittedModel actual = FitEpisodes(episodes);
    EXPECT_EQ(actual.sample.states, expected.sample.states);
    EXPECT_LT(ComputeModelDifference(expected, actual.dynamics), 1e-7);
  }
}

TEST(TrainingSet, ActionLimitsDoNotChangeTheFit) {
  RecordedEpisode log = RecordPendulumEpisode({});
  for (Transition& transition : log) transition.action = transition.action.array().sinh();
  const auto fit_with_limit = [&](double limit) {
    return FitEpisodes({log},
                       fmt::format("dt: 0.02\nstate: [{{name: theta, periodic: true}}, {{name: "
                                   "omega}}]\naction: [{{name: u, min: -{0}, max: {0}}}]",
                                   limit));
  };
  const FittedModel narrow = fit_with_limit(11);
  const FittedModel wide = fit_with_limit(1e11);
  EXPECT_EQ(ComputeModelDifference(narrow, wide.dynamics), 0);
  ASSERT_EQ(narrow.action_noise.size(), 1);
  EXPECT_EQ(narrow.action_noise, wide.action_noise);
}

// Omitting one of K folds adds 1 / (K - 1) of the estimate's variance, however large the data.
TEST(CrossValidationModels, DifferFromTheModelByItsOwnUncertainty) {
  for (const int count : {12, 300, 100'000}) {
    const FittedModel fitted_model = FitEpisodes(SampleIsolatedTransitions(count, 1));
    Matrix inputs(fitted_model.dynamics.encoder.size(), fitted_model.sample.size());
    for (Index i = 0; i < inputs.cols(); ++i) {
      fitted_model.dynamics.encoder.Encode(fitted_model.sample.states.col(i),
                                           fitted_model.sample.actions.col(i),
                                           inputs.col(i).data());
    }
    const double uncertainty = fitted_model.ComputeUncertainty(inputs.transpose()).col(1).norm() /
                               std::sqrt(inputs.cols());
    ASSERT_EQ(fitted_model.cross_validation_models.size(), kFoldCount);
    for (const KernelMap& model : fitted_model.cross_validation_models) {
      const double ratio = ComputeModelDifference(fitted_model, model) / uncertainty;
      EXPECT_GT(ratio, 0.1) << count;
      EXPECT_LT(ratio, count == 12 ? 10 : 1.5) << count;
    }
  }
}

}  // namespace
}  // namespace klplan::testing
