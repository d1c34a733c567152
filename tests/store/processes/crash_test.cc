// SIGKILL at random times. KLPLAN_KILLS sets the number of rounds.
#include <csignal>
#include <future>
#include <list>

#include "client/client.h"
#include "tests/store/samples.h"
#include "tests/support/postgres.h"
#include "tests/support/process.h"

namespace klplan::testing {
namespace {

using Models = v1::ModelService::Stub;
using Solves = v1::SolveService::Stub;
using Policies = v1::PolicyService::Stub;

constexpr int kEdgesPerUpload = 100;
constexpr int kRoundsPerModel = 4;

// The acknowledged state of one model, which is a growing path or a cart. An unacknowledged request
// is retried with the same request ID. Upload, Solve and Query may run concurrently with each
// other.
class AcknowledgedState {
 public:
  AcknowledgedState(Client& client, std::string id, bool is_path)
      : id_(std::move(id)), is_path_(is_path) {
    ThrowIfError(client.Call(&Models::CreateModel,
                             is_path ? MakeGraphModelRequest(id_) : MakeCartModelRequest(id_)));
    ThrowIfError(Upload(client));
    ThrowIfError(Solve(client));
  }

  absl::Status Upload(Client& client) {
    auto request = MakeRequest<v1::CreateUploadRequest>();
    request.set_request_id(fmt::format("upload {}", upload_count));
    // Two tables, so that a partial upload is detectable.
    const int first = kEdgesPerUpload * upload_count;
    const int middle = first + kEdgesPerUpload / 2;
    KLPLAN_TRY(const v1::Upload upload,
               client.Upload(request,
                             is_path_ ? std::vector{MakePathTable(first, middle),
                                                    MakePathTable(middle, first + kEdgesPerUpload)}
                                      : std::vector{MakeCartTable()}));
    EXPECT_EQ(upload.upload_id(), ++upload_count);
    return absl::OkStatus();
  }

  absl::Status Solve(Client& client) {
    v1::StartSolveRequest request =
        is_path_ ? MakeShortestPathRequest(id_, 0) : MakeCartSolveRequest(id_, 1 + solve_count);
    request.set_request_id(fmt::format("solve {}", solve_count));
    KLPLAN_TRY(const v1::Solve started, client.Call(&Solves::StartSolve, request));
    if (pending_solve_id_ != 0) {
      EXPECT_EQ(started.solve_id(), pending_solve_id_);
      ++reattached_count;
    }
    pending_solve_id_ = started.solve_id();
    const absl::StatusOr<v1::Solve> ended = client.Await(pending_solve_id_);
    if (ended.ok()) {
      published_versions_.insert(ended->policy_version());
    } else if (GetErrorMessage(ended).contains("is given up")) {
      ++aborted_count;
    } else {
      return ended.status();
    }
    pending_solve_id_ = 0;
    ++solve_count;
    return absl::OkStatus();
  }

  // Each version's answer is deterministic, and versions never decrease.
  absl::Status Query(Client& client) {
    KLPLAN_TRY(const v1::Answer answer, QueryVersion(client, 0));
    EXPECT_GE(answer.policy_version(), answers_.empty() ? 0 : answers_.rbegin()->first);
    ++query_count;
    return absl::OkStatus();
  }

  // After a restart, before any request is sent again.
  void VerifyRecovery(Client& client) {
    const v1::Model model =
        GetValueOrThrow(client.Call(&Models::GetModel, MakeRequest<v1::GetModelRequest>()));
    EXPECT_THAT(model.uploads(), ::testing::AnyOf(upload_count, upload_count + 1));
    EXPECT_EQ(model.transitions(), model.uploads() * (is_path_ ? kEdgesPerUpload : 40));
    EXPECT_GE(GetValueOrThrow(QueryVersion(client, 0)).policy_version(),
              *published_versions_.rbegin());
  }

  // Once every request has been answered.
  void VerifyFinalState(Client& client) {
    EXPECT_EQ(GetValueOrThrow(client.Call(&Models::GetModel, MakeRequest<v1::GetModelRequest>()))
                  .uploads(),
              upload_count);
    EXPECT_EQ(GetValueOrThrow(
                  client.ListAllPages(&Solves::ListSolves, MakeRequest<v1::ListSolvesRequest>()))
                  .solves_size(),
              solve_count);
    const auto listed = GetValueOrThrow(
        client.ListAllPages(&Policies::ListPolicies, MakeRequest<v1::ListPoliciesRequest>()));
    std::set<uint32_t> versions;
    for (const v1::PolicyInfo& policy : listed.policies()) {
      versions.insert(policy.policy_version());
      ThrowIfError(QueryVersion(client, policy.policy_version()));
      if (is_path_) VerifyPathPolicy(client, policy);
    }
    EXPECT_EQ(versions, published_versions_);
  }

  int upload_count = 0;
  int solve_count = 0;
  int reattached_count = 0;  // Solves that were awaited again after a kill.
  int aborted_count = 0;
  int query_count = 0;

