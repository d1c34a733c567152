// Policies to and from their stored form.
#pragma once

#include "core/policy/policy.h"
#include "klplan/stored/v1/stored.pb.h"

namespace klplan {

stored::v1::Policy ToProto(const Policy& policy);
// Rejects, with DATA_LOSS, a record that a query could not safely use.
absl::StatusOr<Policy> FromProto(const stored::v1::Policy& record);

}  // namespace klplan
