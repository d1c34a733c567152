#pragma once

#include <optional>
#include <string>

#include <sys/types.h>

#include "tests/support/temporary_directory.h"

namespace klplan::testing {

// A PostgreSQL cluster of its own, which ends with this object or its thread. Root runs it as the
// user "postgres".
class Postgres {
 public:
  // It listens on a socket in its directory and, if one is given, on a loopback port.
  explicit Postgres(int port = 0);
  ~Postgres() { Crash(); }
  Postgres(const Postgres&) = delete;
  Postgres& operator=(const Postgres&) = delete;

  std::string uri() const;
  void Start();
  // Terminates immediately, losing unwritten data.
  void Crash();
  // Changes the owner of `directory` to the user that runs PostgreSQL.
  static void ChangeOwner(const std::filesystem::path& directory);

 private:
  pid_t Launch(const std::string& command) const;

  TemporaryDirectory temporary_directory_;
  const int port_;
  pid_t pid_ = 0;
};

// Whether KLPLAN_TEST_STORE asks for PostgreSQL. CTest runs the suites once with it, and once
// without.
bool IsPostgresSelected();

// The store that the tests are being run on.
class TestStore {
 public:
  TestStore() {
    if (IsPostgresSelected()) postgres_.emplace();
  }

  // Empty for SQLite.
  std::string uri() const { return postgres_ ? postgres_->uri() : ""; }

 private:
  std::optional<Postgres> postgres_;
};

}  // namespace klplan::testing
