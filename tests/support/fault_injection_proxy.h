#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

namespace klplan::testing {

// A TCP proxy to a loopback port that can silently drop traffic.
class FaultInjectionProxy {
 public:
  // After forwarding `max_bytes`, closes every connection and its port, like a crashed server.
  explicit FaultInjectionProxy(const std::string& target, size_t max_bytes = SIZE_MAX);

  const std::string& address() const { return address_; }
  // While traffic is dropped, connections stay open. They do not recover when dropping stops.
  void StartDroppingTraffic() { is_dropping_ = true; }
  void StopDroppingTraffic() { is_dropping_ = false; }
  bool IsByteLimitReached() const { return forwarded_bytes_ >= max_bytes_; }

 private:
  void Run(const std::stop_token& stop, int listener, int target_port);

  const size_t max_bytes_;
  std::atomic<size_t> forwarded_bytes_ = 0;
  std::string address_;
  std::atomic<bool> is_dropping_ = false;
  std::jthread thread_;
};

}  // namespace klplan::testing
