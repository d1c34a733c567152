// The formats in which benchmark graphs are published. Each gives `from`, `to` and `weight`.
#pragma once

#include <string_view>

#include "core/base/status.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// "p KIND NODES EDGES", and then "a FROM TO WEIGHT", "e FROM TO" or "FROM TO". For a `directed`
// model, edges other than arcs ("a") are given both ways.
bool IsDimacs(std::string_view text);
absl::StatusOr<v1::Table> ParseDimacs(std::string_view text, bool directed);

// A Moving AI map. Its nodes are "X:Y", from the top left, with eight neighbours. A diagonal weighs
// sqrt(2), and cuts no corner.
bool IsGridMap(std::string_view text);
absl::StatusOr<v1::Table> ParseGridMap(std::string_view text, bool directed);

}  // namespace klplan
