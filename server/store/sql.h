// A connection to a SQL database, and protobuf messages as checksummed values.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <google/protobuf/message_lite.h>

#include "core/base/status.h"

namespace klplan {

// Text is also stored as bytes, so that no encoding or collation can alter or reject it.
using SqlValue = std::variant<int64_t, std::string_view>;
using SqlValues = std::vector<SqlValue>;

// Returns the digest of the serialised `message`, followed by its bytes.
std::string SerializeWithChecksum(const google::protobuf::MessageLite& message);

// Valid only during the RowReader call.
struct SqlRow {
  int64_t GetInteger(size_t column) const;
  std::string_view GetBytes(size_t column) const;
  bool HasValidChecksum(size_t column) const;
  // Returns DATA_LOSS, with `record_name` in the message, if the checksum or parsing fails.
  absl::Status ParseWithChecksum(size_t column, const std::string& record_name,
                                 google::protobuf::MessageLite& message) const;

  SqlValues values;
};

// Not thread-safe.
class Sql {
 public:
  // It must not use the connection.
  using RowReader = std::function<absl::Status(const SqlRow&)>;

  virtual ~Sql() = default;

  // Runs one statement, with `values` for $1, $2 and so on. `reader` may be null.
  virtual absl::Status Query(const std::string& statement, const SqlValues& values,
                             const RowReader& reader) = 0;
  // Whether it is still open, and outside any transaction.
  virtual bool IsReusable() = 0;

  absl::Status Run(const std::string& statement, const SqlValues& values = {}) {
    return Query(statement, values, nullptr);
  }
  // The first column of the last row, or zero if there is no row.
  absl::StatusOr<int64_t> QueryInteger(const std::string& statement, const SqlValues& values = {});

  // Commits if `body` succeeds, and rolls back otherwise.
  absl::Status RunTransaction(const std::string& begin, const std::function<absl::Status()>& body);
};

absl::Status MakeDiskFullError();

}  // namespace klplan
