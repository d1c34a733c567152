#include "tests/support/postgres.h"

#include <array>
#include <csignal>
#include <sstream>
#include <thread>
#include <utility>

#include <fmt/core.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>

namespace klplan::testing {
namespace {

constexpr int kDefaultPostgresPort = 5432;

std::string ReadLogFile(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

}  // namespace

bool IsPostgresSelected() {
  const char* store = secure_getenv("KLPLAN_TEST_STORE");
  return store != nullptr && std::string_view(store) == "postgresql";
}

void Postgres::ChangeOwner(const std::filesystem::path& directory) {
  if (geteuid() != 0) return;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwnam_r("postgres", &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr || chown(directory.c_str(), entry.pw_uid, entry.pw_gid) != 0) {
    throw std::runtime_error("PostgreSQL is not installed. Run: make test");
  }
}

Postgres::Postgres(int port) : port_(port) {
  ChangeOwner(temporary_directory_.path());
  int status = 0;
  waitpid(Launch("initdb --no-sync --no-locale --auth=trust --username=klplan data"), &status, 0);
  if (status != 0)
    throw std::runtime_error("initdb failed: " + ReadLogFile(temporary_directory_.path() / "log"));
  Start();
}

std::string Postgres::uri() const {
  return fmt::format("postgresql:///postgres?user=klplan&host={}&port={}",
                     temporary_directory_.path().string(),
                     port_ == 0 ? kDefaultPostgresPort : port_);
}

pid_t Postgres::Launch(const std::string& command) const {
  std::string shell = "sh";
  std::string flag = "-c";
  std::string script = fmt::format(
      "cd '{}' && PATH=$(printf %s: /usr/lib/postgresql/*/bin)$PATH && "
      "exec setpriv {} --pdeathsig QUIT {} >log 2>&1",
      temporary_directory_.path().string(),
      geteuid() == 0 ? "--reuid postgres --regid postgres --clear-groups" : "", command);
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), script.data(), nullptr};
  pid_t id = 0;
  if (posix_spawnp(&id, shell.c_str(), nullptr, nullptr, arguments.data(), environ) != 0) {
    throw std::runtime_error("sh did not start");
  }
  return id;
}

void Postgres::Start() {
  const std::filesystem::path log = temporary_directory_.path() / "log";
  std::filesystem::remove(log);
  // Without fsync, what it has written still outlasts Crash.
  pid_ = Launch(fmt::format("postgres -D data -F -c shared_buffers=16MB -k '{}' -h '{}' -p {}",
                            temporary_directory_.path().string(), port_ == 0 ? "" : "127.0.0.1",
                            port_ == 0 ? kDefaultPostgresPort : port_));
  while (!ReadLogFile(log).contains("ready to accept connections")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (waitpid(pid_, nullptr, WNOHANG) != 0) {
      pid_ = 0;
      throw std::runtime_error("PostgreSQL ended: " + ReadLogFile(log));
    }
  }
}

void Postgres::Crash() {
  if (pid_ == 0) return;
  kill(pid_, SIGQUIT);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

}  // namespace klplan::testing
