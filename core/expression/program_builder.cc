#include "core/expression/program_builder.h"

#include <bit>
#include <optional>

#include "core/expression/operations.h"

namespace klplan::bytecode {

ProgramBuilder::NodeId ProgramBuilder::AddVariable(int variable_index) {
  return InternNode(static_cast<uint8_t>(variable_index));
}

ProgramBuilder::NodeId ProgramBuilder::AddConstant(double value) {
  return InternNode(std::bit_cast<uint64_t>(value));
}

ProgramBuilder::NodeId ProgramBuilder::AddOperation(Opcode opcode, NodeId a, NodeId b, NodeId c) {
  using enum Opcode;
  const auto get_constant = [&](NodeId id) -> std::optional<double> {
    const auto* bits = std::get_if<uint64_t>(&nodes_[id]);
    return bits ? std::optional(std::bit_cast<double>(*bits)) : std::nullopt;
  };
  if (get_constant(a) && get_constant(b) && get_constant(c)) {
    return AddConstant(ComputeValue(opcode, *get_constant(a), *get_constant(b), *get_constant(c)));
  }
  if (opcode == kMultiply && a == b) return AddOperation(kSquare, a);
  if (opcode == kPower) {
    const std::optional<double> exponent = get_constant(b);
    if (exponent == 1) return a;
    if (exponent == 2) return AddOperation(kSquare, a);
    if (exponent == 3) return AddOperation(kCube, a);
    if (exponent == 4) return AddOperation(kSquare, AddOperation(kSquare, a));
  }
  return InternNode(Operation{opcode, a, b, c});
}

ProgramBuilder::NodeId ProgramBuilder::InternNode(const Node& node) {
  const auto [entry, inserted] = node_ids_.try_emplace(node, static_cast<NodeId>(nodes_.size()));
  if (inserted) nodes_.push_back(node);
  return entry->second;
}

Program ProgramBuilder::BuildProgram(NodeId root) const {
  std::vector<bool> is_live(root + 1);
  is_live[root] = true;
  std::vector<NodeId> live_nodes;
  for (int id = root; id >= 0; --id) {
    if (!is_live[id]) continue;
    live_nodes.push_back(static_cast<NodeId>(id));
    if (const auto* operation = std::get_if<Operation>(&nodes_[id])) {
      const auto [opcode, a, b, c] = *operation;
      is_live[a] = is_live[b] = is_live[c] = true;
    }
  }
  // Variables, then constants, then operations in topological order.
  std::ranges::sort(live_nodes, {}, [&](NodeId id) { return std::pair(nodes_[id].index(), id); });

  Program program;
  std::vector<Register> registers(root + 1);
  for (const NodeId id : live_nodes) {
    registers[id] = static_cast<Register>(program.CountRegisters());
    if (const auto* variable_index = std::get_if<uint8_t>(&nodes_[id])) {
      program.variable_indices.push_back(*variable_index);
    } else if (const auto* bits = std::get_if<uint64_t>(&nodes_[id])) {
      program.constants.push_back(std::bit_cast<double>(*bits));
    } else {
      const auto [opcode, a, b, c] = std::get<Operation>(nodes_[id]);
      program.instructions.push_back({opcode, registers[a], registers[b], registers[c]});
    }
  }
  return program;
}

}  // namespace klplan::bytecode
