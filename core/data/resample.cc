#include "core/data/resample.h"

#include <algorithm>
#include <limits>

#include "core/base/statistics.h"

namespace klplan {
namespace {

constexpr double kMaxSamplePeriodSteps = 4;  // In steps a reading.
constexpr double kMinGapSamplePeriods = 4.5;
constexpr double kMinGapSteps = 1.5;
constexpr double kMaxStepIndex = 1e14;  // From time zero.

struct Span {
  double begin = 0;
  double end = 0;
};

double ComputeMedianPeriod(const Signal& signal) {
  const auto times = AsVector(signal.times);
  return ComputeQuantile(times.tail(times.size() - 1) - times.head(times.size() - 1), 0.5);
}

// The mean of max(x + s, 0) over s within `half_window` of zero.
double EvaluateSmoothedRamp(double x, double half_window) {
  if (std::abs(x) >= half_window) return std::max(x, 0.0);
  return (x + half_window) * (x + half_window) / (4 * half_window);
}

// Reads a signal at non-decreasing times.
class Cursor {
 public:
  explicit Cursor(const Signal& signal) : times_(signal.times), values_(signal.values) {}

  double Interpolate(const StateAxis& axis, double time) {
    while (index_ + 2 < times_.size() && times_[index_ + 1] <= time) ++index_;
    const double interpolation_weight =
        (time - times_[index_]) / (times_[index_ + 1] - times_[index_]);
    return values_[index_] +
           interpolation_weight * axis.ComputeDifference(values_[index_], values_[index_ + 1]);
  }

  // The mean over `span` of the held signal, once that is averaged over `half_window` either way.
  double ComputeAverage(Span span, double half_window) {
    if (times_.empty()) return 0;
    const double margin = half_window - kTimeTolerance * (span.end - span.begin);
    while (index_ + 1 < times_.size() && times_[index_ + 1] <= span.begin - margin) ++index_;
    double mean = values_[index_];
    for (size_t i = index_ + 1; i < times_.size() && times_[i] < span.end + margin; ++i) {
      const double after = EvaluateSmoothedRamp(span.end - times_[i], half_window) -
                           EvaluateSmoothedRamp(span.begin - times_[i], half_window);
      mean += (values_[i] - values_[i - 1]) * after / (span.end - span.begin);
    }
    return mean;
  }

 private:
  const std::vector<double>& times_;
  const std::vector<double>& values_;
  size_t index_ = 0;
};

// Reads the whole state at non-decreasing times.
class StateCursor {
 public:
  StateCursor(const StateSpace& space, const std::vector<Signal>& signals, double half_window)
      : space_(space),
        signals_(signals),
        half_window_(half_window),
        before_(signals.begin(), signals.end()),
        middle_(before_),
        after_(before_) {}

  BoundedVector Evaluate(double time) {
    BoundedVector state(space_.size());
    BoundedVector rates(space_.size());
    for (int i = 0; i < state.size(); ++i) {
      if (!signals_[i].logged) continue;
      const StateAxis& axis = space_.axes[i];
      state[i] = middle_[i].Interpolate(axis, time);
      if (half_window_ == 0) continue;
      const double back =
          axis.ComputeDifference(state[i], before_[i].Interpolate(axis, time - half_window_));
      const double ahead =
          axis.ComputeDifference(state[i], after_[i].Interpolate(axis, time + half_window_));
      state[i] += (back + ahead) / 4;
      rates[i] = (ahead - back) / (2 * half_window_);
    }
    for (int i = 0; i < state.size(); ++i) {
      if (!signals_[i].logged) state[i] = rates[space_.axes[i].rate_of];
    }
    return state;
  }

