#include "core/finite/iteration.h"

#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

// A row of a transition matrix that sums to less than one exits with the rest.
class DenseMdp final : public BellmanOperator {
 public:
  DenseMdp(std::vector<Matrix> transitions, Matrix costs, double discount)
      : transitions_(std::move(transitions)),
        costs_(std::move(costs)),
        discount_(discount),
        chosen_(costs_.rows()) {}

  void ApplyOptimalityOperator(const Vector& values, Vector& next) override {
    const Matrix all = ActionValues(values);
    for (Index x = 0; x < all.rows(); ++x) next[x] = all.row(x).minCoeff(&chosen_[x]);
  }

  void ApplyPolicyOperator(const Vector& values, Vector& next) override {
    const Matrix all = ActionValues(values);
    for (Index x = 0; x < all.rows(); ++x) next[x] = all(x, chosen_[x]);
  }

 private:
  Matrix ActionValues(const Vector& values) const {
    Matrix all = costs_;
    for (Index a = 0; a < all.cols(); ++a) {
      all.col(a) += discount_ * transitions_[a].lazyProduct(values);
    }
    return all;
  }

  std::vector<Matrix> transitions_;
  Matrix costs_;
  double discount_;
  std::vector<Index> chosen_;
};

TEST(Iteration, ForestManagementGivesItsPublishedValues) {
  const Matrix wait{{0.1, 0.9, 0}, {0.1, 0, 0.9}, {0.1, 0, 0.9}};
  const Matrix cut{{1, 0, 0}, {1, 0, 0}, {1, 0, 0}};
  DenseMdp forest({wait, cut}, -Matrix{{0, 0}, {0, 1}, {4, 2}}, 0.9);
  Vector values = Vector::Zero(3);
  EXPECT_TRUE(
      GetValueOrThrow(Iterate(forest, {.discount = 0.9, .tolerance = 1e-9}, values, Progress()))
          .converged);
  EXPECT_LT((values + Vector{{26.244, 29.484, 33.484}}).norm(), 1e-6);
}

TEST(Iteration, FindsTheAverageCostOfAPeriodicChain) {
  DenseMdp seesaw({Matrix{{0, 1}, {1, 0}}}, Matrix{{1}, {4}}, 1);
  Vector values = Vector::Zero(2);
  const IterationReport report =
      GetValueOrThrow(Iterate(seesaw, {.tolerance = 1e-9}, values, Progress()));
  EXPECT_NEAR(report.gain, 2.5, 1e-8);
  EXPECT_LT((values - Vector{{0, 1.5}}).norm(), 1e-8);
}

TEST(Iteration, AnAverageThatDependsOnTheStartDoesNotConverge) {
  DenseMdp apart({Matrix::Identity(2, 2)}, Matrix{{1}, {4}}, 1);
  Vector values = Vector::Zero(2);
  EXPECT_FALSE(GetValueOrThrow(Iterate(apart, {.tolerance = 1e-9}, values, Progress())).converged);
}

// Every state changes alike here, so a span rule would stop at the first sweep.
TEST(Iteration, SumsARareExitAndCapsAStateThatHasNone) {
  DenseMdp leaky({Matrix{{0.999, 0}, {0, 1}}}, Matrix{{1}, {1}}, 1);
  Vector values = Vector::Zero(2);
  const IterationOptions options{.can_exit = true, .value_upper_bound = 5000, .tolerance = 1e-9};
  EXPECT_TRUE(GetValueOrThrow(Iterate(leaky, options, values, Progress())).converged);
  EXPECT_LT((values - Vector{{1000, 5000}}).norm(), 1e-4);
}

}  // namespace
}  // namespace klplan::testing
