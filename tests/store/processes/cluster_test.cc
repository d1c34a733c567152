// Three servers on one PostgreSQL, used through the command line.
#include <csignal>
#include <list>

#include "client/client.h"
#include "tests/store/samples.h"
#include "tests/support/fault_injection_proxy.h"
#include "tests/support/postgres.h"
#include "tests/support/process.h"

namespace klplan::testing {
namespace {

class ReplicaCluster : public ::testing::Test {
 protected:
  void StartReplicas(const std::array<const char*, 3>& roles = {"query", "solve", "all"},
                     const std::string& flags = "") {
    for (size_t i = 0; i < servers.size(); ++i) {
      servers[i].emplace(server_directories[i].path(), "127.0.0.1:0",
                         fmt::format("--store '{}' --lease-seconds 2 --role {} {}", postgres.uri(),
                                     roles[i], flags));
    }
    temporary_directory.Write("model.yaml", kPendulumModel);
    temporary_directory.Write("quick.yaml",
                              kSwingUpTask + std::string("solver: {cells: [32, 32]}"));
    temporary_directory.Write("slow.yaml",
                              kSwingUpTask + std::string("solver: {cells: [250, 250]}"));
    GetScriptOutput(0, R"(
      klplan sample pendulum model.yaml --count 200 > runs.csv
      klplan create arm model.yaml
      klplan upload arm runs.csv)");
  }

  ProcessResult RunShell(const std::string& address, const std::string& script) const {
    return RunScript(temporary_directory.path(),
                     fmt::format("export KLPLAN_SERVER={}\n{}\n{}", address, preamble, script));
  }

  std::string GetScriptOutput(size_t replica, const std::string& script) const {
    const ProcessResult process_result = RunShell(servers[replica]->address(), script);
    if (process_result.exit_code != 0) throw std::runtime_error(script + ": " + process_result.err);
    return process_result.out;
  }

  bool HasLogged(size_t replica, const std::string& event) const {
    return ReadFileContents(server_directories[replica].path() / "server.log").contains(event);
  }

  bool ServesVersion(size_t replica, int version) const {
    return ::testing::Matches(
        ::testing::ContainsRegex(fmt::format("\"policy_version\": ?{}", version)))(
        RunShell(servers[replica]->address(), "klplan query arm 1 1 --json").out);
  }

  // Starts a slow solve, and returns the index of the replica that leased it.
  size_t StartSolveAndFindReplica() const {
    GetScriptOutput(0, "klplan fit arm; klplan solve arm slow.yaml --detach");
    WaitUntil("a solver",
              [&] { return HasLogged(1, "solve_started") || HasLogged(2, "solve_started"); });
    return HasLogged(1, "solve_started") ? 1 : 2;
  }

