#include "client/files/name_table.h"

#include <algorithm>

#include <fmt/format.h>

#include "client/files/text.h"
#include "core/finite/integer_name.h"

namespace klplan {

absl::Status CheckName(std::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return MakeInvalidArgumentError("{} is longer than a name's {} bytes.", QuoteText(name),
                                    kMaxNameBytes);
  }
  if (std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; }))
    return absl::OkStatus();
  // Escaping marks control characters, and bytes that are not UTF-8.
  std::string without_backslashes(name);
  std::erase(without_backslashes, '\\');
  const std::string escaped = fmt::format("{:?}", without_backslashes);
  for (const char* escape_sequence : {"\\x", "\\n", "\\r", "\\t"}) {
    if (!escaped.contains(escape_sequence)) continue;
    return MakeInvalidArgumentError(
        "{} has a control character, or is not UTF-8. Save the file as \"CSV UTF-8\".",
        QuoteText(name));
  }
  return absl::OkStatus();
}

int NameTable::AddColumn(std::string_view name) {
  table_.add_columns()->set_name(std::string(name));
  return table_.columns_size() - 1;
}

void NameTable::AddEmptyCell(int column) {
  table_.mutable_columns(column)->add_empty_rows(table_.columns(column).values_size());
  AddNumber(column, 0);
}

absl::Status NameTable::AddName(int column, std::string_view name) {
  if (!table_.columns(column).text()) {
    if (const std::optional<int64_t> number = ParseInteger(name)) {
      AddNumber(column, static_cast<double>(*number));
      return absl::OkStatus();
    }
    MarkText(column);
  }
  KLPLAN_TRY(const int text_index, Intern(name));
  AddNumber(column, text_index);
  return absl::OkStatus();
}

absl::StatusOr<int> NameTable::Intern(std::string_view text) {
  const auto [entry, is_inserted] =
      text_indices_.try_emplace(absl::string_view(text.data(), text.size()), table_.texts_size());
  if (is_inserted) {
    KLPLAN_CHECK(CheckName(text));
    table_.add_texts(entry->first);
  }
  return entry->second;
}

void NameTable::MarkText(int column) {
  table_.mutable_columns(column)->set_text(true);
  for (double& value : *table_.mutable_columns(column)->mutable_values()) {
    value = *Intern(fmt::format_int(static_cast<int64_t>(value)).c_str());
  }
}

}  // namespace klplan
