#include "core/policy/lattice_value_function.h"
#include "tests/support/fixtures.h"

namespace klplan::testing {
namespace {

std::string GetModelError(const std::string& yaml) {
  return GetErrorMessage(Spaces::Create(FromYaml<v1::ModelSpec>(yaml)));
}

TEST(Spaces, AngleDifferencesUseTheShortestArc) {
  const StateSpace space = ModelFixture(kPendulumModel).spaces.state;
  EXPECT_NEAR(space.ComputeDifference(MakeVector({3.1, 8}), MakeVector({-3.1, -8}))[0],
              2 * kPi - 6.2, 1e-12);
  EXPECT_EQ(space.ComputeDifference(MakeVector({3.1, 8}), MakeVector({-3.1, -8}))[1], -16);
  for (const double angle : {kPi, -kPi, 7 * kPi, -1e-20 - kPi, 1e300}) {
    EXPECT_THAT(space.axes[0].Wrap(angle), AllOf(::testing::Ge(-kPi), ::testing::Lt(kPi)));
  }
  EXPECT_NEAR(space.axes[0].Wrap(0.25 - 40 * kPi), 0.25, 1e-12);
}

TEST(Spaces, ErrorsNameTheFieldAndTheRule) {
  const std::string x = "dt: 1\nstate: [{name: x}]\n";
  const std::string u = "\naction: [{name: u, min: -1, max: 1}]";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"state: [{name: x}]" + u, "dt is 0"},
      {"dt: 1" + u, "state has 0 entries"},
      {"dt: 1\nstate: [{name: x, min: 2, max: 1}]" + u,
       "state \"x\": min (2) must be below max (1)"},
      {"dt: 1\nstate: [{name: u}]" + u, "used twice"},
      {"dt: 1\nstate: [{name: cos}]" + u, "reserved"},
      {"dt: 1\nstate: [{name: a b}]" + u, "letters, digits"},
      {"dt: 1\nstate: [{name: a, periodic: true, max: 360}]" + u, "both min and max"},
      {x + "action: [{name: u}]", "Only an action with drives may be unbounded"},
      {x + "action: [{name: u, values: [1, 1]}]", "two different"},
      {x + "action: [{name: a, values: [1, 2, 3, 4, 5]}, {name: b, values: [1, 2, 3, 4, 5]}, "
           "{name: c, values: [1, 2, 3, 4, 5]}, {name: d, min: 0, max: 1}]",
       "more than 256 combinations"},
      {x + "action: [{name: u, drives: {y: 1}}]", "\"y\", which is not a state"},
      {x + "action: [{name: u, drives: {x: 2*z}}]", "unknown name \"z\""},
      {x + "action: [{name: u, min: 0, max: 1, safe: 2}]", "safe (2)"},
  };
  for (const auto& [yaml, message] : cases) EXPECT_THAT(GetModelError(yaml), HasSubstr(message));
}

TEST(Spaces, TheSafeActionIsTheAllowedOneNearestZero) {
  const ModelFixture fixture(
      "dt: 1\nstate: [{name: x}]\naction: [{name: a, min: 2, max: 5}, {name: b, values: [3, -1, "
      "7]}]");
  EXPECT_EQ(fixture.spaces.action.GetSafeAction(), MakeVector({2, -1}));
}

TEST(Expression, HasTheDocumentedLanguage) {
  const auto value = [](const std::string& text) {
    return GetValueOrThrow(Expression::Parse(text, {"x", "y"})).Evaluate(MakeVector({2, -3}));
  };
  EXPECT_EQ(value("-x^2 + y/2*4"), -10);
  EXPECT_EQ(value("2^x^3"), 256);
  EXPECT_EQ(value("x > 1 && (y >= 0 || y != 0) ? abs(y) : 7"), 3);
  EXPECT_EQ(value("pi"), kPi);
  EXPECT_DOUBLE_EQ(value("wrap(x + 2*pi) + log(exp(1)) + min(x, y) + hypot(3, 4)"), 5);
}

