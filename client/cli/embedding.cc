// The subcommands that query the fitted model.
#include <span>

#include <fmt/format.h>

#include "client/cli/command_line.h"
#include "client/cli/print.h"
#include "client/cli/terminal.h"
#include "client/files/yaml.h"

namespace klplan::cli {
namespace {

using TextRows = std::vector<std::vector<std::string>>;

struct ModelQueryOptions {
  std::vector<std::string> expressions;
  std::vector<std::string> grid_axes;
  std::vector<std::string> test_labels;
  std::string prior;
  uint32_t points = 0;
  uint32_t count = 0;
  double seconds = 0;
};

// Shows progress, because the call may have to fit the model first.
template <typename Method, typename Request>
auto CallWithFitProgress(Client& client, Method method, const Request& request) {
  return RunWithProgress("fitting", [&] { return client.Call(method, request); });
}

void AddNumberRow(TextRows& rows, const std::string& title, const std::vector<double>& numbers,
                  int digits = 6) {
  std::vector<std::string>& row = rows.emplace_back(1, title);
  for (const double number : numbers) row.push_back(fmt::format("{:.{}g}", number, digits));
}

std::string DescribeMoments(const ModelQueryOptions& options,
                            const google::protobuf::RepeatedPtrField<v1::Moments>& moments) {
  std::string text;
  for (int i = 0; i < moments.size(); ++i) {
    text += fmt::format("{}: mean {:.6g}, deviation {:.6g}\n", options.expressions[i],
                        moments[i].mean(), moments[i].deviation());
  }
  return text;
}

// For a FitReport or a ValidateResponse.
template <typename Report>
std::string DescribeErrors(const Report& report) {
  TextRows rows = {{"  state", "noise", "held-out error", "linear model's"}};
  const bool has_multi_step_errors = report.horizon_seconds() > 0;
  if (has_multi_step_errors)
    rows[0].insert(rows[0].end(),
                   {fmt::format("over {:.3g} s", report.horizon_seconds()), "linear model's"});
  for (const v1::StateFit& state : report.states()) {
    std::vector<double> numbers = {state.noise(), state.held_out_error(), state.linear_error()};
    if (has_multi_step_errors)
      numbers.insert(numbers.end(), {state.multi_step_error(), state.linear_multi_step_error()});
    AddNumberRow(rows, "  " + state.name(), numbers, 3);
  }
  return FormatColumns(rows) + fmt::format("  Cross-validation score {:.3g}.\n", report.score());
}

absl::Status RunFit(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const v1::FitResponse fit,
             CallWithFitProgress(client, &Models::Fit, MakeRequest<v1::FitRequest>(arguments)));
  return PrintResult(arguments, fit, DescribeFit(fit.report()));
}

absl::Status RunValidate(const Arguments& arguments, const ModelQueryOptions& options,
                         Client& client) {
  auto request = MakeRequest<v1::ValidateRequest>(arguments);
  for (const std::string& label : options.test_labels) request.add_test_labels(label);
  request.set_seconds(options.seconds);
  KLPLAN_TRY(const v1::ValidateResponse errors,
             CallWithFitProgress(client, &Models::Validate, request));
  return PrintResult(arguments, errors,
                     fmt::format("On {} transitions that the fit has not seen:\n{}",
                                 errors.transitions(), DescribeErrors(errors)));
}

absl::Status RunPredict(const Arguments& arguments, const ModelQueryOptions& options,
                        Client& client) {
  KLPLAN_TRY(const v1::ModelSpec model, FetchModelSpec(arguments, client));
  auto request = MakeRequest<v1::PredictRequest>(arguments);
  KLPLAN_CHECK(ParseNumberList(arguments.JoinNumbers(), model.state_size(),
                               *request.mutable_state(), *request.mutable_action()));
  for (const std::string& text : options.expressions) request.add_expressions(text);
  KLPLAN_TRY(const v1::PredictResponse prediction,
             CallWithFitProgress(client, &Models::Predict, request));
  TextRows rows = {{"STATE", "NEXT", "DRIFT", "NOISE", "UNCERTAINTY"}};
  for (int i = 0; i < model.state_size(); ++i) {
    AddNumberRow(rows, model.state(i).name(),
                 {prediction.next_state(i), prediction.drift(i), prediction.noise(i),
                  prediction.uncertainty(i)});
  }
  return PrintResult(arguments, prediction,
                     FormatColumns(rows) + DescribeMoments(options, prediction.moments()));
}

absl::Status RunDrift(const Arguments& arguments, const ModelQueryOptions& options,
                      Client& client) {
  KLPLAN_TRY(const v1::ModelSpec model, FetchModelSpec(arguments, client));
  auto request = MakeRequest<v1::GetDriftFieldRequest>(arguments);
  KLPLAN_CHECK(ParseNumberList(arguments.JoinNumbers(), model.state_size(),
                               *request.mutable_state(), *request.mutable_action()));
  for (const std::string& name : options.grid_axes) request.add_across(name);
  request.set_points(options.points);
  KLPLAN_TRY(const v1::GetDriftFieldResponse field,
             CallWithFitProgress(client, &Models::GetDriftField, request));
  std::vector<std::string> names;
  for (const v1::StateSpec& state : model.state()) names.push_back(state.name());
  std::string text =
      fmt::format("{},drift_{}\n", fmt::join(names, ","), fmt::join(names, ",drift_"));
  for (int offset = 0; offset < field.states_size(); offset += model.state_size()) {
    text += fmt::format("{},{}\n", fmt::join(std::span(&field.states()[offset], names.size()), ","),
                        fmt::join(std::span(&field.drifts()[offset], names.size()), ","));
  }
  return PrintResult(arguments, field, text);
}

absl::Status RunRetrodict(const Arguments& arguments, const ModelQueryOptions& options,
                          Client& client) {
  KLPLAN_TRY(const v1::ModelSpec model, FetchModelSpec(arguments, client));
  auto request = MakeRequest<v1::RetrodictRequest>(arguments);
  KLPLAN_CHECK(ParseNumberList(arguments.JoinNumbers(), model.state_size(),
                               *request.mutable_next_state(), *request.mutable_action()));
  for (const std::string& text : options.expressions) request.add_expressions(text);
  request.set_prior(options.prior);
  KLPLAN_TRY(const v1::RetrodictResponse posterior,
             CallWithFitProgress(client, &Models::Retrodict, request));
  TextRows rows = {{"STATE", "LIKELIEST", "MEAN", "DEVIATION"}};
  for (int i = 0; i < model.state_size(); ++i) {
    AddNumberRow(
        rows, model.state(i).name(),
        {posterior.likeliest(i), posterior.states(i).mean(), posterior.states(i).deviation()});
  }
  std::string text = FormatColumns(rows) + DescribeMoments(options, posterior.moments());
  constexpr double kMaxMahalanobisDistance = 4;
  if (posterior.surprise() > kMaxMahalanobisDistance) {
    text += fmt::format(
        "Warning: nothing that the prior allows leads within {:.3g} deviations of that state.\n",
        posterior.surprise());
  }
  return PrintResult(arguments, posterior, text);
}

absl::Status RunSuggest(const Arguments& arguments, const ModelQueryOptions& options,
                        Client& client) {
  KLPLAN_TRY(const v1::ModelSpec model, FetchModelSpec(arguments, client));
  auto request = MakeRequest<v1::SuggestRequest>(arguments);
  if (!arguments.file.empty()) KLPLAN_CHECK(ReadYaml(arguments.file, *request.mutable_spec()));
  request.set_count(options.count);
  KLPLAN_TRY(const v1::SuggestResponse response,
             CallWithFitProgress(client, &Models::Suggest, request));
  TextRows rows = {{"SHARE OF DOUBT"}};
  for (const v1::StateSpec& state : model.state()) rows[0].push_back(state.name());
  for (const v1::ActionSpec& action : model.action()) rows[0].push_back(action.name());
  rows[0].emplace_back("MODEL'S ERROR");
  for (const v1::Suggestion& suggestion : response.suggestions()) {
    std::vector<double> numbers(suggestion.state().begin(), suggestion.state().end());
    numbers.insert(numbers.end(), suggestion.action().begin(), suggestion.action().end());
    AddNumberRow(rows, fmt::format("{:.0f}%", 100 * suggestion.share()), numbers, 3);
    rows.back().push_back(fmt::format("{:.2g}% of a step", 100 * suggestion.relative_error()));
  }
  return PrintResult(arguments, response,
                     rows.size() > 1 ? FormatColumns(rows)
                                     : "No error of the model would change this task's cost.\n");
}

}  // namespace

