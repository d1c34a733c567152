#include "server/rpc/access_controller.h"

#include <grpc/grpc.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>

namespace klplan {
namespace {

using Metadata = std::multimap<grpc::string_ref, grpc::string_ref>;
namespace hooks = grpc::experimental;

constexpr std::string_view kUnauthenticatedMethodPrefix = "/grpc.health.v1.Health/";
constexpr std::string_view kUploadMethod = "/klplan.v1.ModelService/CreateUpload";
constexpr std::array<std::string_view, 6> kRobotMethods = {
    "/klplan.v1.ModelService/GetModel",      "/klplan.v1.PolicyService/GetPolicy",
    "/klplan.v1.PolicyService/ExportPolicy", "/klplan.v1.PolicyService/Query",
    "/klplan.v1.PolicyService/QueryBatch",   "/klplan.v1.PolicyService/QueryStream"};
constexpr const char* kUnknownTokenMessage =
    "The token is unknown or revoked. Ask the operator for new credentials.";

// Returns an empty string unless `key` occurs exactly once.
std::string_view GetHeader(const Metadata& metadata, const char* key) {
  if (metadata.count(key) != 1) return {};
  const grpc::string_ref value = metadata.find(key)->second;
  return {value.data(), value.size()};
}

std::string_view GetBearerToken(const Metadata& metadata) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view value = GetHeader(metadata, "authorization");
  return value.starts_with(kScheme) ? value.substr(kScheme.size()) : std::string_view();
}

// Runs before any handler, and before any message is read.
class TokenAuthProcessor final : public grpc::AuthMetadataProcessor {
 public:
  explicit TokenAuthProcessor(const TokenRegistry& token_registry)
      : token_registry_(token_registry) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const std::string_view call = GetHeader(metadata, ":path");
    if (call.starts_with(kUnauthenticatedMethodPrefix)) return grpc::Status::OK;
    const std::string_view secret = GetBearerToken(metadata);
    if (secret.empty())
      return {grpc::UNAUTHENTICATED,
              "This server needs a token. Give its credentials with --credentials or "
              "KLPLAN_CREDENTIALS."};
    const std::shared_ptr<const v1::Token> token = token_registry_.AuthenticateToken(secret);
    if (!token) return {grpc::UNAUTHENTICATED, kUnknownTokenMessage};
    if (token->is_operator() || std::ranges::count(kRobotMethods, call) > 0 ||
        (token->may_upload() && call == kUploadMethod))
      return grpc::Status::OK;
    return {grpc::PERMISSION_DENIED,
            fmt::format("The token \"{}\" may only query{}. This call needs other credentials.",
                        token->name(), token->may_upload() ? " and upload" : "")};
  }

 private:
  const TokenRegistry& token_registry_;
};

// Cancels a streaming call when its token is revoked.
class RevocationInterceptor final : public hooks::Interceptor {
 public:
  RevocationInterceptor(TokenRegistry& token_registry, grpc::ServerContextBase& context)
      : token_registry_(token_registry), context_(context) {}

  void Intercept(hooks::InterceptorBatchMethods* methods) override {
    if (methods->QueryInterceptionHookPoint(
            hooks::InterceptionHookPoints::POST_RECV_INITIAL_METADATA)) {
      subscription_.emplace(token_registry_, GetBearerToken(*methods->GetRecvInitialMetadata()),
                            [call = context_.c_call()] {
                              grpc_call_cancel_with_status(call, GRPC_STATUS_UNAUTHENTICATED,
                                                           kUnknownTokenMessage, nullptr);
                            });
    }
    methods->Proceed();
  }

 private:
  TokenRegistry& token_registry_;
  grpc::ServerContextBase& context_;
  std::optional<TokenRegistry::RevocationSubscription> subscription_;
};

class RevocationInterceptorFactory final : public hooks::ServerInterceptorFactoryInterface {
 public:
  explicit RevocationInterceptorFactory(TokenRegistry& token_registry)
      : token_registry_(token_registry) {}

  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    const bool is_unary = call->type() == hooks::ServerRpcInfo::Type::UNARY;
    return is_unary || std::string_view(call->method()).starts_with(kUnauthenticatedMethodPrefix)
               ? nullptr
               : new RevocationInterceptor(token_registry_, *call->server_context());
  }

 private:
  TokenRegistry& token_registry_;
};

}  // namespace

AccessController::AccessController(Store& store, std::optional<Identity> identity)
    : identity_(std::move(identity)) {
  if (identity_)
    token_registry_ = std::make_unique<TokenRegistry>(store, identity_->credentials.token());
  anonymous_token_->set_is_operator(!identity_);
}

void AccessController::AddListeningPort(const std::string& address, grpc::ServerBuilder& builder,
                                        int* port) {
  if (!identity_) {
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), port);
    return;
  }
  grpc::SslServerCredentialsOptions tls(
      identity_->client_authority.empty()
          ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
          : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = identity_->client_authority;
  tls.pem_key_cert_pairs.push_back({identity_->pair.key, identity_->pair.certificate});
  const std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(tls);
  credentials->SetAuthMetadataProcessor(std::make_shared<TokenAuthProcessor>(*token_registry_));
  builder.AddListeningPort(address, credentials, port);
  std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<RevocationInterceptorFactory>(*token_registry_));
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

std::shared_ptr<const v1::Token> AccessController::GetCallerToken(
    const grpc::ServerContext& context) const {
  std::shared_ptr<const v1::Token> token =
      token_registry_
          ? token_registry_->AuthenticateToken(GetBearerToken(context.client_metadata()))
          : nullptr;
  return token ? token : anonymous_token_;
}

}  // namespace klplan
