#include "server/store/sql.h"

#include "server/store/digest.h"

namespace klplan {
namespace {

constexpr size_t kDigestLength = 32;

}  // namespace

std::string SerializeWithChecksum(const google::protobuf::MessageLite& message) {
  std::string bytes(kDigestLength, '\0');
  message.AppendToString(&bytes);
  bytes.replace(0, kDigestLength, ComputeDigest(std::string_view(bytes).substr(kDigestLength)));
  return bytes;
}

int64_t SqlRow::GetInteger(size_t column) const {
  const auto* integer = std::get_if<int64_t>(&values.at(column));
  return integer == nullptr ? 0 : *integer;
}

std::string_view SqlRow::GetBytes(size_t column) const {
  const auto* bytes = std::get_if<std::string_view>(&values.at(column));
  return bytes == nullptr ? "" : *bytes;
}

bool SqlRow::HasValidChecksum(size_t column) const {
  const std::string_view bytes = GetBytes(column);
  return bytes.size() >= kDigestLength &&
         bytes.starts_with(ComputeDigest(bytes.substr(kDigestLength)));
}

absl::Status SqlRow::ParseWithChecksum(size_t column, const std::string& record_name,
                                       google::protobuf::MessageLite& message) const {
  if (HasValidChecksum(column)) {
    const std::string_view body = GetBytes(column).substr(kDigestLength);
    if (message.ParseFromArray(body.data(), static_cast<int>(body.size()))) return absl::OkStatus();
  }
  return MakeError(absl::StatusCode::kDataLoss,
                   "The stored {} is damaged. Make it again, or restore a backup.", record_name);
}

absl::StatusOr<int64_t> Sql::QueryInteger(const std::string& statement, const SqlValues& values) {
  int64_t value = 0;
  KLPLAN_CHECK(Query(statement, values, [&](const SqlRow& row) {
    value = row.GetInteger(0);
    return absl::OkStatus();
  }));
  return value;
}

absl::Status Sql::RunTransaction(const std::string& begin,
                                 const std::function<absl::Status()>& body) {
  KLPLAN_CHECK(Run(begin));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT");
  if (!status.ok()) Run("ROLLBACK").IgnoreError();
  return status;
}

absl::Status MakeDiskFullError() {
  return absl::ResourceExhaustedError(
      "The store's disk is full, and nothing was changed. Make room on it, and try again.");
}

}  // namespace klplan
