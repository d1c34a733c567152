// The expression compiler, against an independent evaluator of generated syntax trees.
#include "core/expression/expression.h"

#include <array>
#include <functional>
#include <numbers>
#include <random>

#include <gmock/gmock.h>

#include "core/expression/parser.h"

namespace klplan::testing {
namespace {

using VariableValues = std::array<double, 3>;

Expression CompileExpression(const std::string& text) {
  return Expression::Parse(text, {"x", "y", "z"}).value();
}

struct GeneratedExpression {
  std::string text;
  int precedence;  // From 0 for ?: to 7 for an atom.
  std::function<double(const VariableValues&)> evaluate;
};

// Prints only the parentheses that the documented precedence requires.
class ExpressionGenerator {
 public:
  GeneratedExpression Generate(int depth) {
    if (depth == 0) return GenerateLeaf();
    const GeneratedExpression a = Generate(DrawIndex(3) == 0 ? 0 : depth - 1);
    const size_t kind = DrawIndex(12);
    if (kind < 3) return GenerateUnaryCall(a);
    if (kind == 3) {
      return {"-" + Parenthesize(a, 6), 5, [a](const auto& point) { return -a.evaluate(point); }};
    }
    const GeneratedExpression b = Generate(depth - 1);
    if (kind > 4) return GenerateBinary(a, b);
    const GeneratedExpression c = Generate(depth - 1);
    return {Parenthesize(a, 1) + " ? " + b.text + " : " + c.text, 0, [a, b, c](const auto& point) {
              return (a.evaluate(point) != 0 ? b : c).evaluate(point);
            }};
  }

  double DrawUniform(double min, double max) {
    return std::uniform_real_distribution<double>(min, max)(random_);
  }
  VariableValues DrawPoint() { return {DrawUniform(-4, 4), DrawUniform(-1, 1), DrawUniform(0, 3)}; }
  size_t DrawIndex(size_t count) { return random_() % count; }

 private:
  static std::string Parenthesize(const GeneratedExpression& operand, int min_precedence) {
    return operand.precedence < min_precedence ? "(" + operand.text + ")" : operand.text;
  }

  GeneratedExpression GenerateLeaf() {
    if (const size_t index = DrawIndex(5); index < 3) {
      return {std::string(1, "xyz"[index]), 7, [index](const auto& point) { return point[index]; }};
    }
    const std::string text = std::array{"0", "1", "2", "3", "4", ".5", "1.25e-1"}[DrawIndex(7)];
    return {text, 7, [value = std::stod(text)](const auto& /*point*/) { return value; }};
  }

  GeneratedExpression GenerateUnaryCall(const GeneratedExpression& a) {
    using Function = double (*)(double);
    // clang-format off
    static const std::vector<std::pair<std::string, Function>> kFunctions = {
        {"abs", std::fabs}, {"sqrt", std::sqrt}, {"exp", std::exp}, {"log", std::log},
        {"ln", std::log}, {"log2", std::log2}, {"log10", std::log10}, {"floor", std::floor},
        {"ceil", std::ceil}, {"sin", std::sin}, {"cos", std::cos}, {"tan", std::tan},
        {"asin", std::asin}, {"acos", std::acos}, {"atan", std::atan}, {"sinh", std::sinh},
        {"cosh", std::cosh}, {"tanh", std::tanh}, {"asinh", std::asinh}, {"acosh", std::acosh},
        {"atanh", std::atanh},
        {"sign", [](double x) { return x > 0 ? 1.0 : x < 0 ? -1.0 : 0.0; }},
        {"rint", [](double x) { return std::floor(x + 0.5); }},
        {"wrap", [](double x) { return std::remainder(x, 2 * std::numbers::pi); }}};
    // clang-format on
    const auto& [name, function] = kFunctions[DrawIndex(kFunctions.size())];
    return {name + "(" + a.text + ")", 7,
            [a, function](const auto& point) { return function(a.evaluate(point)); }};
  }