 private:
  const StateSpace& space_;
  const std::vector<Signal>& signals_;
  const double half_window_;
  std::vector<Cursor> before_;
  std::vector<Cursor> middle_;
  std::vector<Cursor> after_;
};

// One reading either way, or half a step where that is more. Zero if no state is derived.
double ComputeHalfWindow(const Spaces& spaces, const Episode& episode) {
  double half_window = 0;
  for (int i = 0; i < spaces.state.size(); ++i) {
    if (episode.states[i].logged) continue;
    const Signal& position = episode.states[spaces.state.axes[i].rate_of];
    half_window = std::max({half_window, spaces.dt / 2, ComputeMedianPeriod(position)});
  }
  return half_window;
}

// The intervals in which some state has no samples, in order.
absl::StatusOr<std::vector<Span>> FindGaps(const Episode& episode, double dt) {
  std::vector<Span> gaps;
  for (const Signal& signal : episode.states) {
    if (!signal.logged) continue;
    const double period = ComputeMedianPeriod(signal);
    if (period > kMaxSamplePeriodSteps * dt * 1.01) {
      return MakeInvalidArgumentError(
          "the state is read every {:.4g} s, far slower than dt ({} s). If the time is not in "
          "seconds, give its scale in the model, as in `time: {{scale: 0.001}}`; else raise dt.",
          period, dt);
    }
    const double max_interval = std::max(kMinGapSamplePeriods * period, kMinGapSteps * dt);
    for (size_t i = 1; i < signal.times.size(); ++i) {
      if (signal.times[i] - signal.times[i - 1] > max_interval) {
        gaps.push_back({signal.times[i - 1], signal.times[i]});
      }
    }
  }
  std::ranges::sort(gaps, {}, &Span::begin);
  return gaps;
}

// The time over which every state is read and every action is known.
Span FindObservedSpan(const Episode& episode, double delay) {
  Span observed{std::numeric_limits<double>::lowest(), std::numeric_limits<double>::max()};
  for (const Signal& signal : episode.states) {
    if (!signal.logged) continue;
    observed = {std::max(observed.begin, signal.times.front()),
                std::min(observed.end, signal.times.back())};
  }
  for (const Signal& signal : episode.actions) {
    if (signal.logged) observed.begin = std::max(observed.begin, signal.times.front() + delay);
  }
  return observed;
}

}  // namespace

absl::StatusOr<Coverage> Resample(const Spaces& spaces, const Episode& episode, double delay,
                                  TransitionSink& transitions) {
  const auto has_fewer_samples = [](size_t count) {
    return [count](const Signal& signal) { return signal.logged && signal.times.size() < count; };
  };
  if (std::ranges::any_of(episode.states, has_fewer_samples(2)) ||
      std::ranges::any_of(episode.actions, has_fewer_samples(1))) {
    return Coverage();
  }
  const double dt = spaces.dt;
  KLPLAN_TRY(std::vector<Span> gaps, FindGaps(episode, dt));
  Coverage coverage{{}, ComputeHalfWindow(spaces, episode), static_cast<int>(gaps.size())};
  const double margin = coverage.half_window - kTimeTolerance * dt;
  const Span observed = FindObservedSpan(episode, delay);
  if (std::max(std::abs(observed.begin), std::abs(observed.end)) > kMaxStepIndex * dt) {
    return MakeInvalidArgumentError(
        "the time reaches {:.4g} s, where a step of dt is lost in rounding. If it is not in "
        "seconds, give its scale in the model.",
        observed.end);
  }
  gaps.push_back({observed.end, observed.end});

  StateCursor states(spaces.state, episode.states, coverage.half_window);
  std::vector<Cursor> actions(episode.actions.begin(), episode.actions.end());
  const std::vector<double>& sample_times =
      std::ranges::find(episode.states, true, &Signal::logged)->times;
  double resume_time = observed.begin;
  for (const Span& gap : gaps) {
    // Steps start on a reading, so that a log taken every dt is used as it is.
    const auto first = std::ranges::lower_bound(sample_times, resume_time + margin);
    if (first == sample_times.end()) break;
    TimeSegment segment{*first, 0};
    const auto get_time = [&](int step) { return segment.begin + step * dt; };
    BoundedVector state = states.Evaluate(segment.begin);
    for (; get_time(segment.steps + 1) + margin <= std::min(gap.begin, observed.end);
         ++segment.steps) {
      const Span span{get_time(segment.steps), get_time(segment.steps + 1)};
      BoundedVector action(spaces.action.size());
      for (int i = 0; i < action.size(); ++i) {
        action[i] =
            actions[i].ComputeAverage({span.begin - delay, span.end - delay}, coverage.half_window);
      }
      const BoundedVector successor = states.Evaluate(span.end);
      transitions.Add(state, action, successor);
      state = successor;
    }
    if (segment.steps > 0) coverage.segments.push_back(segment);
    resume_time = std::max(resume_time, gap.end);
  }
  return coverage;
}

}  // namespace klplan
