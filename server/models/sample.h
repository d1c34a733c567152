#pragma once

#include "klplan/v1/report_service.pb.h"
#include "server/store/store.h"

namespace klplan {

absl::StatusOr<v1::SampleTransitionsResponse> SampleUploads(
    Store& store, const v1::SampleTransitionsRequest& request);

}  // namespace klplan
