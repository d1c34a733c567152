#include "core/space/spaces.h"

#include <algorithm>

#include <fmt/format.h>

namespace klplan {
namespace {

template <typename Axis>
std::vector<std::string> GetAxisNames(const std::vector<Axis>& axes) {
  std::vector<std::string> names;
  names.reserve(axes.size());
  for (const Axis& axis : axes) names.push_back(axis.name);
  return names;
}

template <typename Axis>
absl::StatusOr<BoundedVector> ReadPoint(const char* kind, const std::vector<Axis>& axes,
                                        ConstDoubleSpan coordinates) {
  if (coordinates.size() != axes.size()) {
    return MakeInvalidArgumentError("The {} needs {} numbers ({}), but {} were given.", kind,
                                    axes.size(), fmt::join(GetAxisNames(axes), ", "),
                                    coordinates.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!std::isfinite(coordinates[i])) {
      return MakeInvalidArgumentError("The {}'s \"{}\" is {}. Give a finite number.", kind,
                                      axes[i].name, coordinates[i]);
    }
  }
  return BoundedVector(AsVector(coordinates));
}

}  // namespace

std::vector<std::string> StateSpace::GetNames() const { return GetAxisNames(axes); }

BoundedVector StateSpace::GetWidths() const {
  BoundedVector widths(size());
  for (int i = 0; i < size(); ++i) widths[i] = axes[i].width();
  return widths;
}

BoundedVector StateSpace::MapFromUnitCube(const BoundedVector& unit_coordinates) const {
  BoundedVector state(size());
  for (int i = 0; i < size(); ++i) state[i] = axes[i].min + unit_coordinates[i] * axes[i].width();
  return state;
}

void StateSpace::ForEachOnGrid(const BoundedVector& counts,
                               const std::function<bool(const BoundedVector&)>& visit) const {
  BoundedVector indices = BoundedVector::Zero(size());
  BoundedVector unit_coordinates(size());
  for (int carry_axis = 0; carry_axis >= 0;) {
    for (int i = 0; i < size(); ++i)
      unit_coordinates[i] =
          counts[i] == 1 ? 0.5 : indices[i] / (axes[i].periodic ? counts[i] : counts[i] - 1);
    if (!visit(MapFromUnitCube(unit_coordinates))) return;
    for (carry_axis = size() - 1; carry_axis >= 0 && ++indices[carry_axis] == counts[carry_axis];
         --carry_axis)
      indices[carry_axis] = 0;
  }
}

BoundedVector StateSpace::ComputeDifference(const BoundedVector& from,
                                            const BoundedVector& to) const {
  BoundedVector step(size());
  for (int i = 0; i < size(); ++i) step[i] = axes[i].ComputeDifference(from[i], to[i]);
  return step;
}

bool StateSpace::Contains(const BoundedVector& state) const {
  for (int i = 0; i < size(); ++i) {
    if (!axes[i].periodic && (state[i] < axes[i].min || state[i] > axes[i].max)) return false;
  }
  return true;
}

std::string StateSpace::Describe(const BoundedVector& state) const {
  std::string text;
  for (int i = 0; i < size(); ++i) {
    text += fmt::format("{}{} = {:.6g}", i > 0 ? ", " : "", axes[i].name, state[i]);
  }
  return text;
}

absl::StatusOr<BoundedVector> StateSpace::Read(ConstDoubleSpan coordinates) const {
  return ReadPoint("state", axes, coordinates);
}

double ActionAxis::Project(double value) const {
  if (continuous()) return std::clamp(value, min, max);
  return std::ranges::min(values, {}, [&](double allowed) { return std::abs(allowed - value); });
}

std::vector<std::string> ActionSpace::GetNames() const { return GetAxisNames(axes); }

BoundedVector ActionSpace::GetSafeAction() const {
  BoundedVector action(size());
  for (int i = 0; i < size(); ++i) action[i] = axes[i].safe;
  return action;
}

BoundedVector ActionSpace::Project(BoundedVector action) const {
  for (int i = 0; i < size(); ++i) action[i] = axes[i].Project(action[i]);
  return action;
}

absl::StatusOr<BoundedVector> ActionSpace::Read(ConstDoubleSpan coordinates) const {
  return ReadPoint("action", axes, coordinates);
}

}  // namespace klplan
