// A server's address and credentials. Creates every channel of the C++ client.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include <grpcpp/channel.h>

#include "core/base/status.h"
#include "klplan/v1/access_service.pb.h"

namespace klplan {

// File paths. If `credentials` is empty, the channel has no TLS and no token.
struct CredentialFiles {
  std::string credentials{};
  std::string client_certificate{};  // For mutual TLS. Overrides the credentials file.
  std::string client_key{};
};

struct Endpoint {
  // HOST:PORT, or a comma-separated list of replicas.
  // NOLINTNEXTLINE(google-explicit-constructor)
  Endpoint(std::string server_address) : address(std::move(server_address)) {}

  static absl::StatusOr<Endpoint> Load(std::string address, const CredentialFiles& files);

  // NOLINTNEXTLINE(readability-container-contains): installed headers must compile as C++20.
  bool HasReplicas() const { return address.find(',') != std::string::npos; }
  // New channels select replicas round-robin, and fail over to the next on disconnection.
  std::shared_ptr<grpc::Channel> OpenChannel() const;

  std::string address;
  std::optional<v1::Credentials> credentials;
};

}  // namespace klplan
