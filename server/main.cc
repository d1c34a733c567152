#include <csignal>

#include <CLI/CLI.hpp>
#include <oneapi/tbb/global_control.h>

#include "core/base/file_limit.h"
#include "server/operation/container_limits.h"
#include "server/operation/log.h"
#include "server/server.h"
#include "server/store/backup.h"

namespace {

void AddAccessFlags(CLI::App& app, klplan::AccessOptions& access) {
  app.add_flag("--secure", access.secure, "Require TLS and a token on loopback too")
      ->envname("KLPLAN_SECURE");
  app.add_option("--host-name", access.host_names,
                 "Names or addresses for the certificate that it makes")
      ->delimiter(',')
      ->default_str("")
      ->envname("KLPLAN_HOST_NAME");
  app.add_option("--tls-certificate", access.certificate,
                 "A PEM file of your own certificate chain")
      ->envname("KLPLAN_TLS_CERTIFICATE");
  app.add_option("--tls-key", access.key, "A PEM file of its private key")
      ->envname("KLPLAN_TLS_KEY");
  app.add_option("--client-authority", access.client_authority,
                 "A PEM file of those who sign clients' certificates, for mutual TLS")
      ->envname("KLPLAN_CLIENT_AUTHORITY");
  app.add_option("--operator-token-file", access.operator_token,
                 "A file of your own operator's token")
      ->envname("KLPLAN_OPERATOR_TOKEN_FILE");
}

void AddStoreFlags(CLI::App& app, klplan::BackendOptions& backend) {
  using klplan::Role;
  app.add_option("--data-dir", backend.data_dir, "Where models and policies are kept")
      ->envname("KLPLAN_DATA_DIR");
  app.add_option("--store", backend.store_uri,
                 "postgresql://... of a database that replicas share, in place of SQLite")
      ->envname("KLPLAN_STORE");
  app.add_option_function<std::string>(
         "--role",
         [&backend](const std::string& role) {
           backend.role = role == "query"   ? Role::kQuery
                          : role == "solve" ? Role::kSolve
                                            : Role::kAll;
         },
         "What this replica does")
      ->check(CLI::IsMember({"all", "query", "solve"}))
      ->default_str("all")
      ->envname("KLPLAN_ROLE");
  app.add_option_function<int>(
         "--lease-seconds",
         [&backend](int seconds) { backend.queue.lease_duration = std::chrono::seconds(seconds); },
         "How long a silent replica keeps its solve")
      ->check(CLI::Range(1, 3600))
      ->default_str(std::to_string(backend.queue.lease_duration / std::chrono::seconds(1)))
      ->envname("KLPLAN_LEASE_SECONDS");
  app.add_option("--max-solves", backend.queue.max_queued_solves, "Solves that may wait or run")
      ->check(CLI::PositiveNumber)
      ->envname("KLPLAN_MAX_SOLVES");
}

CLI::App* AddCopyCommand(CLI::App& app, const std::string& name, const std::string& description,
                         std::filesystem::path& file) {
  CLI::App* command = app.add_subcommand(name, description)->fallthrough();
  command->add_option("FILE", file, "The backup")->required();
  command->footer(fmt::format("Example: klplan-server {} monday.db --data-dir klplan-data", name));
  return command;
}

int ReportCopy(const absl::StatusOr<klplan::CopyReport>& report) {
  if (!report.ok()) {
    fmt::print(stderr, "{}\n", klplan::GetStatusMessage(report.status()));
    return 1;
  }
  fmt::print("Copied {} records.\n", report->record_count);
  if (report->corrupted_records.empty()) return 0;
  fmt::print(
      stderr,
      "These are damaged, and will not be served. Make them again, or use an earlier backup: {}.\n",
      fmt::join(report->corrupted_records, ", "));
  return 1;
}

int RunServer(const klplan::ServerOptions& options) {
  klplan::RaiseFileLimit();
  // Blocked before any thread starts, so that only sigwait sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const auto server = klplan::Server::Start(options);
  if (!server.ok()) {
    fmt::print(stderr, "{}\n", klplan::GetStatusMessage(server.status()));
    return 1;
  }
  const std::string address =
      fmt::format("{}:{}", options.listen.substr(0, options.listen.rfind(':')), (*server)->port());
  const std::filesystem::path& data_dir = options.backend.data_dir;
  klplan::Log(klplan::Severity::kInfo, "listening",
              {{"message",
                fmt::format("on {}, with data in {}", address,
                            options.backend.store_uri.empty() ? data_dir.string() : "PostgreSQL")},
               {"secure", (*server)->secure()},
               {"metrics_port", (*server)->metrics_port()}});
  if ((*server)->secure())
    klplan::Log(klplan::Severity::kInfo, "credentials_written",
                {{"file", (data_dir / "credentials.json").string()}});
  int signal_number = 0;
  sigwait(&stop_signals, &signal_number);
  klplan::Log(klplan::Severity::kInfo, "stopping");
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  std::signal(SIGXFSZ, SIG_IGN);  // A write beyond `ulimit -f` then fails with EFBIG.
  klplan::ServerOptions options;
  const klplan::ContainerLimits resources = klplan::ContainerLimits::Detect();
  resources.ApplyDefaults(options.backend);
  const tbb::global_control parallelism_limit(tbb::global_control::max_allowed_parallelism,
                                              resources.core_count);
  CLI::App app("Fits robots' dynamics, solves for their optimal policies, and answers queries.",
               "klplan-server");
  app.set_version_flag("--version", KLPLAN_VERSION);
  app.option_defaults()->always_capture_default();
  app.add_option("--listen", options.listen, "HOST:PORT to serve on")->envname("KLPLAN_LISTEN");
  AddStoreFlags(app, options.backend);
  AddAccessFlags(app, options.access);
  app.add_option("--metrics-listen", options.metrics_listen,
                 "HOST:PORT for Prometheus, over plain HTTP")
      ->envname("KLPLAN_METRICS_LISTEN");
  app.add_option("--max-streams", options.max_query_streams, "Streams of queries that may be open")
      ->check(CLI::PositiveNumber)
      ->envname("KLPLAN_MAX_STREAMS");
  app.add_option("--query-threads", options.backend.query_threads, "Threads that answer queries")
      ->check(CLI::Range(1, 64))
      ->envname("KLPLAN_QUERY_THREADS");
  app.add_option("--cache-mb", options.backend.cache_mb, "Memory for loaded policies")
      ->envname("KLPLAN_CACHE_MB");
  app.add_option("--solve-memory-mb", options.backend.solve_memory_mb, "Memory for each solve")
      ->envname("KLPLAN_SOLVE_MEMORY_MB");
  app.footer("Example: klplan-server --listen 127.0.0.1:50051 --data-dir klplan-data");
  std::filesystem::path file;
  const CLI::App* backup =
      AddCopyCommand(app, "backup", "Copy the store to a file, while it is in use", file);
  const CLI::App* restore =
      AddCopyCommand(app, "restore", "Fill an empty store from a backup", file);
  app.require_subcommand(0, 1);
  CLI11_PARSE(app, argc, argv);
  if (*backup) return ReportCopy(klplan::BackUpStore(options.backend.GetStoreLocation(), file));
  if (*restore) return ReportCopy(klplan::RestoreStore(file, options.backend.GetStoreLocation()));
  return RunServer(options);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
