// The valid tokens and their permissions.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "server/store/store.h"

namespace klplan {

// Returns PERMISSION_DENIED unless `token` grants access to `model_id`.
absl::Status CheckModelAccess(const v1::Token& token, const std::string& model_id);

// Caches the store's grants, so that tokens work while the database is unavailable. Thread-safe.
class TokenRegistry {
 public:
  // The operator's token is not stored, and cannot be revoked.
  TokenRegistry(Store& store, const std::string& operator_token);

  // Reloads the grants from the store, and notifies the subscriptions of revoked tokens.
  absl::Status ReloadTokens();

  // Returns null if `secret` is unknown or revoked. Does not block on writers.
  std::shared_ptr<const v1::Token> AuthenticateToken(std::string_view secret) const;

  // Returns the secret.
  absl::StatusOr<std::string> IssueToken(v1::Token token, const std::string& request_id);
  absl::Status RevokeToken(const std::string& name, const std::string& request_id);

  // During its lifetime, calls `on_revoked` at least once if `secret` is invalid or is revoked.
  class RevocationSubscription {
   public:
    RevocationSubscription(TokenRegistry& token_registry, std::string_view secret,
                           std::function<void()> on_revoked);
    ~RevocationSubscription();
    RevocationSubscription(const RevocationSubscription&) = delete;
    RevocationSubscription& operator=(const RevocationSubscription&) = delete;

   private:
    friend class TokenRegistry;
    TokenRegistry& token_registry_;
    std::string digest_;
    std::function<void()> on_revoked_;
    std::list<RevocationSubscription*>::iterator list_position_;
  };

 private:
  using TokenMap = std::map<std::string, std::shared_ptr<const v1::Token>>;  // By digest.

  void PublishTokens(TokenMap tokens);

  Store& store_;
  TokenMap operator_only_;
  std::atomic<std::shared_ptr<const TokenMap>> tokens_;
  std::mutex write_mutex_;
  std::mutex subscriptions_mutex_;
  std::list<RevocationSubscription*> subscriptions_;
};

}  // namespace klplan
