#include "server/access/certificates.h"

#include <array>
#include <memory>

#include <absl/strings/ascii.h>
#include <arpa/inet.h>
#include <fmt/format.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

namespace klplan {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Extensions = std::vector<std::pair<int, std::string>>;

// A robot without a battery-backed clock boots with the date 1970-01-01.
constexpr const char* kValidFrom = "19700101000000Z";
constexpr const char* kValidUntil = "99991231235959Z";  // RFC 5280's date for no expiry.

Bio MakeMemoryBio(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

template <typename Write>
std::string WriteToString(const Write& write) {
  const Bio bio(BIO_new(BIO_s_mem()), BIO_free);
  write(bio.get());
  char* data = nullptr;
  const auto size = BIO_get_mem_data(bio.get(), &data);
  return {data, data + size};
}

std::string EncodePem(const Certificate& certificate) {
  return WriteToString([&](BIO* bio) { PEM_write_bio_X509(bio, certificate.get()); });
}

std::string EncodePem(const Key& key) {
  return WriteToString([&](BIO* bio) {
    PEM_write_bio_PrivateKey(bio, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::vector<Certificate> ReadChain(const std::string& text) {
  std::vector<Certificate> chain;
  const Bio bio = MakeMemoryBio(text);
  while (X509* certificate = PEM_read_bio_X509(bio.get(), nullptr, nullptr, nullptr))
    chain.emplace_back(certificate, X509_free);
  return chain;
}

// The callback prevents an interactive passphrase prompt.
Key ReadKey(const std::string& text) {
  return {
      PEM_read_bio_PrivateKey(
          MakeMemoryBio(text).get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr),
      EVP_PKEY_free};
}

// The certificate is self-signed if `issuer` is null.
absl::StatusOr<KeyPair> IssueCertificate(const std::string& name, const Extensions& extensions,
                                         X509* issuer, EVP_PKEY* issuer_key) {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const Certificate owned_certificate(X509_new(), X509_free);
  X509* certificate = owned_certificate.get();
  const std::unique_ptr<BIGNUM, decltype(&BN_free)> serial(BN_new(), BN_free);
  const std::vector<unsigned char> name_bytes(name.begin(), name.end());
  if (issuer == nullptr) std::tie(issuer, issuer_key) = std::pair(certificate, key.get());
  bool ok = key && owned_certificate && serial &&
            X509_set_version(certificate, X509_VERSION_3) == 1 &&
            BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
            BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr &&
            ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), kValidFrom) == 1 &&
            ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), kValidUntil) == 1 &&
            X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                       name_bytes.data(), static_cast<int>(name_bytes.size()), -1,
                                       0) == 1 &&
            X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
            X509_set_pubkey(certificate, key.get()) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
        ok ? X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()) : nullptr,
        X509_EXTENSION_free);
    ok = extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  }
  if (!ok || X509_sign(certificate, issuer_key, EVP_sha256()) == 0)
    return absl::InternalError("OpenSSL could not make a certificate.");
  return KeyPair{EncodePem(owned_certificate), EncodePem(key)};
}

absl::StatusOr<std::string> FormatSubjectAltName(const std::string& name) {
  std::array<char, sizeof(in6_addr)> address{};
  if (inet_pton(AF_INET, name.c_str(), address.data()) == 1 ||
      inet_pton(AF_INET6, name.c_str(), address.data()) == 1)
    return "IP:" + name;
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || c == '*';
  };
  if (!name.empty() && std::ranges::all_of(name, is_allowed)) return "DNS:" + name;
  return MakeInvalidArgumentError(
      "\"{:.200}\" is no host name or IP address. Give it without a port.", name);
}

}  // namespace

absl::StatusOr<std::string> CreateCertificateAuthority() {
  KLPLAN_TRY(const KeyPair pair,
             IssueCertificate("klplan authority",
                              {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                               {NID_key_usage, "critical,keyCertSign"},
                               {NID_subject_key_identifier, "hash"}},
                              nullptr, nullptr));
  return pair.certificate + pair.key;
}

absl::StatusOr<KeyPair> IssueServerCertificate(const std::string& authority,
                                               const std::vector<std::string>& names) {
  KLPLAN_CHECK(CheckKeyPair({authority, authority}));
  std::vector<std::string> alt_names;
  for (const std::string& name : names) {
    KLPLAN_TRY(alt_names.emplace_back(), FormatSubjectAltName(name));
  }
  const Certificate issuer = std::move(ReadChain(authority).front());
  KLPLAN_TRY(
      KeyPair pair,
      IssueCertificate("klplan",
                       {{NID_basic_constraints, "critical,CA:FALSE"},
                        {NID_key_usage, "critical,digitalSignature"},
                        {NID_authority_key_identifier, "keyid"},
                        {NID_subject_alt_name, fmt::format("{}", fmt::join(alt_names, ","))}},
                       issuer.get(), ReadKey(authority).get()));
  pair.certificate += EncodePem(issuer);
  return pair;
}

absl::Status CheckKeyPair(const KeyPair& pair) {
  const std::vector<Certificate> chain = ReadChain(pair.certificate);
  const Key key = ReadKey(pair.key);
  if (chain.empty()) return MakeInvalidArgumentError("there is no certificate in PEM form.");
  if (!key)
    return MakeInvalidArgumentError(
        "there is no private key in PEM form and without a pass phrase.");
  if (X509_check_private_key(chain.front().get(), key.get()) != 1)
    return MakeInvalidArgumentError("the key is not the certificate's.");
  if (X509_cmp_current_time(X509_get0_notAfter(chain.front().get())) < 0)
    return MakeInvalidArgumentError("the certificate has expired.");
  return absl::OkStatus();
}

std::string GetRootCertificate(const std::string& chain) {
  const std::vector<Certificate> certificates = ReadChain(chain);
  return !certificates.empty() && X509_self_signed(certificates.back().get(), 1) == 1
             ? EncodePem(certificates.back())
             : "";
}

bool ContainsCertificate(const std::string& text) { return !ReadChain(text).empty(); }

}  // namespace klplan
