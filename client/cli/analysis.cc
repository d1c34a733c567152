// The trajectory and distribution subcommands.
#include <fmt/format.h>

#include "client/cli/command_line.h"
#include "client/cli/print_finite.h"
#include "client/files/name_table.h"
#include "client/files/text.h"
#include "core/finite/kind.h"

namespace klplan::cli {
namespace {

using Analyses = v1::AnalysisService::Stub;

struct AnalysisOptions {
  std::optional<uint32_t> steps;
  std::optional<double> seconds;
  std::vector<std::string> start;
  bool filter = false;
};

// Each token is NAME=PROBABILITY, or NAME for a probability of 1 / tokens.size().
absl::Status ParseInitialDistribution(const std::vector<std::string>& tokens,
                                      google::protobuf::Map<std::string, double>& start) {
  for (const std::string& token : tokens) {
    KLPLAN_CHECK(CheckName(token));
    const size_t separator_index = token.rfind('=');
    const std::optional<double> probability = separator_index == std::string::npos
                                                  ? std::nullopt
                                                  : ParseNumber(token.substr(separator_index + 1));
    start[probability ? token.substr(0, separator_index) : token] +=
        probability.value_or(1 / static_cast<double>(tokens.size()));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::ForecastRequest> MakeForecastRequest(const Arguments& arguments,
                                                        const AnalysisOptions& options,
                                                        Client& client) {
  KLPLAN_TRY(const v1::ModelSpec model, FetchModelSpec(arguments, client));
  auto request = MakeRequest<v1::ForecastRequest>(arguments);
  auto& state = *request.mutable_state();
  KLPLAN_CHECK(IsFinite(model)
                   ? ParseInitialDistribution(arguments.numbers, *request.mutable_start())
                   : ParseNumberList(arguments.JoinNumbers(), 0, state, state));
  if (options.steps) request.set_steps(*options.steps);
  if (options.seconds) request.set_seconds(*options.seconds);
  request.set_time(arguments.time.value_or(0));
  return request;
}

void PrintTrajectory(const v1::Trajectory& trajectory) {
  if (trajectory.state_names().empty()) {
    fmt::print("time,{}\n", fmt::join(trajectory.names(), ","));
    for (const double* row = trajectory.numbers().data(); const double time : trajectory.times()) {
      fmt::print("{:.10g},{}\n", time, fmt::join(row, row + trajectory.names_size(), ","));
      row += trajectory.names_size();
    }
    return;
  }
  const bool has_actions = !trajectory.action_names().empty();
  fmt::print("step,state{}\n", has_actions ? ",action" : "");
  for (int i = 0; i < trajectory.times_size(); ++i) {
    fmt::print("{},{}{}{}\n", trajectory.times(i), FormatCsvCell(trajectory.state_names(i)),
               has_actions ? "," : "",
               i < trajectory.action_names_size() ? FormatCsvCell(trajectory.action_names(i)) : "");
  }
}

absl::Status RunTrajectory(const Arguments& arguments, const AnalysisOptions& options,
                           Client& client) {
  KLPLAN_TRY(const v1::ForecastRequest request, MakeForecastRequest(arguments, options, client));
  v1::Trajectory trajectory;
  KLPLAN_CHECK(
      client.ReadStream(&Analyses::GetTrajectory, request, [&](const v1::Trajectory& chunk) {
        trajectory.clear_names();
        trajectory.MergeFrom(chunk);
      }));
  if (!arguments.json) PrintTrajectory(trajectory);
  return PrintResult(arguments, trajectory, "");
}

// Prints CSV, or with --json one line per time.
template <typename Method, typename Request>
absl::Status PrintDistributions(const Arguments& arguments, Client& client, Method method,
                                const Request& request) {
  std::optional<v1::Distribution> pending;
  bool is_first_chunk = true;
  KLPLAN_CHECK(client.ReadStream(method, request, [&](const v1::Distribution& chunk) {
    if (arguments.json) {
      if (pending && pending->time() == chunk.time()) return pending->MergeFrom(chunk);
      if (pending) fmt::print("{}\n", ToJson(*pending));
      pending = chunk;
      return;
    }
    const bool has_moments = !chunk.means().empty();
    if (std::exchange(is_first_chunk, false)) {
      fmt::print("{}\n", has_moments ? "time,state,mean,deviation" : "step,state,probability");
    }
    for (int i = 0; i < chunk.names_size(); ++i) {
      fmt::print("{:.10g},{},{}\n", chunk.time(), FormatCsvCell(chunk.names(i)),
                 has_moments ? fmt::format("{},{}", chunk.means(i), chunk.deviations(i))
                             : fmt::format("{}", chunk.probabilities(i)));
    }
  }));
  return pending ? PrintResult(arguments, *pending, "") : absl::OkStatus();
}

absl::Status RunDistribution(const Arguments& arguments, const AnalysisOptions& options,
                             Client& client) {
  KLPLAN_TRY(const v1::ForecastRequest request, MakeForecastRequest(arguments, options, client));
  return PrintDistributions(arguments, client, &Analyses::ListDistributions, request);
}

absl::Status RunEstimate(const Arguments& arguments, const AnalysisOptions& options,
                         Client& client) {
  auto request = MakeRequest<v1::EstimateRequest>(arguments);
  for (const std::string& observation : arguments.numbers) {
    KLPLAN_CHECK(CheckName(observation));
    request.add_observations(observation);
  }
  KLPLAN_CHECK(ParseInitialDistribution(options.start, *request.mutable_start()));
  request.set_filter(options.filter);
  return PrintDistributions(arguments, client, &Analyses::Estimate, request);
}

}  // namespace

void AddFiniteSubcommands(CommandLine& command_line) {
  auto& options = command_line.CreateOptions<AnalysisOptions>();
  const auto add_forecast_options = [&](CLI::App& subcommand, const std::string& start) {
    command_line.AddVersionOption(subcommand)
        .add_option("STATE", command_line.arguments.numbers, start)
        ->required();
    CLI::Option* steps = subcommand.add_option(
        "--steps", options.steps, "How far. Default: to the horizon, or the run's end");
    subcommand.add_option("--seconds", options.seconds, "The same, on a continuous model")
        ->excludes(steps);
    subcommand.add_option("--time", command_line.arguments.time,
                          "The start's time in a finite horizon");
  };
  add_forecast_options(command_line.AddModelSubcommand(
                           "trajectory", BindOptions(options, RunTrajectory),
                           "Print the likeliest trajectory from a state", "0.1 0 --seconds 3"),
                       "The start: numbers, or a finite model's state");
  add_forecast_options(
      command_line.AddModelSubcommand("distribution", BindOptions(options, RunDistribution),
                                      "Print the state's distribution over time",
                                      "0.1 0 --seconds 3"),
      "The start: numbers, or a finite model's states, as NAME or NAME=PROBABILITY");
  CLI::App& estimate = command_line.AddLabelOption(command_line.AddModelSubcommand(
      "estimate", BindOptions(options, RunEstimate), "Smooth or filter a chain's observations",
      "beep beep quiet --filter"));
  estimate.add_option("OBSERVATION", command_line.arguments.numbers,
                      "One a step. Default: the last sequence that was uploaded");
  estimate.add_option("--start", options.start, "NAME or NAME=PROBABILITY. Default: uniform")
      ->allow_extra_args(false);
  estimate.add_flag("--filter", options.filter, "Use only the observations up to each step");
}

}  // namespace klplan::cli
