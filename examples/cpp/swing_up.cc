// A control loop in real time: swing-up SERVER MODEL_ID [CREDENTIALS]
#include <iostream>
#include <thread>

#include <klplan/control_loop.h>

#include "rig.h"

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::cerr << "Usage: swing-up SERVER MODEL_ID [CREDENTIALS]\n";
    return 2;
  }
  auto loop =
      klplan::robot::ControlLoop::Connect({.server = argv[1],
                                           .credentials = argc == 4 ? argv[3] : "",
                                           .model_id = argv[2],
                                           .expected = {{"theta", "omega"}, {"torque"}, Rig::kDt},
                                           .local_copy = true});
  if (!loop.ok()) {
    std::cerr << loop.status().message() << "\n";
    return 1;
  }

  Rig rig;
  const std::chrono::microseconds period(std::lround(1e6 * Rig::kDt));
  auto tick = klplan::robot::Clock::now();
  for (int step = 0; step < 500; ++step) {
    const klplan::robot::Command command = loop->Act(rig.Measure(), tick + period / 4);
    rig.Apply(command.action[0]);
    std::this_thread::sleep_until(tick += period);
  }
  return rig.Finish();
}
