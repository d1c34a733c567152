// The server's persistent state.
#pragma once

#include <chrono>
#include <filesystem>
#include <limits>

#include "klplan/stored/v1/finite_policy.pb.h"
#include "klplan/stored/v1/grant.pb.h"
#include "klplan/stored/v1/solve_order.pb.h"
#include "klplan/stored/v1/stored.pb.h"
#include "klplan/v1/model_service.pb.h"
#include "klplan/v1/policy_service.pb.h"
#include "klplan/v1/solve_service.pb.h"
#include "server/store/database.h"

namespace klplan {

struct StoreLocation {
  std::filesystem::path data_dir;
  std::string uri;  // A PostgreSQL URI. Empty for SQLite, in `data_dir`.
};

absl::StatusOr<std::unique_ptr<Database>> OpenDatabase(const StoreLocation& location);

// Identifies one incarnation of a model ID. A recreated model has a new key, so operations on the
// deleted model cannot modify it.
struct ModelKey {
  int64_t value = 0;
  bool operator==(const ModelKey&) const = default;
};

struct StoredModel {
  ModelKey key;
  v1::Model model;
  absl::Status corruption_status{};  // If not OK, `model` lacks its spec or served versions.
};

// Up to `size` entries with IDs greater than `after`, in ascending order.
struct Page {
  static constexpr int kAll = std::numeric_limits<int>::max();
  uint32_t after = 0;
  int size = kAll;
};

struct NewUpload {
  std::string request_id;
  std::vector<std::string> labels;
  v1::UploadRole role = v1::UPLOAD_ROLE_DYNAMICS;
  std::optional<double> delay;
  std::vector<v1::Table> tables;         // Each may consist of chunks, which are read individually.
  std::vector<v1::TableReport> reports;  // One for each table.
  // Whether its rows override those of earlier uploads, so that its position among them matters.
  bool overrides_earlier = false;
};

struct NewPolicy {
  std::string solve_key;
  v1::PolicyInfo info;
  std::unique_ptr<google::protobuf::MessageLite> record;  // Of the model's kind.
};

// A version from a store of format 1 that has not been checked for defects.
struct UncheckedPolicy {
  ModelKey model;
  std::string model_id;
  uint32_t version = 0;
};

// Authorises ending a solve. Invalid once the solve is cancelled or leased again.
struct JobLease {
  ModelKey model;
  uint32_t solve_id = 0;
  int64_t fencing_token = 0;
};

struct LeasedSolve {
  JobLease lease;
  int64_t interruption_count = 0;  // Earlier leases that neither completed nor were released.
  v1::Solve solve;
  absl::StatusOr<stored::v1::SolveOrder> job_spec;
};

// Each is called after a change by any server, this one included, and must return quickly.
struct StoreListener {
  std::function<void(const std::string& model_id)> model;  // With an empty ID, any model.
  std::function<void()> queue;
  std::function<void()> grants;
};

// Thread-safe. Each call is atomic, and durable once it returns. Returns DATA_LOSS for a corrupted
// record, and UNAVAILABLE for an unreachable database. For one week, a call that repeats a request
// ID on the same model ID has no effect and returns the original response.
class Store {
 public:
  static absl::StatusOr<std::unique_ptr<Store>> Open(const StoreLocation& location);
  explicit Store(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  // Whether other servers may be using it.
  bool shared() const { return database_->dialect().shared; }
  // Call before any change.
  void SetListener(StoreListener listener) { listener_ = std::move(listener); }
  // Notifies the listener of other servers' changes, until `stop`.
  void Listen(const std::stop_token& stop);

  absl::StatusOr<v1::Model> CreateModel(const v1::CreateModelRequest& request);
  absl::StatusOr<StoredModel> GetModel(const std::string& id);
  // Both also return corrupted models, so that those can be listed and deleted.
  absl::StatusOr<std::optional<StoredModel>> FindModel(const std::string& id);
  absl::StatusOr<std::vector<StoredModel>> ListModels(const std::string& after, int size);
  absl::Status UpdateModel(ModelKey model, const v1::UpdateModelRequest& request);
  absl::Status DeleteModel(const v1::DeleteModelRequest& request);

  // Skips, with a note, each table that the model already has in the same role, unless the upload
  // changes its delay, adds a label, or restores rows that a later upload has overridden.
  absl::StatusOr<v1::Upload> AddUpload(ModelKey model, NewUpload upload);
  absl::StatusOr<std::vector<v1::Upload>> ListUploads(ModelKey model, Page page);
  absl::Status DeleteUpload(ModelKey model, uint32_t upload, const std::string& request_id);
  using TableReader = std::function<absl::Status(const v1::Table&, std::optional<double> delay)>;
  // Skips each table of which a later upload among `dataset_uploads` has a copy.
  absl::Status ReadUpload(ModelKey model, uint32_t upload, const TableReader& reader,
                          const std::vector<uint32_t>& dataset_uploads = {});

  // Retains only the most recent embeddings of `model`.
  absl::Status AddEmbedding(ModelKey model, const std::string& fit_key,
                            const stored::v1::Embedding& record);
  // NOT_FOUND if there is none.
  absl::StatusOr<stored::v1::Embedding> GetEmbedding(ModelKey model, const std::string& fit_key);

  // Queues a solve and returns its ID. Returns RESOURCE_EXHAUSTED if `max_queued_solves` solves are
  // queued or running.
  absl::StatusOr<uint32_t> AddSolve(ModelKey model, const stored::v1::SolveOrder& job_spec,
                                    int max_queued_solves);
  // Leases the oldest unleased solve that is first in its model's queue. In a shared store the
  // lease expires unless renewed; otherwise it lasts until the store is closed.
  absl::StatusOr<std::optional<LeasedSolve>> AcquireSolveLease(
      std::chrono::milliseconds lease_duration);
  // Returns whether `lease` is still valid. Publishes `progress` to other servers.
  absl::StatusOr<bool> RenewLease(const JobLease& lease, std::chrono::milliseconds lease_duration,
                                  const std::string& progress);
  // Requeues the solve for any server.
  absl::Status ReleaseLease(const JobLease& lease);
  // Records the solve's result, and inserts `policy`, if any, as a new version. If `serve` is true,
  // serves the solve's version unless the task's is pinned. Returns ABORTED if `lease` is invalid.
  absl::StatusOr<v1::Solve> EndSolve(const JobLease& lease, v1::Solve solve,
                                     const std::optional<NewPolicy>& policy, bool serve);
  // False if the solve had ended.
  absl::StatusOr<bool> CancelSolve(uint32_t solve_id);
  absl::StatusOr<v1::Solve> GetSolve(uint32_t solve_id);
  absl::StatusOr<std::vector<v1::Solve>> ListSolves(ModelKey model, Page page);
  absl::StatusOr<int64_t> CountQueuedSolves();

  // The newest version with this key, or zero.
  absl::StatusOr<uint32_t> FindPolicy(ModelKey model, const std::string& solve_key);
  absl::StatusOr<std::vector<v1::PolicyInfo>> ListPolicies(ModelKey model, Page page);
  absl::StatusOr<v1::PolicyInfo> ReadPolicyInfo(ModelKey model, uint32_t version);
  absl::StatusOr<stored::v1::Policy> ReadPolicy(ModelKey model, uint32_t version);
  absl::StatusOr<stored::v1::FinitePolicy> ReadFinitePolicy(ModelKey model, uint32_t version);
  absl::StatusOr<std::vector<UncheckedPolicy>> ListUncheckedPolicies();
  // Removes `info`'s version from that list, and stores `info` if it has a defect.
  absl::Status MarkPolicyChecked(ModelKey model, const v1::PolicyInfo& info);
  // Serves a version, even if another is pinned.
  absl::Status SetServedVersion(ModelKey model, const v1::ServedVersion& served_version,
                                const std::string& request_id);
  // Allows solves to replace the served version of `task`.
  absl::Status UnpinVersion(ModelKey model, const std::string& task, const std::string& request_id);

  // ALREADY_EXISTS if a token has that name, and for a retry, which has another secret.
  absl::Status AddGrant(const stored::v1::Grant& grant, const std::string& request_id);
  // NOT_FOUND if no token has that name. Returns false for a retry.
  absl::StatusOr<bool> DeleteGrant(const std::string& name, const std::string& request_id);
  // Sorted by name. A corrupted grant is logged and omitted, so it grants no access.
  absl::StatusOr<std::vector<stored::v1::Grant>> ListGrants();

 private:
  struct Change;
  using Edit = std::function<absl::Status(Change&)>;

  absl::Status RunWriteTransaction(const Edit& edit);
  // Serialises the writes to `model`. Returns NOT_FOUND if it has been deleted.
  absl::Status RunModelTransaction(ModelKey model, const Edit& edit);
  void DeliverNotification(const ChangeNotification& notification) const;
  // Runs one statement in autocommit mode.
  absl::Status Query(const std::string& statement, const SqlValues& values,
                     const Sql::RowReader& reader);
  absl::StatusOr<int64_t> QueryInteger(const std::string& statement, const SqlValues& values);

  // Column 0 is an ID, for error messages, and column 1 is a checksummed message.
  template <typename Message>
  absl::StatusOr<std::vector<Message>> QueryMessages(const char* record_name,
                                                     const std::string& statement,
                                                     const SqlValues& values) {
    std::vector<Message> messages;
    KLPLAN_CHECK(Query(statement, values, [&](const SqlRow& row) {
      return row.ParseWithChecksum(1, fmt::format("{} {}", record_name, row.GetInteger(0)),
                                   messages.emplace_back());
    }));
    return messages;
  }

  template <typename Message>
  absl::StatusOr<Message> QueryOneMessage(const char* record_name, const std::string& statement,
                                          const SqlValues& values,
                                          const absl::Status& not_found_status) {
    KLPLAN_TRY(std::vector<Message> found, QueryMessages<Message>(record_name, statement, values));
    if (found.empty()) return not_found_status;
    return std::move(found.front());
  }

  absl::StatusOr<std::vector<StoredModel>> ReadModels(const char* where, const std::string& id,
                                                      int size);
  absl::StatusOr<std::vector<v1::Solve>> ReadSolves(const char* where, const SqlValues& values);

  const std::unique_ptr<Database> database_;
  StoreListener listener_;
  std::mutex lease_mutex_;  // Guards has_acquired_lease_.
  bool has_acquired_lease_ = false;
};

// Marks a solve as ended by `error`.
void SetSolveError(const absl::Status& error, v1::Solve& solve);

absl::Status MakeModelNotFoundError(const std::string& id);
absl::Status MakeVersionNotFoundError(uint32_t version);

}  // namespace klplan
