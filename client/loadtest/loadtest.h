// Measures query latency and throughput with simulated clients.
#pragma once

#include "client/loadtest/async_caller.h"
#include "client/loadtest/histogram.h"

namespace klplan {

struct LoadOptions {
  int clients = 1;  // Each has its own connection.
  double seconds = 5;
  double rate = 0;  // Calls per second per client. 0 for no rate limit.
  LoadMode mode = LoadMode::kStream;
  int batch_size = 100;
  double deadline_ms = 0;  // 0 selects 1 / rate, or the model's dt if `rate` is 0.
  std::stop_token stop{};  // Ends the test early.
};

// At a fixed rate, latency is measured from each call's scheduled time, which avoids coordinated
// omission.
struct LoadReport {
  int64_t queries = 0;
  int64_t errors = 0;
  int64_t missed_deadlines = 0;  // Calls that were late, failed, or never sent.
  int64_t unsent = 0;            // Scheduled calls that were still blocked at the end.
  double qps = 0;
  double p50_us = 0;
  double p99_us = 0;
  double p999_us = 0;
  double max_us = 0;
  std::vector<LatencyHistogram::Bin> histogram;
  absl::Status first_error;
};

// Assigns the clients to `targets` round-robin.
LoadReport RunLoadTest(const Endpoint& server, const std::vector<LoadTarget>& targets,
                       const LoadOptions& options);

}  // namespace klplan
