#pragma once

namespace klplan::bench {

// The transport's floor: answers Query and QueryStream with a fixed answer, from one completion
// queue. Prints its port, and serves until it is killed.
void ServeEchoes();

}  // namespace klplan::bench
