// Forms of the cost-to-go that need no lattice.
#pragma once

#include <memory>
#include <vector>

#include "core/embedding/dynamics.h"
#include "core/policy/value_function.h"

namespace klplan {

// Features of every state, each of about unit size over its range.
Encoder EncodeRanges(const StateSpace& space);

// A value function in closed form. Beyond the ranges, its value is that at the boundary plus
// `out_of_range_penalty` for each range width.
class SmoothValueFunction : public ValueFunction {
 public:
  SmoothValueFunction(StateSpace space, double out_of_range_penalty)
      : space_(std::move(space)), out_of_range_penalty_(out_of_range_penalty) {}

  using ValueFunction::Evaluate;
  double Evaluate(const BoundedVector& state, int step) const override;
  // Visits an even grid.
  void ForEachSample(const Visitor& visit) const override;

  double out_of_range_penalty() const { return out_of_range_penalty_; }

 private:
  virtual double EvaluateInRange(const BoundedVector& state, int step) const = 0;

  StateSpace space_;
  double out_of_range_penalty_;
};

class KernelValueFunction final : public SmoothValueFunction {
 public:
  KernelValueFunction(StateSpace space, double out_of_range_penalty, KernelMap map)
      : SmoothValueFunction(std::move(space), out_of_range_penalty), map_(std::move(map)) {}

  size_t GetMemoryBytes() const override {
    return sizeof(double) * (map_.centres.size() + map_.weights.size());
  }
  const KernelMap& map() const { return map_; }

 private:
  double EvaluateInRange(const BoundedVector& state, int /*step*/) const override {
    return map_.Evaluate(state)[0];
  }

  KernelMap map_;
};

// [x, 1] P [x, 1]' / 2, which holds beyond the ranges too.
class QuadraticValueFunction final : public SmoothValueFunction {
 public:
  // `forms` has the P of each step side by side, to the horizon's end.
  QuadraticValueFunction(StateSpace space, Matrix forms)
      : SmoothValueFunction(std::move(space), 0), forms_(std::move(forms)) {}

  using ValueFunction::Evaluate;
  double Evaluate(const BoundedVector& state, int step) const override {
    return EvaluateInRange(state, step);
  }
  size_t GetMemoryBytes() const override { return sizeof(double) * forms_.size(); }
  const Matrix& forms() const { return forms_; }

 private:
  double EvaluateInRange(const BoundedVector& state, int step) const override;

  Matrix forms_;
};

// -log of the sum over parts of exp(-offset - value): desirabilities, added with weights.
class MixtureValueFunction final : public ValueFunction {
 public:
  struct Part {
    std::shared_ptr<const ValueFunction> value_function;
    double offset = 0;
  };
  static constexpr int kMaxPartCount = 64;

  explicit MixtureValueFunction(std::vector<Part> parts) : parts_(std::move(parts)) {}

  using ValueFunction::Evaluate;
  double Evaluate(const BoundedVector& state, int step) const override;
  void ForEachSample(const Visitor& visit) const override;
  size_t GetMemoryBytes() const override;
  const std::vector<Part>& parts() const { return parts_; }

 private:
  std::vector<Part> parts_;
};

}  // namespace klplan