  GeneratedExpression GenerateBinary(const GeneratedExpression& a, const GeneratedExpression& b) {
    struct Operation {
      std::string symbol;
      int precedence;
      std::function<double(double, double)> apply;
    };
    // clang-format off
    static const std::vector<Operation> kOperations = {
        {"||", 1, std::logical_or()}, {"&&", 2, std::logical_and()}, {"<", 3, std::less()},
        {"<=", 3, std::less_equal()}, {">", 3, std::greater()}, {">=", 3, std::greater_equal()},
        {"==", 3, std::equal_to()}, {"!=", 3, std::not_equal_to()}, {"+", 4, std::plus()},
        {"-", 4, std::minus()}, {"*", 5, std::multiplies()}, {"/", 5, std::divides()},
        {"^", 6, [](double x, double y) { return std::pow(x, y); }},
        {"pow", 7, [](double x, double y) { return std::pow(x, y); }},
        {"atan2", 7, [](double x, double y) { return std::atan2(x, y); }},
        {"hypot", 7, [](double x, double y) { return std::sqrt(x * x + y * y); }},
        {"min", 7, [](double x, double y) { return y < x ? y : x; }},
        {"max", 7, [](double x, double y) { return y > x ? y : x; }},
        {"sum", 7, std::plus()}, {"avg", 7, [](double x, double y) { return (x + y) / 2; }},
        {"softmin", 7, [](double x, double y) { return -std::log(std::exp(-x) + std::exp(-y)); }}};
    // clang-format on
    const auto& [symbol, precedence, apply] = kOperations[DrawIndex(kOperations.size())];
    // Comparisons would chain, and ^ is right-associative.
    const int left = precedence + (precedence == 3 || precedence == 6 ? 1 : 0);
    const int right = precedence + (precedence == 6 ? 0 : 1);
    return {precedence == 7 ? symbol + "(" + a.text + ", " + b.text + ")"
                            : Parenthesize(a, left) + symbol + Parenthesize(b, right),
            precedence, [a, b, apply](const auto& point) {
              const double x = a.evaluate(point);
              const double y = b.evaluate(point);
              max_operand_magnitude =
                  std::isnan(x + y) ? HUGE_VAL
                                    : std::max({max_operand_magnitude, std::abs(x), std::abs(y)});
              return apply(x, y);
            }};
  }

 public:
  // Lets a test skip points at which the reference formulas overflow.
  static inline double max_operand_magnitude = 0;

