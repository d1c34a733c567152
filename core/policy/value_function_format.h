// Each form of the cost-to-go, to and from its record.
#pragma once

#include <memory>

#include "core/policy/records.h"
#include "core/policy/value_function.h"

namespace klplan {

stored::v1::Field ToProto(const ValueFunction& value_function);
// `horizon` is in steps, or zero. Returns null on an error, which `reader` records.
std::shared_ptr<const ValueFunction> ReadValueFunction(const stored::v1::Field& record,
                                                       const StateSpace& space, int horizon,
                                                       RecordReader& reader);

}  // namespace klplan
