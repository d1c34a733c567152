#include "core/finite/problem/names.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "core/base/unicode.h"
#include "core/finite/integer_name.h"

namespace klplan::finite {
namespace {

constexpr int64_t kMaxDenseIndexSize = 1 << 23;

// Non-negative integers ascend in this order, so they need no sorting.
bool IsShortlexLess(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

// Detects ASCII control characters, and U+0080 to U+009F in UTF-8.
bool HasControlCharacters(std::string_view name) {
  for (unsigned char previous_byte = 0; const unsigned char byte : name) {
    if (byte < 0x20 || byte == 0x7F || (previous_byte == 0xC2 && byte < 0xA0)) return true;
    previous_byte = byte;
  }
  return false;
}

}  // namespace

Names::Names(std::string characters, Ids end_offsets)
    : characters_(std::move(characters)),
      end_offsets_(std::move(end_offsets)),
      sorted_(end_offsets_.size()) {
  std::ranges::iota(sorted_, 0);
  const auto name = [this](Id id) { return (*this)[id]; };
  if (!std::ranges::is_sorted(sorted_, IsShortlexLess, name)) {
    std::ranges::sort(sorted_, IsShortlexLess, name);
  }
  if (IsAscii(characters_)) return;
  for (const Id id : Range(size())) {
    std::string normalized = NormalizeUnicode(name(id));
    if (normalized != name(id)) unnormalized_.emplace(std::move(normalized), id);
  }
}

std::string Names::GetQuotedName(Id id) const { return fmt::format("{:?}", (*this)[id]); }

Id Names::Find(std::string_view name) const {
  if (const Id id = FindExact(name); id != kNone) return id;
  const std::string normalized = NormalizeUnicode(name);
  const auto entry = unnormalized_.find(normalized);
  return entry != unnormalized_.end() ? entry->second : FindExact(normalized);
}

Id Names::FindExact(std::string_view name) const {
  const auto found = std::ranges::lower_bound(sorted_, name, IsShortlexLess,
                                              [this](Id id) { return (*this)[id]; });
  return found != sorted_.end() && (*this)[*found] == name ? *found : kNone;
}

absl::StatusOr<Id> Names::FindState(std::string_view name) const {
  if (const Id id = Find(name); id != kNone) return id;
  std::vector<std::string> examples;
  for (const Id id : Range(std::min<Id>(size(), 3))) examples.push_back(GetQuotedName(id));
  return MakeInvalidArgumentError(
      "There is no state {:?}. Spell it as the uploads do, which have {}{}.",
      name.substr(0, kMaxNameBytes), fmt::join(examples, ", "),
      size() > examples.size() ? fmt::format(" and {} more", size() - examples.size()) : "");
}

Id NameIndex::Add(int64_t number) {
  const bool is_dense = number >= 0 && number < kMaxDenseIndexSize;
  if (is_dense && number >= std::ssize(dense_ids_)) dense_ids_.resize(2 * number + 1, kNone);
  Id& id = is_dense ? dense_ids_[number] : sparse_ids_.try_emplace(number, kNone).first->second;
  if (id == kNone) id = count_++;
  return id;
}

absl::StatusOr<Id> NameIndex::Add(const std::string& name) {
  if (const std::optional<int64_t> number = ParseInteger(name)) return Add(*number);
  if (name.empty() || name.size() > kMaxNameBytes || HasControlCharacters(name)) {
    return MakeInvalidArgumentError(
        "the name {:?} must be 1 to {} bytes, with no control characters.",
        name.substr(0, kMaxNameBytes), kMaxNameBytes);
  }
  const auto [entry, inserted] = text_ids_.try_emplace(NormalizeUnicode(name), count_);
  if (inserted) ++count_;
  return entry->second;
}

Names NameIndex::Finish(Ids& permutation) && {
  std::string characters;
  Ids end_offsets;
  permutation.resize(count_);
  const auto add = [&](Id id, std::string_view name) {
    permutation[id] = end_offsets.size();
    end_offsets.push_back(characters.append(name).size());
  };
  std::vector<std::pair<int64_t, Id>> numbers(sparse_ids_.begin(), sparse_ids_.end());
  for (const Id number : Range(dense_ids_.size())) {
    if (dense_ids_[number] != kNone) numbers.emplace_back(number, dense_ids_[number]);
  }
  if (!sparse_ids_.empty()) std::ranges::sort(numbers);
  for (const auto& [number, id] : numbers) add(id, fmt::format_int(number).c_str());
  std::vector<const std::string*> texts(count_);
  for (const auto& [text, id] : text_ids_) texts[id] = &text;
  for (const Id id : Range(count_)) {
    if (texts[id] != nullptr) add(id, *texts[id]);
  }
  return {std::move(characters), std::move(end_offsets)};
}

}  // namespace klplan::finite
