#pragma once

namespace klplan {

// The longest delay that a model may have, in steps of dt.
inline constexpr int kMaxDelaySteps = 100;

}  // namespace klplan