 private:
  std::mt19937_64 random_{1};
};

TEST(ExpressionValue, EqualsThatOfAnIndependentEvaluator) {
  ExpressionGenerator generator;
  int compared_count = 0;
  for (int i = 0; i < 10'000; ++i) {
    const GeneratedExpression generated = generator.Generate(1 + i % 4);
    const VariableValues point = generator.DrawPoint();
    ExpressionGenerator::max_operand_magnitude = 0;
    const double expected = generated.evaluate(point);
    if (!std::isfinite(expected) || ExpressionGenerator::max_operand_magnitude > 500) continue;
    ++compared_count;
    EXPECT_NEAR(CompileExpression(generated.text).Evaluate(point), expected,
                1e-9 * (1 + std::abs(expected)))
        << generated.text;
  }
  EXPECT_GT(compared_count, 6000);
}

TEST(ExpressionValue, ComparisonsChainAsInMathematics) {
  for (const double x : {0.0, 0.5, 0.7, 0.9, 2.0}) {
    const auto evaluate = [&](const std::string& text) {
      return CompileExpression(text).Evaluate({x, 0.7, 0}) != 0;
    };
    EXPECT_EQ(evaluate("0.5 < x < 0.9"), 0.5 < x && x < 0.9);
    EXPECT_EQ(evaluate("0.9 >= x > 0.5 > z"), 0.5 < x && x <= 0.9);
    EXPECT_EQ(evaluate("x == y == 0.7"), x == 0.7);
    EXPECT_EQ(evaluate("0.5 < x < 0.9 == 0"), x <= 0.5 || x >= 0.9);
    EXPECT_EQ(evaluate("x > 0.5 == 1"), x > 0.5);
    EXPECT_EQ(evaluate("(0.5 < x) < 0.9"), x <= 0.5);
  }
  EXPECT_TRUE(bytecode::HasComparisonChain("abs(1 < x < 2)", {"x"}));
  EXPECT_FALSE(bytecode::HasComparisonChain("1 < x && x < 2", {"x"}));
}

TEST(ExpressionValue, HasTheDocumentedSpecialCases) {
  const std::vector<std::pair<std::string, double>> cases = {{"0.5 && 1", 1},
                                                             {"0 || -0.25", 1},
                                                             {"2^-x^2", 1.0 / 16},
                                                             {"x*-y", -6},
                                                             {"x - -+y", 5},
                                                             {"min(5, y, 4, x)", 2},
                                                             {"avg(x, y, 7)", 4},
                                                             {"rint(-2.5)", -2},
                                                             {"wrap(pi)", -std::numbers::pi},
                                                             {"softmin(1e4, 2e4)", 1e4},
                                                             {"0 ? 1 : 0 ? 2 : 3", 3},
                                                             {"1 ? 0 ? 1 : 2 : 3", 2},
                                                             {" abs (\n-2. )\t", 2}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(CompileExpression(text).Evaluate({2, 3, 0}), expected) << text;
  }
}

TEST(ExpressionSyntax, MalformedTextIsRejected) {
  for (const char* text : {"",
                           "x y",
                           "2x",
                           "x +",
                           "()",
                           "x)",
                           "(x",
                           "x ? 1",
                           "x : 1",
                           "(x ? 1) : 2",
                           "x ? (1 : 2)",
                           "min()",
                           "min(x,)",
                           "(x, y)",
                           "min(x ? 1, 2 : 3)",
                           "sin",
                           "sin(x, y)",
                           "hypot(x)",
                           "x(1)",
                           "x & y",
                           "!x",
                           "1e999",
                           "x += 1"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Expression::Parse(text, {"x", "y"}).status())) << text;
  }
}

TEST(ExpressionSyntax, TheDeepestNestingFitsASmallStack) {
  const auto evaluate_deepest = [](void* /*argument*/) -> void* {
    for (const auto& [prefix, suffix] :
         {std::pair{"(", ")"}, {"-(", ")"}, {"abs(", ")"}, {"1?", ":0"}, {"x^", ""}, {"-", ""}}) {
      std::string text = "x";
      while (text.size() < 3990) text.insert(0, prefix).append(suffix);
      const Expression expression = CompileExpression(text);
      EXPECT_EQ(std::abs(expression.Evaluate({1, 0, 0})), 1) << prefix;
      EXPECT_EQ(std::abs(expression.EvaluateBounds({{1, 1}}).min), 1) << prefix;
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 10U);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, evaluate_deepest, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(ExpressionGradient, EqualsCentralDifferences) {
  ExpressionGenerator generator;
  int nonzero_count = 0;
  for (int i = 0; i < 10'000; ++i) {
    const std::string text = generator.Generate(1 + i % 3).text;
    const Expression expression = CompileExpression(text);
    const VariableValues point = generator.DrawPoint();
    VariableValues gradient{};
    const double value = expression.EvaluateGradient(point, absl::MakeSpan(gradient));
    if (!(std::abs(value) < 1e3)) continue;
    EXPECT_EQ(value, expression.Evaluate(point));
    for (size_t axis = 0; axis < point.size(); ++axis) {
      const auto compute_slope = [&](double step) {
        VariableValues shifted = point;
        shifted[axis] += step;
        return (expression.Evaluate(shifted) - value) / step;
      };
      const double forward = compute_slope(1e-6);
      const double backward = compute_slope(-1e-6);
      const double tolerance = 1e-4 * (1 + std::abs(forward));
      if (!(std::abs(forward - backward) < tolerance) || std::abs(forward) < 1e-6) continue;
      ++nonzero_count;
      EXPECT_NEAR(gradient[axis], (forward + backward) / 2, tolerance) << text;
    }
  }
  EXPECT_GT(nonzero_count, 4000);
}

TEST(ExpressionGradient, IsFiniteAtKinksAndIgnoresTheUnselectedBranch) {
  for (const char* text : {"abs(x)", "hypot(x, y)", "sqrt(x^2 + y^2)", "x > 0 ? log(x) : 0"}) {
    VariableValues gradient = {1, 1, 1};
    CompileExpression(text).EvaluateGradient({0, 0, 0}, absl::MakeSpan(gradient));
    EXPECT_THAT(gradient, ::testing::Each(0)) << text;
  }
}

TEST(ExpressionBounds, EncloseEveryValueOnTheBox) {
  ExpressionGenerator generator;
  for (int i = 0; i < 20'000; ++i) {
    const std::string text = generator.Generate(1 + i % 4).text;
    const Expression expression = CompileExpression(text);
    std::array<Interval, 3> box{};
    const VariableValues centre = generator.DrawPoint();
    for (size_t axis = 0; axis < box.size(); ++axis) {
      const double radius = std::pow(10, generator.DrawUniform(-3, 1));
      box[axis] = generator.DrawIndex(4) == 0
                      ? Interval{std::floor(centre[axis]), std::ceil(centre[axis])}
                      : Interval{centre[axis] - radius, centre[axis] + radius};
    }
    const Interval bounds = expression.EvaluateBounds(box);
    ASSERT_LE(bounds.min, bounds.max) << text;
    for (int sample = 0; sample < 20; ++sample) {
      VariableValues point{};
      for (size_t axis = 0; axis < box.size(); ++axis) {
        const double fraction = std::clamp(generator.DrawUniform(-0.5, 1.5), 0.0, 1.0);
        point[axis] = std::lerp(box[axis].min, box[axis].max, fraction);
      }
      const double value = expression.Evaluate(point);
      const double rounding = std::isfinite(value) ? 1e-9 * (1 + std::abs(value)) : 0;
      ASSERT_FALSE(value < bounds.min - rounding || value > bounds.max + rounding)
          << text << " is " << value << ", outside " << bounds.min << " to " << bounds.max;
    }
  }
}

TEST(ExpressionBounds, AreTightOnSmallBoxes) {
  constexpr int kGridSize = 40;
  constexpr double kRadius = 0.05;
  for (const char* text : {"x^2", "x*x", "abs(x)", "hypot(x, y)", "sin(x)", "cos(x)", "wrap(x)",
                           "wrap(x)^2", "abs(2*wrap(x))", "(wrap(x - pi)/4)^2", "min(x, y)",
                           "max(x, y)", "x > 1.01 ? 3 : cos(y)"}) {
    const Expression expression = CompileExpression(text);
    for (int i = -40; i <= 40; ++i) {
      const double centre = i * std::numbers::pi / 8;
      Interval sampled = {HUGE_VAL, -HUGE_VAL};
      for (int j = 0; j <= kGridSize; ++j) {
        for (const double y : {-kRadius, 0.0, kRadius}) {
          const double value =
              expression.Evaluate({centre + kRadius * (2.0 * j / kGridSize - 1), y, 0});
          sampled = {std::min(sampled.min, value), std::max(sampled.max, value)};
        }
      }
      const Interval bounds =
          expression.EvaluateBounds({{centre - kRadius, centre + kRadius}, {-kRadius, kRadius}});
      EXPECT_NEAR(bounds.min, sampled.min, 0.003) << text << " near " << centre;
      EXPECT_NEAR(bounds.max, sampled.max, 0.003) << text << " near " << centre;
    }
  }
}

TEST(ExpressionSignedDistance, IsExactForHalfPlanesAndDiscs) {
  const auto compute_distance = [](const std::string& text, double x, double y) {
    return CompileExpression(text).EvaluateSignedDistance({x, y, 0}, {0.5, 0.5, 1});
  };
  EXPECT_DOUBLE_EQ(compute_distance("3*x + 4*y > 10", 0, 0), 4);
  EXPECT_DOUBLE_EQ(compute_distance("300*x + 400*y > 1000", 0, 0), 4);
  EXPECT_DOUBLE_EQ(compute_distance("hypot(x - 1, y) < 2", 4, 4), 6);
  EXPECT_DOUBLE_EQ(compute_distance("hypot(x - 1, y) < 2", 1, 0.5), -3);
  EXPECT_DOUBLE_EQ(compute_distance("1 < x < 2", 1.75, 0), -0.5);
  EXPECT_DOUBLE_EQ(compute_distance("x < -3 || y > 1", 0, 0), 2);
  EXPECT_EQ(compute_distance("x == 1", 0, 0), HUGE_VAL);
}

TEST(ExpressionSignedDistance, IsNegativeExactlyWhereTheConditionHolds) {
  ExpressionGenerator generator;
  for (int i = 0; i < 5000; ++i) {
    const std::string text = generator.Generate(1 + i % 4).text;
    const Expression condition = CompileExpression(text);
    const VariableValues point = i % 2 == 0 ? generator.DrawPoint() : VariableValues{0, 1, 2};
    const double distance = condition.EvaluateSignedDistance(point, {1, 0.1, 0});
    EXPECT_TRUE(condition.Evaluate(point) != 0 ? distance < 0 : distance > 0) << text;
  }
}

}  // namespace
}  // namespace klplan::testing
