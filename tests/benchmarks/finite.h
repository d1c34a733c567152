#pragma once

#include <string>
#include <vector>

namespace klplan::bench {

// DIRECTORY CRITERION DISCOUNT TOLERANCE: prints the seconds and sweeps to solve the problem that
// problems.py wrote to DIRECTORY, and writes the values there.
void TimeFinite(const std::vector<std::string>& arguments);

}  // namespace klplan::bench
