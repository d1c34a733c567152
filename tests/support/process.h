// The built programs, run as a user's shell would run them.
#pragma once

#include <filesystem>
#include <string>

#include <sys/types.h>

namespace klplan::testing {

struct ProcessResult {
  int exit_code = 0;
  std::string out;
  std::string err;
};

// Runs a bash script in `directory`, with the programs on its PATH. It stops at the first failure.
ProcessResult RunScript(const std::filesystem::path& directory, const std::string& script);

// klplan-server on loopback, by default at a free port, killed without warning when this object
// ends.
class ServerProcess {
 public:
  explicit ServerProcess(const std::filesystem::path& directory,
                         const std::string& listen = "127.0.0.1:0", const std::string& flags = "");
  ~ServerProcess();
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;

  const std::string& address() const { return address_; }
  // Sends a signal, and returns the wait status.
  int Stop(int signal);
  // Sends SIGSTOP or SIGCONT. The sockets stay open.
  void SuspendProcess() const;
  void ResumeProcess() const;

 private:
  pid_t pid_ = 0;
  std::string address_;
};

std::string ReadFileContents(const std::filesystem::path& file);

}  // namespace klplan::testing
