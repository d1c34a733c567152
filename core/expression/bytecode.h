// The compiled form of an expression: straight-line register code in static single assignment form.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace klplan::bytecode {

// clang-format off
enum class Opcode : uint8_t {
  // One operand.
  kNegate, kSquare, kCube, kAbs, kSign, kSqrt, kExp, kLog, kLog2, kLog10, kFloor, kCeil, kWrap,
  kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh,
  // Two operands. a > b compiles to b < a.
  kAdd, kSubtract, kMultiply, kDivide, kPower, kAtan2, kHypot, kMin, kMax, kSoftMin,
  kLess, kLessEqual, kEqual, kNotEqual, kAnd, kOr,
  // a ? b : c.
  kSelect,
};
// clang-format on

// The index of a register.
using Register = uint16_t;

// An operand that the opcode does not use repeats `a`.
struct Instruction {
  Opcode opcode;
  Register a;
  Register b;
  Register c;
};

// The registers hold the variables that are read, then the constants, then one result for each
// instruction. So no instruction loads an operand, and the registers of one evaluation are the tape
// for reverse-mode differentiation. The last register is the value of the expression.
struct Program {
  size_t CountInputs() const { return variable_indices.size() + constants.size(); }
  size_t CountRegisters() const { return CountInputs() + instructions.size(); }

  std::vector<uint8_t> variable_indices;
  std::vector<double> constants;
  std::vector<Instruction> instructions;
};

}  // namespace klplan::bytecode
