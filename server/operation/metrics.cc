#include "server/operation/metrics.h"

#include <absl/strings/ascii.h>
#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

namespace klplan {
namespace {

// Reads the backend's counters at each scrape.
class BackendCollector final : public prometheus::Collectable {
 public:
  BackendCollector(Backend& backend, std::function<int()> get_open_stream_count)
      : backend_(backend), get_open_stream_count_(std::move(get_open_stream_count)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const SolveQueue::SolveCounts solves = backend_.solves.GetSolveCounts();
    const auto gauge = prometheus::MetricType::Gauge;
    return {{"klplan_solves",
             "Solves that wait or run.",
             gauge,
             {MakeMetric(solves.queued, "queued"), MakeMetric(solves.running, "running")}},
            {"klplan_solves_ended_total",
             "Solves that this server has ended.",
             prometheus::MetricType::Counter,
             {MakeMetric(solves.succeeded, "succeeded"), MakeMetric(solves.failed, "failed"),
              MakeMetric(solves.cancelled, "cancelled")}},
            {"klplan_policy_cache_bytes",
             "The memory of the loaded policies.",
             gauge,
             {MakeMetric(backend_.policies.GetMemoryBytes())}},
            {"klplan_query_streams",
             "Open streams of queries.",
             gauge,
             {MakeMetric(get_open_stream_count_())}}};
  }

 private:
  static prometheus::ClientMetric MakeMetric(uint64_t value, const char* state = nullptr) {
    prometheus::ClientMetric metric;
    metric.gauge.value = metric.counter.value = static_cast<double>(value);
    if (state != nullptr) metric.label.push_back({"state", state});
    return metric;
  }

  Backend& backend_;
  std::function<int()> get_open_stream_count_;
};

class PrometheusMetrics final : public Metrics {
 public:
  PrometheusMetrics(const std::string& address, std::shared_ptr<BackendCollector> collector)
      : collector_(std::move(collector)), exposer_(address, 1) {
    latency_ = &prometheus::BuildHistogram()
                    .Name("klplan_query_seconds")
                    .Help("From a query's arrival to its answer, without the transport.")
                    .Register(*registry_)
                    .Add({}, prometheus::Histogram::BucketBoundaries{2e-6, 5e-6, 1e-5, 3e-5, 1e-4,
                                                                     3e-4, 1e-3, 1e-2, 0.1, 1});
    auto& lookups = RegisterCounterFamily("klplan_policy_cache_lookups_total",
                                          "Queries by whether their policy was in memory.");
    hits_ = &lookups.Add({{"result", "hit"}});
    misses_ = &lookups.Add({{"result", "miss"}});
    errors_ =
        &RegisterCounterFamily("klplan_query_refusals_total", "Queries that got an error.").Add({});
    auto& answers =
        RegisterCounterFamily("klplan_answers_total", "States that were answered, by status.");
    for (int status = v1::ANSWER_STATUS_FINE; status <= v1::AnswerStatus_MAX; ++status) {
      answers_[status] =
          &answers.Add({{"status", absl::AsciiStrToLower(v1::AnswerStatus_Name(status).substr(
                                       std::size("ANSWER_STATUS")))}});
    }
    exposer_.RegisterCollectable(registry_);
    exposer_.RegisterCollectable(collector_);
  }

  void RecordQuery(std::chrono::duration<double> latency, bool cached, bool failed) override {
    latency_->Observe(latency.count());
    (failed ? errors_ : cached ? hits_ : misses_)->Increment();
  }

  void RecordAnswerStatus(v1::AnswerStatus status) override {
    if (answers_[status] != nullptr) answers_[status]->Increment();
  }

  int port() const override { return exposer_.GetListeningPorts().front(); }

 private:
  prometheus::Family<prometheus::Counter>& RegisterCounterFamily(const char* name,
                                                                 const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*registry_);
  }

  std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  std::shared_ptr<BackendCollector> collector_;
  prometheus::Histogram* latency_;
  prometheus::Counter* hits_;
  prometheus::Counter* misses_;
  prometheus::Counter* errors_;
  std::array<prometheus::Counter*, v1::AnswerStatus_ARRAYSIZE> answers_{};
  prometheus::Exposer exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metrics>> Metrics::StartExporter(
    const std::string& address, Backend& backend, std::function<int()> get_open_stream_count) {
  absl::Status listen_error = MakeFailedPreconditionError(
      "Cannot serve metrics on {}. Is it HOST:PORT, and is the port free?", address);
  // prometheus-cpp would bind a bare port on all interfaces.
  if (!address.contains(':') || address.starts_with(':')) return listen_error;
  try {
    return std::make_unique<PrometheusMetrics>(
        address, std::make_shared<BackendCollector>(backend, std::move(get_open_stream_count)));
  } catch (const std::runtime_error&) {
    return listen_error;
  }
}

}  // namespace klplan
