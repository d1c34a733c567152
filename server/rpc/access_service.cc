#include "klplan/v1/access_service.grpc.pb.h"
#include "server/rpc/services.h"
#include "server/rpc/translate.h"

namespace klplan {
namespace {

class AccessService final : public v1::AccessService::Service {
 public:
  AccessService(Store& store, const AccessController& access_controller)
      : store_(store), access_controller_(access_controller) {}

  grpc::Status IssueToken(grpc::ServerContext* /*context*/, const v1::IssueTokenRequest* request,
                          v1::Credentials* response) override {
    return RunHandler([&]() -> absl::Status {
      const std::optional<Identity>& identity = access_controller_.identity();
      if (!identity) return MakeNotSecureError();
      KLPLAN_TRY(*response->mutable_token(), access_controller_.token_registry()->IssueToken(
                                                 request->token(), request->request_id()));
      response->set_authority(identity->credentials.authority());
      response->set_server_name(identity->credentials.server_name());
      return absl::OkStatus();
    });
  }

  grpc::Status ListTokens(grpc::ServerContext* /*context*/, const v1::ListTokensRequest* request,
                          v1::ListTokensResponse* response) override {
    return RunHandler([&]() -> absl::Status {
      KLPLAN_TRY(const std::vector<stored::v1::Grant> grants, store_.ListGrants());
      std::vector<v1::Token> tokens;
      for (const stored::v1::Grant& grant : grants) {
        if (grant.token().name() > request->page_token()) tokens.push_back(grant.token());
      }
      std::ranges::sort(tokens, {}, &v1::Token::name);
      WritePage(std::move(tokens), GetPageSize(*request), &v1::Token::name,
                *response->mutable_tokens(), *response);
      return absl::OkStatus();
    });
  }

  grpc::Status RevokeToken(grpc::ServerContext* /*context*/, const v1::RevokeTokenRequest* request,
                           v1::RevokeTokenResponse* /*response*/) override {
    if (access_controller_.token_registry() == nullptr) return ToGrpcStatus(MakeNotSecureError());
    return ToGrpcStatus(
        access_controller_.token_registry()->RevokeToken(request->name(), request->request_id()));
  }

 private:
  static absl::Status MakeNotSecureError() {
    return MakeFailedPreconditionError(
        "This server is on loopback and checks no tokens. Start it with --secure.");
  }

  Store& store_;
  const AccessController& access_controller_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAccessService(Backend& backend,
                                                 const AccessController& access_controller) {
  return std::make_unique<AccessService>(*backend.store, access_controller);
}

}  // namespace klplan
