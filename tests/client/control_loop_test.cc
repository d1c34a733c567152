// Tests ControlLoop against a server process, with injected network faults.
#include "klplan/control_loop.h"

#include <csignal>
#include <future>

#include "client/client.h"
#include "tests/support/allocations.h"
#include "tests/support/cli_test_fixture.h"
#include "tests/support/fault_injection_proxy.h"

namespace klplan::testing {
namespace {

using robot::ControlLoop;
using robot::Source;
using robot::Status;
using std::chrono::milliseconds;

constexpr const char* kModelWithSafeAction = R"(
dt: 0.02
state: [{name: theta, periodic: true}, {name: omega, min: -9, max: 9}]
action: [{name: torque, min: -3.5, max: 3.5, safe: 0.25}]
)";
constexpr const char* kHighEffortCostTask =
    "{cost: 10*(1 + cos(theta)) + omega^2 + torque^2, discounted: {rate: 0.2}}";

robot::Clock::time_point MakeShortDeadline() { return robot::Clock::now() + milliseconds(20); }
robot::Clock::time_point MakeLongDeadline() {
  return robot::Clock::now() + std::chrono::seconds(20);
}

MATCHER_P3(IsCommand, torque, status, source, "") {
  *result_listener << arg.action[0] << ", " << Name(arg.status) << ", " << Name(arg.source);
  return arg.action.size() == 1 && arg.action[0] == torque && arg.status == status &&
         arg.source == source;
}

class ControlLoopTest : public CliTestFixture {
 protected:
  void ServePolicy(const std::string& model = kModelWithSafeAction,
                   const std::string& task = kSwingUpTask) {
    Create(model);
    Solve(task);
  }

  ControlLoop ConnectLoop() { return GetValueOrThrow(ControlLoop::Connect(options)); }
  double QueryServerTorque(const std::string& query) {
    return std::stod(RunForOutput("klplan query arm " + query));
  }
  void RestartServer() { server.emplace(temporary_directory.path(), address); }

