#include "client/draft/yaml_writer.h"

#include <fmt/format.h>
#include <yaml-cpp/emitter.h>

#include "client/files/text.h"

namespace klplan {
namespace {

std::string QuoteYamlString(const std::string& text) {
  YAML::Emitter emitter;
  emitter << YAML::DoubleQuoted << text;
  return emitter.c_str();
}

std::string FormatReasonComment(const Draft& draft, const std::string& name, const char* indent) {
  const auto found = draft.reasons.find(name);
  return found == draft.reasons.end() ? "" : fmt::format("{}# {}\n", indent, found->second);
}

// An entry of a list, in which `keys` follow the name.
template <typename Spec>
std::string FormatListEntry(const Draft& draft, const Spec& spec, std::string keys) {
  if (!spec.column().empty()) keys += ", column: " + QuoteYamlString(spec.column());
  if (spec.has_scale()) keys += fmt::format(", scale: {}", spec.scale());
  // Quoted, because some YAML parsers read y, on and null as booleans or null.
  return fmt::format("{}  - {{name: {}{}}}\n", FormatReasonComment(draft, spec.name(), "  "),
                     QuoteYamlString(spec.name()), keys);
}

}  // namespace

std::string FormatModelYaml(const Draft& draft) {
  const v1::ModelSpec& model = draft.model;
  std::string yaml = fmt::format(
      "# Drafted by `klplan init`. Read it through, above all where it says CHECK.\n\n"
      "# The control period, in seconds: how often the robot will ask for an action.\n{}dt: {}\n",
      FormatReasonComment(draft, "dt", ""), model.dt());
  if (model.has_time()) {
    yaml +=
        fmt::format("\n{}time: {{column: {}, scale: {}}}\n", FormatReasonComment(draft, "time", ""),
                    QuoteYamlString(model.time().column()), model.time().scale());
  }
  yaml +=
      "\n# Queries give these, in this order. Add min and max to plan beyond the data's "
      "range.\nstate:\n";
  for (const v1::StateSpec& state : model.state()) {
    const std::string rate_of =
        state.rate_of().empty() ? "" : ", rate_of: " + QuoteYamlString(state.rate_of());
    std::string keys = state.periodic() ? ", periodic: true" : "";
    if (state.has_max()) keys += fmt::format(", min: {}, max: {}", state.min(), state.max());
    yaml += FormatListEntry(draft, state, keys + rate_of);
  }
  yaml += "\n# No answer ever breaks these limits.\naction:\n";
  for (const v1::ActionSpec& action : model.action()) {
    yaml += FormatListEntry(draft, action,
                            action.values().empty()
                                ? fmt::format(", min: {}, max: {}", action.min(), action.max())
                                : fmt::format(", values: [{}]", fmt::join(action.values(), ", ")));
  }
  yaml += "\n# If a command takes effect late, say by how many seconds:\n# delay: 0\n";
  if (!draft.ignored_headers.empty())
    yaml += "\n# Columns left out. `klplan init --state` and `--action` choose others.\n";
  for (const std::string& header : draft.ignored_headers)
    yaml += fmt::format("#   {}\n", QuoteText(header));
  return yaml;
}

std::string FormatTaskYaml(const Draft& draft) {
  std::vector<std::string> terms;
  const auto format_quadratic_term = [&](double weight, const std::string& name) {
    const double magnitude = draft.max_magnitudes.at(name);
    return fmt::format("{}*({}/{:.2g})^2", weight, name, magnitude > 0 ? magnitude : 1);
  };
  for (const v1::StateSpec& state : draft.model.state()) {
    const std::string offset = state.name() + " - 0";
    const std::string radians =
        state.has_max() ? fmt::format("2*pi*({})/{}", offset, state.max() - state.min()) : offset;
    terms.push_back(state.periodic()
                        ? fmt::format("10*(1 - cos({}))", radians)
                        : format_quadratic_term(state.rate_of().empty() ? 10 : 1, state.name()));
  }
  for (const v1::ActionSpec& action : draft.model.action())
    terms.push_back(format_quadratic_term(1, action.name()));
  constexpr double kDiscountHorizonSteps = 250;
  return fmt::format(
      "# Drafted by `klplan init`. A log does not say what you want, so CHECK the cost.\n\n"
      "# The cost per second. This one asks for every state to be zero, and scales each term by "
      "its\n"
      "# size in the log. For another goal, write (x - 1.5), or for an angle cos(theta - pi).\n"
      "cost: \"{0}\"\n\n"
      "# Costs fade at this rate a second. The other criteria are average, first_exit and\n"
      "# finite_horizon.\n"
      "discounted: {{rate: {1:.2g}}}\n\n"
      "# Regions to stay out of:\n"
      "# forbidden: [\"abs({2}) > 2\"]\n\n"
      "# A policy that mostly misses this at the end of its trial runs is not served:\n"
      "# success: \"abs({2}) < 0.1\"\n",
      fmt::join(terms, " + "), std::min(0.2, 1 / (kDiscountHorizonSteps * draft.model.dt())),
      draft.model.state(0).name());
}

}  // namespace klplan
