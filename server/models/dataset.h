#pragma once

#include "core/base/progress.h"
#include "core/data/transition_reservoir.h"
#include "core/finite/problem/rows.h"
#include "server/store/store.h"

namespace klplan {

// A model and a fixed set of its uploads, all of one role.
struct Dataset {
  using Labels = google::protobuf::RepeatedPtrField<std::string>;

  // Selects the uploads of `role` that have any of `labels`, or all of them if none matches.
  // Returns FAILED_PRECONDITION for a label that no upload of any role has.
  static absl::StatusOr<Dataset> SelectUploads(Store& store, const StoredModel& model,
                                               const Labels& labels,
                                               v1::UploadRole role = v1::UPLOAD_ROLE_DYNAMICS);
  // Like SelectUploads, but returns FAILED_PRECONDITION if the selection is empty.
  static absl::StatusOr<Dataset> SelectNonEmptyUploads(
      Store& store, const StoredModel& model, const Labels& labels,
      v1::UploadRole role = v1::UPLOAD_ROLE_DYNAMICS);

  // Equal for datasets that give the same fit.
  std::string ComputeCacheKey() const;
  // A continuous model's uploads. This and the arguments must outlive the source.
  TransitionSource MakeTransitionSource(Store& store, const Spaces& spaces,
                                        const Progress& progress) const;
  absl::StatusOr<TransitionReservoir> ReadSubsample(Store& store, const Spaces& spaces,
                                                    const Progress& progress) const {
    return TransitionReservoir::Create(spaces, MakeTransitionSource(store, spaces, progress));
  }
  // Reads a finite model's uploads.
  absl::StatusOr<finite::Rows> ReadRows(Store& store, const Progress& progress) const;

  StoredModel stored;
  std::vector<uint32_t> uploads;
  v1::UploadRole role = v1::UPLOAD_ROLE_DYNAMICS;
};

}  // namespace klplan