  const std::string address = server->address();
  robot::LoopOptions options{.server = address,
                             .model_id = "arm",
                             .expected = {{"theta", "omega"}, {"torque"}, 0.02},
                             .patience = std::chrono::seconds(20)};
};

TEST_F(ControlLoopTest, ReturnsServerAnswerWithoutAllocating) {
  ServePolicy();
  options.local_copy = options.follow = true;
  options.record.emplace();
  ControlLoop loop = ConnectLoop();
  const int64_t initial_allocation_count = GetThreadAllocationCount();
  const robot::Command command = loop.Act({3, 0.1}, MakeLongDeadline());
  loop.Applied({1});
  loop.Act({NAN, 0}, MakeLongDeadline());
  loop.Act({1, 0}, robot::Clock::now());
  EXPECT_EQ(GetThreadAllocationCount(), initial_allocation_count);
  EXPECT_THAT(command, IsCommand(QueryServerTorque("3 0.1"), Status::kFine, Source::kServer));
  EXPECT_EQ(command.policy_version, 1);
}

TEST_F(ControlLoopTest, RejectsMismatchedNamesOrderOrDt) {
  ServePolicy();
  for (const robot::Signature& mismatched_signature :
       {robot::Signature{{"omega", "theta"}, {"torque"}, 0.02},
        {{"theta", "omega"}, {"current"}, 0.02},
        {{"theta", "omega"}, {"torque"}, 0.01},
        {}}) {
    options.expected = mismatched_signature;
    EXPECT_THAT(GetErrorMessage(ControlLoop::Connect(options)),
                HasSubstr("has states (theta, omega), actions (torque) and dt 0.02 s"));
  }
}

TEST_F(ControlLoopTest, ReturnsSafeActionForUnacceptedStatus) {
  ServePolicy(kModelWithSafeAction, R"(
    cost: 10*(1 + cos(theta)) + torque^2
    finite_horizon: {seconds: 1}
    terminal: [{when: omega > 7, cost: 50}]
    forbidden: omega < -7 && omega > -9
    solver: {cells: [16, 16]})");
  ControlLoop loop = ConnectLoop();
  EXPECT_THAT(loop.Act({1, -20}, MakeLongDeadline(), 0),
              IsCommand(0.25, Status::kOutsideRange, Source::kSafe));
  EXPECT_THAT(loop.Act({1, 8}, MakeLongDeadline(), 0),
              IsCommand(0.25, Status::kTerminal, Source::kSafe));
  EXPECT_THAT(loop.Act({1, -8}, MakeLongDeadline(), 0),
              IsCommand(0.25, Status::kForbidden, Source::kSafe));
  EXPECT_THAT(loop.Act({1, 1}, MakeLongDeadline(), 1),
              IsCommand(0.25, Status::kPastHorizon, Source::kSafe));
  EXPECT_THAT(loop.Act({1, INFINITY}, MakeLongDeadline(), 0),
              IsCommand(0.25, Status::kBadQuery, Source::kSafe));
  EXPECT_THAT(loop.Act({1}, MakeLongDeadline(), 0),
              IsCommand(0.25, Status::kBadQuery, Source::kSafe));
  EXPECT_THAT(loop.Act({1, 1}, MakeLongDeadline(), 0.5),
              IsCommand(QueryServerTorque("1 1 --time 0.5"), Status::kFine, Source::kServer));

  options.obeyed.push_back(Status::kForbidden);
  options.safe_action = {-1};
  loop = ConnectLoop();
  EXPECT_THAT(loop.Act({1, -8}, MakeLongDeadline(), 0),
              IsCommand(QueryServerTorque("1 -8 --time 0"), Status::kForbidden, Source::kServer));
  EXPECT_THAT(loop.Act({1, 8}, MakeLongDeadline(), 0),
              IsCommand(-1, Status::kTerminal, Source::kSafe));
}

TEST_F(ControlLoopTest, DiscardsStaleResponses) {
  ServePolicy();
  const double left = QueryServerTorque("3 0");
  const double right = QueryServerTorque("-3 0");
  ASSERT_NE(left, right);
  ControlLoop loop = ConnectLoop();
  for (int iteration = 0; iteration < 5; ++iteration) {
    server->SuspendProcess();
    EXPECT_THAT(loop.Act({3, 0}, MakeShortDeadline()),
                IsCommand(0.25, Status::kNoAnswer, Source::kSafe));
    EXPECT_THAT(loop.Act({3, 0}, MakeShortDeadline()),
                IsCommand(0.25, Status::kNoAnswer, Source::kSafe));
    server->ResumeProcess();
    EXPECT_THAT(loop.Act({-3, 0}, MakeLongDeadline()),
                IsCommand(right, Status::kFine, Source::kServer));
  }
}

TEST_F(ControlLoopTest, TimeoutFallsBackToLastActionOrLocalPolicy) {
  ServePolicy();
  const double torque = QueryServerTorque("3 0");
  options.hold_steps = 1;
  ControlLoop holding_loop = ConnectLoop();
  options.local_copy = true;
  ControlLoop local_fallback_loop = ConnectLoop();
  holding_loop.Act({3, 0}, MakeLongDeadline());
  server->SuspendProcess();
  EXPECT_THAT(holding_loop.Act({1, 1}, MakeShortDeadline()),
              IsCommand(torque, Status::kNoAnswer, Source::kHeld));
  EXPECT_THAT(holding_loop.Act({1, 1}, MakeShortDeadline()),
              IsCommand(0.25, Status::kNoAnswer, Source::kSafe));
  EXPECT_THAT(local_fallback_loop.Act({3, 0}, MakeShortDeadline()),
              IsCommand(torque, Status::kFine, Source::kLocalCopy));
  EXPECT_THAT(local_fallback_loop.Act({3, 99}, MakeShortDeadline()),
              IsCommand(0.25, Status::kOutsideRange, Source::kSafe));
}

TEST_F(ControlLoopTest, ReplacesUnresponsiveConnection) {
  ServePolicy();
  FaultInjectionProxy proxy(address);
  options.server = proxy.address();
  options.patience = robot::LoopOptions().patience;
  ControlLoop loop = ConnectLoop();
  proxy.StartDroppingTraffic();
  EXPECT_EQ(loop.Act({3, 0}, MakeShortDeadline()).status, Status::kNoAnswer);
  EXPECT_TRUE(WaitUntil([&] { return !loop.trouble().ok(); }));
  proxy.StopDroppingTraffic();
  EXPECT_TRUE(
      WaitUntil([&] { return loop.Act({3, 0}, MakeShortDeadline()).source == Source::kServer; }));
  EXPECT_EQ(GetErrorMessage(loop.trouble()), "no error");
}

TEST_F(ControlLoopTest, PinsVersionUnlessFollowIsSet) {
  ServePolicy();
  ControlLoop pinned_loop = ConnectLoop();
  options.follow = options.local_copy = true;
  ControlLoop tracking_loop = ConnectLoop();
  ASSERT_EQ(Solve(kHighEffortCostTask), 2);
  const double first_torque = QueryServerTorque("3 0 --version 1");
  const double second_torque = QueryServerTorque("3 0 --version 2");
  ASSERT_NE(first_torque, second_torque);
  EXPECT_TRUE(
      WaitUntil([&] { return tracking_loop.Act({3, 0}, MakeLongDeadline()).policy_version == 2; }));
  server->Stop(SIGKILL);
  EXPECT_THAT(tracking_loop.Act({3, 0}, MakeShortDeadline()),
              IsCommand(second_torque, Status::kFine, Source::kLocalCopy));
  RestartServer();
  EXPECT_THAT(pinned_loop.Act({3, 0}, MakeLongDeadline()),
              IsCommand(first_torque, Status::kFine, Source::kServer));
}

TEST_F(ControlLoopTest, RejectsDifferentPolicyWithSameVersionNumber) {
  ServePolicy();
  ControlLoop loop = ConnectLoop();
  server->Stop(SIGKILL);
  std::filesystem::remove_all(temporary_directory.path() / "data");
  RestartServer();
  ServePolicy(kModelWithSafeAction, kHighEffortCostTask);
  EXPECT_THAT(loop.Act({3, 0}, MakeLongDeadline()),
              IsCommand(0.25, Status::kNoAnswer, Source::kSafe));
  EXPECT_THAT(GetErrorMessage(loop.trouble()), HasSubstr("no longer the policy"));
}

TEST_F(ControlLoopTest, CompensatesDelayWithAppliedActions) {
  ServePolicy(kModelWithSafeAction + std::string("delay: 0.04"));
  ControlLoop loop = ConnectLoop();
  const double first_torque = loop.Act({3.1, 0}, MakeLongDeadline()).action[0];
  EXPECT_EQ(first_torque, QueryServerTorque("3.1 0 0.25 0.25"));
  loop.Act({3.1, 0}, MakeLongDeadline());
  EXPECT_FALSE(loop.Applied({NAN}));
  EXPECT_TRUE(loop.Applied({-2}));
  EXPECT_EQ(loop.Act({3.1, 0}, MakeLongDeadline()).action[0],
            QueryServerTorque(fmt::format("3.1 0 {} -2", first_torque)));
  loop.StartEpisode();
  EXPECT_EQ(loop.Act({3.1, 0}, MakeLongDeadline()).action[0], first_torque);
}

TEST_F(ControlLoopTest, RecordsAppliedActionsExactlyOnceAcrossOutage) {
  ServePolicy();
  options.record = {.label = "rig", .upload_period = milliseconds(1)};
  ControlLoop loop = ConnectLoop();
  std::vector<double> torques;
  const auto run_steps = [&](int begin_step, int end_step) {
    for (int step = begin_step; step < end_step; ++step) {
      loop.Act({0.01 * step, 0.5}, MakeShortDeadline(), 0.02 * step);
      loop.Applied({torques.emplace_back(std::sin(step))});
    }
  };
  run_steps(0, 20);
  ThrowIfError(loop.Flush(MakeLongDeadline()));
  server->Stop(SIGKILL);
  run_steps(20, 40);
  EXPECT_THAT(GetErrorMessage(loop.Flush(MakeShortDeadline())), HasSubstr("not uploaded yet"));
  torques.pop_back();  // Step 40 is skipped, and no transition may span the gap.
  run_steps(41, 60);
  torques.pop_back();
  RestartServer();
  ThrowIfError(loop.Flush(MakeLongDeadline()));

  const auto request = FromYaml<v1::SampleTransitionsRequest>("{model_id: arm, labels: rig}");
  const v1::Table stored =
      GetValueOrThrow(Client(address).Call(&v1::ReportService::Stub::SampleTransitions, request))
          .table();
  EXPECT_THAT(stored.columns(2).values(), Pointwise(DoubleNear(1e-9), torques));
  const Vector steps = AsVector(stored.columns(3).values()) - AsVector(stored.columns(0).values());
  EXPECT_THAT(steps, ::testing::Each(DoubleNear(0.01, 1e-9)));
}

TEST_F(ControlLoopTest, UploadsEachTransitionExactlyOnceWithDelay) {
  ServePolicy(kModelWithSafeAction + std::string("delay: 0.03"));
  options.record = {.label = "no spaces"};
  EXPECT_THAT(GetErrorMessage(ControlLoop::Connect(options)), HasSubstr("label"));
  options.record.emplace();
  ControlLoop loop = ConnectLoop();
  for (int step = 0; step < 12; ++step) {
    loop.Act({0.01 * step, 0.5}, MakeLongDeadline(), 0.02 * step);
    ThrowIfError(loop.Flush(MakeLongDeadline()));
  }
  // The first two transitions depend on commands that precede the log.
  EXPECT_EQ(RunForJson("klplan show arm").at("transitions").number_value(), 300 + 11 - 2);
}

TEST_F(ControlLoopTest, BackgroundThreadsDoNotInheritSchedulingPolicy) {
  ServePolicy();
  options.follow = true;
  options.record.emplace();
  std::jthread([&] {
    const sched_param default_priority{};
    ASSERT_EQ(sched_setscheduler(0, SCHED_BATCH, &default_priority), 0);  // Needs no privilege.
    const ControlLoop loop = ConnectLoop();
    std::vector<int> policies;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
      policies.push_back(sched_getscheduler(std::stoi(thread.path().filename())));
    }
    EXPECT_GE(policies.size(), 5);
    EXPECT_EQ(std::ranges::count(policies, SCHED_BATCH), 1);
  }).join();
}

