// Formats a draft as commented YAML.
#pragma once

#include "client/draft/draft.h"

namespace klplan {

std::string FormatModelYaml(const Draft& draft);
// The task regulates every state to zero.
std::string FormatTaskYaml(const Draft& draft);

}  // namespace klplan
