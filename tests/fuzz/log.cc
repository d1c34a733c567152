#include <absl/strings/str_split.h>

#include "client/draft/draft.h"
#include "client/files/compressed.h"
#include "client/files/csv.h"
#include "client/files/finite_csv.h"
#include "client/files/yaml.h"
#include "core/data/table.h"
#include "core/finite/kind.h"
#include "tests/fuzz/targets.h"

namespace klplan::fuzz {

std::vector<std::string> SplitDocuments(std::string_view input, int count) {
  std::vector<std::string> parts =
      absl::StrSplit(std::string(input), absl::MaxSplits("\n---\n", count - 1));
  parts.resize(count);
  return parts;
}

void CheckTable(const Spaces& spaces, const v1::Table& table) {
  Transitions transitions(spaces);
  if (!ReadTable(spaces, table, spaces.delay, transitions).ok()) return;
  for (Index row = 0; row < transitions.size(); ++row) {
    if (!transitions.state(row).allFinite() || !transitions.action(row).allFinite() ||
        !transitions.increment(row).allFinite()) {
      std::abort();
    }
  }
  TransitionSink chunk_sink;
  for (const auto chunks = SplitTable(spaces, table); const v1::Table& chunk : chunks.value()) {
    if (!ReadTableChunk(spaces, chunk, spaces.delay, chunk_sink).ok()) std::abort();
  }
  if (chunk_sink.added_count() != transitions.size()) std::abort();
}

void ReadLog(std::string_view input) {
  const std::vector<std::string> parts = SplitDocuments(input, 2);
  const absl::StatusOr<std::string> text = DecompressBytes(parts[1], size_t{1} << 16U);
  v1::ModelSpec model;
  if (!text.ok() || !ParseYaml(parts[0], model).ok()) return;
  if (IsFinite(model)) {
    ParseFinite(*text, model, v1::UPLOAD_ROLE_DYNAMICS).IgnoreError();
    return;
  }
  Draft::FromCsv(*text, {}).IgnoreError();
  const absl::StatusOr<Spaces> spaces = Spaces::Create(model);
  if (!spaces.ok()) return;
  if (const absl::StatusOr<v1::Table> table = ParseCsv(*text, model); table.ok()) {
    CheckTable(*spaces, *table);
  }
}

}  // namespace klplan::fuzz
