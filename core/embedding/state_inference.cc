#include "core/embedding/state_inference.h"

#include <random>

#include <Eigen/Cholesky>

#include "core/base/statistics.h"

namespace klplan {
namespace {

constexpr Index kParticleCount = 2000;
constexpr int kPriorSampleCount = 100'000;
constexpr int kMaxTemperingStepCount = 300;
constexpr int kMetropolisStepsPerTempering = 4;
constexpr double kMinModelError = 1e-3;  // Of a typical increment.

struct Particle {
  BoundedVector state;
  double log_prior = 0;
  double log_likelihood = 0;
  double distance = 0;  // Squared, in standard deviations.
};

class TemperedSmcSampler {
 public:
  TemperedSmcSampler(const Spaces& spaces, const FittedModel& fitted_model,
                     const BoundedVector& observed_state, const BoundedVector& action,
                     Expression& prior)
      : space_(spaces.state),
        fitted_model_(fitted_model),
        observed_state_(observed_state),
        action_(action),
        prior_(prior),
        predictor_(spaces, fitted_model.dynamics),
        model_error_(observed_state.size()) {
    for (int i = 0; i < space_.size(); ++i) {
      const v1::StateFit& fit = fitted_model.report.states(i);
      model_error_[i] = std::max(std::pow(fit.held_out_error(), 2) - std::pow(fit.noise(), 2),
                                 std::pow(kMinModelError * fitted_model.scales[i], 2));
    }
  }

  absl::Status SampleFromPrior() {
    Vector densities(kPriorSampleCount);
    const auto probe = [&](Index i) {
      return space_.MapFromUnitCube(GetLowDiscrepancyPoint(static_cast<int>(i), space_.size()));
    };
    for (Index i = 0; i < densities.size(); ++i) {
      densities[i] = prior_.Evaluate(probe(i));
      if (!(densities[i] >= 0 && std::isfinite(densities[i]))) {
        return MakeInvalidArgumentError(
            "The prior is {} at {}, but must be finite and not negative.", densities[i],
            space_.Describe(probe(i)));
      }
    }
    if (densities.maxCoeff() == 0)
      return MakeInvalidArgumentError(
          "The prior is zero all over the ranges, or too narrow to be found.");
    for (const Index i : ResampleSystematically(densities / densities.maxCoeff()))
      particles_.push_back(EvaluateParticle(probe(i)));
    best_ = particles_.front();
    return absl::OkStatus();
  }

  // Increases the likelihood exponent as far as leaves an effective sample size of half the
  // particles. Returns whether the exponent is still below 1.
  bool Advance() {
    Vector logs(kParticleCount);
    for (Index i = 0; i < kParticleCount; ++i) logs[i] = particles_[i].log_likelihood;
    logs.array() -= logs.maxCoeff();
    const auto weights = [&](double exponent_step) -> Vector {
      return (exponent_step * logs).array().exp();
    };
    const auto has_sufficient_ess = [](const Vector& w) {
      return 2 * w.sum() * w.sum() >= kParticleCount * w.squaredNorm();
    };
    double exponent_step = 1 - likelihood_exponent_;
    const bool last = has_sufficient_ess(weights(exponent_step));
    while (exponent_step > 1e-300 && !has_sufficient_ess(weights(exponent_step)))
      exponent_step /= 1.3;
    likelihood_exponent_ = last ? 1 : likelihood_exponent_ + exponent_step;
    std::vector<Particle> resampled;
    for (const Index i : ResampleSystematically(weights(exponent_step)))
      resampled.push_back(particles_[i]);
    particles_ = std::move(resampled);
    for (int move = 0; move < (last ? 3 : 1) * kMetropolisStepsPerTempering; ++move)
      ApplyMetropolisStep();
    return !last;
  }

  Posterior GetPosterior() const {
    Posterior posterior{Matrix(space_.size(), kParticleCount), best_.state,
                        std::sqrt(best_.distance)};
    for (Index i = 0; i < kParticleCount; ++i) posterior.samples.col(i) = particles_[i].state;
    return posterior;
  }

 private:
  Particle EvaluateParticle(const BoundedVector& state) {
    Matrix covariance = fitted_model_.dynamics.ComputeNoiseCovariance(state);
    covariance.diagonal() += model_error_;
    const Eigen::LLT<Eigen::Ref<Matrix>> factor(covariance);
    const BoundedVector difference = space_.ComputeDifference(
        state + predictor_.PredictIncrement(state, action_), observed_state_);
    const double distance = std::fmin(factor.matrixL().solve(difference).squaredNorm(), 1e200);
    return {state, std::log(prior_.Evaluate(state)),
            -distance / 2 - covariance.diagonal().array().log().sum(), distance};
  }

  // Systematic resampling.
  std::vector<Index> ResampleSystematically(const Vector& weights) {
    const double step = weights.sum() / kParticleCount;
    double threshold = step * uniform_(random_);
    std::vector<Index> indices;
    for (Index i = 0; std::ssize(indices) < kParticleCount; i = (i + 1) % weights.size()) {
      threshold -= weights[i];
      while (threshold < 0 && std::ssize(indices) < kParticleCount) {
        indices.push_back(i);
        threshold += step;
      }
    }
    return indices;
  }

  // Differential-evolution Metropolis: proposals follow differences between other particles.
  void ApplyMetropolisStep() {
    const auto sample_state = [&]() -> const BoundedVector& {
      return particles_[random_() % kParticleCount].state;
    };
    for (Particle& particle : particles_) {
      const BoundedVector& from = sample_state();
      const BoundedVector difference = space_.ComputeDifference(from, sample_state());
      BoundedVector state =
          particle.state + std::exp(-4 * std::pow(uniform_(random_), 2)) * difference;
      space_.Wrap(state);
      if (!space_.Contains(state)) continue;
      const Particle proposal = EvaluateParticle(state);
      if (proposal.log_prior + proposal.log_likelihood > best_.log_prior + best_.log_likelihood)
        best_ = proposal;
      const double log_acceptance_ratio =
          proposal.log_prior - particle.log_prior +
          likelihood_exponent_ * (proposal.log_likelihood - particle.log_likelihood);
      if (std::log(uniform_(random_)) < log_acceptance_ratio) particle = proposal;
    }
  }

  const StateSpace& space_;
  const FittedModel& fitted_model_;
  const BoundedVector& observed_state_;
  const BoundedVector& action_;
  Expression& prior_;
  Predictor predictor_;
  Vector model_error_;  // Its variance, which widens the likelihood.
  std::mt19937_64 random_{kParticleCount};
  std::uniform_real_distribution<double> uniform_;
  std::vector<Particle> particles_;
  Particle best_;
  double likelihood_exponent_ = 0;
};

}  // namespace

absl::StatusOr<Posterior> SamplePreviousStatePosterior(
    const Spaces& spaces, const FittedModel& fitted_model, const BoundedVector& observed_state,
    const BoundedVector& action, Expression& prior, const Progress& progress) {
  TemperedSmcSampler sampler(spaces, fitted_model, observed_state, action, prior);
  KLPLAN_CHECK(sampler.SampleFromPrior());
  for (int round = 0; sampler.Advance(); ++round) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    if (round == kMaxTemperingStepCount)
      return MakeInvalidArgumentError("No state in the ranges leads anywhere near {}.",
                                      spaces.state.Describe(observed_state));
  }
  return sampler.GetPosterior();
}

}  // namespace klplan
