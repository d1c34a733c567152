#include "core/embedding/format.h"

#include "core/policy/records.h"

namespace klplan {

stored::v1::Embedding ToProto(const FittedModel& fitted_model) {
  stored::v1::Embedding record;
  *record.mutable_dynamics() = ToProto(fitted_model.dynamics);
  *record.mutable_linear_part() = ToProto(fitted_model.linear_part);
  for (const KernelMap& model : fitted_model.cross_validation_models) {
    *record.add_cross_validation_models() = ToProto(model);
  }
  *record.mutable_sample_states() = ToProto(fitted_model.sample.states);
  *record.mutable_sample_actions() = ToProto(fitted_model.sample.actions);
  *record.mutable_sample_increments() = ToProto(fitted_model.sample.increments);
  *record.mutable_scales() = ToProto(fitted_model.scales);
  *record.mutable_action_noise() = ToProto(fitted_model.action_noise);
  *record.mutable_low() = ToProto(fitted_model.low);
  *record.mutable_high() = ToProto(fitted_model.high);
  *record.mutable_centres() = ToProto(fitted_model.basis.centres);
  *record.mutable_factor() = ToProto(fitted_model.basis.factor);
  *record.mutable_gram() = ToProto(fitted_model.gram);
  for (const RidgeRegularization& penalty : fitted_model.penalties) {
    record.add_linear_ridges(penalty.linear);
    record.add_kernel_ridges(penalty.kernel);
  }
  *record.mutable_variances() = ToProto(fitted_model.variances);
  *record.mutable_report() = fitted_model.report;
  record.set_control_defect(fitted_model.control_defect);
  return record;
}

absl::StatusOr<FittedModel> FromProto(const stored::v1::Embedding& record) {
  RecordReader reader;
  FittedModel fitted_model;
  fitted_model.scales = reader.ReadVector(record.scales());
  const auto states = static_cast<int>(fitted_model.scales.size());
  fitted_model.dynamics = reader.Read(record.dynamics(), states, kMaxActions);
  fitted_model.linear_part = reader.Read(record.linear_part(), states, kMaxActions, states);
  for (const stored::v1::KernelMap& model : record.cross_validation_models()) {
    fitted_model.cross_validation_models.push_back(reader.Read(model, states, kMaxActions, states));
  }
  fitted_model.sample = {reader.Read(record.sample_states(), states),
                         reader.Read(record.sample_actions()),
                         reader.Read(record.sample_increments(), states)};
  fitted_model.action_noise = reader.Read(record.action_noise());
  fitted_model.low = reader.ReadVector(record.low(), states);
  fitted_model.high = reader.ReadVector(record.high(), states);
  fitted_model.basis = {fitted_model.dynamics.kernel, reader.Read(record.centres()),
                        reader.Read(record.factor())};
  fitted_model.gram = reader.Read(record.gram());
  for (int i = 0; i < record.linear_ridges_size(); ++i) {
    fitted_model.penalties.push_back(
        {fitted_model.dynamics.linear.rows(), record.linear_ridges(i), record.kernel_ridges(i)});
  }
  fitted_model.variances = reader.ReadVector(record.variances(), states);
  fitted_model.report = record.report();
  fitted_model.control_defect = record.control_defect();
  KLPLAN_CHECK(reader.status());
  return fitted_model;
}

}  // namespace klplan
