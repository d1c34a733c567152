// Random operations, including retries and restarts, compared with a reference model.
#include "server/store/digest.h"
#include "tests/store/backend_fixture.h"

namespace klplan::testing {
namespace {

// The counters persist across model deletion; `incarnation` does not.
struct ExpectedModel {
  struct Incarnation {
    ModelKey key;
    std::map<uint32_t, int> uploads{};  // Upload ID to path length.
    std::set<uint32_t> queue{};
    uint32_t policy_count = 0;
    uint32_t served = 0;
    bool held = false;
  };
  std::optional<Incarnation> incarnation;
  uint32_t last_upload = 0;
  uint32_t last_version = 0;
};

class RandomOperationRunner {
 public:
  RandomOperationRunner(StoreLocation location, unsigned seed)
      : location_(std::move(location)), random_(seed) {
    for (const char* name : {"a", "b", "c"}) expected_[fmt::format("{}{}", name, seed)];
  }

  void RunRandomOperation() {
    auto& [id, model] = *std::next(expected_.begin(), SampleIndex(3));
    const int choice = SampleIndex(20);
    if (choice == 0) {
      store_.reset();
      store_ = GetValueOrThrow(Store::Open(location_));
    } else if (choice < 4 && !retries_.empty()) {
      // Only a call on a deleted model may fail.
      const absl::Status status = retries_[SampleIndex(retries_.size())]();
      EXPECT_TRUE(status.ok() || absl::IsNotFound(status)) << status;
    } else if (!model.incarnation) {
      CreateModel(id, model);
    } else if (choice == 4) {
      DeleteModel(id, model);
    } else if (choice < 9) {
      AddUpload(model);
    } else if (choice < 11) {
      DeleteUpload(*model.incarnation);
    } else if (choice < 14) {
      EnqueueSolve(id, *model.incarnation);
    } else if (choice == 14) {
      if (!model.incarnation->queue.empty()) CancelSolve(*model.incarnation);
    } else if (choice < 17) {
      if (model.incarnation->policy_count > 0) PinOrUnpinVersion(model);
    } else {
      FinishNextSolve();
    }
    for (const auto& [entry_id, entry] : expected_) ExpectStoreMatches(entry_id, entry);
  }

  void DrainQueue() {
    while (FinishNextSolve()) {
    }
  }

 private:
  int SampleIndex(size_t count) { return static_cast<int>(random_() % count); }

  // Includes SQL metacharacters, a NUL byte and invalid UTF-8.
  std::string MakeRequestId() { return fmt::format("'; --{}\xff$1{}", '\0', retries_.size()); }

  void RunAndRecordRetry(const std::function<absl::Status()>& call) {
    ThrowIfError(call());
    retries_.push_back(call);
  }

  void CreateModel(const std::string& id, ExpectedModel& model) {
    v1::CreateModelRequest request = MakeGraphModelRequest(id);
    request.set_request_id(ComputeDigest(MakeRequestId()));
    RunAndRecordRetry([=, this] { return store_->CreateModel(request).status(); });
    model.incarnation = {GetValueOrThrow(store_->GetModel(id)).key};
  }

  void DeleteModel(const std::string& id, ExpectedModel& model) {
    v1::DeleteModelRequest request;
    request.set_model_id(id);
    request.set_request_id(MakeRequestId());
    RunAndRecordRetry([=, this] { return store_->DeleteModel(request); });
    model.incarnation.reset();
  }

  void AddUpload(ExpectedModel& model) {
    const int edge_count = 1 + SampleIndex(6);
    NewUpload upload;
    upload.request_id = MakeRequestId();
    upload.tables = {MakePathTable(0, edge_count)};
    upload.tables[0].set_source(std::string("a\0'b", 4));
    upload.reports.emplace_back().set_transitions(edge_count);
    const bool is_duplicate = std::ranges::any_of(
        model.incarnation->uploads, [&](const auto& entry) { return entry.second == edge_count; });
    const uint32_t upload_id = ++model.last_upload;
    if (!is_duplicate) model.incarnation->uploads[upload_id] = edge_count;
    RunAndRecordRetry([=, this, key = model.incarnation->key]() -> absl::Status {
      KLPLAN_TRY(const v1::Upload added, store_->AddUpload(key, upload));
      EXPECT_EQ(added.upload_id(), is_duplicate ? 0 : upload_id);
      return absl::OkStatus();
    });
  }

  void DeleteUpload(ExpectedModel::Incarnation& incarnation) {
    if (incarnation.uploads.empty()) return;
    const uint32_t upload =
        std::next(incarnation.uploads.begin(), SampleIndex(incarnation.uploads.size()))->first;
    RunAndRecordRetry([=, this, key = incarnation.key, id = MakeRequestId()] {
      return store_->DeleteUpload(key, upload, id);
    });
    incarnation.uploads.erase(upload);
  }

