// Stands in for your hardware: a kilogram on a metre of rod, which starts hanging down.
#pragma once

#include <array>
#include <cmath>
#include <cstdio>

class Rig {
 public:
  static constexpr double kDt = 0.02;

  const std::array<double, 2>& Measure() const { return state_; }

  // Holds a torque for one dt.
  void Apply(double torque) {
    constexpr int kSubsteps = 20;
    auto& [theta, omega] = state_;
    for (int i = 0; i < kSubsteps; ++i) {
      omega += (torque - 0.5 * omega - 9.81 * std::sin(theta)) * kDt / kSubsteps;
      theta += omega * kDt / kSubsteps;
    }
  }

  // Says where it is, and returns the program's exit code: zero if it stands upright.
  int Finish() const {
    std::printf("theta %.6f, omega %.6f\n", state_[0], state_[1]);
    return std::cos(state_[0]) < -0.999 ? 0 : 1;
  }

 private:
  std::array<double, 2> state_{};
};
