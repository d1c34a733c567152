// A working directory, a server process, and a shell for command-line tests.
#pragma once

#include <functional>
#include <optional>

#include <google/protobuf/struct.pb.h>

#include "tests/support/fixtures.h"
#include "tests/support/process.h"
#include "tests/support/temporary_directory.h"

namespace klplan::testing {

using JsonObject = google::protobuf::Map<std::string, google::protobuf::Value>;

JsonObject ParseJson(const std::string& text);
std::vector<std::string> SplitLines(const std::string& text);

// Polls `condition` until it is true. Returns false after a timeout of 20 s.
bool WaitUntil(const std::function<bool()>& condition);

class CliTestFixture : public ::testing::Test {
 protected:
  ProcessResult RunShell(const std::string& script);
  // Requires success, and silence on standard error.
  std::string RunForOutput(const std::string& script);
  JsonObject RunForJson(const std::string& script) {
    return ParseJson(RunForOutput(script + " --json"));
  }

  // Makes the model "arm" with a plant's transitions, and leaves model.yaml, data.csv and the
  // swing-up's task.yaml in the working directory.
  void Create(const std::string& model_yaml, const std::string& plant = "pendulum");
  // Solves it, and returns the version.
  uint32_t Solve(const std::string& task_yaml = kSwingUpTask);

  TemporaryDirectory temporary_directory;
  std::optional<ServerProcess> server{temporary_directory.path()};
};

}  // namespace klplan::testing
