// Caching, versions and jobs.
#include "tests/server/service_fixture.h"

namespace klplan::testing {
namespace {

using SolveTest = ServiceTest;

TEST_F(SolveTest, ASecondCostReusesTheFitAndAnIdenticalSolveThePolicy) {
  const v1::Solve first = GetValueOrThrow(SolveTask(kQuickTask));
  EXPECT_FALSE(first.fit_cached());
  const v1::Solve second = GetValueOrThrow(SolveTask(kRestTask));
  EXPECT_TRUE(second.fit_cached());
  EXPECT_FALSE(second.policy_cached());
  EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 2);

  const v1::Solve again = GetValueOrThrow(SolveTask(kQuickTask));
  EXPECT_TRUE(again.policy_cached());
  EXPECT_EQ(again.report().residual(), first.report().residual());
  EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 1);
}

TEST_F(SolveTest, UploadInvalidatesCachesWhileOldPolicyIsServed) {
  ThrowIfError(SolveTask(kSwingUpTask));
  const std::string before = GetValueOrThrow(Query()).SerializeAsString();
  ThrowIfError(UploadTable(MakePendulumTable(300, 2)));
  const uint32_t solve_id = GetValueOrThrow(StartSolve(kSwingUpTask)).solve_id();
  QueryStream stream(*client);
  int old_answers = 0;
  for (const auto request = MakeRequest<v1::QueryRequest>("state: [3, 0.5]");; ++old_answers) {
    const v1::Answer answer = GetValueOrThrow(stream.Query(request));
    if (answer.policy_version() == 2) break;
    ASSERT_EQ(answer.SerializeAsString(), before);
  }
  EXPECT_GT(old_answers, 0);
  const v1::Solve solve = GetValueOrThrow(client->Await(solve_id));
  EXPECT_FALSE(solve.fit_cached());
  EXPECT_FALSE(solve.policy_cached());
  EXPECT_EQ(solve.fit().transitions(), 500);
}

TEST_F(SolveTest, ChunkedTableIsReportedAsOneTable) {
  const v1::Table large = MakePendulumTable(140'000, 2);
  const v1::Upload upload = GetValueOrThrow(client->Upload(
      MakeRequest<v1::CreateUploadRequest>(), {large, MakePendulumTable(30, 3), large}));
  EXPECT_EQ(upload.transitions(), 140'030);
  ASSERT_EQ(upload.tables_size(), 3);
  EXPECT_THAT(upload.tables(2).notes(), ElementsAre(HasSubstr("duplicate")));
  EXPECT_EQ(GetValueOrThrow(SolveTask(kQuickTask)).fit().transitions(), 140'230);
}

TEST_F(SolveTest, TasksHaveTheirOwnPoliciesAndOldVersionsCanBePinned) {
  ThrowIfError(SolveTask(kQuickTask));
  ThrowIfError(SolveTask(kRestTask, "task: rest"));
  EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 1);
  EXPECT_EQ(GetValueOrThrow(Query("state: [3, 0]\ntask: rest")).policy_version(), 2);
  ThrowIfError(SolveTask(kRestTask));
  EXPECT_EQ(GetValueOrThrow(Query("state: [3, 0]\npolicy_version: 1")).policy_version(), 1);
  EXPECT_THAT(GetErrorMessage(Query("state: [3, 0]\npolicy_version: 9")),
              HasSubstr("no policy version 9"));
  EXPECT_THAT(GetErrorMessage(Query("state: [3, 0]\ntask: other")),
              HasSubstr("no policy for task \"other\""));
}

TEST_F(SolveTest, PinnedVersionIsServedUntilUnpinned) {
  EXPECT_FALSE(GetValueOrThrow(SolveTask(kQuickTask, "no_serve: true")).served());
  EXPECT_THAT(GetErrorMessage(Query()), HasSubstr("Run: klplan solve arm"));
  ThrowIfError(client->Call(&Policies::ServePolicy,
                            MakeRequest<v1::ServePolicyRequest>("policy_version: 1")));
  EXPECT_FALSE(GetValueOrThrow(SolveTask(kRestTask)).served());
  RestartServer();
  EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 1);
  ThrowIfError(client->Call(&Policies::ServePolicy,
                            MakeRequest<v1::ServePolicyRequest>("release_task: default")));
  EXPECT_TRUE(GetValueOrThrow(SolveTask(kRestTask)).served());
  EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 2);
}