std::string DescribeFit(const v1::FitReport& report) {
  if (report.states().empty()) return "";
  return fmt::format(
      "Fit: {} transitions, {} kernel centres, {:.1f}% outliers, in {:.2f} s.\n{}{}{}",
      report.transitions(), report.centres(), 100 * report.outlier_share(), report.seconds(),
      DescribeErrors(report), report.noise_varies() ? "  The noise depends on the state.\n" : "",
      FormatWarnings(report.warnings()));
}

void AddEmbeddingSubcommands(CommandLine& command_line) {
  auto& options = command_line.CreateOptions<ModelQueryOptions>();
  const auto add_model_query = [&](const char* name, auto* command, const char* summary,
                                   const char* example) -> CLI::App& {
    return command_line.AddLabelOption(
        command_line.AddModelSubcommand(name, BindOptions(options, command), summary, example));
  };
  command_line.AddLabelOption(
      command_line.AddModelSubcommand("fit", RunFit, "Fit the dynamics, and report the errors"));

  CLI::App& validate =
      add_model_query("validate", RunValidate, "Test a fit on uploads that it has not seen",
                      "tuesday --seconds 0.3");
  validate.add_option("LABEL", options.test_labels, "The labels of the uploads to test on")
      ->required();
  validate.add_option("--seconds", options.seconds,
                      "How far ahead to predict. Default: as in the fit's report");

  CLI::App& predict =
      add_model_query("predict", RunPredict, "Predict one step", "0.5 0 1.2 --of 'omega^2'");
  predict
      .add_option("--of", options.expressions,
                  "An expression of the next state, to take the expectation of")
      ->allow_extra_args(false);
  predict.add_option("NUMBER", command_line.arguments.numbers, "The state, and then the action")
      ->required();

  CLI::App& drift = add_model_query("drift", RunDrift, "Print the drift field as CSV",
                                    "--across theta,omega > drift.csv");
  drift
      .add_option("--across", options.grid_axes,
                  "The states that the grid spans. Default: the first two")
      ->delimiter(',')
      ->allow_extra_args(false);
  drift.add_option("--points", options.points, "Along each of them. Default: 16");
  drift.add_option(
      "NUMBER", command_line.arguments.numbers,
      "The state that fixes the others, and then the action. Default: the middle, and zeros");

  CLI::App& retrodict = add_model_query("retrodict", RunRetrodict, "Infer where a state came from",
                                        "0.5 2 --prior 'omega > 0'");
  retrodict.add_option("--prior", options.prior,
                       "The earlier state's density, as an expression. Default: flat");
  retrodict
      .add_option("--of", options.expressions,
                  "An expression of the earlier state, to take the expectation of")
      ->allow_extra_args(false);
  retrodict
      .add_option("NUMBER", command_line.arguments.numbers,
                  "The state that was seen, and then the action that led to it")
      ->required();

  CLI::App& suggest = command_line.AddVersionOption(add_model_query(
      "suggest", RunSuggest, "Name the states where more data would help most", "--count 3"));
  suggest.add_option("FILE", command_line.arguments.file,
                     "A task. Default: the one that is served");
  suggest.add_option("--count", options.count, "How many. Default: 5");
}

}  // namespace klplan::cli
