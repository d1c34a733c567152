// The solve queue, and operations concurrent with a running solve.
#include <future>

#include "tests/store/backend_fixture.h"

namespace klplan::testing {
namespace {

using namespace std::chrono_literals;

class QueueTest : public BackendTest {
 protected:
  // Queues solves of the graph "map", on a server that runs none.
  void EnqueueSolves(int solve_count) {
    BackendOptions idle = options;
    idle.queue.worker_count = 0;
    const TestBackend server(idle);
    server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
    for (int goal = 0; goal < solve_count; ++goal)
      server.StartSolve(MakeShortestPathRequest("map", goal));
  }

  // Leases the next solve and abandons it, like a server that crashes.
  LeasedSolve AcquireAndAbandonLease() {
    const auto store = GetValueOrThrow(Store::Open(options.GetStoreLocation()));
    std::optional<LeasedSolve> leased;
    WaitUntil("a claim", [&] {
      return (leased = GetValueOrThrow(store->AcquireSolveLease(1ms))).has_value();
    });
    return *leased;
  }
};

TEST_F(QueueTest, AnInterruptedSolveResumes) {
  EnqueueSolves(1);
  AcquireAndAbandonLease();
  EXPECT_EQ(AcquireAndAbandonLease().interruption_count, 1);
  const TestBackend server(options);
  EXPECT_EQ(GetValueOrThrow(server.WaitForSolve(1)).policy_version(), 1);
}

TEST_F(QueueTest, RepeatedlyInterruptedSolveIsAbortedAndNextRuns) {
  EnqueueSolves(2);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(AcquireAndAbandonLease().lease.solve_id, 1);
  const TestBackend server(options);
  EXPECT_THAT(GetErrorMessage(server.WaitForSolve(1)),
              HasSubstr("interrupted 3 times, and is given up"));
  EXPECT_EQ(GetValueOrThrow(server.WaitForSolve(2)).policy_version(), 1);
}

TEST_F(QueueTest, GracefulShutdownIsNotCountedAsInterruption) {
  {
    const TestBackend server(options);
    server.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
    const uint32_t solve = server.StartSolve(MakeCartSolveRequest("cart", 1, kLongSolveCellCount));
    server.WaitForRunningCount(1);
    server->Stop();
    EXPECT_TRUE(absl::IsUnavailable(server.WaitForSolve(solve).status()));
  }
  EXPECT_EQ(AcquireAndAbandonLease().interruption_count, 0);
}

TEST_F(QueueTest, StaleLeaseCannotPublish) {
  EnqueueSolves(2);
  LeasedSolve stale = AcquireAndAbandonLease();
  const JobLease successor = AcquireAndAbandonLease().lease;
  std::optional<NewPolicy> late = NewPolicy{"key", {}, std::make_unique<v1::Model>()};
  const auto publish = [&](Store& store) {
    return store.EndSolve(stale.lease, stale.solve, late, true).status();
  };
  {
    const auto store = GetValueOrThrow(Store::Open(options.GetStoreLocation()));
    EXPECT_FALSE(GetValueOrThrow(store->RenewLease(stale.lease, 1ms, "")));
    EXPECT_TRUE(GetValueOrThrow(store->RenewLease(successor, 1ms, "")));
    EXPECT_TRUE(absl::IsAborted(publish(*store)));
  }
  const TestBackend server(options);
  EXPECT_EQ(GetValueOrThrow(server.WaitForSolve(2)).policy_version(), 2);
  EXPECT_TRUE(absl::IsAborted(publish(*server->store)));
  EXPECT_EQ(GetValueOrThrow(server->catalog.ListPolicies("map", {})).size(), 2);
  EXPECT_EQ(GetValueOrThrow(server.LoadServedVersion("map")), 2);
}

TEST_F(QueueTest, SolvesAreOrderedPerModel) {
  const TestBackend server(options);
  server.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
  server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
  const uint32_t slow = server.StartSolve(MakeCartSolveRequest("cart", 1, kLongSolveCellCount));
  const uint32_t quick = server.StartSolve(MakeCartSolveRequest("cart"));
  ThrowIfError(server.SolveTask(MakeShortestPathRequest("map", 0)));
  EXPECT_EQ(GetValueOrThrow(server->store->GetSolve(quick)).state(), v1::Solve::STATE_QUEUED);
  ThrowIfError(server->solves.CancelSolve(slow));
  EXPECT_TRUE(GetValueOrThrow(server.WaitForSolve(quick)).served());
}

TEST_F(QueueTest, SolveEndingAfterRollbackKeepsPinnedVersion) {
  const TestBackend server(options);
  server.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
  for (const int weight : {1, 2})
    ThrowIfError(server.SolveTask(MakeCartSolveRequest("cart", weight)));
  const uint32_t blocker = server.StartSolve(MakeCartSolveRequest("cart", 1, kLongSolveCellCount));
  const uint32_t late = server.StartSolve(MakeCartSolveRequest("cart", 3));
  ThrowIfError(server->catalog.ServePolicy(
      ParseTextProto<v1::ServePolicyRequest>("model_id: 'cart' policy_version: 1")));
  ThrowIfError(server->solves.CancelSolve(blocker));
  const v1::Solve solve = GetValueOrThrow(server.WaitForSolve(late));
  EXPECT_EQ(solve.policy_version(), 3);
  EXPECT_FALSE(solve.served());
  EXPECT_EQ(GetValueOrThrow(server.LoadServedVersion("cart")), 1);
}

TEST_F(QueueTest, IdenticalSolvesAreCancelledIndependently) {
  const TestBackend server(options);
  server.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
  const uint32_t blocker = server.StartSolve(MakeCartSolveRequest("cart", 1, kLongSolveCellCount));
  const uint32_t first = server.StartSolve(MakeCartSolveRequest("cart"));
  const uint32_t second = server.StartSolve(MakeCartSolveRequest("cart"));
  EXPECT_EQ(GetValueOrThrow(server->solves.CancelSolve(first)).state(), v1::Solve::STATE_CANCELLED);
  // Ending a watch does not cancel the solve.
  bool should_continue = true;
  EXPECT_TRUE(absl::IsCancelled(server->solves.WatchSolve(
      second, [&] { return should_continue; },
      [&](const v1::Solve& /*solve*/) { should_continue = false; })));
  ThrowIfError(server->solves.CancelSolve(blocker));
  EXPECT_EQ(GetValueOrThrow(server.WaitForSolve(second)).policy_version(), 1);
  EXPECT_EQ(GetValueOrThrow(server->solves.CancelSolve(second)).state(),
            v1::Solve::STATE_SUCCEEDED);
}

TEST_F(QueueTest, DeletingModelCancelsSolveAndNotifiesWatcher) {
  const TestBackend server(options);
  server.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
  const uint32_t solve_id = server.StartSolve(MakeCartSolveRequest("cart", 1, kLongSolveCellCount));
  server.WaitForRunningCount(1);
  v1::Solve last;
  ThrowIfError(server->solves.WatchSolve(
      solve_id, [] { return true; },
      [&](const v1::Solve& solve) {
        if (last.solve_id() == 0) ThrowIfError(server.DeleteModel("cart"));
        last = solve;
      }));
  EXPECT_THAT(last.error(), HasSubstr("deleted"));
  server.WaitForRunningCount(0);
}

TEST_F(QueueTest, RecreatedModelIsIsolatedFromEarlierSolves) {
  const TestBackend server(options);
  constexpr int kIncarnationCount = 30;
  const std::jthread robot([&](const std::stop_token& stop) {
    for (uint32_t newest = 0; !stop.stop_requested(); std::this_thread::yield()) {
      const absl::StatusOr<uint32_t> version = server.LoadServedVersion("map");
      if (!version.ok()) continue;
      EXPECT_GE(*version, newest);
      newest = *version;
    }
  });
  for (int incarnation = 0; incarnation < kIncarnationCount; ++incarnation) {
    server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 2000));
    EXPECT_THAT(GetErrorMessage(server.LoadServedVersion("map")), HasSubstr("no policy yet"));
    ThrowIfError(server.SolveTask(MakeShortestPathRequest("map", 0)));
    EXPECT_EQ(GetValueOrThrow(server->catalog.ListPolicies("map", {})).size(), 1);
    server.StartSolve(MakeShortestPathRequest("map", 1));
    std::this_thread::sleep_for(incarnation * 200us);  // Varies the stage at deletion.
    ThrowIfError(server.DeleteModel("map"));
  }
}

