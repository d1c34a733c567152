// Query handlers for finite policies.
#pragma once

#include <functional>

#include "core/finite/problem/policy.h"

namespace klplan::finite {

absl::Status FillQueryResponse(const v1::QueryRequest& request, const Policy& policy,
                               v1::Answer& response);
absl::Status FillQueryResponse(const v1::QueryBatchRequest& request, const Policy& policy,
                               v1::QueryBatchResponse& batch_response);

// Sends chunks while `send` returns true.
absl::Status ListValues(const v1::ListValuesRequest& request, const Policy& policy,
                        const std::function<bool(const v1::ListValuesResponse&)>& send);

// This many names of maximum length fit in one message.
inline constexpr int kMaxNamesPerMessage = 8192;

}  // namespace klplan::finite
