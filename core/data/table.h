// Reads uploaded tables, whether transitions or logs.
#pragma once

#include "core/data/transitions.h"
#include "klplan/v1/model.pb.h"
#include "klplan/v1/model_service.pb.h"

namespace klplan {

// Appends the transitions of a whole table. Rejects a malformed one, naming the first bad row;
// `transitions` may then hold part of it. For a log, `times` gains the time at which each step
// begins.
absl::StatusOr<v1::TableReport> ReadTable(const Spaces& spaces, const v1::Table& table,
                                          double delay, TransitionSink& transitions,
                                          std::vector<double>* times = nullptr);

// Cuts a table that ReadTable has accepted into chunks that can be read one at a time. A log is cut
// only between episodes.
absl::StatusOr<std::vector<v1::Table>> SplitTable(const Spaces& spaces, v1::Table table);
// Reading the chunks in order yields the transitions of the whole table.
absl::Status ReadTableChunk(const Spaces& spaces, const v1::Table& chunk, double delay,
                            TransitionSink& transitions);

}  // namespace klplan
