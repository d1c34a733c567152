#include "server/store/change.h"

#include "server/store/digest.h"

namespace klplan {
namespace {

constexpr int64_t kRequestRetentionSeconds = 7 * 24 * 3600;

}  // namespace

absl::StatusOr<int64_t> Store::Change::IncrementCounter(const std::string& counter) {
  return sql.QueryInteger(
      "INSERT INTO counters VALUES ($1, 1) ON CONFLICT (name) "
      "DO UPDATE SET number = counters.number + 1 RETURNING number",
      {counter});
}

absl::Status Store::Change::RunIdempotently(const char* operation_name,
                                            const std::string& request_id,
                                            google::protobuf::MessageLite* response,
                                            const std::function<absl::Status()>& operation) {
  if (request_id.empty()) return operation();
  const std::string digest =
      ComputeDigest(fmt::format("{} {} {}", operation_name, ComputeDigest(model_id), request_id));
  const int64_t now = std::time(nullptr);
  // A concurrent retry blocks here until the first attempt commits or rolls back.
  KLPLAN_TRY(const int64_t inserted,
             sql.QueryInteger("INSERT INTO requests VALUES ($1, $2, $3) ON CONFLICT DO NOTHING "
                              "RETURNING 1",
                              {digest, now, SerializeWithChecksum(v1::Model())}));
  if (inserted == 0) {
    return sql.Query(
        "SELECT response FROM requests WHERE digest = $1", {digest}, [&](const SqlRow& row) {
          return response == nullptr
                     ? absl::OkStatus()
                     : row.ParseWithChecksum(0, "response to this request ID", *response);
        });
  }
  KLPLAN_CHECK(operation());
  if (response != nullptr) {
    KLPLAN_CHECK(sql.Run("UPDATE requests SET response = $2 WHERE digest = $1",
                         {digest, SerializeWithChecksum(*response)}));
  }
  return sql.Run("DELETE FROM requests WHERE second < $1", {now - kRequestRetentionSeconds});
}

absl::StatusOr<v1::ServedVersion> Store::Change::GetServedVersion(const std::string& task) {
  v1::ServedVersion served_version;
  KLPLAN_CHECK(sql.Query("SELECT choice FROM served WHERE model = $1 AND task = $2",
                         {model.value, task}, [&](const SqlRow& row) {
                           return row.ParseWithChecksum(0, "choice of version for task " + task,
                                                        served_version);
                         }));
  return served_version;
}

absl::Status Store::Change::SetServedVersion(const v1::ServedVersion& served_version) {
  AddModelNotification();
  return sql.Run(
      "INSERT INTO served VALUES ($1, $2, $3) ON CONFLICT (model, task) DO UPDATE SET choice = $3",
      {model.value, served_version.task(), SerializeWithChecksum(served_version)});
}

}  // namespace klplan
