// The grammar of expressions (docs/expressions.md), and its translation to bytecode.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/expression/bytecode.h"

namespace klplan::bytecode {

absl::StatusOr<Program> CompileProgram(const std::string& text,
                                       const std::vector<std::string>& variable_names);

// Whether `text` is valid and contains a chain such as a < x < b.
bool HasComparisonChain(const std::string& text, const std::vector<std::string>& variable_names);

// Whether `name` is a built-in function or constant.
bool IsBuiltInName(std::string_view name);

}  // namespace klplan::bytecode
