#include "server/server.h"

#include <list>

#include <arpa/inet.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include "core/base/blas.h"
#include "core/base/parallel.h"
#include "server/operation/log.h"
#include "server/rpc/query_loop.h"

namespace klplan {
namespace {

constexpr int kPolicyLoadThreadCount = 2;  // Fewer than the store's reader connections.
constexpr int kMaxHandlerThreadCount = 512;
constexpr int kMaxCallsPerConnection = 2000;
constexpr auto kShutdownGracePeriod = std::chrono::milliseconds(500);

bool IsLoopback(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr parsed{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &parsed) == 1 &&
          ntohl(parsed.s_addr) >> 24U == IN_LOOPBACKNET);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(std::unique_ptr<Backend> backend, std::optional<Identity> identity,
             int max_query_streams)
      : backend_(std::move(backend)),
        access_controller_(*backend_->store, std::move(identity)),
        services_{MakeHealthService(stopping_),
                  MakeAccessService(*backend_, access_controller_),
                  MakeModelService(*backend_, access_controller_),
                  MakeSolveService(*backend_),
                  MakeAnalysisService(*backend_),
                  MakeReportService(*backend_)},
        policies_(MakePolicyService(*backend_, access_controller_)),
        loop_context_{*policies_,
                      backend_->policies,
                      access_controller_,
                      ConcurrencyLimiter(max_query_streams, "streams of queries open"),
                      nullptr,
                      ThreadPool(GetWorkerCount()),
                      ThreadPool(kPolicyLoadThreadCount)} {}

  ~GrpcServer() override {
    stopping_ = true;
    backend_->Stop();
    if (!server_) return;
    // Without a deadline, Shutdown would wait indefinitely for open streams.
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGracePeriod);
    for (QueryLoop& loop : loops_) loop.Stop();
  }

  // Called before Listen, so a server that answers a health check is ready.
  absl::Status StartBackend() {
    TokenRegistry* token_registry = access_controller_.token_registry();
    if (token_registry == nullptr) return backend_->Start();
    const auto reload = [token_registry] {
      absl::Status status = token_registry->ReloadTokens();
      if (!status.ok())
        Log(Severity::kError, "tokens_unreadable", {{"reason", GetStatusMessage(status)}});
      return status;
    };
    backend_->SetGrantsChangedCallback(reload);
    KLPLAN_CHECK(backend_->Start());
    reload().IgnoreError();  // The operator's token works without the stored grants.
    return absl::OkStatus();
  }

  absl::Status Listen(const ServerOptions& options) {
    if (!options.metrics_listen.empty()) {
      KLPLAN_TRY(loop_context_.metrics,
                 Metrics::StartExporter(options.metrics_listen, *backend_, [this] {
                   return loop_context_.stream_limiter.active_count();
                 }));
    }
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    access_controller_.AddListeningPort(options.listen, builder, &port_);
    // By default a second server would silently share the port.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    // Keepalive pings release the stream of a client that disconnects silently.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxHandlerThreadCount));
    for (const auto& service : services_) builder.RegisterService(service.get());
    builder.RegisterService(policies_.get());
    for (int i = 0; i < options.backend.query_threads; ++i)
      loops_.emplace_back(i, builder.AddCompletionQueue(), loop_context_);
    server_ = builder.BuildAndStart();
    if (!server_)
      return MakeFailedPreconditionError(
          "Cannot listen on {}. Is it HOST:PORT, and is the port free?", options.listen);
    for (QueryLoop& loop : loops_) loop.Start();
    return absl::OkStatus();
  }

  int port() const override { return port_; }
  int metrics_port() const override {
    return loop_context_.metrics ? loop_context_.metrics->port() : 0;
  }
  bool secure() const override { return access_controller_.token_registry() != nullptr; }

 private:
  std::unique_ptr<Backend> backend_;
  AccessController access_controller_;
  std::atomic<bool> stopping_ = false;
  std::array<std::unique_ptr<grpc::Service>, 6> services_;
  std::unique_ptr<AsyncPolicyService> policies_;
  QueryLoopContext loop_context_;
  std::list<QueryLoop> loops_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  KLPLAN_CHECK(PrepareBlas());
  KLPLAN_TRY(std::unique_ptr<Backend> backend, Backend::Open(options.backend));
  std::optional<Identity> identity;
  if (options.access.RequestsSecureMode() || !IsLoopback(options.listen)) {
    KLPLAN_TRY(identity, Identity::Load(options.access, options.backend.data_dir));
  }
  auto server = std::make_unique<GrpcServer>(std::move(backend), std::move(identity),
                                             options.max_query_streams);
  KLPLAN_CHECK(server->StartBackend());
  KLPLAN_CHECK(server->Listen(options));
  return server;
}

}  // namespace klplan
