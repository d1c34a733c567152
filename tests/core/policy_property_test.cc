// What must hold for every served policy, on seeded random plants, costs, constraints, limits and
// units.
#include <fmt/format.h>

#include "core/base/statistics.h"
#include "core/policy/format.h"
#include "tests/support/fixtures.h"
#include "tests/support/random_values.h"

namespace klplan::testing {
namespace {

// How a user states a problem. None of it changes the optimal policy.
struct Presentation {
  BoundedVector scales = BoundedVector::Ones(4);  // Of the two states and then the actions.
  BoundedVector offsets = BoundedVector::Zero(4);
  double cost_scale = 1;
  double range_factor = 1;
  double limit_factor = 1;
  bool has_inactive_constraint = false;

  static Presentation Sample(RandomValues& random) {
    Presentation presentation{.cost_scale = random.SampleScale(),
                              .range_factor = random.SampleBoolean() ? 1.0 : 300.0,
                              .limit_factor = random.SampleBoolean() ? 1.0 : 300.0,
                              .has_inactive_constraint = random.SampleBoolean()};
    for (int i = 0; i < 4; ++i) {
      presentation.scales[i] = random.SampleScale();
      presentation.offsets[i] = presentation.scales[i] * random.SampleUniform(-100, 100);
    }
    return presentation;
  }

  BoundedVector Convert(const BoundedVector& values, int first) const {
    return offsets.segment(first, values.size()) +
           scales.segment(first, values.size()).cwiseProduct(values);
  }
  BoundedVector Revert(const BoundedVector& values, int first) const {
    return (values - offsets.segment(first, values.size()))
        .cwiseQuotient(scales.segment(first, values.size()));
  }
  std::string FormatVariable(int index) const {
    return fmt::format("((z{} - ({}))/{})", index, offsets[index], scales[index]);
  }
  std::string FormatAxis(int index, double min, double max) const {
    return fmt::format("{{name: z{}, min: {}, max: {}}}", index,
                       offsets[index] + scales[index] * min, offsets[index] + scales[index] * max);
  }
};

// A mass on a nonlinear spring with one action, or a coupled first-order plant with two.
class RandomProblem {
 public:
  explicit RandomProblem(uint64_t seed) {
    RandomValues random(seed);
    const BoundedVector p = random.SamplePoint(4, -1, 1);
    plant_ =
        seed % 2 == 0
            ? Plant{2, 1,
                    [p](const BoundedVector& x, const BoundedVector& u) {
                      return MakeVector({x[1], (1.5 + p[0] / 2) * u[0] + p[1] * std::sin(x[0]) -
                                                   0.3 * std::abs(p[2]) * x[1]});
                    }}
            : Plant{2, 2, [p](const BoundedVector& x, const BoundedVector& u) {
                      return MakeVector({u[0] + 0.3 * p[0] * u[1] + 0.5 * p[1] * x[1],
                                         u[1] + 0.5 * p[2] * std::sin(x[0])});
                    }};
    plant_.sigma = random.SampleUniform(0, 0.02);
    goal_ = random.SampleUniform(-0.5, 0.5);
    weights_ = random.SamplePoint(2, 0.2, 1);
    limits_ = {-random.SampleUniform(5, 8), random.SampleUniform(5, 8)};
    if (seed % 3 != 0) wall_ = goal_ - random.SampleUniform(0.3, 0.8);
  }

  Policy SolveAs(const Presentation& as) const {
    const double range = 3 * as.range_factor;
    std::vector<std::string> actions;
    std::string cost = fmt::format("({} - ({}))^2 + {}*{}^2", as.FormatVariable(0), goal_,
                                   weights_[0], as.FormatVariable(1));
    for (int i = 2; i < 2 + plant_.actions; ++i) {
      actions.push_back(
          as.FormatAxis(i, as.limit_factor * limits_.min, as.limit_factor * limits_.max));
      cost += fmt::format(" + {}*{}^2", weights_[1], as.FormatVariable(i));
    }
    ModelFixture fixture(fmt::format("dt: {}\nstate: [{}, {}]\naction: [{}]", kDt,
                                     as.FormatAxis(0, -range, range),
                                     as.FormatAxis(1, -range, range), fmt::join(actions, ", ")));
    RandomValues random(0);
    std::mt19937_64 noise(0);
    for (int i = 0; i < 600; ++i) {
      const BoundedVector state = random.SamplePoint(2, -3, 3);
      const BoundedVector action = random.SamplePoint(plant_.actions, -4, 4);
      fixture.transitions.Add(as.Convert(state, 0), as.Convert(action, 2),
                              as.Convert(plant_.Step(state, action, kDt, noise), 0));
    }
    std::vector<std::string> forbidden;
    if (wall_) forbidden.push_back(fmt::format("{} < {}", as.FormatVariable(0), *wall_));
    if (as.has_inactive_constraint) forbidden.push_back(as.FormatVariable(1) + " > 2.9");
    return GetValueOrThrow(FromProto(ToProto(
        fixture
            .Solve(fmt::format("cost: {}*({})\ndiscounted: {{rate: {}}}\nforbidden: [{}]",
                               as.cost_scale, cost, kDiscountRate, fmt::join(forbidden, ", ")))
            .policy)));
  }