TEST_F(QueueTest, FullQueueAcceptsOnlyRetries) {
  options.queue = {.worker_count = 0, .max_queued_solves = 2};
  const TestBackend server(options);
  server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
  v1::StartSolveRequest first = MakeShortestPathRequest("map", 0);
  first.set_request_id("first");
  server.StartSolve(first);
  server.StartSolve(MakeShortestPathRequest("map", 1));
  const absl::Status rejected =
      server->solves.StartSolve(MakeShortestPathRequest("map", 2)).status();
  EXPECT_TRUE(absl::IsResourceExhausted(rejected));
  EXPECT_EQ(server.StartSolve(first), 1);
  WaitUntil("the count", [&] { return server->solves.GetSolveCounts().queued == 2; });
  ThrowIfError(server->solves.CancelSolve(1));
  EXPECT_EQ(server.StartSolve(MakeShortestPathRequest("map", 2)), 3);
}

TEST_F(QueueTest, ConcurrentRetriesCreateOneSolve) {
  const TestBackend server(options);
  server.CreateModelWithData(MakeGraphModelRequest("map"), MakePathTable(0, 9));
  v1::StartSolveRequest request = MakeShortestPathRequest("map", 0);
  request.set_request_id("once");
  std::vector<std::future<v1::Solve>> attempts(8);
  for (auto& future : attempts) {
    future =
        std::async(std::launch::async, [&] { return GetValueOrThrow(server.SolveTask(request)); });
  }
  for (auto& future : attempts) EXPECT_EQ(future.get().solve_id(), 1);
  EXPECT_EQ(GetValueOrThrow(server->solves.ListSolves("map", {})).size(), 1);
}

}  // namespace
}  // namespace klplan::testing
