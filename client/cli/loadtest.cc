#include "client/loadtest/loadtest.h"

#include <list>

#include <fmt/format.h>

#include "client/cli/command_line.h"
#include "client/cli/terminal.h"
#include "client/loadtest/background_load.h"
#include "core/base/file_limit.h"
#include "core/finite/kind.h"

namespace klplan::cli {
namespace {

struct LoadTestOptions {
  LoadOptions load;
  std::vector<std::string> additional_model_ids;
  bool solve = false;
  bool upload = false;
};

std::string FormatLoadReportJson(const LoadReport& report,
                                 const BackgroundLoadReport& background_report) {
  std::vector<std::string> bins;
  bins.reserve(report.histogram.size());
  for (const auto& [upper_bound_us, count] : report.histogram) {
    bins.push_back(fmt::format(R"({{"below_us":{},"count":{}}})", upper_bound_us, count));
  }
  return fmt::format(
      R"({{"queries":{},"qps":{:.1f},"p50_us":{:.1f},"p99_us":{:.1f},"p999_us":{:.1f},)"
      R"("max_us":{:.1f},"missed_deadlines":{},"unsent":{},"errors":{},"uploads":{},"solves":{},)"
      R"("histogram":[{}]}})"
      "\n",
      report.queries, report.qps, report.p50_us, report.p99_us, report.p999_us, report.max_us,
      report.missed_deadlines, report.unsent, report.errors, background_report.uploads,
      background_report.solves, fmt::join(bins, ","));
}

std::string FormatLoadReportText(const LoadReport& report) {
  constexpr int64_t kMaxBarWidth = 40;
  std::string text = fmt::format(
      "{} queries, {:.0f} a second.\n"
      "Latency in microseconds: p50 {:.0f}, p99 {:.0f}, p99.9 {:.0f}, max {:.0f}.\n",
      report.queries, report.qps, report.p50_us, report.p99_us, report.p999_us, report.max_us);
  for (const auto& [upper_bound_us, count] : report.histogram) {
    const int64_t max_count =
        std::ranges::max(report.histogram, {}, &LatencyHistogram::Bin::count).count;
    text += fmt::format("  < {:>8.0f} {:>10} {}\n", upper_bound_us, count,
                        std::string((count * kMaxBarWidth + max_count - 1) / max_count, '#'));
  }
  text += fmt::format("{} missed deadlines, {} errors.\n", report.missed_deadlines, report.errors);
  if (report.unsent > 0) {
    text += fmt::format("{} calls were never sent, because earlier ones held them up.\n",
                        report.unsent);
  }
  return text;
}

// Appends a model's policy to `targets`, and returns it.
absl::StatusOr<v1::PolicyInfo> AddTarget(const Arguments& arguments, Client& client,
                                         std::vector<LoadTarget>& targets) {
  KLPLAN_TRY(v1::PolicyInfo policy,
             client.Call(&Policies::GetPolicy, MakeRequest<v1::GetPolicyRequest>(arguments)));
  LoadTarget& target =
      targets.emplace_back(LoadTarget{MakeRequest<v1::QueryRequest>(arguments), policy.model()});
  if (policy.spec().has_finite_horizon()) target.request_template.set_time(0);
  if (IsFinite(policy.model())) {
    KLPLAN_TRY(target.state_names, SampleStateNames(arguments, client));
  }
  return policy;
}

absl::Status RunLoadTestCommand(const Arguments& arguments, const LoadTestOptions& options,
                                Client& client) {
  std::vector<LoadTarget> targets;
  KLPLAN_TRY(const v1::PolicyInfo policy, AddTarget(arguments, client, targets));
  for (const std::string& model_id : options.additional_model_ids) {
    Arguments model_arguments = arguments;
    model_arguments.model_id = model_id;
    KLPLAN_CHECK(AddTarget(model_arguments, client, targets).status());
  }
  LoadOptions load = options.load;
  load.clients = std::max(load.clients, static_cast<int>(targets.size()));
  RaiseFileLimit();
  const InterruptHandler interrupt;
  load.stop = interrupt.GetStopToken();
  std::list<BackgroundLoad> background_loads;
  if (options.solve || options.upload) {
    KLPLAN_CHECK(RequireContinuousModel(policy.model(), "A load test with --solve or --upload"));
    KLPLAN_TRY(const v1::ModelSpec model, FetchModelSpec(arguments, client));
    KLPLAN_TRY(const auto sample,
               client.Call(&v1::ReportService::Stub::SampleTransitions,
                           MakeRequest<v1::SampleTransitionsRequest>(arguments)));
    if (options.solve)
      background_loads.emplace_back(client.GetEndpoint(), model, sample.table(), policy.spec());
    if (options.upload)
      background_loads.emplace_back(client.GetEndpoint(), model, sample.table(), std::nullopt);
  }
  const LoadReport report = RunWithProgress(fmt::format("querying for {} s", load.seconds), [&] {
    return RunLoadTest(client.GetEndpoint(), targets, load);
  });
  BackgroundLoadReport background_report;
  for (BackgroundLoad& background_load : background_loads) {
    const BackgroundLoadReport partial_report = background_load.Stop();
    background_report.uploads += partial_report.uploads;
    background_report.solves += partial_report.solves;
    background_report.error.Update(partial_report.error);
  }
  fmt::print("{}", arguments.json ? FormatLoadReportJson(report, background_report)
                                  : FormatLoadReportText(report));
  if (!arguments.json && !background_loads.empty()) {
    fmt::print("Alongside, {} uploads and {} solves were finished.\n", background_report.uploads,
               background_report.solves);
  }
  KLPLAN_CHECK(
      AnnotateStatus(fmt::format("{} calls failed. The first", report.errors), report.first_error));
  return AnnotateStatus("The work alongside failed", background_report.error);
}

}  // namespace

void AddLoadTestSubcommand(CommandLine& command_line) {
  auto& command_options = command_line.CreateOptions<LoadTestOptions>();
  LoadOptions& options = command_options.load;
  CLI::App& load = command_line.AddVersionOption(
      command_line.AddModelSubcommand("loadtest", BindOptions(command_options, RunLoadTestCommand),
                                      "Time queries", "--clients 8 --rate 100"));
  load.add_option("MORE", command_options.additional_model_ids,
                  "Other models, which share the robots");
  load.add_flag("--solve", command_options.solve,
                "Keep the server solving a scratch copy of the model");
  load.add_flag("--upload", command_options.upload,
                "Keep the server storing uploads, to a scratch model");
  load.add_option("--deadline-ms", options.deadline_ms,
                  "For each call. Default: the time between calls, or the model's dt")
      ->check(CLI::Range(1e-3, 1e6));
  load.option_defaults()->always_capture_default();
  load.add_option("--clients", options.clients, "Simulated robots")->check(CLI::Range(1, 2000));
  load.add_option("--seconds", options.seconds, "How long")->check(CLI::Range(1e-3, 3600.0));
  load.add_option("--rate", options.rate, "Calls a second from each; 0 for back to back")
      ->check(CLI::Range(0.0, 1e6));
  load.add_option("--batch-size", options.batch_size, "States in a batch")
      ->check(CLI::Range(1, 10'000));
  const std::map<std::string, LoadMode> modes = {
      {"stream", LoadMode::kStream}, {"unary", LoadMode::kUnary}, {"batch", LoadMode::kBatch}};
  load.add_option_function<std::string>(
          "--mode", [&options, modes](const std::string& name) { options.mode = modes.at(name); },
          "The call. Default: stream")
      ->check(CLI::IsMember(modes));
}

}  // namespace klplan::cli
