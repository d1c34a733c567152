// The store's models.
#include "server/store/change.h"

namespace klplan {

absl::StatusOr<v1::Model> Store::CreateModel(const v1::CreateModelRequest& request) {
  v1::Model model;
  model.set_model_id(request.model_id());
  *model.mutable_spec() = request.spec();
  KLPLAN_CHECK(RunWriteTransaction([&](Change& change) {
    change.model_id = request.model_id();
    return change.RunIdempotently("create", request.request_id(), &model, [&]() -> absl::Status {
      KLPLAN_TRY(const int64_t key, change.IncrementCounter("models"));
      KLPLAN_TRY(const int64_t added,
                 change.sql.QueryInteger(
                     "INSERT INTO models VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING 1",
                     {request.model_id(), key, SerializeWithChecksum(request.spec())}));
      change.AddModelNotification();
      if (added != 0) return absl::OkStatus();
      return MakeError(
          absl::StatusCode::kAlreadyExists,
          "Model \"{}\" already exists. Change it with `klplan update`, or delete it first.",
          request.model_id());
    });
  }));
  return model;
}

absl::StatusOr<StoredModel> Store::GetModel(const std::string& id) {
  KLPLAN_TRY(std::optional<StoredModel> found, FindModel(id));
  if (!found) return MakeModelNotFoundError(id);
  KLPLAN_CHECK(found->corruption_status);
  return *std::move(found);
}

absl::StatusOr<std::optional<StoredModel>> Store::FindModel(const std::string& id) {
  KLPLAN_TRY(std::vector<StoredModel> found, ReadModels("id = $1", id, 1));
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

absl::StatusOr<std::vector<StoredModel>> Store::ListModels(const std::string& after, int size) {
  return ReadModels("id > $1", after, size);
}

absl::Status Store::UpdateModel(ModelKey model, const v1::UpdateModelRequest& request) {
  return RunModelTransaction(model, [&](Change& change) {
    return change.RunIdempotently("update", request.request_id(), nullptr, [&] {
      change.AddModelNotification();
      return change.sql.Run("UPDATE models SET spec = $2 WHERE key = $1",
                            {model.value, SerializeWithChecksum(request.spec())});
    });
  });
}

absl::Status Store::DeleteModel(const v1::DeleteModelRequest& request) {
  return RunWriteTransaction([&](Change& change) {
    change.model_id = request.model_id();
    return change.RunIdempotently("delete", request.request_id(), nullptr, [&]() -> absl::Status {
      KLPLAN_TRY(const int64_t deleted,
                 change.sql.QueryInteger("DELETE FROM models WHERE id = $1 RETURNING 1",
                                         {request.model_id()}));
      change.AddModelNotification();
      change.notifications.insert(kQueueNotification);
      return deleted != 0 ? absl::OkStatus() : MakeModelNotFoundError(request.model_id());
    });
  });
}

// One statement, so that each model is consistent with its served versions.
absl::StatusOr<std::vector<StoredModel>> Store::ReadModels(const char* where, const std::string& id,
                                                           int size) {
  const std::string statement = fmt::format(
      "SELECT key, id, spec, (SELECT count(*) FROM uploads WHERE model = key), "
      "(SELECT CAST(sum(transitions) AS BIGINT) FROM uploads WHERE model = key), task, choice "
      "FROM (SELECT * FROM models WHERE {} ORDER BY id LIMIT $2) AS chosen "
      "LEFT JOIN served ON served.model = key ORDER BY id, task",
      where);
  std::vector<StoredModel> models;
  KLPLAN_CHECK(Query(statement, {id, size}, [&](const SqlRow& row) {
    const std::string record_name = fmt::format("model \"{}\"", row.GetBytes(1));
    if (models.empty() || models.back().key.value != row.GetInteger(0)) {
      auto& [key, model, corruption_status] = models.emplace_back();
      key = {row.GetInteger(0)};
      model.set_model_id(std::string(row.GetBytes(1)));
      model.set_uploads(row.GetInteger(3));
      model.set_transitions(row.GetInteger(4));
      corruption_status = row.ParseWithChecksum(2, record_name, *model.mutable_spec());
    }
    if (!row.GetBytes(5).empty()) {
      models.back().corruption_status.Update(
          row.ParseWithChecksum(6, record_name, *models.back().model.add_served()));
    }
    return absl::OkStatus();
  }));
  return models;
}

}  // namespace klplan
