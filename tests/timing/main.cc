// klplan-loop-timing: measures the control loop's latency against a dedicated server.
#include <algorithm>
#include <csignal>
#include <thread>

#include <fmt/format.h>

#include "client/loadtest/histogram.h"
#include "core/base/statistics.h"
#include "klplan/control_loop.h"
#include "klplan/local_policy.h"
#include "tests/support/fault_injection_proxy.h"
#include "tests/support/fixtures.h"
#include "tests/support/process.h"
#include "tests/support/temporary_directory.h"

namespace klplan::testing {
namespace {

using robot::Clock;
using robot::ControlLoop;

constexpr auto kPeriod = std::chrono::milliseconds(1);

double ToMicroseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

void MeasureActLatency(const char* condition, ControlLoop& loop) {
  constexpr int kCallCount = 5000;
  LatencyHistogram latencies;
  int late_count = 0;
  int answered_count = 0;
  for (int call = 0; call < kCallCount; ++call) {
    const Clock::time_point start_time = Clock::now();
    const robot::Command command = loop.Act({0.01 * call, 1}, start_time + kPeriod);
    latencies.AddLatency(ToMicroseconds(Clock::now() - start_time));
    late_count += Clock::now() > start_time + kPeriod ? 1 : 0;
    answered_count += command.source == robot::Source::kServer ? 1 : 0;
    std::this_thread::sleep_until(start_time + kPeriod);
  }
  fmt::print(
      "Act, {}: p50 {:.0f}, p99 {:.0f}, max {:.0f} us. Of {} calls, {} were late and {} answered "
      "by the server.\n",
      condition, latencies.GetQuantile(0.5), latencies.GetQuantile(0.99), latencies.GetMaxLatency(),
      kCallCount, late_count, answered_count);
}

template <typename InjectFault, typename ClearFault>
void MeasureReconnectionTime(const char* fault, ControlLoop& loop, const InjectFault& inject_fault,
                             const ClearFault& clear_fault) {
  const auto run_step = [&] {
    const Clock::time_point deadline = Clock::now() + kPeriod;
    const robot::Source source = loop.Act({1, 1}, deadline).source;
    std::this_thread::sleep_until(deadline);
    return source;
  };
  std::vector<double> milliseconds;
  for (int iteration = 0; iteration < 10; ++iteration) {
    inject_fault();
    for (int i = 0; i < 1000 + 57 * iteration; ++i) run_step();
    clear_fault();
    const Clock::time_point recovery_time = Clock::now();
    while (run_step() != robot::Source::kServer &&
           Clock::now() < recovery_time + std::chrono::seconds(30)) {
    }
    milliseconds.push_back(ToMicroseconds(Clock::now() - recovery_time) / 1000);
  }
  fmt::print("First answer after {}: median {:.0f}, max {:.0f} ms, of 10 rounds.\n", fault,
             ComputeQuantile(AsVector(milliseconds), 0.5), std::ranges::max(milliseconds));
}

void MeasureLocalPolicy(const std::string& path) {
  constexpr int kQueryCount = 1'000'000;
  const Clock::time_point start_time = Clock::now();
  robot::LocalPolicy policy = GetValueOrThrow(robot::LocalPolicy::Load(path));
  const Clock::time_point load_end_time = Clock::now();
  for (int i = 0; i < kQueryCount; ++i) policy.Query({0.01 * i, 8.0 * i / kQueryCount});
  fmt::print("LocalPolicy: {} bytes load in {:.0f} us, and a query takes {:.2f} us.\n",
             std::filesystem::file_size(path), ToMicroseconds(load_end_time - start_time),
             ToMicroseconds(Clock::now() - load_end_time) / kQueryCount);
}

void RunAllMeasurements() {
  const TemporaryDirectory temporary_directory;
  std::optional<ServerProcess> server(temporary_directory.path());
  const std::string address = server->address();
  temporary_directory.Write("model.yaml", kPendulumModel);
  temporary_directory.Write("task.yaml", kSwingUpTask);
  RunScript(temporary_directory.path(), fmt::format(R"(export KLPLAN_SERVER={}
    klplan create arm model.yaml
    klplan sample pendulum model.yaml | klplan upload arm -
    klplan solve arm task.yaml
    klplan export arm)",
                                                    address));
  MeasureLocalPolicy(temporary_directory.path() / "arm.klplan");

  robot::LoopOptions options{.server = address,
                             .model_id = "arm",
                             .expected = {{"theta", "omega"}, {"torque"}, 0.02},
                             .local_copy = true};
  ControlLoop loop = GetValueOrThrow(ControlLoop::Connect(options));
  MeasureActLatency("server up", loop);
  server->SuspendProcess();
  MeasureActLatency("server frozen", loop);
  server->Stop(SIGKILL);
  MeasureActLatency("server dead", loop);
  server.emplace(temporary_directory.path(), address);
  MeasureReconnectionTime(
      "a restart", loop, [&] { server.reset(); },
      [&] { server.emplace(temporary_directory.path(), address); });

  FaultInjectionProxy proxy(address);
  options.server = proxy.address();
  loop = GetValueOrThrow(ControlLoop::Connect(options));
  MeasureReconnectionTime(
      "a silent network", loop, [&] { proxy.StartDroppingTraffic(); },
      [&] { proxy.StopDroppingTraffic(); });
}

}  // namespace
}  // namespace klplan::testing

int main() try {
  klplan::testing::RunAllMeasurements();
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
