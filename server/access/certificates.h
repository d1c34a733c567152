// X.509 certificates, by OpenSSL. All are in PEM form.
#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"

namespace klplan {

struct KeyPair {
  std::string certificate;  // The leaf certificate, followed by its chain.
  std::string key;
};

// Returns a new authority's certificate, followed by its private key.
absl::StatusOr<std::string> CreateCertificateAuthority();

// Issues a certificate for `names` (host names or IP addresses), chained to `authority`.
absl::StatusOr<KeyPair> IssueServerCertificate(const std::string& authority,
                                               const std::vector<std::string>& names);

// Returns INVALID_ARGUMENT for malformed PEM, a mismatched key or an expired certificate.
absl::Status CheckKeyPair(const KeyPair& pair);

// Returns the last certificate of `chain` if it is self-signed, and otherwise an empty string.
std::string GetRootCertificate(const std::string& chain);
bool ContainsCertificate(const std::string& text);

}  // namespace klplan
