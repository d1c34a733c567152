// Tests the clients with TLS and with multiple replicas.
#include <csignal>
#include <list>

#include "client/client.h"
#include "klplan/control_loop.h"
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

class ClientAccessTest : public CliTestFixture {
 protected:
  void SetUp() override {
    Create(kPendulumModel);
    Solve(kSwingUpTask + std::string("solver: {cells: [16, 16]}"));
    expected_answer = RunForOutput("klplan query arm 3 0");
  }

  void RestartWithFlags(const std::string& flags = "--secure") {
    server.emplace(temporary_directory.path(), "127.0.0.1:0", flags);
  }

  static robot::Command ActAtFixedState(robot::ControlLoop& loop, double time = 0) {
    return loop.Act({3, 0}, robot::Clock::now() + std::chrono::milliseconds(200), time);
  }

  std::string expected_answer;
  robot::LoopOptions options{.model_id = "arm", .expected = {{"theta", "omega"}, {"torque"}, 0.02}};
};

TEST_F(ClientAccessTest, RobotTokenAuthorizesRobotCallsUntilRevoked) {
  RestartWithFlags();
  const std::string operator_prefix = "export KLPLAN_CREDENTIALS=data/credentials.json; ";
  const std::string robot_prefix = "export KLPLAN_CREDENTIALS=rig.json; ";
  EXPECT_THAT(RunForOutput(operator_prefix +
                           "klplan token rig --model arm --upload > rig.json; klplan tokens"),
              HasSubstr("rig    query, upload  arm"));
  EXPECT_EQ(RunForOutput(robot_prefix + "klplan query arm 3 0"), expected_answer);
  RunForOutput(robot_prefix + R"(klplan health; klplan export arm; klplan loadtest arm --seconds 0.1
    klplan simulate arm pendulum --seconds 1 --csv | klplan upload arm -)");
  EXPECT_EQ(RunShell(robot_prefix + "klplan delete arm").exit_code, 1);

  options.server = server->address();
  options.credentials = temporary_directory.path() / "rig.json";
  options.local_copy = options.follow = true;
  options.record.emplace();
  robot::ControlLoop loop = GetValueOrThrow(robot::ControlLoop::Connect(options));
  ActAtFixedState(loop, 0);
  ActAtFixedState(loop, 0.02);
  ThrowIfError(loop.Flush(robot::Clock::now() + std::chrono::seconds(20)));
  EXPECT_TRUE(WaitUntil([&] { return ActAtFixedState(loop).source == robot::Source::kServer; }));
  RunForOutput(operator_prefix + "klplan revoke rig");
  EXPECT_TRUE(WaitUntil([&] {
    return ActAtFixedState(loop).source == robot::Source::kLocalCopy &&
           absl::IsUnauthenticated(loop.trouble());
  }));
}

TEST_F(ClientAccessTest, TlsMismatchPrintsOneActionableError) {
  RestartWithFlags();
  const auto get_error_lines = [&](const std::string& script) {
    return SplitLines(RunShell(script).err);
  };
  EXPECT_THAT(get_error_lines("klplan list"), ElementsAre(HasSubstr("also needs --credentials")));
  temporary_directory.Write("bad.json", R"({"token": "hunter2" oops})");
  EXPECT_THAT(get_error_lines("klplan list --credentials bad.json"),
              ElementsAre(AllOf(HasSubstr("not a credentials file"),
                                ::testing::Not(HasSubstr("hunter2")))));
  EXPECT_THAT(
      get_error_lines(
          R"(sed 's/"klplan"/"other"/' data/credentials.json | klplan list --credentials -)"),
      ElementsAre(HasSubstr("fit the credentials")));
  RestartWithFlags("");
  EXPECT_THAT(get_error_lines("klplan list --credentials data/credentials.json"),
              ElementsAre(HasSubstr("takes no --credentials")));
}

TEST_F(ClientAccessTest, MutualTlsRequiresClientCertificate) {
  RunForOutput(
      "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=rig -keyout rig.key -out rig.pem 2> "
      "/dev/null");
  RestartWithFlags("--secure --client-authority rig.pem");
  const std::string query = "klplan query arm 3 0 --credentials data/credentials.json";
  EXPECT_EQ(RunShell(query).exit_code, 1);
  EXPECT_EQ(RunForOutput(query + " --client-certificate rig.pem --client-key rig.key"),
            expected_answer);
}

// Copies of one data directory simulate replicas.
TEST_F(ClientAccessTest, FailsOverWhenTwoOfThreeReplicasFail) {
  RestartWithFlags();
  server->Stop(SIGTERM);
  std::array<TemporaryDirectory, 3> directories;
  std::array<std::optional<ServerProcess>, 3> replicas;
  for (size_t i = 0; i < replicas.size(); ++i) {
    std::filesystem::copy(temporary_directory.path() / "data", directories[i].path() / "data",
                          std::filesystem::copy_options::recursive);
    replicas[i].emplace(directories[i].path(), "127.0.0.1:0", "--secure");
  }
  options.server = fmt::format("{},localhost{}, {}", replicas[0]->address(),
                               replicas[1]->address().substr(9), replicas[2]->address());
  options.credentials = temporary_directory.path() / "data/credentials.json";
  const auto request = FromYaml<v1::QueryRequest>("{model_id: arm, state: [3, 0]}");
  // Channels are assigned round-robin, so each replica has one stream and one loop.
  std::list<Client> clients;
  std::list<QueryStream> streams;
  std::vector<robot::ControlLoop> loops;
  for (size_t i = 0; i < replicas.size(); ++i) {
    ThrowIfError(streams
                     .emplace_back(clients.emplace_back(
                         GetValueOrThrow(Endpoint::Load(options.server, {options.credentials}))))
                     .Query(request));
  }
  loops.reserve(replicas.size());
  for (size_t i = 0; i < replicas.size(); ++i)
    loops.push_back(GetValueOrThrow(robot::ControlLoop::Connect(options)));

  replicas[0].reset();
  for (QueryStream& stream : streams)
    EXPECT_EQ(GetValueOrThrow(stream.Query(request)).action(0), std::stod(expected_answer));
  for (Client& client : clients)
    ThrowIfError(client.Call(&v1::PolicyService::Stub::Query, request));
  replicas[2]->SuspendProcess();
  for (robot::ControlLoop& loop : loops) {
    EXPECT_TRUE(WaitUntil([&] { return ActAtFixedState(loop).source == robot::Source::kServer; }));
  }
}

}  // namespace
}  // namespace klplan::testing