TEST_F(ControlLoopTest, ReportsStepsDroppedByFullBuffer) {
  ServePolicy();
  options.record = {.buffer_steps = 10};
  ControlLoop loop = ConnectLoop();
  server->Stop(SIGKILL);
  for (int step = 0; step < 16; ++step)
    loop.Act({0.01 * step, 0.5}, MakeShortDeadline(), 0.02 * step);
  RestartServer();
  EXPECT_THAT(GetErrorMessage(loop.Flush(MakeLongDeadline())),
              HasSubstr("5 recorded steps were lost"));
  EXPECT_EQ(RunForJson("klplan show arm").at("transitions").number_value(), 310);
}

// A noisy pendulum that starts upright, stepped in real time.
class KilohertzTest : public ControlLoopTest {
 protected:
  void SetUp() override {
    ServePolicy(
        "{dt: 0.001, state: [{name: theta, periodic: true}, {name: omega, min: -9, max: 9}], "
        "action: [{name: torque, min: -3.5, max: 3.5}]}");
    options.expected.dt = 0.001;
    options.patience = robot::LoopOptions().patience;
    options.follow = true;
  }

  // Runs the loop while `event` executes on another thread, and then until 1000 commands match
  // `source` and `version`.
  void RunDuringEvent(ControlLoop& loop, const std::function<void()>& event, Source source,
                      uint32_t version) {
    const std::future<void> event_future = std::async(std::launch::async, event);
    robot::Clock::time_point tick = robot::Clock::now();
    for (int step = 0, match_count = 0; match_count < 1000; ++step) {
      ASSERT_LT(step, 100'000) << GetErrorMessage(loop.trouble());
      tick = std::max(tick, robot::Clock::now() - milliseconds(5)) + milliseconds(1);
      const robot::Command command = loop.Act({state[0], state[1]}, tick);
      std::this_thread::sleep_until(tick);
      state = plant.Step(state, AsVector(command.action), 0.001, random);
      max_angle_error = std::max(max_angle_error, std::abs(state[0] - kPi));
      const bool is_event_complete =
          event_future.wait_for(milliseconds(0)) == std::future_status::ready;
      if (is_event_complete && command.source == source && command.policy_version == version)
        ++match_count;
    }
  }

  const Plant plant = MakePlant("pendulum", 0.05);
  std::mt19937_64 random{1};
  BoundedVector state = MakeVector({kPi + 0.02, 0});
  double max_angle_error = 0;
};

TEST_F(KilohertzTest, StabilizesPendulumAcrossServerKillRestartAndVersionUpdate) {
  options.local_copy = true;
  ControlLoop loop = ConnectLoop();
  RunDuringEvent(loop, [] {}, Source::kServer, 1);
  RunDuringEvent(loop, [&] { server->Stop(SIGKILL); }, Source::kLocalCopy, 1);
  RunDuringEvent(loop, [] {}, Source::kLocalCopy, 1);
  RunDuringEvent(loop, [&] { RestartServer(); }, Source::kServer, 1);
  RunDuringEvent(loop, [&] { Solve(kHighEffortCostTask); }, Source::kServer, 2);
  EXPECT_LT(max_angle_error, 0.1);
}

TEST_F(KilohertzTest, OutageDestabilizesPendulumWithoutLocalCopy) {
  ControlLoop loop = ConnectLoop();
  RunDuringEvent(loop, [&] { server->Stop(SIGKILL); }, Source::kSafe, 1);
  RunDuringEvent(loop, [] {}, Source::kSafe, 1);
  EXPECT_GT(max_angle_error, 1);
}

}  // namespace
}  // namespace klplan::testing
