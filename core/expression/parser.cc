#include "core/expression/parser.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <ranges>
#include <span>
#include <utility>

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <tao/pegtl.hpp>

#include "core/expression/program_builder.h"

namespace klplan::bytecode {
namespace {

namespace peg = tao::pegtl;
using NodeId = ProgramBuilder::NodeId;

// Bounds the node count, and so the stack memory that an evaluation takes for its registers.
constexpr size_t kMaxTextLength = 4000;

constexpr size_t kVariadic = 0;

struct Function {
  std::string_view name;
  Opcode opcode;
  size_t argument_count = 1;
};

// A variadic function is a left fold. A new name here would invalidate models that use it.
constexpr auto kFunctions = [] {
  using enum Opcode;
  // clang-format off
  return std::to_array<Function>({
      {"abs", kAbs}, {"sign", kSign}, {"sqrt", kSqrt}, {"exp", kExp}, {"log", kLog}, {"ln", kLog},
      {"log2", kLog2}, {"log10", kLog10}, {"floor", kFloor}, {"rint", kFloor}, {"ceil", kCeil},
      {"wrap", kWrap}, {"sin", kSin}, {"cos", kCos}, {"tan", kTan}, {"asin", kAsin},
      {"acos", kAcos}, {"atan", kAtan}, {"sinh", kSinh}, {"cosh", kCosh}, {"tanh", kTanh},
      {"asinh", kAsinh}, {"acosh", kAcosh}, {"atanh", kAtanh},
      {"pow", kPower, 2}, {"atan2", kAtan2, 2}, {"hypot", kHypot, 2},
      {"min", kMin, kVariadic}, {"max", kMax, kVariadic}, {"softmin", kSoftMin, kVariadic},
      {"sum", kAdd, kVariadic}, {"avg", kAdd, kVariadic}});
  // clang-format on
}();

const Function* FindFunction(std::string_view name) {
  const auto* function = std::ranges::find(kFunctions, name, &Function::name);
  return function == kFunctions.end() ? nullptr : function;
}

// The sequence of tokens. No rule recurses: Translator matches the brackets on a heap-allocated
// stack, so the nesting depth takes no call stack. No rule backtracks over one that has an action.
namespace grammar {

struct Space : peg::star<peg::range<'\x01', ' '>> {};
template <typename... Alternatives>
struct Token : peg::seq<peg::sor<Alternatives...>, Space> {};

struct Digits : peg::plus<peg::digit> {};
struct Number : peg::seq<peg::sor<peg::seq<Digits, peg::opt<peg::one<'.'>, peg::opt<Digits>>>,
                                  peg::seq<peg::one<'.'>, Digits>>,
                         peg::opt<peg::one<'e', 'E'>, peg::opt<peg::one<'+', '-'>>, Digits>> {};
struct Name : peg::identifier {};
struct Negation : peg::one<'-'> {};
// With the function's name, if it starts a call.
struct OpeningParenthesis : peg::seq<peg::opt<peg::identifier, Space>, peg::one<'('>> {};
struct ClosingParenthesis : peg::one<')'> {};
struct InfixOperator
    : peg::sor<peg::seq<peg::one<'<', '>', '=', '!'>, peg::one<'='>>, peg::two<'&'>, peg::two<'|'>,
               peg::one<'+', '-', '*', '/', '^', '<', '>', '?', ':', ','>> {};

struct Operand : peg::seq<peg::star<Token<Negation, peg::one<'+'>, OpeningParenthesis>>,
                          peg::must<Token<Number, Name>>, peg::star<Token<ClosingParenthesis>>> {};
struct Text : peg::must<Space, peg::list<Operand, Token<InfixOperator>>, peg::eof> {};

}  // namespace grammar

// In ascending order of binding strength.
enum class Precedence : uint8_t { kConditional, kOr, kAnd, kComparison, kSum, kProduct, kPower };

Precedence GetPrecedence(std::string_view symbol) {
  using enum Precedence;
  // clang-format off
  switch (symbol[0]) {
    case '?': case ':': return kConditional;
    case '|': return kOr;
    case '&': return kAnd;
    case '+': case '-': return kSum;
    case '*': case '/': return kProduct;
    case '^': return kPower;
    default: return kComparison;
  }
  // clang-format on
}

// Whether `a first b second c` means `a first b && b second c`.
bool FormsChain(std::string_view first, std::string_view second) {
  const auto is_inequality = [](std::string_view symbol) {
    return symbol[0] == '<' || symbol[0] == '>';
  };
  return (is_inequality(first) && is_inequality(second)) || (first == "==" && second == "==");
}

// An operand, with the infix operator and the sign before it.
struct Term {
  std::string_view symbol{};
  bool is_negated = false;
  NodeId operand = 0;
};

// The whole text, or an open bracket: "(" until ")", or "?" until ":".
struct Group {
  char closing_symbol = '\0';
  std::string_view function_name{};
  std::vector<NodeId> arguments{};  // Those before the last comma.
  std::vector<Term> terms{Term{}};  // The last is being read.
};

// Thrown to unwind PEGTL, and caught in TranslateText.
struct SyntaxError {
  std::string message;
};

class Translator {
 public:
  explicit Translator(const std::vector<std::string>& variable_names)
      : variable_names_(variable_names) {}

