// Infers a model from a log.
#pragma once

#include <map>

#include "client/draft/roles.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

struct Draft {
  // Returns INVALID_ARGUMENT, naming the required flag, if the state, action or period cannot be
  // inferred.
  static absl::StatusOr<Draft> FromCsv(std::string_view csv, const DraftHints& hints);

  v1::ModelSpec model;
  // The reason for each inference, keyed by state or action name, "dt" or "time".
  std::map<std::string, std::string> reasons;
  std::map<std::string, double> max_magnitudes;  // By state or action name.
  std::vector<std::string> ignored_headers;      // Headers.
};

}  // namespace klplan