  struct Costs {
    double predicted = 0;
    double realized = 0;
  };

  // On the true plant, with the cost written out here.
  Costs MeasureCosts(const Policy& policy, const Presentation& as) const {
    Controller controller(policy);
    std::mt19937_64 noise(1);
    Costs costs;
    for (BoundedVector state :
         {MakeVector({goal_ + 1.2, 0}), MakeVector({goal_ + 0.6, -0.5}), MakeVector({goal_, 1})}) {
      costs.predicted += controller.ComputeAction(as.Convert(state, 0)).cost_to_go / as.cost_scale;
      for (int step = 0; step < 400; ++step) {
        const ControlOutput control_output = controller.ComputeAction(as.Convert(state, 0));
        const BoundedVector action = as.Revert(control_output.action, 2);
        costs.realized += kDt * std::exp(-kDiscountRate * kDt * step) *
                          (std::pow(state[0] - goal_, 2) + weights_[0] * state[1] * state[1] +
                           weights_[1] * action.squaredNorm());
        state = plant_.Step(state, action, kDt, noise);
        if (wall_ && state[0] < *wall_) ADD_FAILURE() << "Forbidden at step " << step;
      }
    }
    return costs;
  }

 private:
  static constexpr double kDt = 0.05;
  static constexpr double kDiscountRate = 0.3;

  Plant plant_;
  double goal_ = 0;
  BoundedVector weights_;
  Interval limits_{};
  std::optional<double> wall_;
};

// The cost is a sum of squares, so its bound is zero.
void ExpectValuesAndActionsWithinBounds(const Policy& policy, double cost_scale) {
  double min_value = 0;
  policy.value_function->ForEachSample([&](const BoundedVector& /*state*/, double value) {
    min_value = std::min(min_value, value);
    return true;
  });
  EXPECT_GT(min_value / cost_scale, -1e-3);
  Controller controller(policy);
  for (int i = 0; i < 500; ++i) {
    const StateSpace& region = i % 2 == 0 ? policy.problem->domain : controller.spaces().state;
    const ControlOutput control_output =
        controller.ComputeAction(region.MapFromUnitCube(GetLowDiscrepancyPoint(i, 2)));
    ASSERT_GE(control_output.cost_to_go, 0);
    ASSERT_EQ(controller.spaces().action.Project(control_output.action), control_output.action);
  }
}

class PolicyProperties : public ::testing::TestWithParam<uint64_t> {};

TEST_P(PolicyProperties, ValuesAreBoundedPredictionsHoldAndThePresentationIsIrrelevant) {
  const RandomProblem problem(GetParam());
  RandomValues random(1000 + GetParam());
  std::vector<double> realized_costs;
  for (const Presentation& presentation : {Presentation(), Presentation::Sample(random)}) {
    SCOPED_TRACE(fmt::format("ranges x{}, limits x{}", presentation.range_factor,
                             presentation.limit_factor));
    const Policy policy = problem.SolveAs(presentation);
    ExpectValuesAndActionsWithinBounds(policy, presentation.cost_scale);
    const RandomProblem::Costs costs = problem.MeasureCosts(policy, presentation);
    EXPECT_NEAR(costs.predicted / costs.realized, 1, 0.1);
    realized_costs.push_back(costs.realized);
  }
  EXPECT_NEAR(realized_costs[1] / realized_costs[0], 1, 0.02);
}

INSTANTIATE_TEST_SUITE_P(Seeds, PolicyProperties, ::testing::Range<uint64_t>(0, 12));

}  // namespace
}  // namespace klplan::testing
