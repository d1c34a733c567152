#include "client/endpoint.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <random>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <grpcpp/create_channel.h>
#include <netdb.h>

#include "client/files/text.h"

namespace klplan {
namespace {

constexpr size_t kMaxCredentialBytes = size_t{1} << 20U;
// Mutating calls carry a request ID, so retries are idempotent.
constexpr const char* kRetryServiceConfig = R"({"methodConfig": [{"name": [{}], "retryPolicy": {
    "maxAttempts": 5, "initialBackoff": "0.1s", "maxBackoff": "1s", "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"]}}]})";

// Returns `address` with a numeric host, or nullopt if it does not resolve.
std::optional<std::string> ResolveAddress(const std::string& address, bool ipv6) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  std::string host = address.substr(0, colon);
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  addrinfo hints{};
  hints.ai_flags = AI_V4MAPPED;
  hints.ai_family = ipv6 ? AF_INET6 : AF_INET;
  addrinfo* address_info = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &address_info) != 0) return std::nullopt;
  std::array<char, NI_MAXHOST> numeric_host{};
  getnameinfo(address_info->ai_addr, address_info->ai_addrlen, numeric_host.data(),
              numeric_host.size(), nullptr, 0, NI_NUMERICHOST);
  freeaddrinfo(address_info);
  return fmt::format(fmt::runtime(ipv6 ? "[{}]{}" : "{}{}"), numeric_host.data(),
                     address.substr(colon));
}

// gRPC accepts only numeric address lists of one family. Rotating the list balances clients over
// the replicas, and lets a new channel skip a replica that accepts connections but does not
// respond.
std::string MakeReplicaTarget(const std::string& address_list) {
  static std::atomic<size_t> rotation_index = std::random_device()();
  const bool ipv6 = address_list.contains('[');
  std::vector<std::string> replicas;
  for (const absl::string_view address : absl::StrSplit(address_list, ',')) {
    if (auto resolved = ResolveAddress(std::string(absl::StripAsciiWhitespace(address)), ipv6)) {
      replicas.push_back(*std::move(resolved));
    }
  }
  if (replicas.empty()) return address_list;
  std::ranges::rotate(replicas,
                      replicas.begin() + static_cast<int>(rotation_index++ % replicas.size()));
  return fmt::format("{}:{}", ipv6 ? "ipv6" : "ipv4", fmt::join(replicas, ","));
}

std::shared_ptr<grpc::ChannelCredentials> MakeTlsCredentials(const v1::Credentials& credentials) {
  auto tls = grpc::SslCredentials(
      {credentials.authority(), credentials.client_key(), credentials.client_certificate()});
  if (credentials.token().empty()) return tls;
  return grpc::CompositeChannelCredentials(tls, grpc::AccessTokenCredentials(credentials.token()));
}

}  // namespace

absl::StatusOr<Endpoint> Endpoint::Load(std::string address, const CredentialFiles& files) {
  Endpoint endpoint(std::move(address));
  if (files.client_certificate.empty() != files.client_key.empty() ||
      (files.credentials.empty() && !files.client_key.empty())) {
    return MakeInvalidArgumentError("A client certificate needs its key, and credentials too.");
  }
  if (files.credentials.empty()) return endpoint;
  KLPLAN_TRY(const std::string bytes, ReadFile(files.credentials, kMaxCredentialBytes));
  v1::Credentials& credentials = endpoint.credentials.emplace();
  const absl::StatusOr<std::string_view> json = GetTextContent(bytes);
  // The parser's error message could contain the token.
  if (!json.ok() ||
      !google::protobuf::util::JsonStringToMessage(std::string(*json), &credentials).ok() ||
      !std::ranges::all_of(credentials.token(), absl::ascii_isgraph)) {
    return MakeInvalidArgumentError(
        "{} is not a credentials file. Use the server's credentials.json, or what `klplan token` "
        "prints, as UTF-8.",
        files.credentials);
  }
  if (files.client_key.empty()) return endpoint;
  KLPLAN_TRY(*credentials.mutable_client_certificate(),
             ReadFile(files.client_certificate, kMaxCredentialBytes));
  KLPLAN_TRY(*credentials.mutable_client_key(), ReadFile(files.client_key, kMaxCredentialBytes));
  return endpoint;
}

std::shared_ptr<grpc::Channel> Endpoint::OpenChannel() const {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, HasReplicas() ? 1 : 0);
  // The default backoff grows to two minutes, which is too long for a control loop.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (HasReplicas()) arguments.SetServiceConfigJSON(kRetryServiceConfig);
  if (credentials && !credentials->server_name().empty()) {
    arguments.SetSslTargetNameOverride(credentials->server_name());
  } else if (credentials && HasReplicas()) {
    arguments.SetSslTargetNameOverride(address.substr(0, address.find(',')));
  }
  return grpc::CreateCustomChannel(
      HasReplicas() ? MakeReplicaTarget(address) : address,
      credentials ? MakeTlsCredentials(*credentials) : grpc::InsecureChannelCredentials(),
      arguments);
}

}  // namespace klplan
