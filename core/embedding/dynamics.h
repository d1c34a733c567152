// The learned transition law, and its evaluation.
#pragma once

#include <array>
#include <vector>

#include "core/embedding/kernel.h"
#include "core/expression/expression.h"
#include "core/space/spaces.h"

namespace klplan {

inline constexpr int kMaxFeatures = 2 * kMaxStates + kMaxActions;
inline constexpr Index kMaxCentres = 2000;

// One coordinate that a map depends on, through v = (value - offset) * scale.
struct Input {
  enum class Form : uint8_t {
    kLinear,   // The feature is v.
    kCircle,   // An angle, with the features cos v and sin v.
    kWrapped,  // An angle, with v wrapped into [-pi, pi).
  };

  int feature_count() const { return form == Form::kCircle ? 2 : 1; }

  int index = 0;
  Form form = Form::kLinear;
  double offset = 0;
  double scale = 1;
};

// Maps a state and an action to features of about unit size, whatever the user's units.
struct Encoder {
  std::vector<Input> states;
  std::vector<Input> actions;

  int CountStateFeatures() const;
  int size() const { return CountStateFeatures() + static_cast<int>(actions.size()); }
  // Writes the features of `point`, and returns the end of what it wrote.
  static double* Encode(const std::vector<Input>& inputs, const BoundedVector& point,
                        double* features);
  void Encode(const BoundedVector& state, const BoundedVector& action, double* features) const {
    Encode(actions, action, Encode(states, state, features));
  }
};

struct Kernel {
  KernelType kernel_type = KernelType::kGaussian;
  Vector inverse_length_scales;  // 1 / (sqrt(2) width), by feature.
};

// With features z: linear' [1, z] + sum over i of weights.row(i) k(z, centre i).
struct KernelMap {
  // Thread-safe, and allocates nothing.
  BoundedVector Evaluate(const BoundedVector& state, const BoundedVector& action = {}) const;

  Encoder encoder;
  Matrix linear;
  Kernel kernel;
  Matrix centres;  // By row, times the inverse length scales.
  Matrix weights;
};

// The covariance at x is F C F, for the typical covariance C and a diagonal F(x).
struct HeteroscedasticNoiseModel {
  bool varies() const { return min_sqrt_scale.size() > 0; }
  // The diagonal of F.
  BoundedVector ComputeScaleFactors(const BoundedVector& state) const;

  KernelMap sqrt_scale_model;  // Of the factors.
  Vector min_sqrt_scale;       // The range in the data, which bounds extrapolation.
  Vector max_sqrt_scale;
};

// x' = x + At(x, u) + Gaussian noise, excluding the known input term of `drives`.
struct Dynamics : KernelMap {
  Matrix ComputeNoiseCovariance(const BoundedVector& state) const;

  Matrix noise;  // The typical covariance over one dt.
  HeteroscedasticNoiseModel shape;
};

// The effect of the actions that have `drives`. Not thread-safe.
class KnownInputModel {
 public:
  explicit KnownInputModel(const Spaces& spaces);

  bool empty() const { return terms_.empty(); }
  // B(x) u dt.
  BoundedVector ComputeIncrement(const BoundedVector& state, const BoundedVector& action);

 private:
  struct Term {
    int state;
    int action;
    Expression rate;
  };
  double dt_;
  std::vector<Term> terms_;
};

// Evaluates the mean increment. Not thread-safe; its calls allocate nothing.
class Predictor {
 public:
  // `grid_points` are the actions that PredictGridIncrements uses. The arguments must outlive the
  // predictor.
  Predictor(const Spaces& spaces, const KernelMap& dynamics,
            std::vector<BoundedVector> grid_points = {});

  BoundedVector PredictIncrement(const BoundedVector& state, const BoundedVector& action);

  // The increment under each grid point, a column each. The kernel factors over state and action,
  // so one pass over the centres serves them all.
  const Matrix& PredictGridIncrements(const BoundedVector& state);

 private:
  const KernelMap& dynamics_;
  const int states_;
  const int state_features_;
  const int features_;
  KnownInputModel known_inputs_;
  std::vector<BoundedVector> grid_points_;
  Matrix action_offsets_;
  Matrix action_weights_;
  std::array<double, kMaxFeatures> encoded_{};
  Vector row_;
  Matrix increments_;
};

}  // namespace klplan
