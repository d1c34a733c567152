// Evaluates a controller on query messages.
#pragma once

#include "core/policy/policy.h"
#include "klplan/v1/policy_service.pb.h"

namespace klplan {

absl::Status FillAnswer(const v1::QueryRequest& request, Controller& controller,
                        v1::Answer& answer);
absl::Status FillAnswer(const v1::QueryBatchRequest& request, Controller& controller,
                        v1::QueryBatchResponse& answers);

}  // namespace klplan
