#include "core/embedding/regression.h"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <random>
#include <set>

#include "core/base/statistics.h"

namespace klplan {
namespace {

constexpr Index kScaleSampleCount = 20'000;
constexpr Index kTransitionsPerFeature = 3;
constexpr Index kMinTransitionCount = 12;
constexpr double kDuplicateResolution = 0.03;  // In standard deviations of each input.

// An input whose spread is rounding error is left unscaled.
Input MakeStandardizedInput(int index, const Vector& sample) {
  const MeanAndDeviation statistics = ComputeWinsorizedMoments(sample);
  const bool varies = statistics.deviation > 1e-12 * std::abs(statistics.mean);
  return {index, Input::Form::kLinear, statistics.mean, varies ? 1 / statistics.deviation : 1};
}

template <typename Read>
Vector Gather(const std::vector<Index>& rows, Read read) {
  Vector sample(std::ssize(rows));
  for (Index i = 0; i < sample.size(); ++i) sample[i] = read(rows[i]);
  return sample;
}

absl::StatusOr<Encoder> MakeEncoder(const Spaces& spaces, const Transitions& transitions,
                                    const std::vector<Index>& rows) {
  Encoder encoder;
  for (int i = 0; i < spaces.state.size(); ++i) {
    const StateAxis& axis = spaces.state.axes[i];
    if (axis.invariant) continue;
    const double angular_scale = 2 * std::numbers::pi / axis.width();
    if (!axis.periodic) {
      encoder.states.push_back(
          MakeStandardizedInput(i, Gather(rows, [&](Index r) { return transitions.state(r)[i]; })));
    } else if (spaces.kernel.kind == KernelOptions::Kind::kGaussian) {
      encoder.states.push_back(
          {i, Input::Form::kWrapped, std::midpoint(axis.min, axis.max), angular_scale});
    } else {
      encoder.states.push_back({i, Input::Form::kCircle, 0, angular_scale});
    }
  }
  for (int i = 0; i < spaces.action.size(); ++i) {
    const ActionAxis& axis = spaces.action.axes[i];
    if (!axis.drives.empty()) continue;
    const Vector sample = Gather(rows, [&](Index r) { return transitions.action(r)[i]; });
    if (sample.maxCoeff() - sample.minCoeff() <= 1e-9 * sample.cwiseAbs().maxCoeff()) {
      return MakeFailedPreconditionError(
          "The action \"{}\" never varies in the data (it is always {}), so its effect cannot be "
          "learned. Upload runs in which it varies, or give it `drives` in the model.",
          axis.name, sample[0]);
    }
    encoder.actions.push_back(MakeStandardizedInput(i, sample));
  }
  return encoder;
}

// Calls body(feature, its index among the states and then the actions, its scale).
template <typename Body>
void ForEachFeature(const Encoder& encoder, Index states, const Body& body) {
  Index feature = 0;
  for (const Input& input : encoder.states) {
    for (int i = 0; i < input.feature_count(); ++i) body(feature++, input.index, input.scale);
  }
  for (const Input& input : encoder.actions) body(feature++, states + input.index, input.scale);
}

}  // namespace

KernelType GetKernelType(KernelOptions::Kind kind) {
  if (kind == KernelOptions::Kind::kMatern) return KernelType::kMatern;
  return kind == KernelOptions::Kind::kWavelet ? KernelType::kWavelet : KernelType::kGaussian;
}

Kernel MakeUserKernel(const Encoder& encoder, const Spaces& spaces) {
  Kernel kernel{GetKernelType(spaces.kernel.kind), Vector(encoder.size())};
  ForEachFeature(encoder, spaces.state.size(), [&](Index feature, Index index, double scale) {
    kernel.inverse_length_scales[feature] =
        1 / (std::numbers::sqrt2 * spaces.kernel.widths[index] * scale);
  });
  return kernel;
}

std::vector<double> GetKernelWidths(const Encoder& encoder, const Spaces& spaces,
                                    const Kernel& kernel) {
  std::vector<double> widths(spaces.state.size() + spaces.action.size());
  ForEachFeature(encoder, spaces.state.size(), [&](Index feature, Index index, double scale) {
    widths[index] = 1 / (std::numbers::sqrt2 * kernel.inverse_length_scales[feature] * scale);
  });
  return widths;
}

absl::StatusOr<Regression> Regression::Create(const Spaces& spaces,
                                              const Transitions& transitions) {
  const Index count = transitions.size();
  const Index required_count =
      std::max(kMinTransitionCount,
               kTransitionsPerFeature * (spaces.state.size() + spaces.action.size() + 1));
  if (count < required_count) {
    return MakeFailedPreconditionError(
        "Too few transitions: the fit has {} and needs at least {}. Upload more; repeated rows "
        "count once.",
        count, required_count);
  }
  const std::vector<Index> rows = Subsample(count, kScaleSampleCount);
  Regression regression;
  regression.spaces = spaces;
  KLPLAN_TRY(regression.encoder, MakeEncoder(spaces, transitions, rows));
  regression.scales.setOnes(spaces.state.size());
  KLPLAN_CHECK(regression.Encode(transitions));
  for (int i = 0; i < spaces.state.size(); ++i) {
    const MeanAndDeviation steps =
        ComputeWinsorizedMoments(Gather(rows, [&](Index r) { return regression.targets(i, r); }));
    const Input state =
        MakeStandardizedInput(i, Gather(rows, [&](Index r) { return transitions.state(r)[i]; }));
    regression.scales[i] = std::max(std::hypot(steps.mean, steps.deviation), 1e-7 / state.scale);
  }
  regression.targets.array().colwise() /= regression.scales.array();
  return regression;
}

absl::Status Regression::Encode(const Transitions& transitions) {
  inputs.resize(encoder.size(), transitions.size());
  targets.resize(spaces.state.size(), transitions.size());
  KnownInputModel known_inputs(spaces);
  for (Index row = 0; row < transitions.size(); ++row) {
    const BoundedVector state = transitions.state(row);
    const BoundedVector action = transitions.action(row);
    const BoundedVector input_increment = known_inputs.ComputeIncrement(state, action);
    if (!input_increment.allFinite()) {
      return MakeFailedPreconditionError("`drives` is not finite at {}.",
                                         spaces.state.Describe(state));
    }
    encoder.Encode(state + input_increment / 2, action, inputs.col(row).data());
    targets.col(row) = (transitions.increment(row) - input_increment).cwiseQuotient(scales);
  }
  return absl::OkStatus();
}

std::vector<Window> MakeWindows(const Transitions& transitions, int half_width_steps) {
  const Index count = transitions.size();
  const Index block_length = std::clamp<Index>(count / 40, 1, 500);
  std::vector<Window> windows;
  int validation_block_index = 0;
  for (Index begin = 0, end = 0; begin < count; begin = end) {
    end = begin + 1;
    while (end < count && transitions.continues(end)) ++end;
    // A run that is long enough uses whole windows only: a cut one lets sensor noise back in.
    const Index inset = std::min<Index>(half_width_steps - 1, (end - begin - 1) / 2);
    for (Index center_index = begin + inset; center_index < end - inset;
         center_index += half_width_steps) {
      windows.push_back(
          {std::max(begin, center_index - half_width_steps + 1), center_index,
           std::min(end - 1, center_index + half_width_steps - 1), half_width_steps,
           validation_block_index + static_cast<int>((center_index - begin) / block_length)});
    }
    validation_block_index = windows.back().validation_block_index + 1;
  }
  return windows;
}

std::vector<Index> Subsample(Index size, Index count) {
  std::vector<Index> chosen;
  std::mt19937_64 random(size);
  for (Index i = 0; i < size; ++i) {
    if (static_cast<Index>(random() % (size - i)) < count - std::ssize(chosen)) chosen.push_back(i);
  }
  return chosen;
}

std::vector<Window> Subsample(const std::vector<Window>& windows, Index count) {
  std::vector<Window> chosen;
  for (const Index i : Subsample(std::ssize(windows), count)) chosen.push_back(windows[i]);
  return chosen;
}

std::vector<Index> SubsampleDistinctWindows(const Regression& regression,
                                            const std::vector<Window>& windows, Index count) {
  std::set<std::vector<double>> cells;
  std::vector<Index> distinct;
  for (const Index index : Subsample(std::ssize(windows), 10 * count)) {
    const Vector cell =
        (regression.inputs.col(windows[index].center_index) / kDuplicateResolution).array().round();
    if (cells.emplace(cell.begin(), cell.end()).second) distinct.push_back(index);
  }
  std::vector<Index> indices = Subsample(std::ssize(distinct), count);
  for (Index& index : indices) index = distinct[index];
  return indices;
}

std::vector<Index> FindNeighbours(const std::vector<Window>& windows, const Matrix& points,
                                  Index centre, Index count) {
  Eigen::ArrayXd distances = Eigen::ArrayXd::Zero(points.rows());
  for (Index f = 0; f < points.cols(); ++f) {
    distances += (points.col(f).array() - points(centre, f)).square();
  }
  std::vector<Index> others;
  others.reserve(points.rows());
  for (Index i = 0; i < points.rows(); ++i) {
    if (windows[i].validation_block_index != windows[centre].validation_block_index)
      others.push_back(i);
  }
  count = std::min(count, std::ssize(others));
  std::ranges::partial_sort(others, others.begin() + count, {},
                            [&](Index i) { return distances[i]; });
  others.resize(count);
  return others;
}

Batch::Batch(const Regression& regression, std::span<const Window> windows)
    : linear(std::ssize(windows), 1 + regression.inputs.rows()),
      targets(std::ssize(windows), regression.targets.rows()),
      precision(std::ssize(windows)) {
  std::vector<Index> rows;
  for (Index i = 0; i < size(); ++i) {
    const Window& window = windows[i];
    double sum = 0;
    double squares = 0;
    for (Index row = window.first; row <= window.last; ++row) {
      sum += window.GetWeight(row);
      squares += window.GetWeight(row) * window.GetWeight(row);
    }
    for (Index row = window.first; row <= window.last; ++row) {
      rows.push_back(row);
      step_weights_.push_back(window.GetWeight(row) / sum);
    }
    ends_.push_back(std::ssize(rows));
    precision[i] = sum * sum / squares;
  }
  step_inputs = regression.inputs(Eigen::all, rows).transpose();
  const Matrix step_targets = regression.targets(Eigen::all, rows).transpose();
  linear.col(0).setOnes();
  for (Index f = 0; f < step_inputs.cols(); ++f) {
    Average(step_inputs.col(f).data(), linear.col(1 + f).data());
  }
  for (Index i = 0; i < targets.cols(); ++i) {
    Average(step_targets.col(i).data(), targets.col(i).data());
  }
}

void Batch::Average(const double* steps, double* windows) const {
  Index step = 0;
  for (const Index end : ends_) {
    double mean = 0;
    for (; step < end; ++step) mean += step_weights_[step] * steps[step];
    *windows++ = mean;
  }
}

}  // namespace klplan
