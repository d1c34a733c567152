#include "core/policy/value_function_format.h"

#include "core/policy/bases_value_function.h"
#include "core/policy/lattice_value_function.h"

namespace klplan {
namespace {

using ValueFunctionPointer = std::shared_ptr<const ValueFunction>;
constexpr Index kAny = RecordReader::kAny;

void WriteLattice(const LatticeValueFunction& value_function, stored::v1::LatticeField& record) {
  for (const int cells : value_function.lattice().cells()) record.add_cells(cells);
  for (const Vector& stage : value_function.stages()) *record.add_values() = ToProto(stage);
  record.set_stage_steps(value_function.timing().stage_steps);
}

void WriteMixture(const MixtureValueFunction& value_function, stored::v1::MixtureField& record) {
  std::vector<double> offsets;
  for (const MixtureValueFunction::Part& part : value_function.parts()) {
    *record.add_parts() = ToProto(*part.value_function);
    offsets.push_back(part.offset);
  }
  *record.mutable_offsets() = ToProto(AsVector(offsets));
}

ValueFunctionPointer ReadLattice(const stored::v1::LatticeField& record, const StateSpace& space,
                                 double out_of_range_penalty, int horizon, RecordReader& reader) {
  constexpr uint32_t kMinCellCount = 3;
  const LatticeValueFunction::Timing timing{static_cast<int>(record.stage_steps()), horizon};
  if (!reader.Require(timing.stage_steps >= 1 && record.values_size() == timing.CountStages(),
                      "the stages"))
    return nullptr;
  Lattice lattice =
      reader.Read(space, record.cells(), kMinCellCount, record.values(0).entries_size());
  std::vector<Vector> stages;
  for (const stored::v1::Matrix& values : record.values())
    stages.push_back(reader.ReadVector(values, lattice.size()));
  if (!reader.status().ok()) return nullptr;
  return std::make_shared<LatticeValueFunction>(std::move(lattice), std::move(stages),
                                                out_of_range_penalty, timing);
}

ValueFunctionPointer ReadBases(const stored::v1::BasesField& record, const StateSpace& space,
                               double out_of_range_penalty, RecordReader& reader) {
  Matrix parameters = reader.Read(
      record.parameters(), BasesValueFunction::CountParameters(EncodeRanges(space).size()), kAny);
  reader.Require(parameters.cols() >= 1 &&
                     parameters.cols() <= BasesValueFunction::kMaxBasisCount &&
                     std::isfinite(record.temperature()),
                 "the bases");
  return std::make_shared<BasesValueFunction>(space, out_of_range_penalty, std::move(parameters),
                                              record.temperature());
}

ValueFunctionPointer ReadMixture(const stored::v1::MixtureField& record, const StateSpace& space,
                                 int horizon, RecordReader& reader) {
  const Vector offsets = reader.ReadVector(record.offsets(), record.parts_size());
  if (!reader.Require(offsets.size() >= 1 &&
                          offsets.size() <= MixtureValueFunction::kMaxPartCount &&
                          std::ranges::none_of(record.parts(), &stored::v1::Field::has_mixture),
                      "a mixture"))
    return nullptr;
  std::vector<MixtureValueFunction::Part> parts(offsets.size());
  for (int i = 0; i < record.parts_size(); ++i)
    parts[i] = {ReadValueFunction(record.parts(i), space, horizon, reader), offsets[i]};
  return std::make_shared<MixtureValueFunction>(std::move(parts));
}

}  // namespace

stored::v1::Field ToProto(const ValueFunction& value_function) {
  stored::v1::Field record;
  if (const auto* smooth = dynamic_cast<const SmoothValueFunction*>(&value_function))
    record.set_outside_price(smooth->out_of_range_penalty());
  if (const auto* lattice = dynamic_cast<const LatticeValueFunction*>(&value_function)) {
    record.set_outside_price(lattice->out_of_range_penalty());
    WriteLattice(*lattice, *record.mutable_lattice());
  } else if (const auto* kernel = dynamic_cast<const KernelValueFunction*>(&value_function)) {
    *record.mutable_kernel() = ToProto(kernel->map());
  } else if (const auto* bases = dynamic_cast<const BasesValueFunction*>(&value_function)) {
    *record.mutable_bases()->mutable_parameters() = ToProto(bases->parameters());
    record.mutable_bases()->set_temperature(bases->temperature());
  } else if (const auto* quadratic = dynamic_cast<const QuadraticValueFunction*>(&value_function)) {
    *record.mutable_quadratics() = ToProto(quadratic->forms());
  } else {
    WriteMixture(dynamic_cast<const MixtureValueFunction&>(value_function),
                 *record.mutable_mixture());
  }
  return record;
}

std::shared_ptr<const ValueFunction> ReadValueFunction(const stored::v1::Field& record,
                                                       const StateSpace& space, int horizon,
                                                       RecordReader& reader) {
  const double outside = record.outside_price();
  const Index form_size = space.size() + 1;
  ValueFunctionPointer value_function;
  switch (record.form_case()) {
    case stored::v1::Field::kLattice:
      value_function = ReadLattice(record.lattice(), space, outside, horizon, reader);
      break;
    case stored::v1::Field::kKernel:
      value_function = std::make_shared<KernelValueFunction>(
          space, outside, reader.Read(record.kernel(), space.size(), 0, 1));
      break;
    case stored::v1::Field::kBases:
      value_function = ReadBases(record.bases(), space, outside, reader);
      break;
    case stored::v1::Field::kQuadratics:
      value_function = std::make_shared<QuadraticValueFunction>(
          space, reader.Read(record.quadratics(), form_size, form_size * (horizon + 1)));
      break;
    case stored::v1::Field::kMixture:
      value_function = ReadMixture(record.mixture(), space, horizon, reader);
      break;
    case stored::v1::Field::FORM_NOT_SET:
      break;
  }
  reader.Require(value_function != nullptr && std::isfinite(outside), "the cost-to-go");
  return reader.status().ok() ? value_function : nullptr;
}

}  // namespace klplan
