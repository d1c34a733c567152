// Finite policies to and from their stored form.
#pragma once

#include "core/finite/problem/policy.h"
#include "klplan/stored/v1/finite_policy.pb.h"

namespace klplan::finite {

stored::v1::FinitePolicy ToProto(const Policy& policy);
// `record` must come from ToProto, which the store's checksum verifies.
Policy FromProto(const stored::v1::FinitePolicy& record);

}  // namespace klplan::finite