  Postgres postgres;
  TemporaryDirectory temporary_directory;
  std::string preamble;
  std::array<TemporaryDirectory, 3> server_directories;
  std::array<std::optional<ServerProcess>, 3> servers;
};

TEST_F(ReplicaCluster, AnotherReplicaFinishesSolveAfterKill) {
  StartReplicas();
  const size_t solver = StartSolveAndFindReplica();
  servers[solver]->Stop(SIGKILL);
  WaitUntil("the policy", [&] { return ServesVersion(0, 1); });
  EXPECT_TRUE(HasLogged(3 - solver, "solve=1 interruptions=1"));
  EXPECT_FALSE(std::filesystem::exists(server_directories[0].path() / "data"));
}

TEST_F(ReplicaCluster, SuspendedReplicaCannotPublishAfterLeaseExpiry) {
  StartReplicas();
  const size_t solver = StartSolveAndFindReplica();
  servers[solver]->SuspendProcess();
  GetScriptOutput(0, "klplan solve arm quick.yaml");
  EXPECT_TRUE(HasLogged(3 - solver, "solve=1 interruptions=1"));
  const std::string policies = GetScriptOutput(0, "klplan policies arm --json");
  servers[solver]->ResumeProcess();
  WaitUntil("it gives up", [&] { return HasLogged(solver, "solve_stopped"); });
  EXPECT_EQ(GetScriptOutput(0, "klplan policies arm --json"), policies);
  EXPECT_TRUE(ServesVersion(0, 2));
  WaitUntil("the notice", [&] { return ServesVersion(2, 2); });
}

TEST_F(ReplicaCluster, WithoutTheDatabaseCachedPoliciesStillAnswerKnownTokens) {
  // One directory gives all three one certificate and one operator's token.
  for (const TemporaryDirectory& directory : server_directories)
    std::filesystem::create_symlink(temporary_directory.path(), directory.path() / "data");
  preamble = "export KLPLAN_CREDENTIALS=credentials.json";
  StartReplicas({"all", "query", "query"}, "--secure");
  GetScriptOutput(0, R"(
    klplan token rover --model arm > rover.json
    klplan token retired --model arm > retired.json
    klplan solve arm quick.yaml)");
  const auto run_query = [&](size_t replica, const std::string& token) {
    return RunShell(servers[replica]->address(),
                    fmt::format("KLPLAN_CREDENTIALS={}.json klplan query arm 1 1", token));
  };
  const std::string answer = GetScriptOutput(0, "klplan query arm 1 1");
  for (const size_t replica : {1, 2})
    WaitUntil("the notices", [&] { return run_query(replica, "retired").out == answer; });
  GetScriptOutput(0, "klplan revoke retired");
  for (const size_t replica : {1, 2})
    WaitUntil("the revocation", [&] { return run_query(replica, "retired").exit_code != 0; });

  postgres.Crash();
  for (size_t replica = 0; replica < servers.size(); ++replica) {
    WaitUntil("the loss", [&] { return HasLogged(replica, "database_lost"); });
    EXPECT_EQ(run_query(replica, "rover").out, answer);
    EXPECT_THAT(run_query(replica, "retired").err, HasSubstr("token"));
  }
  EXPECT_THAT(RunShell(servers[1]->address(), "klplan list").err,
              HasSubstr("cannot reach its database"));

  postgres.Start();
  for (const size_t replica : {0, 1})
    WaitUntil("its return", [&] { return HasLogged(replica, "database_back"); });
  GetScriptOutput(1, "klplan solve arm quick.yaml --task again");
}

TEST_F(ReplicaCluster, ClientFailsOverToAnotherReplica) {
  StartReplicas({"all", "all", "all"});
  GetScriptOutput(0, "klplan solve arm quick.yaml");
  for (const size_t replica : {1, 2})
    WaitUntil("the notice", [&] { return ServesVersion(replica, 1); });
  const std::string all_addresses =
      fmt::format("{},{},{}", servers[0]->address(), servers[1]->address(), servers[2]->address());
  const auto query = ParseTextProto<v1::QueryRequest>("model_id: 'arm' state: [1, 1]");
  // Each client starts on a different replica, so one of them must fail over.
  std::list<Client> clients;
  std::list<QueryStream> streams;
  for (size_t i = 0; i < servers.size(); ++i)
    ThrowIfError(streams.emplace_back(clients.emplace_back(all_addresses)).Query(query));
  servers[0]->Stop(SIGKILL);
  for (QueryStream& stream : streams)
    EXPECT_EQ(GetValueOrThrow(stream.Query(query)).policy_version(), 1);
  for (Client& client : clients) ThrowIfError(client.Call(&v1::PolicyService::Stub::Query, query));
  EXPECT_EQ(RunShell(all_addresses, "klplan solve arm quick.yaml --task again").exit_code, 0);
}

TEST_F(ReplicaCluster, InterruptedUploadIsStoredOnceByAnotherReplica) {
  constexpr int kEdgeCount = 200'000;  // Four messages, of up to 1 MiB.
  StartReplicas();
  Client direct(servers[0]->address());
  ThrowIfError(direct.Call(&v1::ModelService::Stub::CreateModel, MakeGraphModelRequest("map")));
  FaultInjectionProxy failing_proxy(servers[0]->address(), 2'000'000);
  // Each client starts on a different replica, so one of them must fail over.
  for (int i = 0; i < 2; ++i) {
    Client client(fmt::format("{},{}", failing_proxy.address(), servers[2]->address()));
    const v1::Upload upload =
        GetValueOrThrow(client.Upload(ParseTextProto<v1::CreateUploadRequest>("model_id: 'map'"),
                                      {MakePathTable(i * kEdgeCount, (i + 1) * kEdgeCount)}));
    EXPECT_EQ(upload.upload_id(), i + 1);
    EXPECT_EQ(upload.transitions(), kEdgeCount);
  }
  EXPECT_TRUE(failing_proxy.IsByteLimitReached());
  const v1::Model model = GetValueOrThrow(direct.Call(
      &v1::ModelService::Stub::GetModel, ParseTextProto<v1::GetModelRequest>("model_id: 'map'")));
  EXPECT_EQ(model.uploads(), 2);
  EXPECT_EQ(model.transitions(), 2 * kEdgeCount);
}

TEST_F(ReplicaCluster, BackupRestoresIntoDataDirectory) {
  StartReplicas();
  GetScriptOutput(0, "klplan solve arm quick.yaml");
  GetScriptOutput(0, fmt::format("klplan-server backup all.db --store '{}'", postgres.uri()));
  EXPECT_THAT(GetScriptOutput(0, "klplan-server restore all.db --data-dir data"),
              HasSubstr("Copied"));
  const ServerProcess restored(temporary_directory.path());
  const std::string query = "klplan query arm 1 1 --json";
  EXPECT_EQ(RunShell(restored.address(), query).out, GetScriptOutput(0, query));
}

}  // namespace
}  // namespace klplan::testing
