#include <filesystem>

#include <fmt/format.h>

#include "client/cli/print.h"
#include "client/cli/robot.h"
#include "client/cli/terminal.h"
#include "client/draft/yaml_writer.h"
#include "client/files/csv.h"
#include "client/files/output.h"
#include "client/files/text.h"
#include "client/files/yaml.h"
#include "core/preprocessing/upload_validation.h"

namespace klplan::cli {
namespace {

struct InitOptions {
  DraftHints hints;
  std::filesystem::path output_directory;
};

// Validates an upload of `csv` against the generated model `yaml`.
absl::StatusOr<v1::TableReport> ValidateDraft(const std::string& yaml, std::string_view csv) {
  v1::ModelSpec model;
  KLPLAN_CHECK(ParseYaml(yaml, model));
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
  KLPLAN_TRY(v1::Table table, ParseCsv(csv, model));
  return PrepareTable(model, spaces, table);
}

absl::Status RunInit(const Arguments& arguments, const InitOptions& options, Client& /*client*/) {
  const std::string model_path = options.output_directory / "model.yaml";
  const std::string task_path = options.output_directory / "task.yaml";
  for (const std::string& path : {model_path, task_path}) {
    if (std::error_code error; std::filesystem::exists(path, error)) {
      return MakeFailedPreconditionError(
          "{} exists, and is left as it is. Remove it, or name another folder with --into.", path);
    }
  }
  std::optional<ProgressLine> progress("reading the log");
  KLPLAN_TRY(const std::string csv, ReadCsvText(arguments.file));
  const absl::StatusOr<Draft> draft = Draft::FromCsv(csv, options.hints);
  if (!draft.ok())
    return MakeInvalidArgumentError("{} {}", FormatSourceName(arguments.file),
                                    GetStatusMessage(draft.status()));
  const std::string model = FormatModelYaml(*draft);
  const absl::StatusOr<v1::TableReport> upload_report = ValidateDraft(model, csv);
  progress.reset();

  std::error_code ignored_error;
  std::filesystem::create_directories(options.output_directory, ignored_error);
  KLPLAN_CHECK(WriteFile(model_path, model));
  KLPLAN_CHECK(WriteFile(task_path, FormatTaskYaml(*draft)));
  const std::string message_prefix = fmt::format("Wrote {} and {}", model_path, task_path);
  KLPLAN_CHECK(AnnotateStatus(message_prefix + ", but an upload of this log would be refused",
                              upload_report.status()));
  return PrintResult(
      arguments, draft->model,
      fmt::format("{}. Under them, the log's {} rows give {} transitions.\n"
                  "Read both through, and then: klplan create ID model.yaml\n",
                  message_prefix, upload_report->rows(), upload_report->transitions()));
}

}  // namespace

void AddInitSubcommand(CommandLine& command_line) {
  auto& options = command_line.CreateOptions<InitOptions>();
  CLI::App& subcommand = command_line.AddLocalSubcommand(
      "init", BindOptions(options, RunInit), "Draft model.yaml and task.yaml from a log",
      "run.csv --state angle,speed --action torque");
  subcommand.add_option("LOG", command_line.arguments.file, "A CSV file, or - for standard input")
      ->required();
  const auto add_columns = [&](const char* name, std::vector<std::string>& headers,
                               const char* help) {
    subcommand.add_option(name, headers, help)->delimiter(',')->allow_extra_args(false);
  };
  add_columns("--state", options.hints.states, "The state's columns. Default: guessed");
  add_columns("--action", options.hints.actions, "The action's columns. Default: guessed");
  subcommand
      .add_option("--dt", options.hints.dt, "The control period, in seconds. Default: the log's")
      ->check(CLI::Range(1e-9, 1e9));
  subcommand.add_option("--into", options.output_directory,
                        "The folder to write to. Default: this one");
}

}  // namespace klplan::cli
