// TLS, authentication and authorisation for gRPC.
#pragma once

#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>

#include "server/access/identity.h"
#include "server/access/token_registry.h"

namespace klplan {

// A method requires an operator token unless access_controller.cc lists it for robots. Those
// methods must call AuthorizeModelAccess. Without an identity, every caller is an operator.
// Thread-safe.
class AccessController {
 public:
  AccessController(Store& store, std::optional<Identity> identity);

  // Requires TLS and tokens on the port if there is an identity.
  void AddListeningPort(const std::string& address, grpc::ServerBuilder& builder, int* port);

  // Never returns null: an unknown caller gets a token without permissions.
  std::shared_ptr<const v1::Token> GetCallerToken(const grpc::ServerContext& context) const;
  absl::Status AuthorizeModelAccess(const grpc::ServerContext& context,
                                    const std::string& model_id) const {
    return CheckModelAccess(*GetCallerToken(context), model_id);
  }

  // Null without an identity.
  TokenRegistry* token_registry() const { return token_registry_.get(); }
  const std::optional<Identity>& identity() const { return identity_; }

 private:
  std::optional<Identity> identity_;
  std::unique_ptr<TokenRegistry> token_registry_;
  std::shared_ptr<v1::Token> anonymous_token_ = std::make_shared<v1::Token>();
};

}  // namespace klplan