TEST(Expression, RejectsAmbiguousSyntax) {
  const auto get_error = [](const std::string& text) {
    return GetErrorMessage(Expression::Parse(text, {"x"}));
  };
  EXPECT_THAT(get_error("x = 5"), HasSubstr("lone \"=\""));
  EXPECT_THAT(get_error("0,5*x"), HasSubstr("comma"));
  EXPECT_THAT(get_error("x**2"), HasSubstr("power"));
  EXPECT_THAT(get_error("1 + speed"), HasSubstr("unknown name \"speed\". The names here are x"));
  EXPECT_THAT(get_error("(x"), HasSubstr("cannot be read"));
  EXPECT_THAT(get_error(std::string(5000, '1')), HasSubstr("limit"));
}

TEST(Task, ErrorsNameTheFieldAndTheRule) {
  const ModelFixture fixture(kPendulumModel);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"cost: omega", "no criterion"},
      {"average: {}", "cost is missing"},
      {"cost: 1\ndiscounted: {rate: 0}", "rate above 0"},
      {"cost: 1\ndiscounted: {factor: 1.5}", "between 0 and 1"},
      {"cost: 1\nfirst_exit: {}", "needs a terminal"},
      {"cost: 1\naverage: {}\nterminal: [{when: omega > 1}]", "cannot be used under average"},
      {"cost: 1\nfirst_exit: {}\nterminal: [{when: torque > 1}]", "terminal.when"},
      {"cost: 1\naverage: {}\nstarts: [[1]]", "needs 2 numbers"},
      {"cost: 1\naverage: {}\nsolver: {cells: [8]}", "solver.cells"},
  };
  for (const auto& [yaml, message] : cases) {
    EXPECT_THAT(GetErrorMessage(Task::Create(FromYaml<v1::TaskSpec>(yaml), fixture.spaces)),
                HasSubstr(message));
  }
}

template <typename Function>
LatticeValueFunction Tabulate(const StateSpace& space, const std::vector<int>& cells,
                              const Function& function) {
  const Lattice lattice(space, cells);
  Vector values(lattice.size());
  lattice.ForEach(0, lattice.size(), [&](Index point, const Lattice::Indices& indices) {
    values[point] = function(lattice.GetState(indices));
  });
  return {lattice, values, 100};
}

TEST(LatticeValueFunction, IsExactForQuadraticsInEveryDimension) {
  for (int size = 1; size <= kMaxLatticeDimensions; ++size) {
    const StateSpace space{std::vector<StateAxis>(size, {"x", -1, 2})};
    const auto quadratic = [](const BoundedVector& x) {
      return x.squaredNorm() + std::pow(x.sum() - 0.3, 2);
    };
    const LatticeValueFunction value_function =
        Tabulate(space, std::vector<int>(size, 4), quadratic);
    for (int i = 0; i < 20; ++i) {
      const BoundedVector state =
          space.MapFromUnitCube((BoundedVector::Random(size).array() + 1) / 2);
      EXPECT_NEAR(value_function.Evaluate(state), quadratic(state), 1e-5) << size;
    }
  }
}

TEST(LatticeValueFunction, DoesNotOvershootAtAJump) {
  const LatticeValueFunction value_function =
      Tabulate({{{"x", 0, 1}}}, {10}, [](const BoundedVector& x) { return x[0] > 0.55 ? 1 : 0; });
  for (int i = 0; i < 100; ++i)
    EXPECT_THAT(value_function.Evaluate(MakeVector({i / 100.0})), DoubleNear(0.5, 0.5));
}

TEST(LatticeValueFunction, WrapsAnglesAndPenalizesOutOfRangeStates) {
  const LatticeValueFunction value_function =
      Tabulate(ModelFixture(kPendulumModel).spaces.state, {64, 8},
               [](const BoundedVector& x) { return std::sin(x[0]); });
  EXPECT_NEAR(value_function.Evaluate(MakeVector({3.1 + 4 * kPi, 0})), std::sin(3.1), 1e-4);
  EXPECT_NEAR(value_function.Evaluate(MakeVector({0, 9 + 1.8})), 100 * 0.1, 1e-6);
}

}  // namespace
}  // namespace klplan::testing
