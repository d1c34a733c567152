// The server's Prometheus metrics.
#pragma once

#include <chrono>
#include <memory>

#include "klplan/v1/policy_service.pb.h"
#include "server/backend.h"

namespace klplan {

// Thread-safe.
class Metrics {
 public:
  // Serves /metrics over plain HTTP at HOST:PORT. The arguments must outlive the result.
  static absl::StatusOr<std::unique_ptr<Metrics>> StartExporter(
      const std::string& address, Backend& backend, std::function<int()> get_open_stream_count);
  virtual ~Metrics() = default;

  // Records one unary call or stream message. `cached` is true for a policy cache hit.
  virtual void RecordQuery(std::chrono::duration<double> latency, bool cached, bool failed) = 0;
  virtual void RecordAnswerStatus(v1::AnswerStatus status) = 0;
  virtual int port() const = 0;
};

}  // namespace klplan
