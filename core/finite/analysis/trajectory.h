#pragma once

#include "core/finite/analysis/distributions.h"

namespace klplan::finite {

// Sends the most probable trajectory under `policy` in chunks, while `send` returns true. A step
// costs -log u(x' | x), which on a chain sums to the deterministic problem's q - log p, minus the
// initial cost-to-go. The trajectory ends early at a terminal state.
absl::Status SendTrajectory(const v1::ForecastRequest& request, const Policy& policy,
                            const std::function<bool(const v1::Trajectory&)>& send,
                            const SolveContext& context);

}  // namespace klplan::finite