  void PushNumber(std::string_view digits) {
    double value = 0;
    if (!absl::SimpleAtod({digits.data(), digits.size()}, &value) || !std::isfinite(value)) {
      throw SyntaxError{fmt::format("has the number {:.64}, which is out of range.", digits)};
    }
    SetOperand(builder_.AddConstant(value));
  }

  void PushName(std::string_view name) {
    const auto variable = std::ranges::find(variable_names_, name);
    if (variable != variable_names_.end()) {
      SetOperand(builder_.AddVariable(static_cast<int>(variable - variable_names_.begin())));
    } else if (name == "pi") {
      SetOperand(builder_.AddConstant(std::numbers::pi));
    } else if (FindFunction(name) != nullptr) {
      throw SyntaxError{
          fmt::format("has the function {0} without arguments. Write {0}(...).", name)};
    } else {
      throw SyntaxError{fmt::format("has the unknown name \"{:.64}\". The names here are {}.", name,
                                    fmt::join(variable_names_, ", "))};
    }
  }

  void NegateOperand() { groups_.back().terms.back().is_negated ^= true; }

  void OpenParenthesis(std::string_view function_name) { groups_.push_back({')', function_name}); }

  void CloseParenthesis() {
    const Group group = CloseGroup(')');
    SetOperand(group.function_name.empty() ? group.arguments.front()
                                           : ReduceCall(group.function_name, group.arguments));
  }

  void PushOperator(std::string_view symbol) {
    if (symbol == ",") {
      if (groups_.back().function_name.empty()) {
        throw SyntaxError{
            "has a comma outside a function's arguments. Write decimals with a point."};
      }
      EndArgument(groups_.back());
      return;
    }
    if (symbol == ":") SetOperand(CloseGroup(':').arguments.front());
    groups_.back().terms.push_back({symbol});
    if (symbol == "?") groups_.push_back({':'});
  }

  Program BuildProgram() { return builder_.BuildProgram(CloseGroup('\0').arguments.front()); }

  bool HasComparisonChain() const { return has_comparison_chain_; }

 private:
  using enum Opcode;

  void SetOperand(NodeId operand) { groups_.back().terms.back().operand = operand; }

  void EndArgument(Group& group) {
    group.arguments.push_back(ReduceTerms(group.terms, Precedence::kConditional));
    group.terms = {Term{}};
  }

