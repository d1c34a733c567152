#include "tests/support/cli_test_fixture.h"

#include <thread>

#include <absl/strings/str_split.h>
#include <google/protobuf/util/json_util.h>

namespace klplan::testing {

JsonObject ParseJson(const std::string& text) {
  google::protobuf::Struct object;
  if (!google::protobuf::util::JsonStringToMessage(text, &object).ok()) {
    throw std::runtime_error("Not JSON: " + text);
  }
  return object.fields();
}

std::vector<std::string> SplitLines(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

bool WaitUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

ProcessResult CliTestFixture::RunShell(const std::string& script) {
  return RunScript(temporary_directory.path(),
                   fmt::format("export KLPLAN_SERVER={}\n{}", server->address(), script));
}

std::string CliTestFixture::RunForOutput(const std::string& script) {
  const ProcessResult process_result = RunShell(script);
  if (process_result.exit_code != 0 || !process_result.err.empty())
    throw std::runtime_error(script + ": " + process_result.err);
  return process_result.out;
}

void CliTestFixture::Create(const std::string& model_yaml, const std::string& plant) {
  temporary_directory.Write("model.yaml", model_yaml);
  temporary_directory.Write("task.yaml", kSwingUpTask);
  RunForOutput(fmt::format(
      "klplan create arm model.yaml; klplan sample {} model.yaml --count 300 > data.csv; "
      "klplan upload arm data.csv",
      plant));
}

uint32_t CliTestFixture::Solve(const std::string& task_yaml) {
  temporary_directory.Write("solved.yaml", task_yaml);
  return static_cast<uint32_t>(
      RunForJson("klplan solve arm solved.yaml").at("policy_version").number_value());
}

}  // namespace klplan::testing
