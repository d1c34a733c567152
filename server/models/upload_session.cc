#include "server/models/upload_session.h"

#include "core/data/role.h"
#include "core/data/table.h"
#include "core/data/table_chunks.h"
#include "core/finite/kind.h"
#include "core/preprocessing/unused_columns.h"
#include "core/preprocessing/upload_validation.h"
#include "server/models/names.h"

namespace klplan {
namespace {

constexpr int kMaxUploadMebibytes = 512;
constexpr size_t kStringOverheadBytes =
    48;  // The memory of an empty string. A column uses three times that.
constexpr size_t kMaxTableCount = 2000;
constexpr int kMaxLabelCount = 32;
constexpr size_t kMaxSourceLength = 1000;

}  // namespace

absl::StatusOr<UploadSession> UploadSession::Create(Store& store,
                                                    const v1::CreateUploadRequest& first_message,
                                                    ConcurrencyLimiter& mebibyte_limiter) {
  KLPLAN_TRY(const StoredModel stored, store.GetModel(first_message.model_id()));
  UploadSession session;
  session.stored_ = stored;
  session.mebibyte_limiter_ = &mebibyte_limiter;
  if (!v1::UploadRole_IsValid(first_message.role()))
    return MakeInvalidArgumentError("The upload's role is unknown.");
  session.upload_.role = std::max(first_message.role(), v1::UPLOAD_ROLE_DYNAMICS);
  v1::ModelSpec spec = stored.model.spec();
  if (first_message.role() > v1::UPLOAD_ROLE_EXPERT && !IsFinite(spec)) {
    return MakeInvalidArgumentError("Only a chain takes {} uploads. See docs/finite.md.",
                                    GetRoleName(first_message.role()));
  }
  if (first_message.has_delay()) {
    KLPLAN_CHECK(RequireContinuousModel(spec, "A delay"));
    spec.set_delay(first_message.delay());
    session.upload_.delay = first_message.delay();
  }
  if (!IsFinite(spec)) {
    KLPLAN_TRY(session.spaces_, Spaces::Create(spec));
  }
  if (first_message.labels_size() > kMaxLabelCount) {
    return MakeInvalidArgumentError("An upload has at most {} labels.", kMaxLabelCount);
  }
  for (const std::string& label : first_message.labels()) {
    KLPLAN_CHECK(CheckIdentifier("label", label));
    session.upload_.labels.push_back(label);
  }
  session.upload_.request_id = first_message.request_id();
  return session;
}

absl::Status UploadSession::AddMessage(v1::CreateUploadRequest message) {
  expects_more_messages_ = message.more();
  if (!message.has_table()) return absl::OkStatus();
  const v1::Table& table = message.table();
  received_bytes_ += table.ByteSizeLong() +
                     kStringOverheadBytes * (2 + table.texts_size() + 3 * table.columns_size());
  const size_t max_mebibytes = std::min(kMaxUploadMebibytes, mebibyte_limiter_->max_count());
  if (received_bytes_ > max_mebibytes << 20U ||
      (!table.continues() && ++table_count_ > kMaxTableCount)) {
    return MakeError(absl::StatusCode::kResourceExhausted,
                     "One upload holds at most {} MiB of numbers, in {} tables. Split it.",
                     max_mebibytes, kMaxTableCount);
  }
  while (permits_.size() < received_bytes_ >> 20U) {
    KLPLAN_TRY(permits_.emplace_back(), mebibyte_limiter_->TryAcquirePermit());
  }
  if (table.source().size() > kMaxSourceLength)
    return MakeInvalidArgumentError("A table's source is too long.");
  upload_.tables.push_back(std::move(*message.mutable_table()));
  return absl::OkStatus();
}

absl::StatusOr<v1::Upload> UploadSession::Commit(Backend& backend) && {
  if (expects_more_messages_)
    return absl::AbortedError("The upload ended before its last message.");
  if (upload_.tables.empty()) return MakeInvalidArgumentError("The upload has no table.");
  KLPLAN_CHECK(IsFinite(stored_.model.spec()) ? ValidateFiniteTables(backend)
                                              : ValidateAndSplitTables());
  return backend.store->AddUpload(stored_.key, std::move(upload_));
}

absl::Status UploadSession::CollectTableReports(
    const std::function<absl::StatusOr<v1::TableReport>(v1::Table&)>& read_table) {
  KLPLAN_TRY(upload_.tables, JoinTables(std::move(upload_.tables)));
  for (v1::Table& table : upload_.tables) {
    absl::StatusOr<v1::TableReport> report = read_table(table);
    const std::string default_name = fmt::format("table {}", upload_.reports.size() + 1);
    KLPLAN_CHECK(
        AnnotateStatus(table.source().empty() ? default_name : table.source(), report.status()));
    upload_.reports.push_back(*std::move(report));
  }
  return absl::OkStatus();
}

absl::Status UploadSession::ValidateAndSplitTables() {
  const v1::ModelSpec& spec = stored_.model.spec();
  const std::vector<v1::Table> unused_columns = ExtractUnusedColumns(spaces_, upload_.tables);
  KLPLAN_CHECK(CollectTableReports([&](v1::Table& table) -> absl::StatusOr<v1::TableReport> {
    if (std::ranges::any_of(table.columns(), &v1::Column::text)) {
      return MakeInvalidArgumentError("a continuous model's columns hold numbers, not text.");
    }
    KLPLAN_CHECK(CheckUnusedColumns(spec, spaces_, table, unused_columns[upload_.reports.size()]));
    return PrepareTable(spec, spaces_, table);
  }));
  for (v1::Table& table : std::exchange(upload_.tables, {})) {
    KLPLAN_TRY(std::vector<v1::Table> chunks, SplitTable(spaces_, std::move(table)));
    std::ranges::move(chunks, std::back_inserter(upload_.tables));
  }
  return absl::OkStatus();
}

absl::Status UploadSession::ValidateFiniteTables(Backend& backend) {
  const v1::ModelSpec& spec = stored_.model.spec();
  KLPLAN_TRY(finite::RowReader reader, finite::RowReader::Create(spec, upload_.role));
  KLPLAN_CHECK(CollectTableReports([&](const v1::Table& table) { return reader.Add(table, 1); }));
  if (spec.has_graph()) return absl::OkStatus();
  upload_.overrides_earlier =
      upload_.role == v1::UPLOAD_ROLE_OBSERVATIONS ||
      std::ranges::any_of(upload_.tables, [](const v1::Table& table) {
        return std::ranges::contains(table.columns(), "probability", &v1::Column::name);
      });
  finite::Rows rows = std::move(reader).Finish();
  if (upload_.role != v1::UPLOAD_ROLE_DYNAMICS) {
    KLPLAN_TRY(const Dataset dynamics, Dataset::SelectUploads(*backend.store, stored_, {}));
    if (!dynamics.uploads.empty()) {
      KLPLAN_TRY(const auto dynamics_fit,
                 backend.fits.GetOrBuildFiniteModel(dynamics, backend.max_solve_bytes, Progress()));
      KLPLAN_CHECK(rows.ReindexStates(*dynamics_fit.model->states));
    }
    if (!rows.has_observations) return absl::OkStatus();
  }
  // Building the model checks that probabilities sum to one.
  return finite::Model::Create(finite::GetModelKind(spec), std::move(rows), backend.max_solve_bytes)
      .status();
}

}  // namespace klplan
