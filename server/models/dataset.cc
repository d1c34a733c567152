#include "server/models/dataset.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/data/role.h"
#include "core/data/table.h"
#include "server/store/digest.h"

namespace klplan {
namespace {

// Part of the cache keys of fits and policies. Raise it with each release in which the same data
// and task give another fit or policy, so that a solve never returns an earlier release's.
constexpr int kAlgorithmRevision = 2;

}  // namespace

absl::StatusOr<Dataset> Dataset::SelectUploads(Store& store, const StoredModel& model,
                                               const Labels& labels, v1::UploadRole role) {
  KLPLAN_TRY(const std::vector<v1::Upload> all_uploads, store.ListUploads(model.key, {}));
  std::vector<uint32_t> role_upload_ids;
  std::vector<uint32_t> labelled_upload_ids;
  std::vector<std::string> unmatched_labels(labels.begin(), labels.end());
  for (const v1::Upload& upload : all_uploads) {
    for (const std::string& label : upload.labels()) std::erase(unmatched_labels, label);
    if (upload.role() != role) continue;
    role_upload_ids.push_back(upload.upload_id());
    if (std::ranges::find_first_of(upload.labels(), labels) != upload.labels().end()) {
      labelled_upload_ids.push_back(upload.upload_id());
    }
  }
  if (!unmatched_labels.empty()) {
    return MakeFailedPreconditionError(
        "No upload has the label \"{:.128}\". See `klplan uploads {}`.", unmatched_labels.front(),
        model.model.model_id());
  }
  return Dataset{model, labelled_upload_ids.empty() ? role_upload_ids : labelled_upload_ids, role};
}

absl::StatusOr<Dataset> Dataset::SelectNonEmptyUploads(Store& store, const StoredModel& model,
                                                       const Labels& labels, v1::UploadRole role) {
  KLPLAN_TRY(Dataset dataset, SelectUploads(store, model, labels, role));
  if (!dataset.uploads.empty()) return dataset;
  if (role == v1::UPLOAD_ROLE_DYNAMICS) {
    return MakeFailedPreconditionError(
        "Model \"{0}\" has no transitions yet. Run: klplan upload {0} FILE.csv",
        model.model.model_id());
  }
  return MakeFailedPreconditionError(
      "Model \"{0}\" has no {1} upload yet. Run: klplan upload {0} FILE.csv --role {1}",
      model.model.model_id(), GetRoleName(role));
}

std::string Dataset::ComputeCacheKey() const {
  return ComputeDigest(fmt::format("revision {} {} {} {}", kAlgorithmRevision, stored.key.value,
                                   fmt::join(uploads, ","),
                                   SerializeDeterministically(stored.model.spec())));
}

TransitionSource Dataset::MakeTransitionSource(Store& store, const Spaces& spaces,
                                               const Progress& progress) const {
  return [&, this](TransitionSink& sink) -> absl::Status {
    const auto read_chunk = [&](const v1::Table& chunk,
                                std::optional<double> delay) -> absl::Status {
      KLPLAN_CHECK(progress.CheckNotCancelled());
      return AnnotateStatus(chunk.source(),
                            ReadTableChunk(spaces, chunk, delay.value_or(spaces.delay), sink));
    };
    for (const uint32_t upload : uploads)
      KLPLAN_CHECK(store.ReadUpload(stored.key, upload, read_chunk, uploads));
    return absl::OkStatus();
  };
}

absl::StatusOr<finite::Rows> Dataset::ReadRows(Store& store, const Progress& progress) const {
  KLPLAN_TRY(finite::RowReader reader, finite::RowReader::Create(stored.model.spec(), role));
  for (const uint32_t upload : uploads) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    KLPLAN_CHECK(store.ReadUpload(
        stored.key, upload,
        [&](const v1::Table& table, std::optional<double> /*delay*/) {
          return AnnotateStatus(table.source(), reader.Add(table, upload).status());
        },
        uploads));
  }
  return std::move(reader).Finish();
}

}  // namespace klplan
