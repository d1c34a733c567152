#include "core/expression/expression.h"

#include <algorithm>
#include <limits>

#include <alloca.h>

#include "core/expression/enclosure.h"
#include "core/expression/operations.h"
#include "core/expression/parser.h"

// One uninitialised value for each register, on the caller's stack. The limit on the text's length
// bounds the register count.
#define KLPLAN_ALLOCATE_REGISTERS(Type, program) \
  static_cast<Type*>(alloca((program).CountRegisters() * sizeof(Type)))

namespace klplan {
namespace {

using bytecode::Instruction;
using bytecode::Opcode;
using bytecode::Program;

// Fills `values`, and returns the last.
double RunProgram(const Program& program, ConstDoubleSpan variables, double* values) {
  double* output = values;
  for (const uint8_t index : program.variable_indices) *output++ = variables[index];
  for (const double constant : program.constants) *output++ = constant;
  for (const auto& [opcode, a, b, c] : program.instructions) {
    *output++ = bytecode::ComputeValue(opcode, values[a], values[b], values[c]);
  }
  return output[-1];
}

// Reverse-mode differentiation through the first `instruction_count` instructions. A zero factor
// ends a path, so that an unselected branch, or sqrt(x^2) at 0, does not contribute NaN.
void PropagateAdjoints(const Program& program, size_t instruction_count, const double* values,
                       double* adjoints) {
  const size_t input_count = program.CountInputs();
  for (size_t i = instruction_count; i-- > 0;) {
    const double adjoint = adjoints[input_count + i];
    if (adjoint == 0) continue;
    const auto [opcode, a, b, c] = program.instructions[i];
    const bytecode::Partials partials =
        bytecode::ComputePartials(opcode, values[a], values[b], values[input_count + i]);
    if (partials.a != 0) adjoints[a] += adjoint * partials.a;
    if (partials.b != 0) adjoints[b] += adjoint * partials.b;
    if (partials.c != 0) adjoints[c] += adjoint * partials.c;
  }
}

// |lhs - rhs| / norm(gradient .* scales) for the inequality at `instruction_index`.
double ComputeBoundaryDistance(const Program& program, size_t instruction_index,
                               ConstDoubleSpan scales, const double* values, double* adjoints) {
  const Instruction& inequality = program.instructions[instruction_index];
  std::fill_n(adjoints, program.CountInputs() + instruction_index, 0.0);
  adjoints[inequality.a] += 1;
  adjoints[inequality.b] -= 1;
  PropagateAdjoints(program, instruction_index, values, adjoints);
  double squared_norm = 0;
  for (size_t i = 0; i < program.variable_indices.size(); ++i) {
    const double scale = scales[program.variable_indices[i]];
    if (scale != 0) squared_norm += adjoints[i] * scale * (adjoints[i] * scale);
  }
  const double distance =
      std::abs(values[inequality.a] - values[inequality.b]) / std::sqrt(squared_norm);
  if (std::isnan(distance)) return std::numeric_limits<double>::infinity();
  return std::max(distance, std::numeric_limits<double>::min());  // Keeps a sign on the boundary.
}

}  // namespace

absl::StatusOr<Expression> Expression::Parse(const std::string& text,
                                             const std::vector<std::string>& variable_names) {
  if (variable_names.size() > kMaxVariables) {
    return MakeInvalidArgumentError("the expression has {} variables, and the limit is {}.",
                                    variable_names.size(), kMaxVariables);
  }
  KLPLAN_TRY(Program program, bytecode::CompileProgram(text, variable_names));
  return Expression(std::move(program));
}

bool Expression::IsReservedName(const std::string& name) {
  return name == "t" || bytecode::IsBuiltInName(name);
}

bool Expression::ReadsVariable(int index) const {
  return std::ranges::contains(program_.variable_indices, index);
}

double Expression::Evaluate(ConstDoubleSpan variables) const {
  return RunProgram(program_, variables, KLPLAN_ALLOCATE_REGISTERS(double, program_));
}

double Expression::EvaluateGradient(ConstDoubleSpan variables, absl::Span<double> gradient) const {
  auto* values = KLPLAN_ALLOCATE_REGISTERS(double, program_);
  auto* adjoints = KLPLAN_ALLOCATE_REGISTERS(double, program_);
  const double value = RunProgram(program_, variables, values);
  *std::fill_n(adjoints, program_.CountRegisters() - 1, 0.0) = 1;
  PropagateAdjoints(program_, program_.instructions.size(), values, adjoints);
  std::ranges::fill(gradient, 0.0);
  for (const uint8_t index : program_.variable_indices) gradient[index] = *adjoints++;
  return value;
}

[[gnu::flatten]] Interval Expression::EvaluateBounds(absl::Span<const Interval> variables) const {
  auto* enclosures = KLPLAN_ALLOCATE_REGISTERS(bytecode::Enclosure, program_);
  bytecode::Enclosure* output = enclosures;
  for (const uint8_t index : program_.variable_indices) {
    *output++ = {variables[index].min, variables[index].max, false};
  }
  for (const double constant : program_.constants) {
    const bool is_nan = std::isnan(constant);
    *output++ = {is_nan ? 0 : constant, is_nan ? 0 : constant, is_nan};
  }
  for (const auto& [opcode, a, b, c] : program_.instructions) {
    *output++ = bytecode::ComputeEnclosure(opcode, enclosures[a], enclosures[b], enclosures[c]);
  }
  return {output[-1].min, output[-1].max};
}

double Expression::EvaluateSignedDistance(ConstDoubleSpan variables, ConstDoubleSpan scales) const {
  auto* values = KLPLAN_ALLOCATE_REGISTERS(double, program_);
  auto* adjoints = KLPLAN_ALLOCATE_REGISTERS(double, program_);
  auto* distances = KLPLAN_ALLOCATE_REGISTERS(double, program_);
  RunProgram(program_, variables, values);
  const size_t input_count = program_.CountInputs();
  double distance = 0;
  for (size_t index = 0; index < program_.CountRegisters(); ++index) {
    const double sign = values[index] != 0 ? -1 : 1;
    distance = sign * std::numeric_limits<double>::infinity();
    if (index >= input_count) {
      const auto [opcode, a, b, c] = program_.instructions[index - input_count];
      if (opcode == Opcode::kAnd) distance = std::max(distances[a], distances[b]);
      if (opcode == Opcode::kOr) distance = std::min(distances[a], distances[b]);
      if (opcode == Opcode::kLess || opcode == Opcode::kLessEqual) {
        distance =
            sign * ComputeBoundaryDistance(program_, index - input_count, scales, values, adjoints);
      }
    }
    distances[index] = distance;
  }
  return distance;
}

}  // namespace klplan

#undef KLPLAN_ALLOCATE_REGISTERS
