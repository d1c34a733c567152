// Registers the model, upload, solve and query subcommands and their options.
#include "client/cli/command_line.h"
#include "core/data/role.h"

namespace klplan::cli {

void AddModelSubcommands(CommandLine& command_line) {
  command_line.AddModelSubcommand("create", RunCreate, "Create a model", "model.yaml")
      .add_option("FILE", command_line.arguments.file, "The model")
      ->required();
  command_line
      .AddModelSubcommand("update", RunUpdate, "Change a model's ranges, limits or columns",
                          "model.yaml")
      .add_option("FILE", command_line.arguments.file, "The whole new model")
      ->required();
  command_line.AddModelSubcommand("show", RunShow, "Describe a model");
  command_line.AddSubcommand("list", RunList, "List the models", "--json");
  command_line.AddModelSubcommand("delete", RunDelete,
                                  "Delete a model, with its uploads and policies");
}

void AddDataSubcommands(CommandLine& command_line) {
  CLI::App& upload = command_line.AddLabelOption(
      command_line.AddModelSubcommand("upload", RunUpload, "Add transitions, logs or a graph",
                                      "logs/*.csv"),
      "A label for this upload");
  upload.add_option("FILE", command_line.arguments.files, "CSV files, or - for standard input")
      ->required();
  upload.add_option("--delay", command_line.arguments.delay,
                    "Seconds from command to effect. Default: the model's");
  std::map<std::string, v1::UploadRole> roles;
  for (int role = v1::UPLOAD_ROLE_DYNAMICS; role <= v1::UploadRole_MAX; ++role) {
    roles.emplace(GetRoleName(static_cast<v1::UploadRole>(role)),
                  static_cast<v1::UploadRole>(role));
  }
  upload
      .add_option_function<std::string>(
          "--role",
          [&command_line, roles](const std::string& name) {
            command_line.arguments.role = roles.at(name);
          },
          "What the files are for. Default: dynamics")
      ->check(CLI::IsMember(roles));
  command_line.AddModelSubcommand("uploads", ListUploads, "List a model's uploads");
  command_line.AddModelSubcommand("remove", RemoveUpload, "Remove an upload", "3")
      .add_option("UPLOAD", command_line.arguments.resource_id, "Its number")
      ->required();
}

void AddSolveSubcommands(CommandLine& command_line) {
  CLI::App& solve = command_line.AddLabelOption(command_line.AddModelSubcommand(
      "solve", RunSolve, "Solve a task, and serve its policy", "task.yaml"));
  solve.add_option("FILE", command_line.arguments.file, "The task")->required();
  solve.add_flag("--no-serve", command_line.arguments.no_serve,
                 "Store the policy without serving it");
  solve.add_flag("--detach", command_line.arguments.detach, "Start the solve, and do not wait");
  command_line.AddModelSubcommand("solves", ListSolves, "List a model's solves");
  command_line.AddSubcommand("cancel", RunCancel, "Cancel a solve", "7")
      .add_option("SOLVE", command_line.arguments.resource_id, "Its number")
      ->required();
  command_line.AddModelSubcommand("policies", ListPolicies, "List a model's policy versions");
  CLI::App& serve = command_line.AddModelSubcommand(
      "serve", RunServe, "Serve a chosen version until it is released", "2");
  serve.add_option("VERSION", command_line.arguments.version, "The version");
  serve.add_flag("--release", command_line.arguments.release,
                 "Let the task's next solve replace its version");
}

void AddQuerySubcommands(CommandLine& command_line) {
  CLI::App& query = command_line.AddVersionOption(command_line.AddModelSubcommand(
      "query", RunQuery, "Ask for the action in a state", "3.1 -0.2"));
  query.add_option(
      "--time", command_line.arguments.time,
      "Seconds into a finite horizon. Default: the last number. On a finite model, steps, and 0");
  query.add_flag("--path", command_line.arguments.path,
                 "On a graph, give whole paths for standard input too");
  query.add_option("NUMBER", command_line.arguments.numbers,
                   "The state, and with a delay the recent actions, or a finite model's state. "
                   "Default: a state a line on standard input");
  command_line
      .AddVersionOption(command_line.AddModelSubcommand(
          "values", RunValues, "Print the cost-to-go as CSV", "> values.csv"))
      .add_option("--step", command_line.arguments.step, "Of a finite model's horizon. Default: 0");
}

}  // namespace klplan::cli
