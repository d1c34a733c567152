// The state's distribution over time: under a policy, or given observations.
#pragma once

#include <functional>

#include "core/finite/methods/exact.h"
#include "klplan/v1/analysis_service.pb.h"

namespace klplan::finite {

// Returns false to cancel the stream.
using DistributionSink = std::function<bool(const v1::Distribution&)>;

// The initial distribution, initial step and length of a forecast.
struct ForecastOptions {
  static absl::StatusOr<ForecastOptions> Read(const v1::ForecastRequest& request,
                                              const Policy& policy);

  Vector start;  // Probabilities.
  Id step = 0;
  std::optional<Id> steps;  // If absent, continues until termination.
};

// Terminal states are absorbing. Without `steps`, stops when the non-terminal probability is below
// 1e-9.
absl::Status ListDistributions(const v1::ForecastRequest& request, const Policy& policy,
                               const DistributionSink& send, const Progress& progress);

// Smoothing is control: with the state cost q_t = -log p(y_t | x), the optimal policy's state
// distribution from the prior times z_0 is the posterior. Filtering is the same problem's forward
// pass. `observations` are the rows of that role.
absl::Status EstimateStates(const v1::EstimateRequest& request, const Model& chain,
                            Rows observations, const DistributionSink& send,
                            const SolveContext& context);

}  // namespace klplan::finite
