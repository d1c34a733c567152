// The init, replay, report and export subcommands.
#pragma once

#include "client/cli/command_line.h"

namespace klplan::cli {

void AddInitSubcommand(CommandLine& command_line);
void AddReplaySubcommand(CommandLine& command_line);

}  // namespace klplan::cli
