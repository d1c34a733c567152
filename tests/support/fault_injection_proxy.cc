#include "tests/support/fault_injection_proxy.h"

#include <array>
#include <stdexcept>
#include <vector>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

namespace klplan::testing {
namespace {

// A TCP socket that `attach`, which is bind or connect, has tied to a loopback port.
int OpenLoopbackSocket(int port, int (*attach)(int, const sockaddr*, socklen_t)) {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  const sockaddr_in socket_address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  if (attach(descriptor, reinterpret_cast<const sockaddr*>(&socket_address),
             sizeof(socket_address)) != 0) {
    throw std::runtime_error("The relay has no socket.");
  }
  return descriptor;
}

}  // namespace

FaultInjectionProxy::FaultInjectionProxy(const std::string& target, size_t max_bytes)
    : max_bytes_(max_bytes) {
  const int listener = OpenLoopbackSocket(0, bind);
  listen(listener, SOMAXCONN);
  sockaddr_in socket_address{};
  socklen_t size = sizeof(socket_address);
  getsockname(listener, reinterpret_cast<sockaddr*>(&socket_address), &size);
  address_ = "127.0.0.1:" + std::to_string(ntohs(socket_address.sin_port));
  const int port = std::stoi(target.substr(target.rfind(':') + 1));
  thread_ = std::jthread([=, this](const std::stop_token& stop) { Run(stop, listener, port); });
}

void FaultInjectionProxy::Run(const std::stop_token& stop, int listener, int target_port) {
  std::vector<int> open_descriptors = {listener};
  // The listener and a blank, so that the ends of each connection are at i and i ^ 1.
  std::vector<pollfd> poll_descriptors = {{listener, POLLIN, 0}, {-1, 0, 0}};
  std::array<char, 65536> bytes{};
  while (!stop.stop_requested() && !IsByteLimitReached()) {
    poll(poll_descriptors.data(), poll_descriptors.size(), 5);
    if (poll_descriptors[0].revents != 0) {
      for (const int end : {accept4(listener, nullptr, nullptr, SOCK_CLOEXEC),
                            OpenLoopbackSocket(target_port, connect)}) {
        open_descriptors.push_back(end);
        poll_descriptors.push_back({end, POLLIN, 0});
      }
    }
    if (is_dropping_) poll_descriptors.resize(2);
    for (size_t i = 2; i < poll_descriptors.size(); ++i) {
      if (poll_descriptors[i].revents == 0) continue;
      const ssize_t count = read(poll_descriptors[i].fd, bytes.data(), bytes.size());
      if (count <= 0 ||
          send(poll_descriptors[i ^ 1U].fd, bytes.data(), count, MSG_NOSIGNAL) != count) {
        poll_descriptors[i].fd = poll_descriptors[i ^ 1U].fd = -1;
      } else {
        forwarded_bytes_ += count;
      }
    }
  }
  for (const int descriptor : open_descriptors) close(descriptor);
}

}  // namespace klplan::testing
