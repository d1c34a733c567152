// The model subcommands.
#include <fmt/format.h>

#include "client/cli/print.h"
#include "client/files/yaml.h"
#include "core/finite/kind.h"

namespace klplan::cli {
namespace {

std::string FormatServedVersions(const v1::Model& model) {
  std::vector<std::string> tasks;
  for (const v1::ServedVersion& served : model.served()) {
    tasks.push_back(fmt::format("{} (version {}{})", served.task(), served.policy_version(),
                                served.held() ? ", held" : ""));
  }
  return tasks.empty() ? "nothing" : fmt::format("{}", fmt::join(tasks, ", "));
}

template <typename Spec>
std::string FormatRange(const Spec& spec, const char* default_text) {
  const auto format_bound = [&](bool is_set, double value) {
    return is_set ? fmt::format("{}", value) : default_text;
  };
  if (!spec.has_min() && !spec.has_max()) return default_text;
  return fmt::format("{} to {}", format_bound(spec.has_min(), spec.min()),
                     format_bound(spec.has_max(), spec.max()));
}

std::string FormatModel(const v1::Model& model) {
  std::vector<std::vector<std::string>> rows = {{"model", model.model_id()}};
  if (!IsFinite(model.spec())) {
    rows.push_back({"dt", fmt::format("{} s", model.spec().dt())});
  } else if (model.spec().has_graph()) {
    rows.push_back(
        {"kind", model.spec().graph().directed() ? "directed graph" : "undirected graph"});
  } else {
    rows.push_back({"kind", GetKindName(model.spec())});
  }
  for (const v1::StateSpec& state : model.spec().state()) {
    rows.push_back(
        {"state",
         fmt::format("{}: {}{}", state.name(), state.periodic() ? "periodic, " : "",
                     FormatRange(state, state.periodic() ? "-pi to pi" : "from the data"))});
  }
  for (const v1::ActionSpec& action : model.spec().action()) {
    const std::string values = fmt::format("one of {}", fmt::join(action.values(), ", "));
    rows.push_back({"action", fmt::format("{}: {}", action.name(),
                                          action.values().empty() ? FormatRange(action, "unbounded")
                                                                  : values)});
  }
  rows.push_back(
      {"data", fmt::format("{} transitions in {} uploads", model.transitions(), model.uploads())});
  rows.push_back({"serves", FormatServedVersions(model)});
  return FormatColumns(rows);
}

template <typename Request, typename Method>
absl::Status SendModelSpec(const Arguments& arguments, Client& client, Method method,
                           const char* operation_name) {
  auto request = MakeRequest<Request>(arguments);
  KLPLAN_CHECK(ReadYaml(arguments.file, *request.mutable_spec()));
  KLPLAN_TRY(const v1::Model model, client.Call(method, request));
  std::string text = fmt::format("{} model \"{}\".\n", operation_name, model.model_id());
  for (const v1::ServedVersion& served : model.served()) {
    auto policy_request = MakeRequest<v1::GetPolicyRequest>(arguments);
    policy_request.set_policy_version(served.policy_version());
    // The change is committed, so a failure here must not fail the command.
    text += DescribeDefect(
        client.Call(&Policies::GetPolicy, policy_request).value_or(v1::PolicyInfo()));
  }
  return PrintResult(arguments, model, text);
}

}  // namespace

absl::Status RunCreate(const Arguments& arguments, Client& client) {
  return SendModelSpec<v1::CreateModelRequest>(arguments, client, &Models::CreateModel, "Created");
}

absl::Status RunUpdate(const Arguments& arguments, Client& client) {
  return SendModelSpec<v1::UpdateModelRequest>(arguments, client, &Models::UpdateModel, "Updated");
}

absl::Status RunShow(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const v1::Model model,
             client.Call(&Models::GetModel, MakeRequest<v1::GetModelRequest>(arguments)));
  return PrintResult(arguments, model, FormatModel(model));
}

absl::Status RunList(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const auto listing, client.ListAllPages(&Models::ListModels, v1::ListModelsRequest()));
  std::vector<std::vector<std::string>> rows = {{"MODEL", "TRANSITIONS", "SERVES"}};
  for (const v1::Model& model : listing.models()) {
    rows.push_back(
        {model.model_id(), std::to_string(model.transitions()), FormatServedVersions(model)});
  }
  return PrintResult(arguments, listing, FormatColumns(rows));
}

absl::Status RunDelete(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const auto response,
             client.Call(&Models::DeleteModel, MakeRequest<v1::DeleteModelRequest>(arguments)));
  return PrintResult(arguments, response,
                     fmt::format("Deleted model \"{}\".\n", arguments.model_id));
}

}  // namespace klplan::cli
