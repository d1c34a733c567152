// Units that a file declares, and whether they agree with the model.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/data/columns.h"

namespace klplan {

enum class Quantity : uint8_t { kTime, kAngle, kAngularVelocity, kOther };

struct Unit {
  std::string spelling;  // As in the file.
  Quantity quantity = Quantity::kOther;
  double factor = 1;  // To seconds, radians or the unprefixed SI unit.
};

// Reads "deg/s", "[ms]" and the like. Returns nullopt for an unknown unit.
std::optional<Unit> ParseUnit(const std::string& text);
// Reads the unit in the brackets or parentheses that end `header`.
std::optional<Unit> ParseHeaderUnit(const std::string& header);

using ColumnUnits = std::map<std::string, Unit>;  // By state or action name, or "time".

// The units in the model's `column` keys.
ColumnUnits GetHeaderUnits(const v1::ModelSpec& spec);

// Returns INVALID_ARGUMENT if a unit contradicts a `scale`, a period or a range of the model. Also
// detects an undeclared angular velocity unit. `columns` is in the model's units.
absl::Status CheckUnits(const v1::ModelSpec& spec, const Spaces& spaces,
                        const TableColumns& columns, const ColumnUnits& units);

}  // namespace klplan
