// The queries of a load test.
#pragma once

#include <string>
#include <vector>

#include "klplan/v1/policy_service.pb.h"

namespace klplan {

struct LoadTarget {
  v1::QueryRequest request_template;  // Has the model, task and version.
  v1::ModelSpec model;
  std::vector<std::string> state_names{};  // The states to query, for a finite model.
};

// Queries whose states cover the model's ranges.
struct Workload {
  Workload(const LoadTarget& target, int batch_size);

  std::vector<v1::QueryRequest> queries;
  v1::QueryBatchRequest batch;
};

}  // namespace klplan
