// An exported policy, with no server and no gRPC: swing-up-offline FILE.klplan
#include <iostream>

#include <klplan/local_policy.h>

#include "rig.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: swing-up-offline FILE.klplan\n";
    return 2;
  }
  auto policy = klplan::robot::LocalPolicy::Load(argv[1]);
  const absl::Status fits =
      policy.ok() ? policy->description().Check({{"theta", "omega"}, {"torque"}, Rig::kDt})
                  : policy.status();
  if (!fits.ok()) {
    std::cerr << fits.message() << "\n";
    return 1;
  }

  Rig rig;
  for (int step = 0; step < 500; ++step) {
    const klplan::robot::Answer answer = policy->Query(rig.Measure());
    const bool trusted = answer.status <= klplan::robot::Status::kOutsideData;
    const double torque = (trusted ? answer.action : policy->description().safe_action)[0];
    if (step % 25 == 0) std::printf("torque %.6f, cost-to-go %.6f\n", torque, answer.cost_to_go);
    rig.Apply(torque);
  }
  return rig.Finish();
}
