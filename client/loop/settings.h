#pragma once

#include "client/endpoint.h"
#include "klplan/control_loop.h"

namespace klplan::robot {

// LoopOptions with the credentials loaded.
struct LoopSettings : LoopOptions {
  Endpoint endpoint;
};

}  // namespace klplan::robot
