#include <csignal>
#include <cstdio>

#include "client/cli/command_line.h"

int main(int argc, char** argv) try {
  std::signal(SIGXFSZ, SIG_IGN);  // A write beyond `ulimit -f` then fails with EFBIG.
  namespace cli = klplan::cli;
  cli::CommandLine command_line;
  for (const auto add_subcommands :
       {cli::AddModelSubcommands, cli::AddDataSubcommands, cli::AddSolveSubcommands,
        cli::AddQuerySubcommands, cli::AddRobotSubcommands, cli::AddLoadTestSubcommand,
        cli::AddEmbeddingSubcommands, cli::AddFiniteSubcommands, cli::AddPlantSubcommands,
        cli::AddAccessSubcommands})
    add_subcommands(command_line);
  return command_line.Run(argc, argv);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
