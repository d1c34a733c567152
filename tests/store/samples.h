// Small models with known solutions, built without the client's file readers.
#pragma once

#include <random>
#include <thread>

#include <google/protobuf/text_format.h>

#include "klplan/v1/model_service.pb.h"
#include "klplan/v1/policy_service.pb.h"
#include "klplan/v1/solve_service.pb.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {

template <typename Message>
Message ParseTextProto(const std::string& text) {
  Message message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    throw std::runtime_error("Not a message: " + text);
  }
  return message;
}

// Polls `condition`, and throws after a timeout that allows for a heavily loaded machine.
template <typename Condition>
void WaitUntil(const std::string& description, const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(90);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("Never: " + description);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

inline v1::CreateModelRequest MakeGraphModelRequest(const std::string& id) {
  return ParseTextProto<v1::CreateModelRequest>(
      fmt::format("model_id: '{}' spec {{graph {{}}}}", id));
}

// The edges of weight 1 from each node after `first`, up to `last`, to the node before it.
inline v1::Table MakePathTable(int first, int last) {
  auto table = ParseTextProto<v1::Table>("columns [{name: 'from'}, {name: 'to'}]");
  table.set_source(fmt::format("path to {}", last));
  for (int node = first + 1; node <= last; ++node) {
    table.mutable_columns(0)->add_values(node);
    table.mutable_columns(1)->add_values(node - 1);
  }
  return table;
}

// On a path, a node's cost-to-go is then its distance from the goal.
inline v1::StartSolveRequest MakeShortestPathRequest(const std::string& id, int goal) {
  return ParseTextProto<v1::StartSolveRequest>(
      fmt::format("model_id: '{}' spec {{shortest_path {{goals: '{}'}}}}", id, goal));
}

// A cart on a rail, whose speed is commanded.
inline v1::CreateModelRequest MakeCartModelRequest(const std::string& id) {
  return ParseTextProto<v1::CreateModelRequest>(
      fmt::format("model_id: '{}' spec {{dt: 0.1 state {{name: 'x' min: -1 max: 1}} "
                  "action {{name: 'u' min: -1 max: 1}}}}",
                  id));
}

inline v1::Table MakeCartTable() {
  auto table = ParseTextProto<v1::Table>("columns [{name: 'x'}, {name: 'u'}, {name: 'next_x'}]");
  for (int row = 0; row < 40; ++row) {
    const double x = std::sin(1.7 * row);
    const double u = std::cos(2.9 * row);
    table.mutable_columns(0)->add_values(x);
    table.mutable_columns(1)->add_values(u);
    table.mutable_columns(2)->add_values(x + 0.1 * u + 0.001 * std::sin(row * row));
  }
  return table;
}

// With kLongSolveCellCount cells, a solve outlasts any test unless it is cancelled.
inline constexpr int kLongSolveCellCount = 4'000'000;
inline v1::StartSolveRequest MakeCartSolveRequest(const std::string& id, int weight = 1,
                                                  int cells = 32) {
  return ParseTextProto<v1::StartSolveRequest>(
      fmt::format("model_id: '{}' spec {{cost: '{} * x^2 + u^2' discounted {{rate: 0.1}} "
                  "solver {{cells: {}}}}}",
                  id, weight, cells));
}

}  // namespace klplan::testing
