// Checks the parts of a CSV file that are not sent to the server.
#pragma once

#include "client/files/csv_header.h"

namespace klplan {

// Returns INVALID_ARGUMENT if the file's unit row or unused columns show that `table`, which holds
// its model columns, is misread. Checks nothing if `model` is incomplete.
absl::Status CheckUnsentCells(const CsvHeader& header, const v1::ModelSpec& model,
                              const v1::Table& table);

}  // namespace klplan
