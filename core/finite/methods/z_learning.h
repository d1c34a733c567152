#pragma once

#include "core/finite/methods/exact.h"

namespace klplan::finite {

// Learns from below, by z(x) <- (1 - rate) z(x) + rate weight exp(-cost) z(x')^discount, kept in
// logs, taking each transition once, in order. More experience therefore continues the same run.
//
// The weight is 1 for passive experience, and else the passive probability over the behaviour's.
// `dynamics` gives only those probabilities. If it is null, the policy reweights the experience's
// own frequencies.
absl::StatusOr<SolveResult> RunZLearning(const Model* dynamics, Rows experience,
                                         const v1::TaskSpec& task, const SolveContext& context);

}  // namespace klplan::finite
