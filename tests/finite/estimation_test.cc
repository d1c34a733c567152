// Distributions and trajectories, against enumeration, forward-backward and the Kalman smoother.
#include "tests/finite/finite_fixture.h"

namespace klplan::testing {
namespace {

using AnalysisStub = v1::AnalysisService::Stub;

class EstimationTest : public FiniteTest {
 protected:
  // A row for each state and a column for each step.
  template <typename Method, typename Request>
  absl::StatusOr<Matrix> ReadDistributions(Method method, const Request& request, int states) {
    Matrix all(states, 0);
    KLPLAN_CHECK(client->ReadStream(method, request, [&](const v1::Distribution& chunk) {
      all.conservativeResize(states, all.cols() + 1);
      all.rightCols(1).setZero();
      for (int i = 0; i < chunk.names_size(); ++i) {
        all(std::stoi(chunk.names(i)), all.cols() - 1) = chunk.probabilities(i);
      }
      log_likelihood = chunk.log_likelihood();
    }));
    return all;
  }

  absl::StatusOr<Matrix> EstimateStates(const std::string& fields, int states) {
    return ReadDistributions(&AnalysisStub::Estimate, MakeRequest<v1::EstimateRequest>(fields),
                             states);
  }

  v1::Trajectory GetMostProbableTrajectory(const std::string& fields) {
    v1::Trajectory trajectory;
    ThrowIfError(
        client->ReadStream(&AnalysisStub::GetTrajectory, MakeRequest<v1::ForecastRequest>(fields),
                           [&](const v1::Trajectory& chunk) { trajectory.MergeFrom(chunk); }));
    return trajectory;
  }

  void UploadEmissions(const Matrix& emissions, const std::vector<int>& sequence) {
    std::string csv = FormatChainCsv(emissions, Vector::Zero(emissions.rows()));
    ThrowIfError(UploadFile("state,observation,probability,unused" + csv.substr(csv.find('\n')),
                            v1::UPLOAD_ROLE_OBSERVATIONS));
    ThrowIfError(UploadFile(fmt::format("observation\n{}\n", fmt::join(sequence, "\n")),
                            v1::UPLOAD_ROLE_OBSERVATIONS));
  }