TEST_F(SolveTest, LabelsSelectUploadsAndDeletionRestoresEarlierFit) {
  ThrowIfError(SolveTask(kQuickTask));
  const uint32_t extra =
      GetValueOrThrow(UploadTable(MakePendulumTable(50, 2), "labels: [rig]")).upload_id();
  EXPECT_EQ(GetValueOrThrow(SolveTask(kQuickTask, "labels: [rig]")).fit().transitions(), 50);
  EXPECT_THAT(GetErrorMessage(SolveTask(kQuickTask, "labels: [rig, rug]")), HasSubstr("\"rug\""));
  ThrowIfError(client->Call(&Models::DeleteUpload, MakeRequest<v1::DeleteUploadRequest>(
                                                       fmt::format("upload_id: {}", extra))));
  EXPECT_EQ(GetValueOrThrow(SolveTask(kQuickTask)).policy_version(), 1);
}

TEST_F(SolveTest, CancellingRunningAndQueuedSolvesChangesNothing) {
  ThrowIfError(SolveTask(kQuickTask));
  const uint32_t running = GetValueOrThrow(StartSolve(kSlowTask)).solve_id();
  const uint32_t queued = GetValueOrThrow(StartSolve(kRestTask)).solve_id();
  WaitUntilPlanning(running);
  EXPECT_EQ(GetValueOrThrow(CancelSolve(queued)).state(), v1::Solve::STATE_CANCELLED);
  EXPECT_EQ(GetValueOrThrow(CancelSolve(running)).state(), v1::Solve::STATE_CANCELLED);
  EXPECT_TRUE(absl::IsCancelled(client->Await(running).status()));
  EXPECT_EQ(GetValueOrThrow(client->ListAllPages(&Policies::ListPolicies,
                                                 MakeRequest<v1::ListPoliciesRequest>()))
                .policies_size(),
            1);
  EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 1);
}

TEST_F(SolveTest, DeletingAModelStopsItsSolveAndItsVersionsAreNeverReused) {
  ThrowIfError(SolveTask(kQuickTask));
  WaitUntilPlanning(GetValueOrThrow(StartSolve(kSlowTask)).solve_id());
  ThrowIfError(client->Call(&Models::DeleteModel, MakeRequest<v1::DeleteModelRequest>()));
  EXPECT_TRUE(absl::IsNotFound(Query().status()));
  ThrowIfError(CreateModel("arm"));
  EXPECT_THAT(GetErrorMessage(Query()), HasSubstr("no policy yet"));
  ThrowIfError(UploadTable(MakePendulumTable(200, 1)));
  const v1::Solve solve = GetValueOrThrow(SolveTask(kQuickTask));
  EXPECT_FALSE(solve.fit_cached());
  EXPECT_EQ(solve.policy_version(), 2);
}

TEST_F(SolveTest, RetriedRequestIsIdempotent) {
  const uint32_t upload =
      GetValueOrThrow(UploadTable(MakePendulumTable(50, 2), "request_id: u")).upload_id();
  EXPECT_EQ(GetValueOrThrow(UploadTable(MakePendulumTable(50, 2), "request_id: u")).upload_id(),
            upload);
  EXPECT_EQ(GetModel().transitions(), 250);
  const uint32_t solve = GetValueOrThrow(StartSolve(kQuickTask, "request_id: s")).solve_id();
  EXPECT_EQ(GetValueOrThrow(SolveTask(kQuickTask, "request_id: s")).solve_id(), solve);
  EXPECT_EQ(GetValueOrThrow(SolveTask(kQuickTask, "request_id: s")).solve_id(), solve);
}

