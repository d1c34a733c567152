// What is fuzzed. Each takes any bytes, and aborts if the product violates an invariant.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/space/spaces.h"
#include "klplan/v1/model.pb.h"

namespace klplan::fuzz {

// A model's YAML, a line of "---", and a file as `klplan upload` and `klplan init` read it.
void ReadLog(std::string_view input);
// A model, a task and a table, each as YAML, between lines of "---".
void ValidateRequests(std::string_view input);
// An exported file, or its body as protobuf's text or bytes, which is given a right checksum.
void LoadPolicyFile(std::string_view input);
// An expression of x and y.
void EvaluateExpression(std::string_view input);

// The first `count` - 1 parts that end in a line of "---", and the rest.
std::vector<std::string> SplitDocuments(std::string_view input, int count);
// Aborts unless the table is rejected or gives finite transitions, with the same count when read in
// chunks.
void CheckTable(const Spaces& spaces, const v1::Table& table);

}  // namespace klplan::fuzz
