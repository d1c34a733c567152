#include "core/finite/problem/format.h"

namespace klplan::finite {
namespace {

using google::protobuf::RepeatedField;

template <typename List, typename Number>
void WriteField(const List& list, RepeatedField<Number>* field) {
  field->Add(list.data(), list.data() + list.size());
}

template <typename Number>
std::vector<Number> ReadVector(const RepeatedField<Number>& field) {
  return {field.begin(), field.end()};
}

Matrix ReadMatrix(const RepeatedField<double>& field, Index columns) {
  return AsVector(field).reshaped(columns > 0 ? field.size() / columns : 0, columns);
}

void WriteField(const Names& names, stored::v1::Names* record) {
  record->set_letters(names.GetCharacters());
  WriteField(names.GetEndOffsets(), record->mutable_ends());
}

std::shared_ptr<const Names> ReadNames(const stored::v1::Names& record) {
  return std::make_shared<Names>(record.letters(), ReadVector(record.ends()));
}

void WriteField(const TransitionModel& dynamics, stored::v1::Law* record) {
  WriteField(dynamics.state_action_starts, record->mutable_first_choice());
  WriteField(dynamics.actions, record->mutable_actions());
  WriteField(dynamics.transition_matrix.starts, record->mutable_starts());
  WriteField(dynamics.transition_matrix.columns, record->mutable_next_states());
  WriteField(dynamics.transition_matrix.weights, record->mutable_probabilities());
  WriteField(dynamics.costs, record->mutable_costs());
}

std::shared_ptr<const TransitionModel> ReadTransitionModel(const stored::v1::Law& record) {
  return std::make_shared<TransitionModel>(
      TransitionModel{ReadVector(record.first_choice()),
                      ReadVector(record.actions()),
                      {ReadVector(record.starts()), ReadVector(record.next_states()),
                       ReadVector(record.probabilities())},
                      ReadVector(record.costs())});
}

}  // namespace

stored::v1::FinitePolicy ToProto(const Policy& policy) {
  const Problem& problem = policy.problem;
  stored::v1::FinitePolicy record;
  record.set_kind(static_cast<uint32_t>(problem.model.kind));
  record.set_criterion(static_cast<uint32_t>(problem.criterion));
  WriteField(problem.GetStateNames(), record.mutable_states());
  WriteField(*problem.model.actions, record.mutable_actions());
  WriteField(*problem.model.dynamics, record.mutable_law());
  for (const auto& [step, dynamics] : problem.model.dynamics_by_step) {
    WriteField(*dynamics, &(*record.mutable_timed_laws())[step]);
  }
  WriteField(problem.stage.costs, record.mutable_costs());
  WriteField(problem.stage.terminal_costs, record.mutable_exits());
  record.set_discount(problem.stage.discount);
  record.set_horizon(problem.horizon);
  WriteField(policy.values, record.mutable_values());
  record.set_origin(static_cast<uint32_t>(policy.origin));
  record.mutable_known_values()->Add(policy.is_value_identified.begin(),
                                     policy.is_value_identified.end());
  record.mutable_known_costs()->Add(policy.is_cost_identified.begin(),
                                    policy.is_cost_identified.end());
  WriteField(policy.basis.singular_values, record.mutable_singular_values());
  WriteField(policy.basis.right, record.mutable_right_vectors());
  WriteField(policy.basis.left, record.mutable_left_vectors());
  WriteField(policy.basis.base_values, record.mutable_base_values());
  WriteField(policy.basis.masses, record.mutable_masses());
  return record;
}

Policy FromProto(const stored::v1::FinitePolicy& record) {
  Policy policy;
  Problem& problem = policy.problem;
  problem.model.kind = static_cast<Kind>(record.kind());
  problem.criterion = static_cast<Criterion>(record.criterion());
  problem.model.states = ReadNames(record.states());
  problem.model.actions = ReadNames(record.actions());
  problem.model.dynamics = ReadTransitionModel(record.law());
  for (const auto& [step, dynamics] : record.timed_laws())
    problem.model.dynamics_by_step[step] = ReadTransitionModel(dynamics);
  problem.stage = {problem.model.dynamics, AsVector(record.costs()), AsVector(record.exits()),
                   record.discount()};
  problem.horizon = record.horizon();
  policy.values = ReadMatrix(record.values(), record.horizon() + 1);
  policy.origin = static_cast<Origin>(record.origin());
  policy.is_value_identified = ReadVector(record.known_values());
  policy.is_cost_identified = ReadVector(record.known_costs());
  const Index rank = record.singular_values_size();
  policy.basis = {AsVector(record.singular_values()), ReadMatrix(record.right_vectors(), rank),
                  ReadMatrix(record.left_vectors(), rank), AsVector(record.base_values()),
                  AsVector(record.masses())};
  return policy;
}

}  // namespace klplan::finite