  Group CloseGroup(char symbol) {
    if (const char expected = groups_.back().closing_symbol; expected != symbol) {
      throw SyntaxError{expected == '\0' || symbol == ':'
                            ? fmt::format("cannot be read: it has an unmatched \"{}\".", symbol)
                            : fmt::format("cannot be read: a \"{}\" is missing.", expected)};
    }
    Group group = std::move(groups_.back());
    groups_.pop_back();
    EndArgument(group);
    return group;
  }

  // No operator between `terms` is below `precedence`. Recurses once for each precedence.
  NodeId ReduceTerms(std::span<const Term> terms, Precedence precedence) {
    if (precedence == Precedence::kPower) return ReducePower(terms);
    const auto next_precedence = static_cast<Precedence>(std::to_underlying(precedence) + 1);
    const auto binds_tighter = [&](const Term& /*left*/, const Term& right) {
      return GetPrecedence(right.symbol) > precedence;
    };
    std::vector<NodeId> operands;
    std::vector<std::string_view> symbols;  // The operator before each operand.
    for (const auto chunk : terms | std::views::chunk_by(binds_tighter)) {
      operands.push_back(ReduceTerms(chunk, next_precedence));
      symbols.push_back(chunk.front().symbol);
    }
    return precedence == Precedence::kConditional ? ReduceConditional(operands)
                                                  : ReduceInfix(operands, symbols);
  }

  NodeId AddBinary(std::string_view symbol, NodeId left, NodeId right) {
    if (symbol == ">") return builder_.AddOperation(kLess, right, left);
    if (symbol == ">=") return builder_.AddOperation(kLessEqual, right, left);
    // clang-format off
    static constexpr auto kOperators = std::to_array<Function>({
        {"+", kAdd}, {"-", kSubtract}, {"*", kMultiply}, {"/", kDivide}, {"<", kLess},
        {"<=", kLessEqual}, {"==", kEqual}, {"!=", kNotEqual}, {"&&", kAnd}, {"||", kOr}});
    // clang-format on
    return builder_.AddOperation(std::ranges::find(kOperators, symbol, &Function::name)->opcode,
                                 left, right);
  }

  // Left-associative, except for chains: x > 0 == 1 is (x > 0) == 1.
  NodeId ReduceInfix(std::span<const NodeId> operands, std::span<const std::string_view> symbols) {
    NodeId result = operands[0];
    for (size_t i = 1; i < operands.size(); ++i) {
      if (i > 1 && FormsChain(symbols[i - 1], symbols[i])) {
        has_comparison_chain_ = true;
        result = builder_.AddOperation(kAnd, result,
                                       AddBinary(symbols[i], operands[i - 1], operands[i]));
      } else {
        result = AddBinary(symbols[i], result, operands[i]);
      }
    }
    return result;
  }

  // Right-associative, and a sign applies to the whole power after it: -a^-b^c is -(a^(-(b^c))).
  NodeId ReducePower(std::span<const Term> terms) {
    NodeId result = terms.back().operand;
    for (const Term& term : std::views::reverse(terms)) {
      if (&term != &terms.back()) result = builder_.AddOperation(kPower, term.operand, result);
      if (term.is_negated) result = builder_.AddOperation(kNegate, result);
    }
    return result;
  }

  // `operands` alternates conditions and values, and ends with the default value.
  NodeId ReduceConditional(std::span<const NodeId> operands) {
    NodeId result = operands.back();
    for (size_t i = operands.size() - 1; i > 0; i -= 2) {
      result = builder_.AddOperation(kSelect, operands[i - 2], operands[i - 1], result);
    }
    return result;
  }

