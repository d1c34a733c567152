// Turns a time-stamped log into steps of one dt.
#pragma once

#include <vector>

#include "core/data/transitions.h"

namespace klplan {

// Differences in time below this fraction of dt are rounding in the time stamps.
inline constexpr double kTimeTolerance = 1e-3;

// Readings of one coordinate, at strictly increasing times.
struct Signal {
  bool logged = true;  // If not, an action is zero, and a state is derived from its `rate_of`.
  std::vector<double> times;
  std::vector<double> values;
  std::vector<int> rows;  // Where each comes from.
};

// One unbroken recording.
struct Episode {
  std::vector<Signal> states;
  std::vector<Signal> actions;
};

// Consecutive steps.
struct TimeSegment {
  double begin = 0;
  int steps = 0;
};

// The time that an episode's steps were taken from.
struct Coverage {
  std::vector<TimeSegment> segments;
  double half_window = 0;  // How far beyond itself a segment reads samples.
  int gaps = 0;            // In the state readings.
};

// Appends the episode's steps. Rejects a log whose rate is too far from dt to be in seconds.
//
// States are interpolated, angles along the shortest arc. An action takes effect `delay` after its
// time stamp, holds until the next, and is averaged over each step. Steps begin once every action
// is known.
//
// A derived velocity is a central difference, which is the true one averaged over a window. The
// other states and the actions are then averaged over that window too, so that they all still obey
// the same dynamics. Otherwise a fast-changing action would seem to have half of its effect.
absl::StatusOr<Coverage> Resample(const Spaces& spaces, const Episode& episode, double delay,
                                  TransitionSink& transitions);

}  // namespace klplan
