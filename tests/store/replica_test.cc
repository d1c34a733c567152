// Backends that share one PostgreSQL database. Tests that kill or suspend a process are in
// processes/.
#include <future>

#include <arpa/inet.h>

#include "tests/store/backend_fixture.h"
#include "tests/support/fault_injection_proxy.h"

namespace klplan::testing {
namespace {

int FindFreePort() {
  const int descriptor = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof(address);
  EXPECT_EQ(bind(descriptor, reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
  close(descriptor);
  return ntohs(address.sin_port);
}

BackendOptions MakeReplicaOptions(const std::string& uri, Role role = Role::kAll) {
  BackendOptions options;
  options.data_dir = "/nonexistent";
  options.store_uri = uri;
  options.role = role;
  return options;
}

TEST(Replicas, SolveReplicaRunsSolvesForQueryReplica) {
  const Postgres postgres;
  const TestBackend query_replica(MakeReplicaOptions(postgres.uri(), Role::kQuery));
  const TestBackend other_query_replica(MakeReplicaOptions(postgres.uri(), Role::kQuery));
  query_replica.CreateModelWithData(MakeCartModelRequest("cart"), MakeCartTable());
  const uint32_t long_solve =
      query_replica.StartSolve(MakeCartSolveRequest("cart", 1, kLongSolveCellCount));
  const uint32_t quick = query_replica.StartSolve(MakeCartSolveRequest("cart"));
  const TestBackend solve_replica(MakeReplicaOptions(postgres.uri(), Role::kSolve));
  WaitUntil("word of progress", [&] {
    return !GetValueOrThrow(query_replica->solves.ListSolves("cart", {}))
                .front()
                .progress()
                .empty();
  });
  ThrowIfError(other_query_replica->solves.CancelSolve(long_solve));
  ThrowIfError(query_replica.WaitForSolve(quick));
  EXPECT_EQ(query_replica.GetCachedVersion("cart"), 1);
  WaitUntil("the notice", [&] { return other_query_replica.GetCachedVersion("cart") == 1; });
  solve_replica.WaitForRunningCount(0);
  EXPECT_EQ(solve_replica->solves.GetSolveCounts().succeeded, 1);
  EXPECT_EQ(solve_replica->policies.GetMemoryBytes(), 0);
  EXPECT_THAT(GetErrorMessage(solve_replica->policies.FindPolicy({"cart", ""})),
              HasSubstr("only solves"));
}

TEST(Replicas, ConcurrentReplicasRunEachSolveOnceInOrder) {
  const Postgres postgres;
  constexpr int kSolvesPerModel = 10;
  std::array<std::future<TestBackend>, 3> starting;
  for (auto& future : starting) {
    future = std::async(std::launch::async,
                        [&] { return TestBackend(MakeReplicaOptions(postgres.uri())); });
  }
  const std::array replicas = {starting[0].get(), starting[1].get(), starting[2].get()};
  std::vector<uint32_t> solves;
  for (const char* id : {"a", "b", "c", "d"}) {
    replicas[0].CreateModelWithData(MakeGraphModelRequest(id), MakePathTable(0, 2000));
    for (int i = 0; i < kSolvesPerModel; ++i)
      solves.push_back(replicas[i % 3].StartSolve(MakeShortestPathRequest(id, i)));
  }
  for (size_t i = 0; i < solves.size(); ++i) {
    EXPECT_EQ(GetValueOrThrow(replicas[i % 3].WaitForSolve(solves[i])).policy_version(),
              i % kSolvesPerModel + 1);
  }
  uint64_t succeeded = 0;
  for (const TestBackend& server : replicas) {
    server.WaitForRunningCount(0);
    succeeded += server->solves.GetSolveCounts().succeeded;
  }
  EXPECT_EQ(succeeded, solves.size());
}

TEST(Replicas, PartitionedReplicaServesFromCacheThenResynchronizes) {
  const int port = FindFreePort();
  const Postgres postgres(port);
  FaultInjectionProxy proxy(fmt::format("127.0.0.1:{}", port));
  const TestBackend connected_replica(MakeReplicaOptions(postgres.uri()));
  for (const char* id : {"map", "doomed"})
    connected_replica.CreateModelWithData(MakeGraphModelRequest(id), MakePathTable(0, 9));
  ThrowIfError(connected_replica.SolveTask(MakeShortestPathRequest("map", 0)));
  std::atomic<size_t> token_count = 0;
  const auto partitioned_replica = GetValueOrThrow(Backend::Open(MakeReplicaOptions(
      fmt::format("postgresql://klplan@{}/postgres", proxy.address()), Role::kQuery)));
  partitioned_replica->SetGrantsChangedCallback([&]() -> absl::Status {
    KLPLAN_TRY(const auto grants, partitioned_replica->store->ListGrants());
    token_count = grants.size();
    return absl::OkStatus();
  });
  ThrowIfError(partitioned_replica->Start());
  ThrowIfError(connected_replica->store->AddGrant(
      ParseTextProto<stored::v1::Grant>("token {name: 'rover'}"), ""));
  WaitUntil("word of the token", [&] { return token_count == 1; });

  proxy.StartDroppingTraffic();
  ThrowIfError(connected_replica.SolveTask(MakeShortestPathRequest("map", 1)));
  ThrowIfError(connected_replica.DeleteModel("doomed"));
  ThrowIfError(connected_replica->store->DeleteGrant("rover", ""));
  EXPECT_TRUE(absl::IsUnavailable(partitioned_replica->store->GetModel("map").status()));
  EXPECT_TRUE(absl::IsUnavailable(
      partitioned_replica->catalog.CreateModel(MakeGraphModelRequest("new")).status()));
  EXPECT_EQ(GetValueOrThrow(partitioned_replica->policies.FindPolicy({"map", ""}))->version, 1);

  proxy.StopDroppingTraffic();
  WaitUntil("it has caught up", [&] {
    return token_count == 0 &&
           GetValueOrThrow(partitioned_replica->policies.FindPolicy({"map", ""}))->version == 2 &&
           absl::IsNotFound(partitioned_replica->policies.FindPolicy({"doomed", ""}).status());
  });
}

TEST(Replicas, ErrorMessagesOmitPassword) {
  const TemporaryDirectory temporary_directory;
  const std::string socket = "?host=" + temporary_directory.path().string();
  for (const std::string& uri :
       {"postgresql://me:hunter2@/db" + socket, "postgresql://me:hunter2%zz@/db" + socket,
        "postgresql://me:x@hunter2@/db" + socket, "postgresql://me:hunter2/x@/db" + socket,
        "mysql://me:hunter2@/db" + socket}) {
    const absl::Status status = Backend::Open(MakeReplicaOptions(uri)).status();
    EXPECT_FALSE(status.ok());
    EXPECT_THAT(GetErrorMessage(status), ::testing::Not(HasSubstr("hunter2")));
  }
}

TEST(SqliteServer, LocksDataDirectoryAndRejectsRole) {
  const TemporaryDirectory temporary_directory;
  BackendOptions options;
  options.data_dir = temporary_directory.path();
  const TestBackend first(options);
  EXPECT_THAT(GetErrorMessage(Backend::Open(options)), HasSubstr("Another klplan-server"));
  options.role = Role::kQuery;
  EXPECT_THAT(GetErrorMessage(Backend::Open(options)), HasSubstr("needs --store"));
}

}  // namespace
}  // namespace klplan::testing
