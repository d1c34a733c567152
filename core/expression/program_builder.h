#pragma once

#include <map>
#include <tuple>
#include <variant>
#include <vector>

#include "core/expression/bytecode.h"

namespace klplan::bytecode {

// Builds a Program from the leaves up. Folds constants, shares common subexpressions, and replaces
// small integer powers by products. It never reassociates, so no optimisation changes a value by
// more than the rounding of a power.
class ProgramBuilder {
 public:
  // The index of a node of the expression graph.
  using NodeId = Register;

  NodeId AddVariable(int variable_index);
  NodeId AddConstant(double value);
  NodeId AddOperation(Opcode opcode, NodeId a) { return AddOperation(opcode, a, a, a); }
  NodeId AddOperation(Opcode opcode, NodeId a, NodeId b) { return AddOperation(opcode, a, b, a); }
  NodeId AddOperation(Opcode opcode, NodeId a, NodeId b, NodeId c);

  // Assigns registers to the nodes that `root` depends on.
  Program BuildProgram(NodeId root) const;

 private:
  // A variable's index, a constant's bits (NaN has no order), or an operation on earlier nodes.
  using Operation = std::tuple<Opcode, NodeId, NodeId, NodeId>;
  using Node = std::variant<uint8_t, uint64_t, Operation>;

  NodeId InternNode(const Node& node);

  std::vector<Node> nodes_;
  std::map<Node, NodeId> node_ids_;
};

}  // namespace klplan::bytecode
