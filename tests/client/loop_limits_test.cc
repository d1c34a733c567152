// Control loops after an update has tightened the model's action limits.
#include "klplan/control_loop.h"
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

class LoopLimitsTest : public CliTestFixture {
 protected:
  LoopLimitsTest() {
    Create(kPendulumModel);
    Solve(kSwingUpTask + std::string("solver: {cells: [32, 32]}"));
    temporary_directory.Write(
        "tight.yaml",
        "{dt: 0.02, state: [{name: theta, periodic: true}, {name: omega, min: -9, max: 9}],"
        " action: [{name: torque, min: 0.25, max: 0.5}]}");
  }

  static robot::Command ActAtRest(robot::ControlLoop& loop, double theta = 2.9) {
    return loop.Act({theta, 0}, robot::Clock::now() + std::chrono::milliseconds(200));
  }

  robot::LoopOptions options{.server = server->address(),
                             .model_id = "arm",
                             .expected = {{"theta", "omega"}, {"torque"}, 0.02},
                             .local_copy = true};
};

TEST_F(LoopLimitsTest, RunningAndNewLoopsEnforceLimitsOffline) {
  std::vector<robot::ControlLoop> loops;
  for (const bool follow : {false, true}) {
    options.follow = follow;
    loops.push_back(GetValueOrThrow(robot::ControlLoop::Connect(options)));
    ASSERT_GT(ActAtRest(loops.back()).action[0], 1);
  }
  EXPECT_THAT(RunForOutput("klplan update arm tight.yaml"), HasSubstr("Solve the task again"));
  EXPECT_THAT(RunForOutput("klplan policies arm"), HasSubstr("version 1 has a defect"));
  loops.push_back(GetValueOrThrow(robot::ControlLoop::Connect(options)));
  for (robot::ControlLoop& loop : loops) {
    EXPECT_TRUE(WaitUntil([&] { return ActAtRest(loop, NAN).action[0] == 0.25; }));  // Safe.
  }
  server.reset();
  for (robot::ControlLoop& loop : loops) {
    const robot::Command command = ActAtRest(loop);
    EXPECT_EQ(command.source, robot::Source::kLocalCopy);
    EXPECT_EQ(command.action[0], 0.5);
  }
  server.emplace(temporary_directory.path(), options.server);
  for (robot::ControlLoop& loop : loops) {
    EXPECT_TRUE(WaitUntil([&] { return ActAtRest(loop).source == robot::Source::kServer; }));
  }
}

TEST_F(LoopLimitsTest, HeldActionIsClampedToLimits) {
  options.local_copy = false;
  options.hold_steps = 1;
  RunForOutput("klplan update arm tight.yaml");
  robot::ControlLoop loop = GetValueOrThrow(robot::ControlLoop::Connect(options));
  ASSERT_TRUE(WaitUntil([&] { return ActAtRest(loop).source == robot::Source::kServer; }));
  loop.Applied({3});
  server.reset();
  const robot::Command command = ActAtRest(loop);
  EXPECT_EQ(command.source, robot::Source::kHeld);
  EXPECT_EQ(command.action[0], 0.5);
}

}  // namespace
}  // namespace klplan::testing
