#include "client/cli/command_line.h"

#include <cstdio>

#include <fmt/format.h>

namespace klplan::cli {

CommandLine::CommandLine() : app_("Turns a robot's logs into a served controller.", "klplan") {
  app_.set_version_flag("--version", KLPLAN_VERSION);
  app_.require_subcommand(1);
  app_.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return fmt::format("{}. Run with --help for the usage.\n", error.what());
  });
  AddCommonOptions(app_);
}

void CommandLine::AddCommonOptions(CLI::App& app) {
  app.add_option("--server", arguments.server,
                 "HOST:PORT, or several with commas. Default: $KLPLAN_SERVER, or 127.0.0.1:50051");
  app.add_option("--credentials", credential_files_.credentials,
                 "A file, for a server with TLS. Default: $KLPLAN_CREDENTIALS");
  app.add_option("--client-certificate", credential_files_.client_certificate,
                 "A PEM file, for mutual TLS");
  app.add_option("--client-key", credential_files_.client_key, "A PEM file of its key");
  app.add_flag("--json", arguments.json, "Print JSON");
  app.add_option("--task", arguments.task, "The task's name. Default: default");
}

CLI::App& CommandLine::AddSubcommand(const std::string& name, Action action,
                                     const std::string& summary, const std::string& example) {
  CLI::App& subcommand = *app_.add_subcommand(name, summary);
  subcommand.footer(fmt::format("Example: klplan {} {}", name, example));
  subcommand.callback([this, selected_action = std::move(action)] { action_ = selected_action; });
  AddCommonOptions(subcommand);
  return subcommand;
}

CLI::App& CommandLine::AddModelSubcommand(const std::string& name, Action action,
                                          const std::string& summary, const std::string& example) {
  CLI::App& subcommand = AddSubcommand(name, std::move(action), summary, "arm " + example);
  subcommand.add_option("ID", arguments.model_id, "The model")->required();
  return subcommand;
}

CLI::App& CommandLine::AddLocalSubcommand(const std::string& name, Action action,
                                          const std::string& summary, const std::string& example) {
  return *AddSubcommand(name, std::move(action), summary, example).parse_complete_callback([this] {
    is_local_ = true;
  });
}

CLI::App& CommandLine::AddLabelOption(CLI::App& subcommand, const std::string& help) {
  subcommand.add_option("--label", arguments.labels, help)->allow_extra_args(false);
  return subcommand;
}

CLI::App& CommandLine::AddVersionOption(CLI::App& subcommand) {
  subcommand.add_option("--version", arguments.version,
                        "A policy version. Default: the served one");
  return subcommand;
}

int CommandLine::Run(int argc, char** argv) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread has started.
  if (const char* server = std::getenv("KLPLAN_SERVER")) arguments.server = server;
  if (const char* file = std::getenv("KLPLAN_CREDENTIALS")) credential_files_.credentials = file;
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);  // Suppresses handshake logs.
  // NOLINTEND(concurrency-mt-unsafe)
  std::vector<std::string> tokens;  // In reverse order, as CLI11 requires.
  for (int i = argc - 1; i > 0; --i) {
    std::string& token = tokens.emplace_back(argv[i]);
    if (token.starts_with("-.")) token.insert(1, "0");  // CLI11 parses "-.5" as an option.
  }
  try {
    app_.parse(std::move(tokens));
  } catch (const CLI::ParseError& error) {
    return app_.exit(error);
  }
  const absl::StatusOr<Endpoint> endpoint =
      Endpoint::Load(arguments.server, is_local_ ? CredentialFiles() : credential_files_);
  if (!endpoint.ok()) {
    fmt::print(stderr, "{}\n", GetStatusMessage(endpoint.status()));
    return 1;
  }
  Client client(*endpoint);
  // The server may still be starting.
  if (!is_local_) client.WaitForConnection(std::chrono::seconds(1));
  absl::Status status = action_(arguments, client);
  if (std::fflush(stdout) != 0) {
    status.Update(absl::DataLossError("The output could not be written."));
  }
  if (!status.ok()) fmt::print(stderr, "{}\n", GetStatusMessage(status));
  return status.ok() ? 0 : 1;
}

}  // namespace klplan::cli