  void EnqueueSolve(const std::string& id, ExpectedModel::Incarnation& incarnation) {
    stored::v1::SolveOrder job_spec;
    job_spec.mutable_request()->set_model_id(id);
    job_spec.mutable_request()->set_request_id(ComputeDigest(MakeRequestId()));
    incarnation.queue.insert(GetValueOrThrow(store_->AddSolve(incarnation.key, job_spec, 1000)));
    RunAndRecordRetry([=, this, key = incarnation.key] {
      return store_->AddSolve(key, job_spec, 1000).status();
    });
  }

  void CancelSolve(ExpectedModel::Incarnation& incarnation) {
    const uint32_t solve =
        *std::next(incarnation.queue.begin(), SampleIndex(incarnation.queue.size()));
    RunAndRecordRetry([=, this] { return store_->CancelSolve(solve).status(); });
    incarnation.queue.erase(solve);
  }

  void PinOrUnpinVersion(ExpectedModel& model) {
    ExpectedModel::Incarnation& incarnation = *model.incarnation;
    incarnation.held = SampleIndex(2) == 0;
    if (incarnation.held)
      incarnation.served = model.last_version - SampleIndex(incarnation.policy_count);
    const auto choice = ParseTextProto<v1::ServedVersion>(
        fmt::format("task: 'default' held: true policy_version: {}", incarnation.served));
    RunAndRecordRetry(
        [=, this, key = incarnation.key, pin = incarnation.held, id = MakeRequestId()] {
          return pin ? store_->SetServedVersion(key, choice, id)
                     : store_->UnpinVersion(key, "default", id);
        });
  }

  // Expects the oldest queued solve to be leased next. Returns false if the queue is empty.
  bool FinishNextSolve() {
    std::set<uint32_t> queued_ids;
    for (const auto& [id, model] : expected_) {
      if (model.incarnation)
        queued_ids.insert(model.incarnation->queue.begin(), model.incarnation->queue.end());
    }
    const std::optional<LeasedSolve> leased =
        GetValueOrThrow(store_->AcquireSolveLease(std::chrono::hours(1)));
    EXPECT_EQ(leased ? leased->lease.solve_id : 0, queued_ids.empty() ? 0 : *queued_ids.begin());
    if (!leased) return false;
    ExpectedModel& model = expected_.at(leased->solve.model_id());
    v1::Solve solve = leased->solve;
    solve.set_state(v1::Solve::STATE_SUCCEEDED);
    const bool serve = SampleIndex(4) > 0;
    solve = GetValueOrThrow(store_->EndSolve(
        leased->lease, solve, NewPolicy{"", {}, std::make_unique<stored::v1::Policy>()}, serve));
    EXPECT_EQ(solve.policy_version(), ++model.last_version);
    ++model.incarnation->policy_count;
    model.incarnation->queue.erase(solve.solve_id());
    if (serve && !model.incarnation->held) model.incarnation->served = model.last_version;
    return true;
  }

  void ExpectStoreMatches(const std::string& id, const ExpectedModel& model) {
    const std::optional<StoredModel> stored = GetValueOrThrow(store_->FindModel(id));
    ASSERT_EQ(stored.has_value(), model.incarnation.has_value());
    if (!stored) return;
    const ExpectedModel::Incarnation& incarnation = *model.incarnation;
    ASSERT_EQ(stored->key, incarnation.key);
    std::map<uint32_t, int> uploads;
    for (const v1::Upload& upload : GetValueOrThrow(store_->ListUploads(incarnation.key, {}))) {
      uploads[upload.upload_id()] = static_cast<int>(upload.transitions());
    }
    EXPECT_EQ(uploads, incarnation.uploads);
    std::set<uint32_t> queue;
    for (const v1::Solve& solve : GetValueOrThrow(store_->ListSolves(incarnation.key, {}))) {
      if (!HasEnded(solve)) queue.insert(solve.solve_id());
    }
    EXPECT_EQ(queue, incarnation.queue);
    EXPECT_EQ(GetValueOrThrow(store_->ListPolicies(incarnation.key, {})).size(),
              incarnation.policy_count);
    const v1::ServedVersion served =
        stored->model.served().empty() ? v1::ServedVersion() : stored->model.served(0);
    EXPECT_EQ(served.policy_version(), incarnation.served);
    EXPECT_EQ(served.held(), incarnation.held);
  }

  const StoreLocation location_;
  std::mt19937 random_;
  std::unique_ptr<Store> store_ = GetValueOrThrow(Store::Open(location_));
  std::map<std::string, ExpectedModel> expected_;
  std::vector<std::function<absl::Status()>> retries_;
};

using PropertyTest = BackendTest;

TEST_F(PropertyTest, StoreMatchesReferenceModel) {
  for (unsigned seed = 1; seed <= 4; ++seed) {
    RandomOperationRunner runner(options.GetStoreLocation(), seed);
    for (int step = 0; step < 250; ++step) {
      runner.RunRandomOperation();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
    runner.DrainQueue();
  }
}

}  // namespace
}  // namespace klplan::testing
