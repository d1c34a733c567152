// The uploads that hold one table. Only the store's own files include this.
//
// Uploads are immutable, so a table that is uploaded again with another effect is stored again. The
// digest of a copy's first part is "CONTENT_DIGEST/UPLOAD/TRANSITION_COUNT". A dataset reads only
// the newest copy that it has, and the model's transition count includes only the oldest.
#pragma once

#include "server/store/store.h"

namespace klplan {

using QueryFunction =
    std::function<absl::Status(const std::string&, const SqlValues&, const Sql::RowReader&)>;

struct TableCopy {
  int64_t upload = 0;
  int64_t part = 0;  // The first.
  std::string source;
  int64_t transition_count = 0;  // Zero for the original.
};

std::string MakeCopyDigest(std::string_view content_digest, int64_t upload,
                           int64_t transition_count);

// The original and the copies of the table with a part of digest `digest`, oldest first.
absl::StatusOr<std::vector<TableCopy>> ListTableCopies(const QueryFunction& query, ModelKey model,
                                                       std::string_view digest);

}  // namespace klplan
