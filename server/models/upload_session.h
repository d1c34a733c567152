#pragma once

#include "server/backend.h"
#include "server/operation/concurrency_limiter.h"

namespace klplan {

// Assembles and validates the messages of one streamed upload, and stores them atomically.
class UploadSession {
 public:
  // Reads the header fields of `first_message`. Each MiB received takes a permit from
  // `mebibyte_limiter`.
  static absl::StatusOr<UploadSession> Create(Store& store,
                                              const v1::CreateUploadRequest& first_message,
                                              ConcurrencyLimiter& mebibyte_limiter);

  absl::Status AddMessage(v1::CreateUploadRequest message);
  absl::StatusOr<v1::Upload> Commit(Backend& backend) &&;

 private:
  // Joins the chunks into tables, and collects the report that `read_table` returns for each.
  absl::Status CollectTableReports(
      const std::function<absl::StatusOr<v1::TableReport>(v1::Table&)>& read_table);
  absl::Status ValidateAndSplitTables();
  absl::Status ValidateFiniteTables(Backend& backend);

  StoredModel stored_;
  Spaces spaces_;  // Empty for a finite model.
  NewUpload upload_;
  size_t received_bytes_ = 0;
  size_t table_count_ = 0;
  ConcurrencyLimiter* mebibyte_limiter_ = nullptr;
  std::vector<ConcurrencyLimiter::Permit> permits_;  // One per MiB received.
  bool expects_more_messages_ = false;
};

}  // namespace klplan
