#include "server/access/token_registry.h"

#include "server/access/secrets.h"
#include "server/models/names.h"
#include "server/operation/log.h"

namespace klplan {
namespace {

constexpr int kMaxModelsPerToken = 1000;

absl::Status CheckToken(const v1::Token& token) {
  KLPLAN_CHECK(CheckIdentifier("token's name", token.name()));
  if (token.is_operator()
          ? !token.model_ids().empty()
          : token.model_ids().empty() || token.model_ids_size() > kMaxModelsPerToken) {
    return MakeInvalidArgumentError(
        "A robot's token names 1 to {} models, and an operator's names none.", kMaxModelsPerToken);
  }
  for (const std::string& id : token.model_ids()) KLPLAN_CHECK(CheckIdentifier("model ID", id));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckModelAccess(const v1::Token& token, const std::string& model_id) {
  if (token.is_operator() || std::ranges::binary_search(token.model_ids(), model_id))
    return absl::OkStatus();
  return MakeError(
      absl::StatusCode::kPermissionDenied,
      "The token \"{}\" is not for model \"{:.128}\". Ask the operator for one that is.",
      token.name(), model_id);
}

TokenRegistry::TokenRegistry(Store& store, const std::string& operator_token) : store_(store) {
  auto token = std::make_shared<v1::Token>();
  token->set_is_operator(true);
  operator_only_[ComputeSha256(operator_token)] = token;
  PublishTokens(operator_only_);
}

void TokenRegistry::PublishTokens(TokenMap tokens) {
  const auto published = std::make_shared<const TokenMap>(std::move(tokens));
  tokens_ = published;
  const std::scoped_lock lock(subscriptions_mutex_);
  for (const RevocationSubscription* subscription : subscriptions_) {
    if (!published->contains(subscription->digest_)) subscription->on_revoked_();
  }
}

absl::Status TokenRegistry::ReloadTokens() {
  const std::scoped_lock lock(write_mutex_);
  KLPLAN_TRY(const std::vector<stored::v1::Grant> grants, store_.ListGrants());
  TokenMap tokens = operator_only_;
  for (const stored::v1::Grant& grant : grants)
    tokens[grant.digest()] = std::make_shared<v1::Token>(grant.token());
  PublishTokens(std::move(tokens));
  return absl::OkStatus();
}

// Only hashes are compared, so the timing leaks no information about a secret.
std::shared_ptr<const v1::Token> TokenRegistry::AuthenticateToken(std::string_view secret) const {
  const std::shared_ptr<const TokenMap> tokens = tokens_;
  const auto found = tokens->find(ComputeSha256(secret));
  return found == tokens->end() ? nullptr : found->second;
}

absl::StatusOr<std::string> TokenRegistry::IssueToken(v1::Token token,
                                                      const std::string& request_id) {
  KLPLAN_CHECK(CheckToken(token));
  std::sort(token.mutable_model_ids()->begin(), token.mutable_model_ids()->end());
  KLPLAN_TRY(std::string secret, GenerateToken());
  stored::v1::Grant grant;
  *grant.mutable_token() = token;
  grant.set_digest(ComputeSha256(secret));
  const std::scoped_lock lock(write_mutex_);
  KLPLAN_CHECK(store_.AddGrant(grant, request_id));
  TokenMap tokens = *tokens_.load();
  tokens[grant.digest()] = std::make_shared<v1::Token>(token);
  PublishTokens(std::move(tokens));
  Log(Severity::kInfo, "token_issued", {{"name", token.name()}});
  return secret;
}

absl::Status TokenRegistry::RevokeToken(const std::string& name, const std::string& request_id) {
  KLPLAN_CHECK(CheckIdentifier("token's name", name));
  const std::scoped_lock lock(write_mutex_);
  KLPLAN_TRY(const bool deleted, store_.DeleteGrant(name, request_id));
  if (!deleted) return absl::OkStatus();  // A retry: `name` may have been reissued since.
  TokenMap tokens = *tokens_.load();
  std::erase_if(tokens, [&](const auto& entry) { return entry.second->name() == name; });
  PublishTokens(std::move(tokens));
  Log(Severity::kInfo, "token_revoked", {{"name", name}});
  return absl::OkStatus();
}

TokenRegistry::RevocationSubscription::RevocationSubscription(TokenRegistry& token_registry,
                                                              std::string_view secret,
                                                              std::function<void()> on_revoked)
    : token_registry_(token_registry),
      digest_(ComputeSha256(secret)),
      on_revoked_(std::move(on_revoked)) {
  const std::scoped_lock lock(token_registry_.subscriptions_mutex_);
  list_position_ =
      token_registry_.subscriptions_.insert(token_registry_.subscriptions_.end(), this);
  if (!token_registry_.tokens_.load()->contains(digest_)) on_revoked_();
}

TokenRegistry::RevocationSubscription::~RevocationSubscription() {
  const std::scoped_lock lock(token_registry_.subscriptions_mutex_);
  token_registry_.subscriptions_.erase(list_position_);
}

}  // namespace klplan
