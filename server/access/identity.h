// A secure server's TLS key pair, trusted client authority and operator credentials.
#pragma once

#include <filesystem>

#include "klplan/v1/access_service.pb.h"
#include "server/access/certificates.h"

namespace klplan {

struct AccessOptions {
  // Whether the options require TLS and tokens, even on loopback.
  bool RequestsSecureMode() const {
    return secure || !host_names.empty() || !certificate.empty() || !key.empty() ||
           !client_authority.empty() || !operator_token.empty();
  }

  bool secure = false;
  std::vector<std::string> host_names;
  // File paths.
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path client_authority;
  std::filesystem::path operator_token;
};

struct Identity {
  // Generates the secrets that `options` omits, and stores them and the operator's credentials.json
  // in `data_dir`.
  static absl::StatusOr<Identity> Load(const AccessOptions& options,
                                       const std::filesystem::path& data_dir);

  KeyPair pair;
  std::string client_authority;  // Empty without mutual TLS.
  v1::Credentials credentials;   // The operator's.
};

}  // namespace klplan