 private:
  template <typename Request>
  Request MakeRequest() const {
    Request request;
    request.set_model_id(id_);
    return request;
  }

  absl::StatusOr<v1::Answer> QueryVersion(Client& client, uint32_t version) {
    auto request = MakeRequest<v1::QueryRequest>();
    request.set_policy_version(version);
    if (is_path_) {
      request.set_state_name("7");
    } else {
      request.add_state(0.5);
    }
    KLPLAN_TRY(v1::Answer answer, client.Call(&Policies::Query, request));
    const std::string bytes = answer.SerializeAsString();
    EXPECT_EQ(answers_.emplace(answer.policy_version(), bytes).first->second, bytes);
    return answer;
  }

  // Checks that the policy covers only complete uploads, and the cost from the last node.
  void VerifyPathPolicy(Client& client, const v1::PolicyInfo& policy) const {
    const uint32_t edge_count = policy.fit().transitions();
    EXPECT_EQ(edge_count % kEdgesPerUpload, 0);
    auto request = MakeRequest<v1::QueryRequest>();
    request.set_policy_version(policy.policy_version());
    request.set_state_name(std::to_string(edge_count));
    EXPECT_EQ(GetValueOrThrow(client.Call(&Policies::Query, request)).cost_to_go(), edge_count);
  }

  const std::string id_;
  const bool is_path_;
  uint32_t pending_solve_id_ = 0;
  std::set<uint32_t> published_versions_;
  std::map<uint32_t, std::string> answers_;
};

void RunLoadUntilKilled(ServerProcess& server, AcknowledgedState& path, AcknowledgedState& cart,
                        std::chrono::microseconds kill_delay) {
  const std::stop_source stop;
  Client client(server.address(), {.stop = stop.get_token()});
  std::atomic<bool> killed = false;
  std::vector<std::future<void>> workers;
  const auto repeat = [&](AcknowledgedState& state,
                          absl::Status (AcknowledgedState::*step)(Client&)) {
    workers.push_back(std::async(std::launch::async, [&, step, state_pointer = &state] {
      absl::Status status;
      while (status.ok()) status = (state_pointer->*step)(client);
      EXPECT_TRUE(killed) << status;
    }));
  };
  repeat(path, &AcknowledgedState::Upload);
  for (AcknowledgedState* state : {&path, &cart}) {
    repeat(*state, &AcknowledgedState::Solve);
    repeat(*state, &AcknowledgedState::Query);
  }
  std::this_thread::sleep_for(kill_delay);
  killed = true;
  server.Stop(SIGKILL);
  stop.request_stop();
  for (auto& worker : workers) worker.get();
}

TEST(Kills, CauseNoLossDuplicationOrPartialPolicy) {
  const char* kill_count_text = secure_getenv("KLPLAN_KILLS");
  const int round_count = kill_count_text == nullptr ? kRoundsPerModel : std::stoi(kill_count_text);
  const TemporaryDirectory temporary_directory;
  const TestStore database;
  const std::string flags =
      IsPostgresSelected() ? fmt::format("--store '{}' --lease-seconds 1", database.uri()) : "";
  std::optional<ServerProcess> server(std::in_place, temporary_directory.path(), "127.0.0.1:0",
                                      flags);
  std::optional<Client> client(std::in_place, server->address());
  std::mt19937 random(1);
  std::list<AcknowledgedState> states;
  for (int round = 0; round < round_count && !HasFailure();) {
    AcknowledgedState& path = states.emplace_back(*client, fmt::format("path{}", round), true);
    AcknowledgedState& cart = states.emplace_back(*client, fmt::format("cart{}", round), false);
    do {
      RunLoadUntilKilled(*server, path, cart, std::chrono::microseconds(random() % 300'000));
      server.emplace(temporary_directory.path(), "127.0.0.1:0", flags);
      client.emplace(server->address());
      for (AcknowledgedState* state : {&path, &cart}) state->VerifyRecovery(*client);
      ++round;
    } while (round % kRoundsPerModel != 0 && round < round_count);
    ThrowIfError(path.Upload(*client));
    for (AcknowledgedState* state : {&path, &cart}) ThrowIfError(state->Solve(*client));
  }
  for (AcknowledgedState& state : states) state.VerifyFinalState(*client);
  const auto total = [&](int AcknowledgedState::* count) {
    int sum = 0;
    for (const AcknowledgedState& state : states) sum += state.*count;
    return sum;
  };
  fmt::print("{} kills: {} uploads, {} solves ({} rejoined, {} given up), {} queries\n",
             round_count, total(&AcknowledgedState::upload_count),
             total(&AcknowledgedState::solve_count), total(&AcknowledgedState::reattached_count),
             total(&AcknowledgedState::aborted_count), total(&AcknowledgedState::query_count));
}

}  // namespace
}  // namespace klplan::testing