TEST_F(SolveTest, DelayedRetryDoesNotRevertLaterChanges) {
  for (const std::string& task : {kQuickTask, kRestTask}) ThrowIfError(SolveTask(task));
  const auto serve = MakeRequest<v1::ServePolicyRequest>("policy_version: 1\nrequest_id: r");
  const auto release = MakeRequest<v1::ServePolicyRequest>("release_task: default\nrequest_id: r");
  const auto remove = MakeRequest<v1::DeleteUploadRequest>("upload_id: 1\nrequest_id: r");
  auto update = MakeRequest<v1::UpdateModelRequest>("request_id: r");
  *update.mutable_spec() = GetModel().spec();
  for (int attempt = 0; attempt < 2; ++attempt) {
    ThrowIfError(client->Call(&Policies::ServePolicy, serve));
    ThrowIfError(client->Call(&Policies::ServePolicy, release));
    ThrowIfError(client->Call(&Models::DeleteUpload, remove));
    ThrowIfError(client->Call(&Models::UpdateModel, update));
    if (attempt > 0) break;
    ThrowIfError(client->Call(&Policies::ServePolicy,
                              MakeRequest<v1::ServePolicyRequest>("policy_version: 2")));
    v1::UpdateModelRequest later = update;
    later.clear_request_id();
    later.mutable_spec()->mutable_action(0)->set_max(1);
    ThrowIfError(client->Call(&Models::UpdateModel, later));
    RestartServer();
  }
  EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 2);
  EXPECT_TRUE(GetModel().served(0).held());
  EXPECT_EQ(GetModel().spec().action(0).max(), 1);

  const auto deletion = MakeRequest<v1::DeleteModelRequest>("request_id: r");
  ThrowIfError(client->Call(&Models::DeleteModel, deletion));
  ThrowIfError(CreateModel("arm"));
  ThrowIfError(client->Call(&Models::DeleteModel, deletion));
  EXPECT_EQ(GetModel().model_id(), "arm");
}

TEST_F(SolveTest, StreamTracksModelDeletionAndRecreation) {
  ThrowIfError(SolveTask(kQuickTask));
  QueryStream stream(*client);
  const auto request = MakeRequest<v1::QueryRequest>("state: [3, 0.5]");
  EXPECT_EQ(GetValueOrThrow(stream.Query(request)).policy_version(), 1);
  ThrowIfError(client->Call(&Models::DeleteModel, MakeRequest<v1::DeleteModelRequest>()));
  EXPECT_TRUE(absl::IsNotFound(stream.Query(request).status()));
  ThrowIfError(CreateModel("arm"));
  EXPECT_THAT(GetErrorMessage(stream.Query(request)), HasSubstr("no policy yet"));
  ThrowIfError(UploadTable(MakePendulumTable(200, 1)));
  ThrowIfError(SolveTask(kRestTask));
  EXPECT_EQ(GetValueOrThrow(stream.Query(request)).policy_version(), 2);
}

TEST_F(SolveTest, AFailedSolveChangesNothing) {
  ThrowIfError(SolveTask(kQuickTask));
  EXPECT_THAT(GetErrorMessage(StartSolve("cost: speed^2\naverage: {}")),
              HasSubstr("unknown name \"speed\""));
  EXPECT_THAT(GetErrorMessage(SolveTask("cost: log(omega)\naverage: {}")), HasSubstr("not finite"));
  EXPECT_THAT(GetErrorMessage(SolveTask(kRestTask + "success: omega > 5")),
              HasSubstr("nothing is served"));
  EXPECT_EQ(GetValueOrThrow(Query()).policy_version(), 1);
}

TEST_F(SolveTest, ProblemOverMemoryLimitIsRejectedBeforeQueueing) {
  ThrowIfError(CreateModel(
      "big",
      "dt: 1\naction: [{name: u, min: 0, max: 1}]\nstate: [{name: a}, {name: b}, {name: c}, "
      "{name: d}, {name: e}, {name: f}, {name: g}, {name: h}]"));
  const auto rejected = client->Call(
      &Solves::StartSolve,
      FromYaml<v1::StartSolveRequest>("{model_id: big, spec: {cost: a, average: {}}}"));
  EXPECT_TRUE(absl::IsResourceExhausted(rejected.status()));
  EXPECT_THAT(GetErrorMessage(rejected),
              ::testing::ContainsRegex("needs about [0-9]+ MiB of memory, and the limit is 2048"));
}

}  // namespace
}  // namespace klplan::testing
