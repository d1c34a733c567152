// The plants that come with klplan. Angles of links are zero hanging down.
#pragma once

#include <map>
#include <string>

#include "core/systems/plant.h"

namespace klplan {

// By name. Their noise is zero until `sigma` is set.
const std::map<std::string, Plant>& GetPlants();

}  // namespace klplan
