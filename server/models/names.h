#pragma once

#include <string>

#include "core/base/identifier.h"

namespace klplan {

inline const std::string& GetTaskNameOrDefault(const std::string& task) {
  static const std::string kDefault = "default";
  return task.empty() ? kDefault : task;
}
// The result would refer to the temporary.
const std::string& GetTaskNameOrDefault(std::string&& task) = delete;

}  // namespace klplan
