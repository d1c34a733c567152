// The store's uploads and cached fits. Each chunk of a table is one row of `parts`.
#include <ranges>
#include <span>

#include "server/store/change.h"
#include "server/store/digest.h"
#include "server/store/table_copies.h"

namespace klplan {
namespace {

constexpr int64_t kMaxStoredEmbeddingCount = 4;

absl::Status MakeUploadNotFoundError(uint32_t upload) {
  return MakeError(absl::StatusCode::kNotFound,
                   "The model has no upload {}. See `klplan uploads ID`.", upload);
}

// Hashes only the cells, so that a copy with another source name is detected.
std::string ComputeContentDigest(std::span<const v1::Table> chunks, v1::UploadRole role) {
  std::string digests = std::to_string(role);
  for (const v1::Table& chunk : chunks) {
    for (const std::string& text : chunk.texts()) (digests += text) += '\n';
    for (const v1::Column& column : chunk.columns())
      digests += ComputeDigest(column.SerializeAsString());
  }
  return ComputeDigest(digests);
}

absl::StatusOr<std::vector<TableCopy>> ListTableCopies(Sql& sql, ModelKey model,
                                                       std::string_view digest) {
  return ListTableCopies(std::bind_front(&Sql::Query, &sql), model, digest);
}

// Whether storing `upload` would change nothing for a table whose newest copy is `copy`.
absl::StatusOr<bool> IsRedundant(Sql& sql, ModelKey model, int64_t id, const NewUpload& upload,
                                 const TableCopy& copy) {
  v1::CreateUploadRequest content;
  KLPLAN_CHECK(sql.Query("SELECT content FROM parts WHERE model = $1 AND upload = $2 AND part = $3",
                         {model.value, copy.upload, copy.part}, [&](const SqlRow& row) {
                           return row.ParseWithChecksum(0, fmt::format("upload {}", copy.upload),
                                                        content);
                         }));
  bool is_redundant =
      upload.delay == (content.has_delay() ? std::optional(content.delay()) : std::nullopt);
  KLPLAN_CHECK(sql.Query(
      "SELECT id, info FROM uploads WHERE model = $1 AND id >= $2 AND id < $3",
      {model.value, copy.upload, upload.overrides_earlier ? id : copy.upload + 1},
      [&](const SqlRow& row) -> absl::Status {
        v1::Upload info;
        KLPLAN_CHECK(row.ParseWithChecksum(1, fmt::format("upload {}", row.GetInteger(0)), info));
        const auto has_label = [&](const std::string& label) {
          return std::ranges::contains(info.labels(), label);
        };
        is_redundant = is_redundant && (row.GetInteger(0) == copy.upload
                                            ? std::ranges::all_of(upload.labels, has_label)
                                            : info.role() != upload.role);
        return absl::OkStatus();
      }));
  return is_redundant;
}

struct NewTable {
  std::span<v1::Table> chunks;
  std::string digest;
  bool is_redundant = false;
};

absl::StatusOr<std::vector<NewTable>> ListNewTables(Sql& sql, ModelKey model, int64_t id,
                                                    NewUpload& upload) {
  std::vector<NewTable> tables;
  for (auto first = upload.tables.begin(); first != upload.tables.end();) {
    const auto end =
        std::ranges::find(first + 1, upload.tables.end(), false, &v1::Table::continues);
    NewTable& table = tables.emplace_back(std::span(std::exchange(first, end), end));
    table.digest = ComputeContentDigest(table.chunks, upload.role);
    KLPLAN_TRY(const std::vector<TableCopy> copies, ListTableCopies(sql, model, table.digest));
    if (copies.empty()) continue;
    KLPLAN_TRY(table.is_redundant, IsRedundant(sql, model, id, upload, copies.back()));
  }
  // The new tables would override the others.
  if (upload.overrides_earlier && !std::ranges::all_of(tables, &NewTable::is_redundant)) {
    for (NewTable& table : tables) table.is_redundant = false;
  }
  return tables;
}

// Inserts the chunks of `table` and advances `part_count`, unless it is empty or redundant. Returns
// the number of transitions added to the model.
absl::StatusOr<int64_t> InsertTable(Sql& sql, ModelKey model, int64_t upload, const NewTable& table,
                                    v1::CreateUploadRequest& content, v1::TableReport& report,
                                    int64_t& part_count) {
  int64_t transition_count = content.role() == v1::UPLOAD_ROLE_DYNAMICS ? report.transitions() : 0;
  std::string digest = table.digest;
  KLPLAN_TRY(const std::vector<TableCopy> copies, ListTableCopies(sql, model, digest));
  if (!copies.empty()) {
    const TableCopy& newest = copies.back();
    if (table.is_redundant || newest.upload == upload) {
      report.set_transitions(0);
      report.set_rows_used(0);
      report.clear_notes();
      report.add_notes(fmt::format("left out as a duplicate: upload {} already has it, as \"{}\"",
                                   newest.upload, newest.source));
      return 0;
    }
    report.add_notes(fmt::format("supersedes \"{}\" of upload {}, which has the same rows",
                                 newest.source, newest.upload));
    digest = MakeCopyDigest(digest, upload, std::exchange(transition_count, 0));
  }
  if (report.transitions() == 0 && report.rows_used() == 0) return 0;
  for (v1::Table& chunk : table.chunks) {
    *content.mutable_table() = std::move(chunk);
    KLPLAN_CHECK(sql.Run("INSERT INTO parts VALUES ($1, $2, $3, $4, $5, $6)",
                         {model.value, upload, part_count++, digest, content.table().source(),
                          SerializeWithChecksum(content)}));
    digest = ComputeDigest(digest);  // Part digests must be unique.
  }
  return transition_count;
}

absl::Status InsertUpload(Sql& sql, ModelKey model, int64_t id, NewUpload& upload,
                          v1::Upload& info) {
  KLPLAN_TRY(const std::vector<NewTable> tables, ListNewTables(sql, model, id, upload));
  KLPLAN_CHECK(sql.Run("INSERT INTO uploads VALUES ($1, $2, 0, 0, $3)", {model.value, id, ""}));
  info.mutable_labels()->Add(upload.labels.begin(), upload.labels.end());
  info.set_role(upload.role);
  v1::CreateUploadRequest content;
  content.set_role(upload.role);
  if (upload.delay) content.set_delay(*upload.delay);
  int64_t part_count = 0;
  int64_t transition_count = 0;
  for (const auto& [table, checked] : std::views::zip(tables, upload.reports)) {
    v1::TableReport& report = *info.add_tables() = checked;
    KLPLAN_TRY(const int64_t added_count,
               InsertTable(sql, model, id, table, content, report, part_count));
    transition_count += added_count;
    info.set_transitions(info.transitions() + report.transitions());
  }
  if (part_count == 0) {
    return sql.Run("DELETE FROM uploads WHERE model = $1 AND id = $2", {model.value, id});
  }
  info.set_upload_id(id);
  return sql.Run(
      "UPDATE uploads SET parts = $3, transitions = $4, info = $5 WHERE model = $1 AND id = $2",
      {model.value, id, part_count, transition_count, SerializeWithChecksum(info)});
}

// Before `upload` is deleted, passes the count of each table's transitions on to its next copy.
absl::Status TransferTransitionCounts(Sql& sql, ModelKey model, int64_t upload) {
  std::vector<std::string> digests;
  KLPLAN_CHECK(sql.Query("SELECT digest FROM parts WHERE model = $1 AND upload = $2",
                         {model.value, upload}, [&](const SqlRow& row) {
                           digests.emplace_back(row.GetBytes(0));
                           return absl::OkStatus();
                         }));
  for (const std::string& digest : digests) {
    KLPLAN_TRY(const std::vector<TableCopy> copies, ListTableCopies(sql, model, digest));
    if (copies.size() < 2 || copies[0].upload != upload) continue;
    KLPLAN_CHECK(
        sql.Run("UPDATE uploads SET transitions = transitions + $3 WHERE model = $1 AND id = $2",
                {model.value, copies[1].upload, copies[1].transition_count}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Upload> Store::AddUpload(ModelKey model, NewUpload upload) {
  v1::Upload info;
  KLPLAN_CHECK(RunModelTransaction(model, [&](Change& change) {
    return change.RunIdempotently("upload", upload.request_id, &info, [&]() -> absl::Status {
      // One counter per model, so that a long upload does not block other models.
      KLPLAN_TRY(const int64_t id, change.IncrementCounter("uploads of " + change.model_id));
      return InsertUpload(change.sql, model, id, upload, info);
    });
  }));
  return info;
}

absl::StatusOr<std::vector<v1::Upload>> Store::ListUploads(ModelKey model, Page page) {
  return QueryMessages<v1::Upload>(
      "upload", "SELECT id, info FROM uploads WHERE model = $1 AND id > $2 ORDER BY id LIMIT $3",
      {model.value, page.after, page.size});
}

absl::Status Store::DeleteUpload(ModelKey model, uint32_t upload, const std::string& request_id) {
  return RunModelTransaction(model, [&](Change& change) {
    return change.RunIdempotently("remove", request_id, nullptr, [&]() -> absl::Status {
      KLPLAN_CHECK(TransferTransitionCounts(change.sql, model, upload));
      KLPLAN_TRY(
          const int64_t deleted,
          change.sql.QueryInteger("DELETE FROM uploads WHERE model = $1 AND id = $2 RETURNING 1",
                                  {model.value, upload}));
      return deleted != 0 ? absl::OkStatus() : MakeUploadNotFoundError(upload);
    });
  });
}

// No connection is held while `reader` runs.
absl::Status Store::ReadUpload(ModelKey model, uint32_t upload, const TableReader& reader,
                               const std::vector<uint32_t>& dataset_uploads) {
  KLPLAN_TRY(const int64_t part_count,
             QueryInteger("SELECT parts FROM uploads WHERE model = $1 AND id = $2",
                          {model.value, upload}));
  bool is_superseded = false;
  for (int64_t part = 0; part < part_count; ++part) {
    std::string digest;
    v1::CreateUploadRequest content;
    KLPLAN_CHECK(
        Query("SELECT digest, content FROM parts WHERE model = $1 AND upload = $2 AND part = $3",
              {model.value, upload, part}, [&](const SqlRow& row) {
                digest = row.GetBytes(0);
                return row.ParseWithChecksum(1, fmt::format("upload {}", upload), content);
              }));
    if (!content.has_table()) return MakeUploadNotFoundError(upload);
    if (!content.table().continues()) {
      KLPLAN_TRY(const std::vector<TableCopy> copies,
                 ListTableCopies(std::bind_front(&Store::Query, this), model, digest));
      is_superseded = std::ranges::any_of(copies, [&](const TableCopy& copy) {
        return copy.upload > upload && std::ranges::contains(dataset_uploads, copy.upload);
      });
    }
    if (is_superseded) continue;
    KLPLAN_CHECK(reader(content.table(),
                        content.has_delay() ? std::optional(content.delay()) : std::nullopt));
  }
  return part_count == 0 ? MakeUploadNotFoundError(upload) : absl::OkStatus();
}

absl::Status Store::AddEmbedding(ModelKey model, const std::string& fit_key,
                                 const stored::v1::Embedding& record) {
  return RunModelTransaction(model, [&](Change& change) -> absl::Status {
    KLPLAN_TRY(const int64_t serial, change.IncrementCounter("fits of " + change.model_id));
    KLPLAN_CHECK(
        change.sql.Run("DELETE FROM embeddings WHERE model = $1 AND (fit_key = $2 OR serial <= $3)",
                       {model.value, fit_key, serial - kMaxStoredEmbeddingCount}));
    return change.sql.Run("INSERT INTO embeddings VALUES ($1, $2, $3, $4)",
                          {model.value, serial, fit_key, SerializeWithChecksum(record)});
  });
}

absl::StatusOr<stored::v1::Embedding> Store::GetEmbedding(ModelKey model,
                                                          const std::string& fit_key) {
  return QueryOneMessage<stored::v1::Embedding>(
      "fit", "SELECT serial, record FROM embeddings WHERE model = $1 AND fit_key = $2",
      {model.value, fit_key}, absl::NotFoundError("There is no such fit."));
}

}  // namespace klplan
