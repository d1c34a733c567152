#include "client/loadtest/loadtest.h"

#include <algorithm>
#include <latch>
#include <list>
#include <queue>
#include <thread>

#include <absl/cleanup/cleanup.h>
#include <sys/prctl.h>

#include "client/sleep.h"

namespace klplan {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// The timeout for an unresponsive server, when connecting and again after the test.
constexpr Seconds kLoadTestStallTimeout(10);
constexpr Seconds kMaxSleepDuration(0.05);  // Bounds the latency of a stop request.

// The state shared by the workers of one load test.
struct LoadTestContext {
  const LoadOptions& options;
  std::latch ready_latch;
  std::stop_source abort_source{};
};

Seconds GetCallDeadline(const v1::ModelSpec& model, const LoadOptions& options) {
  if (options.deadline_ms > 0) return Seconds(options.deadline_ms / 1000);
  if (options.rate > 0) return Seconds(1 / options.rate);
  return model.dt() > 0 ? Seconds(model.dt()) : Seconds::max();
}

// Drives the simulated clients of one thread.
class LoadTestWorker {
 public:
  explicit LoadTestWorker(LoadTestContext& context)
      : context_(context), options_(context.options) {}
  ~LoadTestWorker() {
    clients_.clear();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  void AddClient(const Endpoint& server, const Workload& workload, Seconds deadline, double phase) {
    clients_.emplace_back(server, *this, workload, deadline, phase);
  }

  void RunCalls() {
    prctl(PR_SET_TIMERSLACK, 1);
    for (SimulatedClient& simulated_client : clients_) StartCall(simulated_client);  // Connects.
    while (in_flight_count_ > 0) ProcessNextEvent(kMaxSleepDuration);
    context_.ready_latch.arrive_and_wait();
    start_time_ = Clock::now();
    for (SimulatedClient& simulated_client : clients_) ScheduleCall(simulated_client);
    while (in_flight_count_ > 0 || (!scheduled_calls_.empty() && !IsStopRequested())) {
      while (!scheduled_calls_.empty() && scheduled_calls_.top().first <= GetElapsedSeconds() &&
             !IsStopRequested()) {
        StartCall(*scheduled_calls_.top().second);
        scheduled_calls_.pop();
      }
      const Seconds idle_duration =
          scheduled_calls_.empty()
              ? kMaxSleepDuration
              : std::min(Seconds(scheduled_calls_.top().first - GetElapsedSeconds()),
                         kMaxSleepDuration);
      // gRPC waits in whole milliseconds, so the last one is polled.
      in_flight_count_ > 0 ? ProcessNextEvent(idle_duration - Seconds(0.001))
                           : std::this_thread::sleep_for(idle_duration);
    }
    report.qps = static_cast<double>(report.queries) /
                 std::max(GetElapsedSeconds(), IsStopRequested() ? 0 : options_.seconds);
  }

  LoadReport report;
  LatencyHistogram latencies;

 private:
  struct SimulatedClient {
    SimulatedClient(const Endpoint& server, LoadTestWorker& worker, const Workload& workload,
                    Seconds call_deadline, double phase_fraction)
        : client(server, {.stop = worker.context_.abort_source.get_token()}),
          caller(client, workload, worker.options_.mode, worker.queue_, this),
          deadline(call_deadline),
          phase(phase_fraction) {}

    Client client;
    AsyncCaller caller;
    Seconds deadline;
    double phase;  // The offset within one period, in [0, 1].
    double call_count = 0;
    double scheduled_time = 0;
  };
  using ScheduledCall = std::pair<double, SimulatedClient*>;

  bool IsStopRequested() const { return options_.stop.stop_requested(); }
  double GetElapsedSeconds() const { return Seconds(Clock::now() - *start_time_).count(); }

  void StartCall(SimulatedClient& simulated_client) {
    ++in_flight_count_;
    simulated_client.caller.StartCall(
        static_cast<size_t>(simulated_client.call_count + 1e6 * simulated_client.phase));
  }

  void ScheduleCall(SimulatedClient& simulated_client) {
    const bool is_rate_limited = options_.rate > 0;
    simulated_client.scheduled_time =
        is_rate_limited ? (simulated_client.call_count + simulated_client.phase) / options_.rate
                        : GetElapsedSeconds();
    ++simulated_client.call_count;
    if (simulated_client.scheduled_time >= options_.seconds) return;
    if (is_rate_limited &&
        GetElapsedSeconds() > options_.seconds + simulated_client.deadline.count()) {
      report.unsent += std::llround(
          std::ceil((options_.seconds - simulated_client.scheduled_time) * options_.rate));
    } else {
      scheduled_calls_.emplace(simulated_client.scheduled_time, &simulated_client);
    }
  }

  // Processes one completion event, if it arrives within `timeout`.
  void ProcessNextEvent(Seconds timeout) {
    const gpr_timespec wait_deadline =
        gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                     gpr_time_from_micros(std::llround(1e6 * timeout.count()), GPR_TIMESPAN));
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, wait_deadline) != grpc::CompletionQueue::GOT_EVENT) return;
    SimulatedClient& simulated_client = *static_cast<SimulatedClient*>(tag);
    const std::optional<absl::Status> call_status = simulated_client.caller.HandleEvent(ok);
    if (!call_status) return;
    --in_flight_count_;
    if (!start_time_ || IsStopRequested()) return;
    RecordResult(simulated_client, *call_status,
                 Seconds(GetElapsedSeconds() - simulated_client.scheduled_time));
    ScheduleCall(simulated_client);
  }

  void RecordResult(SimulatedClient& simulated_client, const absl::Status& status,
                    Seconds latency) {
    if (!status.ok() || latency > simulated_client.deadline) ++report.missed_deadlines;
    if (status.ok()) {
      report.queries += options_.mode == LoadMode::kBatch ? options_.batch_size : 1;
      latencies.AddLatency(1e6 * latency.count());
    } else {
      ++report.errors;
      simulated_client.client.WaitForConnection(std::chrono::milliseconds(1));
      report.first_error.Update(context_.abort_source.stop_requested()
                                    ? absl::DeadlineExceededError("The server stopped answering.")
                                    : status);
    }
  }

  LoadTestContext& context_;
  const LoadOptions& options_;
  grpc::CompletionQueue queue_;
  std::list<SimulatedClient> clients_;
  std::priority_queue<ScheduledCall, std::vector<ScheduledCall>, std::greater<>> scheduled_calls_;
  int in_flight_count_ = 0;
  std::optional<Clock::time_point> start_time_;
};

