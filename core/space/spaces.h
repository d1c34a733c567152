// A model's state and action spaces, including angle wrapping.
#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/base/algebra.h"
#include "core/base/status.h"
#include "core/base/wrap.h"

namespace klplan {

namespace v1 {
class KernelSpec;
class ModelSpec;
}  // namespace v1

struct StateAxis {
  std::string name;
  double min = 0;  // The ends are infinite until the data has filled them in.
  double max = 0;
  bool periodic = false;
  bool invariant = false;
  int rate_of = -1;  // The state whose rate of change this is, if the model says so.

  double width() const { return max - min; }
  double Wrap(double value) const { return periodic ? WrapInto(value, min, width()) : value; }
  // Takes along the shortest arc on angles.
  double ComputeDifference(double from, double to) const {
    return periodic ? WrapInto(to - from, -width() / 2, width()) : to - from;
  }
};

struct StateSpace {
  std::vector<StateAxis> axes;

  int size() const { return static_cast<int>(axes.size()); }
  std::vector<std::string> GetNames() const;
  BoundedVector GetWidths() const;
  // Maps the unit cube onto the ranges.
  BoundedVector MapFromUnitCube(const BoundedVector& unit_coordinates) const;
  // Visits an even grid with `counts` points along the ranges, the last state varying fastest,
  // until `visit` returns false. A single point lies in the middle.
  void ForEachOnGrid(const BoundedVector& counts,
                     const std::function<bool(const BoundedVector&)>& visit) const;
  BoundedVector ComputeDifference(const BoundedVector& from, const BoundedVector& to) const;
  bool Contains(const BoundedVector& state) const;
  // "theta = 1, omega = 2", for messages.
  std::string Describe(const BoundedVector& state) const;
  // Rejects a wrong count or a number that is not finite.
  absl::StatusOr<BoundedVector> Read(ConstDoubleSpan coordinates) const;

  void Wrap(BoundedVector& state) const {
    for (int i = 0; i < size(); ++i) state[i] = axes[i].Wrap(state[i]);
  }

  // Wraps angles, and clamps other states to within `margin` widths of their ranges.
  void WrapAndClamp(BoundedVector& state, double margin = 0) const {
    for (int i = 0; i < size(); ++i) {
      const StateAxis& axis = axes[i];
      const double margin_width = margin * axis.width();
      state[i] = axis.periodic
                     ? axis.Wrap(state[i])
                     : std::clamp(state[i], axis.min - margin_width, axis.max + margin_width);
    }
  }
};

struct ActionAxis {
  std::string name;
  double min = 0;  // Infinite where the action is unbounded.
  double max = 0;
  std::vector<double> values;  // Ascending. Empty for a continuous action.
  double safe = 0;
  std::map<int, std::string> drives;  // By state. Empty where the effect is learned.

  bool continuous() const { return values.empty(); }
  // The fewest values at which a search must try this action.
  int GetMinLevelCount() const { return continuous() ? 3 : static_cast<int>(values.size()); }
  // The allowed value nearest to `value`.
  double Project(double value) const;
};

struct ActionSpace {
  std::vector<ActionAxis> axes;

  int size() const { return static_cast<int>(axes.size()); }
  std::vector<std::string> GetNames() const;
  BoundedVector GetSafeAction() const;
  // The allowed action nearest to `action`.
  BoundedVector Project(BoundedVector action) const;
  // Rejects a wrong count or a number that is not finite.
  absl::StatusOr<BoundedVector> Read(ConstDoubleSpan coordinates) const;
};

// The kernel options that the user set. See KernelSpec in embedding.proto.
struct KernelOptions {
  enum class Kind : uint8_t { kPeriodic, kGaussian, kMatern, kWavelet };

  // `inputs` counts the states and the actions.
  static absl::StatusOr<KernelOptions> Create(const v1::KernelSpec& spec, int inputs);

  Kind kind = Kind::kPeriodic;
  std::vector<double> widths;  // For each state and then each action, or none.
  double regulariser = 0;      // Zero for none.
};

struct Spaces {
  // Rejects a spec that breaks a rule of model.proto, naming the field.
  static absl::StatusOr<Spaces> Create(const v1::ModelSpec& spec);

  // The number of commands that have not yet reached the actuator at each query.
  int CountPendingActions() const { return static_cast<int>(std::ceil(delay / dt - 1e-9)); }

  double dt = 0;
  double delay = 0;
  StateSpace state;
  ActionSpace action;
  KernelOptions kernel;
};

}  // namespace klplan
