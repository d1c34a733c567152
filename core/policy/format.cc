#include "core/policy/format.h"

#include "core/policy/value_function_format.h"

namespace klplan {
namespace {

constexpr uint32_t kMaxHoldSteps = 1'000'000;  // In steps.
constexpr uint32_t kMaxNewtonIterationCount = 16;
constexpr int kMaxNestedPolicyCount = 64;

stored::v1::Regulator RegulatorToProto(const Regulator& regulator) {
  stored::v1::Regulator record;
  *record.mutable_state() = ToProto(regulator.state);
  *record.mutable_action() = ToProto(regulator.action);
  *record.mutable_gain() = ToProto(regulator.gain);
  *record.mutable_curvature() = ToProto(regulator.value_hessian);
  *record.mutable_slope() = ToProto(regulator.value_gradient);
  record.set_value(regulator.value);
  record.set_level(regulator.region_level);
  return record;
}

Regulator ReadRegulator(const stored::v1::Regulator& record, const Spaces& spaces,
                        RecordReader& reader) {
  const Index states = spaces.state.size();
  const Index actions = spaces.action.size();
  reader.Require(std::isfinite(record.value() + record.level()), "the regulator");
  return {reader.ReadVector(record.state(), states),
          reader.ReadVector(record.action(), actions),
          reader.Read(record.gain(), actions, states),
          reader.Read(record.curvature(), states, states),
          reader.ReadVector(record.slope(), states),
          record.value(),
          record.level()};
}

ActionGrid ReadActionGrid(const stored::v1::Policy& record, const ActionSpace& space,
                          RecordReader& reader) {
  if (!reader.Require(record.anchors_size() == space.size(), "the anchors")) return {};
  std::vector<Vector> levels;
  double combinations = 1;
  for (int i = 0; i < space.size(); ++i) {
    const ActionAxis& axis = space.axes[i];
    const Vector& level = levels.emplace_back(reader.ReadVector(record.anchors(i)));
    combinations *= static_cast<double>(level.size());
    reader.Require(
        level.size() >= axis.GetMinLevelCount() && combinations <= kMaxActionCombinations &&
            std::isfinite(level.maxCoeff() - level.minCoeff()) &&
            std::ranges::adjacent_find(level, std::greater_equal<>()) == level.end() &&
            std::ranges::all_of(level, [&](double value) { return axis.Project(value) == value; }),
        "the anchors");
  }
  return reader.status().ok() ? ActionGrid(space, std::move(levels)) : ActionGrid();
}

// An angle stays periodic only where the domain covers its whole turn.
StateSpace ReadDomain(const stored::v1::Matrix& record, StateSpace space, RecordReader& reader) {
  if (record.entries().empty()) return space;
  const Matrix bounds = reader.Read(record, space.size(), 2);
  for (int i = 0; i < space.size() && reader.status().ok(); ++i) {
    StateAxis& axis = space.axes[i];
    axis.periodic = axis.periodic && bounds(i, 0) == axis.min && bounds(i, 1) == axis.max;
    axis.min = bounds(i, 0);
    axis.max = bounds(i, 1);
    reader.Require(axis.width() > 0 && std::isfinite(axis.width()), "the domain");
  }
  return space;
}

// The fields that nested policies inherit.
absl::StatusOr<Problem> ReadSharedProblem(const stored::v1::Policy& record) {
  Problem problem;
  problem.model = record.model();
  KLPLAN_TRY(problem.spaces, Spaces::Create(record.model()));
  const Spaces& spaces = problem.spaces;
  KLPLAN_TRY(problem.task, Task::Create(record.task(), spaces));
  RecordReader reader;
  reader.Require(spaces.state.GetWidths().allFinite(), "the ranges");
  problem.dynamics = reader.Read(record.dynamics(), spaces.state.size(), spaces.action.size());
  const Index kl_action_count = record.task().kl_control_cost() ? spaces.action.size() : 0;
  problem.kl_precision = reader.Read(record.kl_precision(), kl_action_count, kl_action_count);
  KLPLAN_CHECK(reader.status());
  return problem;
}

absl::StatusOr<std::shared_ptr<Problem>> ReadProblem(const stored::v1::Policy& record,
                                                     const Problem& shared) {
  auto problem = std::make_shared<Problem>(shared);
  const Spaces& spaces = problem->spaces;
  RecordReader reader;
  problem->domain = ReadDomain(record.domain(), spaces.state, reader);
  problem->actions = ReadActionGrid(record, spaces.action, reader);
  KLPLAN_CHECK(reader.status());
  if (!record.doubt().entries().empty()) {
    Matrix values = reader.Read(record.doubt(), RecordReader::kAny, problem->actions.size());
    problem->uncertainty = {reader.Read(problem->domain, record.doubt_cells(), 1, values.rows()),
                            std::move(values)};
  }
  problem->penalty_weights = {record.time_price(), record.doubt_price(), record.forbidden_price(),
                              record.outside_price()};
  reader.Require(
      std::isfinite(record.time_price() + record.doubt_price() + record.forbidden_price() +
                    record.outside_price() + record.value_lower_bound()),
      "the prices");
  if (!record.margin_deviations().entries().empty()) {
    const Vector deviations = reader.ReadVector(record.margin_deviations(), spaces.state.size());
    if (reader.Require((deviations.array() >= 0).all(), "the margins") && reader.status().ok())
      problem->margin_deviations = deviations;
  }
  if (record.has_value_lower_bound()) problem->value_lower_bound = record.value_lower_bound();
  KLPLAN_CHECK(reader.status());
  return problem;
}

// Without the nested policies.
absl::StatusOr<Policy> ReadOwnFields(const stored::v1::Policy& record, const Problem& shared) {
  Policy policy;
  KLPLAN_TRY(policy.problem, ReadProblem(record, shared));
  const Problem& problem = *policy.problem;
  RecordReader reader;
  policy.value_function =
      ReadValueFunction(record.field(), problem.domain, problem.task.horizon, reader);
  policy.look_ahead = {static_cast<int>(record.hold_steps()), static_cast<int>(record.depth()),
                       static_cast<int>(record.newton_iteration_count())};
  reader.Require(record.hold_steps() >= 1 && record.hold_steps() <= kMaxHoldSteps &&
                     policy.look_ahead.depth >= 1 &&
                     policy.look_ahead.depth <= LookAhead::GetMaxDepth(problem.actions) &&
                     record.newton_iteration_count() <= kMaxNewtonIterationCount,
                 "the look-ahead");
  reader.Require(
      record.local_policies_size() + record.outer_policies_size() <= kMaxNestedPolicyCount,
      "the nested policies");
  if (record.has_regulator())
    policy.regulator = ReadRegulator(record.regulator(), problem.spaces, reader);
  policy.handover_value = record.handover_value();
  KLPLAN_CHECK(reader.status());
  return policy;
}

void WriteOwnFields(const Policy& policy, stored::v1::Policy& record) {
  const Problem& problem = *policy.problem;
  const StateBox domain = StateBox::CreateFromRanges(problem.domain);
  Matrix bounds(domain.min.size(), 2);
  bounds << domain.min, domain.max;
  *record.mutable_domain() = ToProto(bounds);
  for (const Vector& level : problem.actions.levels()) *record.add_anchors() = ToProto(level);
  for (const int cells : problem.uncertainty.lattice.cells()) record.add_doubt_cells(cells);
  *record.mutable_doubt() = ToProto(problem.uncertainty.values);
  record.set_time_price(problem.penalty_weights.time);
  record.set_doubt_price(problem.penalty_weights.uncertainty);
  record.set_forbidden_price(problem.penalty_weights.forbidden);
  record.set_outside_price(problem.penalty_weights.outside);
  *record.mutable_margin_deviations() = ToProto(problem.margin_deviations);
  if (std::isfinite(problem.value_lower_bound))
    record.set_value_lower_bound(problem.value_lower_bound);
  *record.mutable_field() = ToProto(*policy.value_function);
  record.set_hold_steps(policy.look_ahead.hold_steps);
  record.set_depth(policy.look_ahead.depth);
  record.set_newton_iteration_count(policy.look_ahead.newton_iteration_count);
  if (policy.regulator) *record.mutable_regulator() = RegulatorToProto(*policy.regulator);
  record.set_handover_value(policy.handover_value);
}

}  // namespace

stored::v1::Policy ToProto(const Policy& policy) {
  const Problem& problem = *policy.problem;
  stored::v1::Policy record;
  *record.mutable_model() = problem.model;
  *record.mutable_task() = problem.task.spec;
  *record.mutable_dynamics() = ToProto(problem.dynamics);
  *record.mutable_kl_precision() = ToProto(problem.kl_precision);
  WriteOwnFields(policy, record);
  for (const Policy& local : policy.local_policies)
    WriteOwnFields(local, *record.add_local_policies());
  for (const Policy& outer : policy.outer_policies)
    WriteOwnFields(outer, *record.add_outer_policies());
  return record;
}

absl::StatusOr<Policy> FromProto(const stored::v1::Policy& record) {
  KLPLAN_TRY(const Problem shared, ReadSharedProblem(record));
  KLPLAN_TRY(Policy policy, ReadOwnFields(record, shared));
  for (const stored::v1::Policy& local : record.local_policies()) {
    KLPLAN_TRY(policy.local_policies.emplace_back(), ReadOwnFields(local, shared));
  }
  for (const stored::v1::Policy& outer : record.outer_policies()) {
    KLPLAN_TRY(policy.outer_policies.emplace_back(), ReadOwnFields(outer, shared));
  }
  return policy;
}

}  // namespace klplan
