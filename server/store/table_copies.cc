#include "server/store/table_copies.h"

#include <algorithm>
#include <charconv>

namespace klplan {

std::string MakeCopyDigest(std::string_view content_digest, int64_t upload,
                           int64_t transition_count) {
  return fmt::format("{}/{}/{}", content_digest, upload, transition_count);
}

absl::StatusOr<std::vector<TableCopy>> ListTableCopies(const QueryFunction& query, ModelKey model,
                                                       std::string_view digest) {
  const std::string_view content_digest = digest.substr(0, digest.find('/'));
  const std::string range_end = fmt::format("{}0", content_digest);  // '0' follows '/'.
  std::vector<TableCopy> copies;
  KLPLAN_CHECK(query(
      "SELECT upload, part, source, digest FROM parts WHERE model = $1 AND digest >= $2 AND "
      "digest < $3",
      {model.value, content_digest, range_end}, [&](const SqlRow& row) {
        TableCopy& copy =
            copies.emplace_back(row.GetInteger(0), row.GetInteger(1), std::string(row.GetBytes(2)));
        const std::string_view copy_digest = row.GetBytes(3);
        if (const size_t slash = copy_digest.rfind('/'); slash != std::string_view::npos) {
          const std::string_view count = copy_digest.substr(slash + 1);
          std::from_chars(count.data(), count.data() + count.size(), copy.transition_count);
        }
        return absl::OkStatus();
      }));
  std::ranges::sort(copies, {}, &TableCopy::upload);
  return copies;
}

}  // namespace klplan
