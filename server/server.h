#pragma once

#include <memory>
#include <string>

#include "server/access/identity.h"
#include "server/backend.h"

namespace klplan {

struct ServerOptions {
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen;  // Empty for no metrics.
  int max_query_streams = 10'000;
  AccessOptions access;  // A non-loopback address always enables TLS and tokens.
  BackendOptions backend;
};

// A running server. The destructor stops the solves, and cancels open calls after a grace period.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options);
  virtual ~Server() = default;

  // The listening port, which the system assigns if `listen` ends in ":0".
  virtual int port() const = 0;
  // Zero without metrics.
  virtual int metrics_port() const = 0;
  virtual bool secure() const = 0;
};

}  // namespace klplan
