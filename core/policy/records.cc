#include "core/policy/records.h"

#include <utility>

namespace klplan {
namespace {

using InputRecords = google::protobuf::RepeatedPtrField<stored::v1::Input>;

void WriteInputs(const std::vector<Input>& inputs, InputRecords& records) {
  for (const Input& input : inputs) {
    stored::v1::Input& record = *records.Add();
    record.set_index(input.index);
    record.set_form(static_cast<uint32_t>(input.form));
    record.set_offset(input.offset);
    record.set_scale(input.scale);
  }
}

}  // namespace

stored::v1::Matrix ToProto(const Matrix& matrix) {
  stored::v1::Matrix record;
  record.set_rows(matrix.rows());
  record.set_columns(matrix.cols());
  record.mutable_entries()->Add(matrix.data(), matrix.data() + matrix.size());
  return record;
}

stored::v1::KernelMap ToProto(const KernelMap& map) {
  stored::v1::KernelMap record;
  WriteInputs(map.encoder.states, *record.mutable_states());
  WriteInputs(map.encoder.actions, *record.mutable_actions());
  *record.mutable_linear() = ToProto(map.linear);
  record.set_profile(static_cast<uint32_t>(map.kernel.kernel_type));
  *record.mutable_sharpness() = ToProto(map.kernel.inverse_length_scales);
  *record.mutable_centres() = ToProto(map.centres);
  *record.mutable_weights() = ToProto(map.weights);
  return record;
}

stored::v1::Dynamics ToProto(const Dynamics& dynamics) {
  stored::v1::Dynamics record;
  *record.mutable_mean() = ToProto(static_cast<const KernelMap&>(dynamics));
  *record.mutable_noise() = ToProto(dynamics.noise);
  if (dynamics.shape.varies()) {
    *record.mutable_shape()->mutable_roots() = ToProto(dynamics.shape.sqrt_scale_model);
    *record.mutable_shape()->mutable_least() = ToProto(dynamics.shape.min_sqrt_scale);
    *record.mutable_shape()->mutable_most() = ToProto(dynamics.shape.max_sqrt_scale);
  }
  return record;
}

bool RecordReader::Require(bool condition, const char* part_name) {
  if (!condition)
    status_.Update(
        MakeError(absl::StatusCode::kDataLoss, "The record is malformed in {}.", part_name));
  return condition;
}

Matrix RecordReader::Read(const stored::v1::Matrix& record, Index rows, Index columns) {
  const bool has_valid_shape =
      std::cmp_equal(uint64_t{record.rows()} * record.columns(), record.entries_size()) &&
      (rows == kAny || rows == record.rows()) && (columns == kAny || columns == record.columns());
  if (Require(has_valid_shape && AsVector(record.entries()).allFinite(), "a matrix")) {
    return Eigen::Map<const Matrix>(record.entries().data(), record.rows(), record.columns());
  }
  return {};
}

Vector RecordReader::ReadVector(const stored::v1::Matrix& record, Index size) {
  return Read(record, size, 1).reshaped();
}

std::vector<Input> RecordReader::Read(const InputRecords& records, int limit) {
  std::vector<Input> inputs;
  for (const stored::v1::Input& record : records) {
    if (Require(records.size() <= limit && std::cmp_less(record.index(), limit) &&
                    record.form() <= static_cast<uint32_t>(Input::Form::kWrapped) &&
                    std::isfinite(record.offset() * record.scale()),
                "an input")) {
      inputs.push_back({static_cast<int>(record.index()), static_cast<Input::Form>(record.form()),
                        record.offset(), record.scale()});
    }
  }
  return inputs;
}

KernelMap RecordReader::Read(const stored::v1::KernelMap& record, int states, int actions,
                             Index outputs) {
  KernelMap map;
  map.encoder = {Read(record.states(), states), Read(record.actions(), actions)};
  const Index features = map.encoder.size();
  Require(std::ranges::all_of(map.encoder.actions,
                              [](const Input& input) { return input.feature_count() == 1; }),
          "an action's input");
  map.linear = Read(record.linear(), 1 + features, outputs);
  if (Require(record.profile() <= static_cast<uint32_t>(KernelType::kWavelet) &&
                  record.centres().rows() <= kMaxCentres,
              "a kernel")) {
    map.kernel = {static_cast<KernelType>(record.profile()),
                  ReadVector(record.sharpness(), features)};
  }
  map.centres = Read(record.centres(), kAny, features);
  map.weights = Read(record.weights(), map.centres.rows(), outputs);
  return map;
}

Dynamics RecordReader::Read(const stored::v1::Dynamics& record, int states, int actions) {
  Dynamics dynamics{
      Read(record.mean(), states, actions, states), Read(record.noise(), states, states), {}};
  if (record.has_shape()) {
    const stored::v1::NoiseShape& shape = record.shape();
    dynamics.shape = {Read(shape.roots(), states, 0, states), ReadVector(shape.least(), states),
                      ReadVector(shape.most(), states)};
  }
  return dynamics;
}

Lattice RecordReader::Read(const StateSpace& space,
                           const google::protobuf::RepeatedField<uint32_t>& cells,
                           uint32_t min_cell_count, Index points) {
  double product = 1;
  for (const uint32_t cell_count : cells)
    product *= cell_count >= min_cell_count ? cell_count + 1.0 : 0;
  if (!Require(cells.size() == space.size() && space.size() <= kMaxLatticeDimensions &&
                   points > 0 && product == static_cast<double>(points),
               "a lattice"))
    return {};
  return {space, {cells.begin(), cells.end()}};
}

}  // namespace klplan
