// Problems and checks that many tests share.
#pragma once

#include <numbers>
#include <string>

#include <gmock/gmock.h>

#include "client/files/yaml.h"
#include "core/methods/solve_task.h"
#include "core/systems/library.h"

namespace klplan::testing {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

inline constexpr double kPi = std::numbers::pi;
inline constexpr double kMaxMemoryBytes = 2e9;

inline constexpr const char* kPendulumModel = R"(
dt: 0.02
state: [{name: theta, periodic: true}, {name: omega, min: -9, max: 9}]
action: [{name: torque, min: -3.5, max: 3.5}]
)";
inline constexpr const char* kCartPoleModel = R"(
dt: 0.05
state:
  - {name: x, min: -2.5, max: 2.5, invariant: true}
  - {name: theta, periodic: true}
  - {name: v, min: -6, max: 6}
  - {name: omega, min: -12, max: 12}
action: [{name: force, min: -10, max: 10}]
)";
inline constexpr const char* kSwingUpTask = R"(
cost: "10*(1 + cos(theta)) + 0.1*omega^2 + 0.1*torque^2"
discounted: {rate: 0.2}
)";

// Throws std::runtime_error on an error, which fails the test.
inline void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
void ThrowIfError(const absl::StatusOr<T>& result) {
  ThrowIfError(result.status());
}

template <typename T>
T GetValueOrThrow(absl::StatusOr<T> result) {
  ThrowIfError(result.status());
  return *std::move(result);
}

// The error's message, or "no error".
inline std::string GetErrorMessage(const absl::Status& status) {
  return status.ok() ? "no error" : GetStatusMessage(status);
}

template <typename T>
std::string GetErrorMessage(const absl::StatusOr<T>& result) {
  return GetErrorMessage(result.status());
}

template <typename Message>
Message FromYaml(const std::string& text) {
  Message message;
  ThrowIfError(ParseYaml(text, message));
  return message;
}

BoundedVector MakeVector(std::initializer_list<double> numbers);
Plant MakePlant(const std::string& name, double sigma = 0);

// A model, and data for it.
struct ModelFixture {
  explicit ModelFixture(const std::string& model_yaml);

  // Random transitions, which are passive if the first action has drives.
  ModelFixture& AddSamples(const Plant& plant, int count, int run_length = 1);
  absl::StatusOr<FittedModel> TryFit() const;
  FittedModel FitModel() const { return GetValueOrThrow(TryFit()); }
  absl::StatusOr<SolveResult> TrySolve(const std::string& task_yaml) const;
  // Also requires that the policy may be served.
  SolveResult Solve(const std::string& task_yaml) const;

  v1::ModelSpec model;
  Spaces spaces;
  Transitions transitions;
};

// The policy in closed loop on the true plant.
struct ClosedLoopResult {
  ClosedLoopResult(const Policy& policy, const Plant& plant, BoundedVector start, double seconds,
                   uint64_t seed = 1);

  std::vector<BoundedVector> states;  // With wrapped angles. The last is where it ended.
  std::vector<ControlOutput> control_outputs;
  double cost = 0;
  double elapsed_seconds = 0;
};

}  // namespace klplan::testing
