#include "server/access/identity.h"

#include <absl/strings/ascii.h>
#include <google/protobuf/util/json_util.h>

#include "server/access/secrets.h"

namespace klplan {
namespace {

constexpr size_t kMinTokenLength = 20;
// The generated authority signs only this server's certificate, so clients can verify this name at
// any address.
constexpr const char* kGeneratedServerName = "klplan";

absl::StatusOr<KeyPair> GenerateKeyPair(const AccessOptions& options,
                                        const std::filesystem::path& data_dir) {
  const std::filesystem::path file = data_dir / "authority.pem";
  KLPLAN_TRY(const std::string authority, ReadOrCreateSecret(file, CreateCertificateAuthority));
  KLPLAN_CHECK(AnnotateStatus(file.string(), CheckKeyPair({authority, authority})));
  std::vector<std::string> names = {kGeneratedServerName, "localhost", "127.0.0.1", "::1"};
  names.insert(names.end(), options.host_names.begin(), options.host_names.end());
  return IssueServerCertificate(authority, names);
}

absl::StatusOr<KeyPair> ReadUserKeyPair(const AccessOptions& options) {
  if (options.certificate.empty() || options.key.empty() || !options.host_names.empty()) {
    return MakeInvalidArgumentError(
        "Give both --tls-certificate and --tls-key, and then no --host-name.");
  }
  KeyPair pair;
  KLPLAN_TRY(pair.certificate, ReadSecret(options.certificate));
  KLPLAN_TRY(pair.key, ReadSecret(options.key));
  KLPLAN_CHECK(AnnotateStatus("--tls-certificate and --tls-key", CheckKeyPair(pair)));
  return pair;
}

absl::StatusOr<std::string> LoadOperatorToken(const AccessOptions& options,
                                              const std::filesystem::path& data_dir) {
  const bool is_user_supplied = !options.operator_token.empty();
  const std::filesystem::path file =
      is_user_supplied ? options.operator_token : data_dir / "operator-token";
  KLPLAN_TRY(std::string token,
             is_user_supplied ? ReadSecret(file) : ReadOrCreateSecret(file, GenerateToken));
  absl::StripAsciiWhitespace(&token);
  if (token.size() >= kMinTokenLength && std::ranges::all_of(token, absl::ascii_isgraph))
    return token;
  return MakeInvalidArgumentError(
      "{} must hold one word of at least {} characters, as `openssl rand -hex 32` gives.",
      file.string(), kMinTokenLength);
}

}  // namespace

absl::StatusOr<Identity> Identity::Load(const AccessOptions& options,
                                        const std::filesystem::path& data_dir) {
  if (std::error_code error; std::filesystem::create_directories(data_dir, error)) {
    std::filesystem::permissions(data_dir, std::filesystem::perms::owner_all, error);
  }
  const bool is_generated = options.certificate.empty() && options.key.empty();
  Identity identity;
  KLPLAN_TRY(identity.pair,
             is_generated ? GenerateKeyPair(options, data_dir) : ReadUserKeyPair(options));
  if (!options.client_authority.empty()) {
    KLPLAN_TRY(identity.client_authority, ReadSecret(options.client_authority));
    if (!ContainsCertificate(identity.client_authority))
      return MakeInvalidArgumentError("{} holds no certificate in PEM form.",
                                      options.client_authority.string());
  }
  KLPLAN_TRY(*identity.credentials.mutable_token(), LoadOperatorToken(options, data_dir));
  identity.credentials.set_authority(GetRootCertificate(identity.pair.certificate));
  if (is_generated) identity.credentials.set_server_name(kGeneratedServerName);

  google::protobuf::util::JsonPrintOptions print_options;
  print_options.preserve_proto_field_names = true;
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(identity.credentials, &json, print_options)
           .ok()) {
    return absl::InternalError("The credentials could not be written as JSON.");
  }
  KLPLAN_CHECK(WriteSecret(data_dir / "credentials.json", json + "\n"));
  return identity;
}

}  // namespace klplan