  NodeId ReduceCall(std::string_view name, std::span<const NodeId> arguments) {
    const Function* function = FindFunction(name);
    if (function == nullptr) {
      throw SyntaxError{
          fmt::format("has the unknown name \"{:.64}\" as a function. The functions are {}.", name,
                      fmt::join(kFunctions | std::views::transform(&Function::name), ", "))};
    }
    if (function->argument_count != kVariadic && function->argument_count != arguments.size()) {
      throw SyntaxError{fmt::format("calls {} with {} argument(s), but it takes {}.", name,
                                    arguments.size(), function->argument_count)};
    }
    NodeId result = arguments[0];
    if (name == "rint") result = builder_.AddOperation(kAdd, result, builder_.AddConstant(0.5));
    if (function->argument_count == 1) return builder_.AddOperation(function->opcode, result);
    for (const NodeId argument : arguments.subspan(1)) {
      result = builder_.AddOperation(function->opcode, result, argument);
    }
    if (name != "avg") return result;
    return builder_.AddOperation(kDivide, result,
                                 builder_.AddConstant(static_cast<double>(arguments.size())));
  }

  const std::vector<std::string>& variable_names_;
  ProgramBuilder builder_;
  std::vector<Group> groups_{Group{}};
  bool has_comparison_chain_ = false;
};

// `offset` is the index in `text` of the first character that the grammar does not allow.
std::string DescribeSyntaxError(std::string_view text, size_t offset) {
  const std::string_view rest = text.substr(offset);
  if (rest.empty()) return "cannot be read: it ends before an operand.";
  if (rest[0] == '=') return R"(has a lone "=". Compare with "==", "<=" or ">=".)";
  if (rest[0] == '*' && text.substr(0, offset).ends_with('*')) {
    return R"(has "**". Write a power with "^".)";
  }
  return fmt::format("cannot be read: unexpected \"{:.20}\" at position {}.", rest, offset + 1);
}

// NOLINTBEGIN(readability-identifier-naming): PEGTL fixes these names.
template <typename Rule>
struct Action {
  static void apply([[maybe_unused]] const auto& input, [[maybe_unused]] Translator& translator) {
    if constexpr (std::is_same_v<Rule, grammar::Number>) {
      translator.PushNumber(input.string_view());
    } else if constexpr (std::is_same_v<Rule, grammar::Name>) {
      translator.PushName(input.string_view());
    } else if constexpr (std::is_same_v<Rule, grammar::Negation>) {
      translator.NegateOperand();
    } else if constexpr (std::is_same_v<Rule, grammar::InfixOperator>) {
      translator.PushOperator(input.string_view());
    } else if constexpr (std::is_same_v<Rule, grammar::OpeningParenthesis>) {
      const auto ends_name = [](char character) { return character <= ' ' || character == '('; };
      translator.OpenParenthesis({input.begin(), std::ranges::find_if(input, ends_name)});
    } else if constexpr (std::is_same_v<Rule, grammar::ClosingParenthesis>) {
      translator.CloseParenthesis();
    }
  }
};

template <typename Rule>
struct Control : peg::normal<Rule> {
  [[noreturn]] static void raise(const auto& input, Translator& /*translator*/) {
    throw SyntaxError{DescribeSyntaxError({input.begin(), input.end()}, input.byte())};
  }
};
// NOLINTEND(readability-identifier-naming)

absl::StatusOr<Program> TranslateText(const std::string& text, Translator& translator) {
  if (text.size() > kMaxTextLength) {
    return MakeInvalidArgumentError("the expression has {} characters, and the limit is {}.",
                                    text.size(), kMaxTextLength);
  }
  try {
    peg::parse<grammar::Text, Action, Control>(peg::memory_input(text, ""), translator);
    return translator.BuildProgram();
  } catch (const SyntaxError& error) {
    return MakeInvalidArgumentError("\"{:.200}\" {}", text, error.message);
  }
}

}  // namespace

absl::StatusOr<Program> CompileProgram(const std::string& text,
                                       const std::vector<std::string>& variable_names) {
  Translator translator(variable_names);
  return TranslateText(text, translator);
}

bool HasComparisonChain(const std::string& text, const std::vector<std::string>& variable_names) {
  Translator translator(variable_names);
  return TranslateText(text, translator).ok() && translator.HasComparisonChain();
}

bool IsBuiltInName(std::string_view name) { return name == "pi" || FindFunction(name) != nullptr; }

}  // namespace klplan::bytecode
