// The token and health subcommands.
#include <fmt/format.h>

#include "client/cli/command_line.h"
#include "client/cli/print.h"

namespace klplan::cli {
namespace {

using Access = v1::AccessService::Stub;

struct TokenOptions {
  std::string name;
  std::vector<std::string> models;
  bool may_upload = false;
  bool is_operator = false;
};

absl::Status IssueToken(const Arguments& /*arguments*/, const TokenOptions& options,
                        Client& client) {
  v1::IssueTokenRequest request;
  v1::Token& token = *request.mutable_token();
  token.set_name(options.name);
  token.mutable_model_ids()->Assign(options.models.begin(), options.models.end());
  token.set_may_upload(options.may_upload);
  token.set_is_operator(options.is_operator);
  KLPLAN_TRY(const v1::Credentials credentials, client.Call(&Access::IssueToken, request));
  fmt::print("{}\n", ToJson(credentials));
  return absl::OkStatus();
}

absl::Status ListTokens(const Arguments& arguments, Client& client) {
  KLPLAN_TRY(const auto listing, client.ListAllPages(&Access::ListTokens, v1::ListTokensRequest()));
  std::vector<std::vector<std::string>> rows = {{"TOKEN", "MAY", "MODELS"}};
  for (const v1::Token& token : listing.tokens()) {
    const char* permissions = token.may_upload() ? "query, upload" : "query";
    rows.push_back({token.name(), token.is_operator() ? "do anything" : permissions,
                    token.is_operator() ? "all" : absl::StrJoin(token.model_ids(), ", ")});
  }
  return PrintResult(arguments, listing, FormatColumns(rows));
}

absl::Status RevokeToken(const Arguments& arguments, const TokenOptions& options, Client& client) {
  v1::RevokeTokenRequest request;
  request.set_name(options.name);
  KLPLAN_TRY(const auto response, client.Call(&Access::RevokeToken, request));
  return PrintResult(arguments, response, fmt::format("Revoked token \"{}\".\n", options.name));
}

absl::Status CheckHealth(const Arguments& arguments, Client& client) {
  namespace health = grpc::health::v1;
  KLPLAN_TRY(const auto health_response,
             client.Call(&health::Health::Stub::Check, health::HealthCheckRequest()));
  if (health_response.status() != health::HealthCheckResponse::SERVING) {
    return absl::UnavailableError("The server is starting or stopping. Try again.");
  }
  return PrintResult(arguments, health_response, "The server is ready.\n");
}

}  // namespace

void AddAccessSubcommands(CommandLine& command_line) {
  auto& options = command_line.CreateOptions<TokenOptions>();
  CLI::App& token = command_line.AddSubcommand("token", BindOptions(options, IssueToken),
                                               "Issue a token, and print its credentials file",
                                               "rig-7 --model arm --upload > rig-7.json");
  token.add_option("NAME", options.name, "By which it is listed and revoked")->required();
  token.add_option("--model", options.models, "The models that it may query and export");
  token.add_flag("--upload", options.may_upload, "Let it upload to those models too");
  token.add_flag("--operator", options.is_operator, "Let it do anything, to any model");
  command_line.AddSubcommand("tokens", ListTokens, "List the tokens that were issued", "--json");
  command_line
      .AddSubcommand("revoke", BindOptions(options, RevokeToken),
                     "Revoke a token, and end its streams", "rig-7")
      .add_option("NAME", options.name, "The token")
      ->required();
  command_line.AddSubcommand("health", CheckHealth, "Succeed if the server is ready",
                             "--server host:50051");
}

}  // namespace klplan::cli