void AbortWhenStalled(LoadTestContext& context, const std::stop_token& finished) {
  const auto connect_deadline =
      Clock::now() + kLoadTestStallTimeout + Seconds(0.01 * context.options.clients);
  while (!context.ready_latch.try_wait() && Clock::now() < connect_deadline &&
         SleepUnlessStopped(finished, kMaxSleepDuration)) {
  }
  if (context.ready_latch.try_wait())
    SleepUnlessStopped(finished, Seconds(context.options.seconds) + kLoadTestStallTimeout);
  context.abort_source.request_stop();
}

LoadReport MergeReports(const std::list<LoadTestWorker>& workers) {
  LoadReport total;
  LatencyHistogram latencies;
  for (const LoadTestWorker& worker : workers) {
    total.queries += worker.report.queries;
    total.errors += worker.report.errors;
    total.unsent += worker.report.unsent;
    total.missed_deadlines += worker.report.missed_deadlines + worker.report.unsent;
    total.qps += worker.report.qps;
    total.first_error.Update(worker.report.first_error);
    latencies.Merge(worker.latencies);
  }
  total.p50_us = latencies.GetQuantile(0.5);
  total.p99_us = latencies.GetQuantile(0.99);
  total.p999_us = latencies.GetQuantile(0.999);
  total.max_us = latencies.GetMaxLatency();
  total.histogram = latencies.GetBins();
  return total;
}

}  // namespace

LoadReport RunLoadTest(const Endpoint& server, const std::vector<LoadTarget>& targets,
                       const LoadOptions& options) {
  // Uses half the cores, since the server may run on this machine.
  const int worker_count =
      std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 2, 1, options.clients);
  LoadTestContext context{options, std::latch(worker_count)};
  const std::stop_callback on_stop(options.stop, [&] { context.abort_source.request_stop(); });
  std::vector<Workload> workloads;
  workloads.reserve(targets.size());
  for (const LoadTarget& target : targets) workloads.emplace_back(target, options.batch_size);
  std::list<LoadTestWorker> workers;
  for (int worker_index = 0; worker_index < worker_count; ++worker_index) {
    LoadTestWorker& worker = workers.emplace_back(context);
    for (int i = worker_index; i < options.clients; i += worker_count) {
      const size_t target = i % targets.size();
      worker.AddClient(server, workloads[target], GetCallDeadline(targets[target].model, options),
                       (i + 0.5) / options.clients);
    }
  }
  const std::jthread watchdog(
      [&](const std::stop_token& finished) { AbortWhenStalled(context, finished); });
  std::vector<std::jthread> threads;
  // If a thread cannot be started, the others must not wait for it.
  const absl::Cleanup release_latch = [&] {
    if (!threads.empty()) context.ready_latch.count_down(worker_count - std::ssize(threads));
  };
  for (LoadTestWorker& worker : workers) threads.emplace_back(&LoadTestWorker::RunCalls, &worker);
  threads.clear();
  return MergeReports(workers);
}

}  // namespace klplan
