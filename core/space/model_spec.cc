// Checks a ModelSpec on its way into Spaces.
#include <algorithm>
#include <limits>
#include <numbers>
#include <set>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "core/expression/expression.h"
#include "core/space/delay.h"
#include "core/space/spaces.h"
#include "klplan/v1/model.pb.h"

namespace klplan {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kMaxNameLength = 64;

absl::Status CheckName(const std::string& name, std::set<std::string>& used_names) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (name.empty() || name.size() > kMaxNameLength || absl::ascii_isdigit(name[0]) ||
      !std::ranges::all_of(name, allowed)) {
    return MakeInvalidArgumentError(
        "a name is up to {} letters, digits and underscores, with no digit first. Use `column` "
        "for a CSV header that is spelled otherwise.",
        kMaxNameLength);
  }
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower == "time" || lower == "episode" || lower.starts_with("next_") ||
      Expression::IsReservedName(name)) {
    return MakeInvalidArgumentError(
        "this name is reserved. Choose another, and use `column` for the CSV header.");
  }
  if (!used_names.insert(name).second) return MakeInvalidArgumentError("this name is used twice.");
  return absl::OkStatus();
}

absl::Status CheckScale(bool given, double scale) {
  if (given && (!std::isfinite(scale) || scale == 0)) {
    return MakeInvalidArgumentError("scale is {}, but must be finite and not zero.", scale);
  }
  return absl::OkStatus();
}

// Reads the fields that states and actions share.
template <typename Spec, typename Axis>
absl::Status ReadShared(const Spec& spec, std::set<std::string>& used_names, Axis& axis) {
  KLPLAN_CHECK(CheckName(spec.name(), used_names));
  KLPLAN_CHECK(CheckScale(spec.has_scale(), spec.scale()));
  if (!std::isfinite(spec.max() - spec.min()))
    return MakeInvalidArgumentError("min and max must be finite.");
  axis.name = spec.name();
  axis.min = spec.has_min() ? spec.min() : -kInfinity;
  axis.max = spec.has_max() ? spec.max() : kInfinity;
  if (axis.min >= axis.max)
    return MakeInvalidArgumentError("min ({}) must be below max ({}).", axis.min, axis.max);
  return absl::OkStatus();
}

absl::Status ReadState(const v1::StateSpec& spec, std::set<std::string>& used_names,
                       StateAxis& axis) {
  KLPLAN_CHECK(ReadShared(spec, used_names, axis));
  axis.periodic = spec.periodic();
  axis.invariant = spec.invariant();
  if (spec.periodic() && spec.has_min() != spec.has_max()) {
    return MakeInvalidArgumentError("an angle needs both min and max, or neither.");
  }
  if (spec.periodic() && !spec.has_min()) {
    axis.min = -std::numbers::pi;
    axis.max = std::numbers::pi;
  }
  return absl::OkStatus();
}

absl::Status ReadRateOf(const v1::ModelSpec& model, int index, StateSpace& states) {
  const std::string& name = model.state(index).rate_of();
  if (name.empty()) return absl::OkStatus();
  const auto position = std::ranges::find(states.axes, name, &StateAxis::name);
  StateAxis& axis = states.axes[index];
  if (position == states.axes.end() || name == axis.name) {
    return MakeInvalidArgumentError(
        "rate_of names \"{}\", which is not another state. The states are {}.", name,
        fmt::join(states.GetNames(), ", "));
  }
  if (axis.periodic) return MakeInvalidArgumentError("a rate of change cannot be periodic.");
  axis.rate_of = static_cast<int>(position - states.axes.begin());
  return absl::OkStatus();
}

absl::Status ReadDrives(const v1::ActionSpec& spec, const StateSpace& states, ActionAxis& axis) {
  const std::vector<std::string> names = states.GetNames();
  for (const auto& [name, rate] : spec.drives()) {
    const auto state = std::ranges::find(names, name);
    if (state == names.end()) {
      return MakeInvalidArgumentError(
          "drives names \"{}\", which is not a state. The states are {}.", name,
          fmt::join(names, ", "));
    }
    KLPLAN_CHECK(AnnotateStatus("drives", Expression::Parse(rate, names).status()));
    axis.drives[static_cast<int>(state - names.begin())] = rate;
  }
  return absl::OkStatus();
}

