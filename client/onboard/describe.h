#pragma once

#include "core/base/status.h"
#include "klplan/answer.h"
#include "klplan/v1/model.pb.h"
#include "klplan/v1/task.pb.h"

namespace klplan::robot {

absl::StatusOr<Description> MakeDescription(const std::string& model_id,
                                            const std::string& task_name, uint32_t version,
                                            const v1::ModelSpec& model, const v1::TaskSpec& task);

}  // namespace klplan::robot