  double log_likelihood = 0;
};

// Every path from state 1, with its weight prod exp(-q) p, until it ends or has `steps` steps.
void ForEachPath(const Matrix& passive, const Vector& costs, int steps, bool has_terminal_state,
                 const std::function<void(const std::vector<int>&, double)>& visit,
                 const std::vector<int>& path = {1}, double weight = 1) {
  const int x = path.back();
  if (std::ssize(path) == steps + 1 || (has_terminal_state && x == 0)) return visit(path, weight);
  for (int y = 0; y < passive.cols(); ++y) {
    if (passive(x, y) == 0) continue;
    std::vector<int> extended_path = path;
    extended_path.push_back(y);
    ForEachPath(passive, costs, steps, has_terminal_state, visit, extended_path,
                weight * std::exp(-costs[x]) * passive(x, y));
  }
}

std::vector<int> GetStates(const v1::Trajectory& trajectory) {
  std::vector<int> states;
  for (const std::string& name : trajectory.state_names()) states.push_back(std::stoi(name));
  return states;
}

TEST_F(EstimationTest, DistributionsAndTrajectoriesMatchEnumeration) {
  for (int trial = 0; trial < 6; ++trial) {
    const Matrix passive = MakeRandomChain(5, 2, random);
    const Vector costs = MakeRandomCosts(5, 0, 2, random);
    const Vector final_costs = MakeRandomCosts(5, 0, 3, random);
    CreateModel("chain: {}", FormatChainCsv(passive, costs));
    ThrowIfError(SolveTask(fmt::format(
        "finite_horizon: {{steps: 5}}\nfinal_costs: {{0: {}, 1: {}, 2: {}, 3: {}, 4: {}}}",
        final_costs[0], final_costs[1], final_costs[2], final_costs[3], final_costs[4])));
    Matrix marginals = Matrix::Zero(5, 6);
    std::map<std::vector<int>, double> weights;
    ForEachPath(passive, costs, 5, false, [&](const std::vector<int>& path, double weight) {
      weights[path] = weight *= std::exp(-final_costs[path.back()]);
      for (int t = 0; t <= 5; ++t) marginals(path[t], t) += weight;
    });
    const double total = marginals(1, 0);
    EXPECT_LT(ComputeMaxDifference(GetValueOrThrow(ReadDistributions(
                                       &AnalysisStub::ListDistributions,
                                       MakeRequest<v1::ForecastRequest>("start: {1: 1}"), 5)),
                                   marginals / total),
              1e-12);
    const auto expect_most_probable = [&](double sum) {
      const v1::Trajectory actual = GetMostProbableTrajectory("start: {1: 1}");
      const double best = std::ranges::max(weights | std::views::values);
      EXPECT_NEAR(weights.at(GetStates(actual)) / best, 1, 1e-12);  // Loops in another order tie.
      EXPECT_NEAR(actual.log_probability(), std::log(best / sum), 1e-10);
    };
    expect_most_probable(total);

    ThrowIfError(SolveTask("first_exit: {}\nterminal: [{states: [0]}]"));
    weights.clear();
    ForEachPath(passive, costs, 6, true, [&](const std::vector<int>& path, double weight) {
      if (path.back() == 0) weights[path] = weight;
    });
    expect_most_probable(std::exp(-GetValues()[1]));
  }
}

TEST_F(EstimationTest, MdpTrajectoryIncludesActions) {
  CreateModel("mdp: {}", ReadFileContents(KLPLAN_SOURCE_DIR "/examples/finite/mdp/forest.csv"));
  ThrowIfError(SolveTask("finite_horizon: {steps: 2}"));
  const v1::Trajectory actual = GetMostProbableTrajectory("start: {0: 1}");
  EXPECT_THAT(actual.state_names(), ElementsAre("0", "1", "0"));
  EXPECT_THAT(actual.action_names(), ElementsAre("wait", "cut"));
  EXPECT_NEAR(actual.log_probability(), std::log(0.9), 1e-14);
}

// The sequence is long enough that its probability underflows.
TEST_F(EstimationTest, FilteringAndSmoothingMatchForwardBackward) {
  constexpr int kStepCount = 1500;
  const Matrix passive = MakeRandomChain(4, 3, random);
  const Matrix emissions = MakeRandomChain(4, 3, random);
  const Vector prior{{0.5, 0.25, 0.25, 0}};
  std::vector<int> sequence;
  for (int t = 0, x = 0; t < kStepCount; ++t, x = SampleNextState(passive, x, random)) {
    sequence.push_back(SampleNextState(emissions, x, random));
  }
  CreateModel("chain: {}", FormatChainCsv(passive, MakeRandomCosts(4, 0, 5, random)));
  UploadEmissions(emissions, sequence);

  Matrix filtered(4, kStepCount);
  double expected_likelihood = 0;
  for (int t = 0; t < kStepCount; ++t) {
    const Vector predicted = t == 0 ? prior : Vector(passive.transpose() * filtered.col(t - 1));
    const Vector joint = predicted.cwiseProduct(emissions.col(sequence[t]));
    filtered.col(t) = joint / joint.sum();
    expected_likelihood += std::log(joint.sum());
  }
  Matrix smoothed = filtered;
  Vector backward_message = Vector::Ones(4);
  for (int t = kStepCount - 2; t >= 0; --t) {
    backward_message =
        (passive * backward_message.cwiseProduct(emissions.col(sequence[t + 1]))).normalized();
    smoothed.col(t) =
        filtered.col(t).cwiseProduct(backward_message) / filtered.col(t).dot(backward_message);
  }
  ASSERT_LT(expected_likelihood, -745);
  const std::string start = "start: {0: 0.5, 1: 0.25, 2: 0.25}\n";
  EXPECT_LT(ComputeMaxDifference(GetValueOrThrow(EstimateStates(start, 4)), smoothed), 1e-10);
  EXPECT_NEAR(log_likelihood, expected_likelihood, 1e-8);
  EXPECT_LT(
      ComputeMaxDifference(GetValueOrThrow(EstimateStates(start + "filter: true", 4)), filtered),
      1e-12);
  EXPECT_NEAR(log_likelihood, expected_likelihood, 1e-8);
  EXPECT_LT(ComputeMaxDifference(GetValueOrThrow(EstimateStates(
                                     fmt::format("{}observations: [{}]", start, sequence[0]), 4)),
                                 filtered.col(0)),
            1e-12);
}

// x' = 0.8 x + N(0, 0.25) and y = x + N(0, 0.49), from N(0, 1), on a grid.
TEST_F(EstimationTest, AGaussianChainMatchesTheKalmanSmoother) {
  constexpr int kPointCount = 81;
  const Vector grid = Vector::LinSpaced(kPointCount, -8, 8);
  const auto gaussians = [&](double factor, double variance) {
    Matrix rows(kPointCount, kPointCount);
    for (int i = 0; i < kPointCount; ++i) {
      rows.row(i) = (-(grid.array() - factor * grid[i]).square() / (2 * variance)).exp();
      rows.row(i) /= rows.row(i).sum();
    }
    return rows;
  };
  const std::vector<int> sequence = {43, 47, 41, 35, 33, 38, 46, 44};
  CreateModel("chain: {}", FormatChainCsv(gaussians(0.8, 0.25), Vector::Zero(kPointCount)));
  UploadEmissions(gaussians(1, 0.49), sequence);
  std::string start = "start:\n";
  const Vector prior = gaussians(0, 1).row(0);
  for (int i = 0; i < kPointCount; ++i) start += fmt::format("  {}: {}\n", i, prior[i]);

  Matrix moments(2, 8);  // Means and variances.
  const auto expect_moments = [&](const std::string& fields) {
    const Matrix actual = GetValueOrThrow(EstimateStates(start + fields, kPointCount));
    const Matrix means = grid.transpose() * actual;
    EXPECT_LT(ComputeMaxDifference(means, moments.row(0)), 1e-9);
    EXPECT_LT(ComputeMaxDifference(grid.cwiseAbs2().transpose() * actual - means.cwiseAbs2(),
                                   moments.row(1)),
              1e-9);
  };
  for (int t = 0; t < 8; ++t) {
    const double mean = t == 0 ? 0 : 0.8 * moments(0, t - 1);
    const double variance = t == 0 ? 1 : 0.64 * moments(1, t - 1) + 0.25;
    const double gain = variance / (variance + 0.49);
    moments.col(t) << mean + gain * (grid[sequence[t]] - mean), (1 - gain) * variance;
  }
  expect_moments("filter: true");
  for (int t = 6; t >= 0; --t) {
    const double predicted = 0.64 * moments(1, t) + 0.25;
    const double gain = 0.8 * moments(1, t) / predicted;
    moments(0, t) += gain * (moments(0, t + 1) - 0.8 * moments(0, t));
    moments(1, t) += gain * gain * (moments(1, t + 1) - predicted);
  }
  expect_moments("");
}

TEST_F(EstimationTest, ErrorsIdentifyInvalidObservations) {
  CreateModel("chain: {}", "state,next_state,probability\n0,1,1\n1,0,1\n");
  EXPECT_THAT(GetErrorMessage(EstimateStates("", 2)), HasSubstr("--role observations"));
  UploadEmissions(Matrix::Identity(2, 2), {0, 1, 1});
  EXPECT_THAT(GetErrorMessage(EstimateStates("", 2)), HasSubstr("Observation 3 is impossible"));
  EXPECT_THAT(GetErrorMessage(EstimateStates("observations: [0, x]", 2)),
              HasSubstr("\"x\", is not in"));
  EXPECT_THAT(GetErrorMessage(EstimateStates("start: {0: 0.6}", 2)), HasSubstr("sum to 0.6"));
}

}  // namespace
}  // namespace klplan::testing
