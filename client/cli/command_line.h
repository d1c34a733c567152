// Subcommand registration and dispatch.
#pragma once

#include <functional>

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace klplan::cli {

class CommandLine {
 public:
  using Action = std::function<Command>;

  CommandLine();

  CLI::App& AddSubcommand(const std::string& name, Action action, const std::string& summary,
                          const std::string& example);
  // Adds a subcommand whose first argument is a model ID.
  CLI::App& AddModelSubcommand(const std::string& name, Action action, const std::string& summary,
                               const std::string& example = "");
  // Adds a subcommand that does not connect to a server.
  CLI::App& AddLocalSubcommand(const std::string& name, Action action, const std::string& summary,
                               const std::string& example);

  CLI::App& AddLabelOption(CLI::App& subcommand,
                           const std::string& help = "Use only uploads with this label");
  CLI::App& AddVersionOption(CLI::App& subcommand);

  // Creates subcommand-specific options, owned by this object.
  template <typename Options>
  Options& CreateOptions() {
    return *static_cast<Options*>(owned_options_.emplace_back(std::make_shared<Options>()).get());
  }

  int Run(int argc, char** argv);

  Arguments arguments;

 private:
  void AddCommonOptions(CLI::App& app);

  CLI::App app_;
  CredentialFiles credential_files_;
  Action action_;
  bool is_local_ = false;
  std::vector<std::shared_ptr<void>> owned_options_;
};

// Binds `options` to a command that takes subcommand-specific options.
template <typename Options>
CommandLine::Action BindOptions(const Options& options,
                                absl::Status (*command)(const Arguments&, const Options&,
                                                        Client&)) {
  return [&options, command](const Arguments& arguments, Client& client) {
    return command(arguments, options, client);
  };
}

void AddModelSubcommands(CommandLine& command_line);
void AddDataSubcommands(CommandLine& command_line);
void AddSolveSubcommands(CommandLine& command_line);
void AddQuerySubcommands(CommandLine& command_line);
void AddAccessSubcommands(CommandLine& command_line);
void AddRobotSubcommands(CommandLine& command_line);
void AddLoadTestSubcommand(CommandLine& command_line);
void AddEmbeddingSubcommands(CommandLine& command_line);
void AddFiniteSubcommands(CommandLine& command_line);
void AddPlantSubcommands(CommandLine& command_line);

}  // namespace klplan::cli
