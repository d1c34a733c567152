// Generates uploads and solves concurrently with a load test.
#pragma once

#include <thread>

#include "client/client.h"

namespace klplan {

struct BackgroundLoadReport {
  int uploads = 0;  // Completed uploads.
  int solves = 0;
  absl::Status error;  // The error that stopped the background load.
};

// Each iteration creates a temporary model, uploads, solves and deletes it, so that no cache is hit
// and the model under test is unchanged.
class BackgroundLoad {
 public:
  // If `task` is nullopt, only uploads.
  BackgroundLoad(Endpoint server, v1::ModelSpec model, v1::Table data,
                 std::optional<v1::TaskSpec> task);

  // Cancels the calls in flight.
  BackgroundLoadReport Stop();

 private:
  absl::Status RunIteration(Client& client, const std::string& model_id);
  void RunLoadLoop(const std::stop_token& stop);

  const Endpoint server_;
  const v1::ModelSpec model_;
  const std::vector<v1::Table> data_;
  const std::optional<v1::TaskSpec> task_;
  BackgroundLoadReport report_;
  std::jthread thread_;
};

}  // namespace klplan
