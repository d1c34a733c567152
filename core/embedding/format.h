// Embeddings to and from their stored form.
#pragma once

#include "core/embedding/fitted_model.h"
#include "klplan/stored/v1/stored.pb.h"

namespace klplan {

stored::v1::Embedding ToProto(const FittedModel& fitted_model);
// The record must be one that ToProto wrote; the store's checksum verifies that.
absl::StatusOr<FittedModel> FromProto(const stored::v1::Embedding& record);

}  // namespace klplan
