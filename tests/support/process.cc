#include "tests/support/process.h"

#include <array>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace klplan::testing {
namespace {

pid_t Spawn(const std::filesystem::path& directory, const std::string& script) {
  std::string shell = "bash";
  std::string flag = "-c";
  std::string command =
      fmt::format("set -eo pipefail; cd '{}'; export KLPLAN_BIN='{}'; PATH=$KLPLAN_BIN:$PATH\n{}",
                  directory.string(), KLPLAN_BIN_DIR, script);
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), command.data(), nullptr};
  pid_t id = 0;
  if (posix_spawnp(&id, shell.c_str(), nullptr, nullptr, arguments.data(), environ) != 0) {
    throw std::runtime_error("bash did not start");
  }
  return id;
}

}  // namespace

std::string ReadFileContents(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

ProcessResult RunScript(const std::filesystem::path& directory, const std::string& script) {
  int status = 0;
  waitpid(Spawn(directory, "exec </dev/null >out.txt 2>err.txt\n" + script), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, ReadFileContents(directory / "out.txt"),
          ReadFileContents(directory / "err.txt")};
}

ServerProcess::ServerProcess(const std::filesystem::path& directory, const std::string& listen,
                             const std::string& flags) {
  std::filesystem::remove(directory / "server.log");
  pid_ = Spawn(
      directory,
      fmt::format("exec klplan-server --listen {} --data-dir data {} 2>server.log", listen, flags));
  while (address_.empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const std::string log = ReadFileContents(directory / "server.log");
    if (waitpid(pid_, nullptr, WNOHANG) != 0) throw std::runtime_error("The server ended: " + log);
    if (const size_t begin = log.find("127.0.0.1:"); begin != std::string::npos) {
      address_ = log.substr(begin, log.find(',', begin) - begin);
    }
  }
}

ServerProcess::~ServerProcess() {
  if (pid_ != 0) Stop(SIGKILL);
}

void ServerProcess::SuspendProcess() const {
  kill(pid_, SIGSTOP);
  waitpid(pid_, nullptr, WUNTRACED);
}

void ServerProcess::ResumeProcess() const { kill(pid_, SIGCONT); }

int ServerProcess::Stop(int signal) {
  kill(pid_, signal);
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

}  // namespace klplan::testing
