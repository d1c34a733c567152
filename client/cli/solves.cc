// The solve subcommands.
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "client/cli/print.h"
#include "client/cli/terminal.h"
#include "client/files/yaml.h"

namespace klplan::cli {
namespace {

absl::StatusOr<v1::Solve> CancelSolve(Client& client, uint32_t solve_id) {
  v1::CancelSolveRequest request;
  request.set_solve_id(solve_id);
  return client.Call(&Solves::CancelSolve, request);
}

// Shows progress on a terminal, and cancels the solve on `stop`.
absl::StatusOr<v1::Solve> WatchSolveProgress(Client& client, uint32_t solve_id,
                                             const std::stop_token& stop) {
  const std::stop_callback cancel(stop, [&] { CancelSolve(client, solve_id).IgnoreError(); });
  ProgressLine progress_line("waiting");
  return client.Await(solve_id, [&](const v1::Solve& update) {
    if (!update.progress().empty()) progress_line.SetActivity(update.progress());
  });
}

std::string GetSolveStateName(const v1::Solve& solve) {
  return absl::AsciiStrToLower(v1::Solve::State_Name(solve.state()).substr(std::size("STATE")));
}

std::string DescribeServingStatus(const v1::Solve& solve) {
  if (solve.served()) {
    return fmt::format("Version {} now serves task \"{}\"{}.\n", solve.policy_version(),
                       solve.task(), solve.policy_cached() ? ", from the cache" : "");
  }
  return fmt::format("Version {0} is stored but not served. To serve it: klplan serve {1} {0}\n",
                     solve.policy_version(), solve.model_id());
}

}  // namespace

absl::Status RunSolve(const Arguments& arguments, Client& client) {
  auto request = MakeRequest<v1::StartSolveRequest>(arguments);
  request.set_no_serve(arguments.no_serve);
  KLPLAN_CHECK(ReadYaml(arguments.file, *request.mutable_spec()));
  const InterruptHandler interrupt;
  KLPLAN_TRY(const v1::Solve started, client.Call(&Solves::StartSolve, request));
  if (arguments.detach) {
    return PrintResult(arguments, started,
                       fmt::format("Started solve {}. See: klplan solves {}\n", started.solve_id(),
                                   arguments.model_id));
  }
  KLPLAN_TRY(v1::Solve solve,
             WatchSolveProgress(client, started.solve_id(), interrupt.GetStopToken()));
  if (arguments.json) {
    const std::string report = ToJson(solve.report());
    solve.clear_report();
    fmt::print("{}\n", MergeJson(report, ToJson(solve)));
  } else {
    const bool has_fit_report = !solve.report().has_finite() && !solve.fit().states().empty();
    fmt::print("{}{}{}", has_fit_report ? DescribeFit(solve.fit()) : "",
               DescribeSolve(solve.report()), DescribeServingStatus(solve));
  }
  return absl::OkStatus();
}

absl::Status ListSolves(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(
      const auto listing,
      client.ListAllPages(&Solves::ListSolves, MakeRequest<v1::ListSolvesRequest>(arguments)));
  std::vector<std::vector<std::string>> rows = {{"SOLVE", "TASK", "STATE", "RESULT"}};
  for (const v1::Solve& solve : listing.solves()) {
    const std::string version = fmt::format("version {}", solve.policy_version());
    rows.push_back({std::to_string(solve.solve_id()), solve.task(), GetSolveStateName(solve),
                    solve.policy_version() != 0 ? version : solve.progress() + solve.error()});
  }
  return PrintResult(arguments, listing, FormatColumns(rows));
}

absl::Status RunCancel(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const v1::Solve solve, CancelSolve(client, arguments.resource_id));
  return PrintResult(arguments, solve,
                     fmt::format("Solve {}: {}.\n", solve.solve_id(), GetSolveStateName(solve)));
}

}  // namespace klplan::cli
