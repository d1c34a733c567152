// The policy version subcommands.
#include <fmt/format.h>

#include "client/cli/print_finite.h"
#include "client/files/text.h"

namespace klplan::cli {

absl::Status ListPolicies(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const auto listing,
             client.ListAllPages(&Policies::ListPolicies,
                                 MakeRequest<v1::ListPoliciesRequest>(arguments)));
  std::vector<std::vector<std::string>> rows = {
      {"VERSION", "TASK", "SERVED", "TRANSITIONS", "COST"}};
  std::string warnings;
  for (const v1::PolicyInfo& policy : listing.policies()) {
    warnings += DescribeDefect(policy);
    rows.push_back({std::to_string(policy.policy_version()), policy.task(),
                    policy.served() ? "yes" : "no", std::to_string(policy.fit().transitions()),
                    QuoteText(policy.spec().cost())});
  }
  return PrintResult(arguments, listing, FormatColumns(rows) + warnings);
}

absl::Status RunServe(const Arguments& arguments, Client& client) {
  if (arguments.release == (arguments.version != 0)) {
    return MakeInvalidArgumentError("Give a VERSION, or --release.");
  }
  auto request = MakeRequest<v1::ServePolicyRequest>(arguments);
  if (arguments.release) request.set_release_task(arguments.task);
  KLPLAN_TRY(const v1::PolicyInfo policy, client.Call(&Policies::ServePolicy, request));
  return PrintResult(
      arguments, policy,
      fmt::format("Version {} serves task \"{}\" until {}.\n", policy.policy_version(),
                  policy.task(),
                  arguments.release ? "its next solve" : "`klplan serve --release`") +
          DescribeDefect(policy));
}

absl::Status RunValues(const Arguments& arguments, Client& client) {
  v1::ListValuesResponse listing;
  const auto print_chunk = [&](const v1::ListValuesResponse& chunk) {
    const bool is_first_chunk = listing.names().empty();
    if (arguments.json) listing.MergeFrom(chunk);
    *listing.mutable_names() = chunk.names();
    if (arguments.json) return;
    const bool has_inferred_costs = !chunk.state_costs().empty();
    if (is_first_chunk) {
      fmt::print("{},cost_to_go{}\n", fmt::join(chunk.names(), ","),
                 has_inferred_costs ? ",state_cost,identified" : "");
    }
    for (int i = 0; i < chunk.costs_to_go_size(); ++i) {
      if (chunk.state_names().empty()) {
        const double* state = chunk.states().data() + i * chunk.names_size();
        fmt::print("{}", fmt::join(state, state + chunk.names_size(), ","));
      } else {
        fmt::print("{}", FormatCsvCell(chunk.state_names(i)));
      }
      fmt::print(",{}{}\n", chunk.costs_to_go(i),
                 has_inferred_costs
                     ? fmt::format(",{},{}", chunk.state_costs(i), chunk.identified(i))
                     : "");
    }
  };
  auto request = MakeRequest<v1::ListValuesRequest>(arguments);
  request.set_step(arguments.step);
  KLPLAN_CHECK(client.ReadStream(&Policies::ListValues, request, print_chunk));
  return PrintResult(arguments, listing, "");
}

absl::StatusOr<std::vector<std::string>> SampleStateNames(const Arguments& arguments,
                                                          Client& client) {
  constexpr uint32_t kSampleSize = 4096;
  auto request = MakeRequest<v1::ListValuesRequest>(arguments);
  request.set_sample(kSampleSize);
  std::vector<std::string> names;
  KLPLAN_CHECK(
      client.ReadStream(&Policies::ListValues, request, [&](const v1::ListValuesResponse& chunk) {
        names.insert(names.end(), chunk.state_names().begin(), chunk.state_names().end());
      }));
  return names;
}

}  // namespace klplan::cli
