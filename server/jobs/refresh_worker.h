#pragma once

#include <condition_variable>
#include <functional>
#include <set>
#include <thread>

#include "core/base/status.h"

namespace klplan {

// A thread that calls a refresh callback for each dirty key, and retries until it succeeds.
// Thread-safe.
class RefreshWorker {
 public:
  using RefreshCallback = std::function<absl::Status(const std::string& key)>;

  void Start(RefreshCallback refresh);
  // Joins the thread.
  void Stop() { thread_ = {}; }
  // Does not block. Repeated calls for a pending `key` are coalesced.
  void MarkDirty(const std::string& key);

 private:
  void RunRefreshLoop(const std::stop_token& stop, const RefreshCallback& refresh);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::set<std::string> dirty_keys_;
  std::jthread thread_;
};

}  // namespace klplan
