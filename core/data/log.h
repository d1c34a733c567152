// Reads a table that is a log, and accounts for its rows.
#pragma once

#include "core/data/columns.h"
#include "core/data/transitions.h"
#include "klplan/v1/model_service.pb.h"

namespace klplan {

// Appends the log's steps, and their times if asked. The report has the rows used, and the notes.
absl::StatusOr<v1::TableReport> ReadLog(const Spaces& spaces, const TableColumns& columns,
                                        double delay, TransitionSink& transitions,
                                        std::vector<double>* times);

}  // namespace klplan
