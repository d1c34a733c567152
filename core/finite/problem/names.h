// The names of states, actions and observations.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "core/base/status.h"
#include "core/finite/sparse/sparse.h"

namespace klplan::finite {

// An immutable list, in one block of memory.
class Names {
 public:
  Names() = default;
  // `end_offsets` holds the end of each name in `characters`.
  Names(std::string characters, Ids end_offsets);

  Id size() const { return end_offsets_.size(); }
  std::string_view operator[](Id id) const {
    const Id begin = id == 0 ? 0 : end_offsets_[id - 1];
    return {characters_.data() + begin, end_offsets_[id] - begin};
  }
  // In quotes, for a message.
  std::string GetQuotedName(Id id) const;

  // kNone if there is no such name, in any Unicode normalisation form.
  Id Find(std::string_view name) const;
  // Like Find, but an unknown name returns INVALID_ARGUMENT with examples of valid names.
  absl::StatusOr<Id> FindState(std::string_view name) const;

  const std::string& GetCharacters() const { return characters_; }
  const Ids& GetEndOffsets() const { return end_offsets_; }
  size_t GetMemoryBytes() const { return characters_.size() + 2 * sizeof(Id) * size(); }
  bool operator==(const Names&) const = default;

 private:
  Id FindExact(std::string_view name) const;

  std::string characters_;
  Ids end_offsets_;
  Ids sorted_;
  // By their normal form, the names that are not in it. Only older stored policies have such names.
  std::map<std::string, Id> unnormalized_;
};

// Assigns IDs to names in insertion order.
class NameIndex {
 public:
  Id Add(int64_t number);
  // Normalises `name` to NFC. Returns INVALID_ARGUMENT if it is empty, too long or has control
  // characters.
  absl::StatusOr<Id> Add(const std::string& name);

  // Lists integer names in ascending order, then the others in insertion order. `permutation` maps
  // each ID that Add returned to its index in that list.
  Names Finish(Ids& permutation) &&;

 private:
  Ids dense_ids_;  // By number.
  absl::flat_hash_map<int64_t, Id> sparse_ids_;
  absl::flat_hash_map<std::string, Id> text_ids_;
  Id count_ = 0;
};

}  // namespace klplan::finite