absl::Status ReadAction(const v1::ActionSpec& spec, const StateSpace& states,
                        std::set<std::string>& used_names, ActionAxis& axis) {
  KLPLAN_CHECK(ReadShared(spec, used_names, axis));
  KLPLAN_CHECK(ReadDrives(spec, states, axis));
  if (!spec.values().empty()) {
    if (spec.has_min() || spec.has_max())
      return MakeInvalidArgumentError("give values, or min and max, not both.");
    if (!AsVector(spec.values()).allFinite())
      return MakeInvalidArgumentError("values must be finite.");
    const std::set<double> distinct(spec.values().begin(), spec.values().end());
    if (distinct.size() < 2)
      return MakeInvalidArgumentError("values needs at least two different numbers.");
    axis.values.assign(distinct.begin(), distinct.end());
    axis.min = axis.values.front();
    axis.max = axis.values.back();
  } else if (axis.drives.empty() && !(spec.has_min() && spec.has_max())) {
    return MakeInvalidArgumentError(
        "give min and max, or values. Only an action with drives may be unbounded.");
  }
  // A finite set such as {-1, 1} may still name 0, for switching off, as its safe action.
  if (spec.has_safe() && !(spec.safe() >= axis.min && spec.safe() <= axis.max)) {
    return MakeInvalidArgumentError("safe ({}) must lie between {} and {}.", spec.safe(), axis.min,
                                    axis.max);
  }
  axis.safe = spec.has_safe() ? spec.safe() : axis.Project(0);
  return absl::OkStatus();
}

absl::Status CheckSizes(const v1::ModelSpec& spec) {
  if (!std::isfinite(spec.dt()) || spec.dt() <= 0) {
    return MakeInvalidArgumentError("dt is {}. Give the control period in seconds, above zero.",
                                    spec.dt());
  }
  if (!std::isfinite(spec.delay()) || spec.delay() < 0 ||
      spec.delay() > kMaxDelaySteps * spec.dt()) {
    return MakeInvalidArgumentError("delay is {}. Give it in seconds, from 0 to {} times dt.",
                                    spec.delay(), kMaxDelaySteps);
  }
  if (spec.state().empty() || spec.state_size() > kMaxStates) {
    return MakeInvalidArgumentError(
        "state has {} entries. A model has 1 to {}; planning takes memory that grows "
        "exponentially with their number.",
        spec.state_size(), kMaxStates);
  }
  if (spec.action().empty() || spec.action_size() > kMaxActions) {
    return MakeInvalidArgumentError("action has {} entries. A model has 1 to {}.",
                                    spec.action_size(), kMaxActions);
  }
  return AnnotateStatus("time", CheckScale(spec.time().has_scale(), spec.time().scale()));
}

}  // namespace

absl::StatusOr<Spaces> Spaces::Create(const v1::ModelSpec& spec) {
  KLPLAN_CHECK(CheckSizes(spec));
  Spaces spaces;
  spaces.dt = spec.dt();
  spaces.delay = spec.delay();
  std::set<std::string> used_names;
  for (const v1::StateSpec& state : spec.state()) {
    KLPLAN_CHECK(AnnotateStatus(fmt::format("state \"{}\"", state.name()),
                                ReadState(state, used_names, spaces.state.axes.emplace_back())));
  }
  for (int i = 0; i < spec.state_size(); ++i) {
    KLPLAN_CHECK(AnnotateStatus(fmt::format("state \"{}\"", spec.state(i).name()),
                                ReadRateOf(spec, i, spaces.state)));
  }
  size_t combinations = 1;
  for (const v1::ActionSpec& action : spec.action()) {
    ActionAxis& axis = spaces.action.axes.emplace_back();
    KLPLAN_CHECK(AnnotateStatus(fmt::format("action \"{}\"", action.name()),
                                ReadAction(action, spaces.state, used_names, axis)));
    combinations *= axis.GetMinLevelCount();
    if (combinations > kMaxActionCombinations) {
      return MakeInvalidArgumentError(
          "The actions make more than {} combinations, counting a continuous one as 3. Use min and "
          "max in place of many values.",
          kMaxActionCombinations);
    }
  }
  KLPLAN_TRY(spaces.kernel,
             KernelOptions::Create(spec.kernel(), spec.state_size() + spec.action_size()));
  return spaces;
}

}  // namespace klplan
