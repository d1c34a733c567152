#include "client/replay/replay.h"

#include <map>

#include <fmt/format.h>

#include "client/cli/print.h"
#include "client/cli/robot.h"
#include "client/cli/terminal.h"
#include "core/finite/kind.h"

namespace klplan::cli {
namespace {

struct ReplayOptions {
  uint32_t baseline_version = 0;
  bool csv = false;
};

void PrintSteps(const Recording& recording, const std::vector<Replay>& replays) {
  const Spaces& spaces = recording.spaces;
  std::vector<std::string> headers = spaces.state.GetNames();
  for (int i = 0; i < spaces.action.size(); ++i) {
    if (recording.is_action_logged[i]) headers.push_back(spaces.action.axes[i].name);
  }
  for (const Replay& replay : replays) {
    std::vector<std::string> names = spaces.action.GetNames();
    names.insert(names.end(), {"cost_to_go", "status"});
    for (const std::string& name : names)
      headers.push_back(fmt::format("{}_v{}", name, replay.version));
  }
  fmt::print("time,{}\n", fmt::join(headers, ","));
  for (Index step = 0; step < recording.steps.size(); ++step) {
    std::string row = fmt::format("{:.6f}", recording.times[step]);
    const auto out = std::back_inserter(row);
    for (const double x : recording.steps.state(step)) fmt::format_to(out, ",{}", x);
    for (int i = 0; i < spaces.action.size(); ++i) {
      if (recording.is_action_logged[i])
        fmt::format_to(out, ",{}", recording.steps.action(step)[i]);
    }
    for (const Replay& replay : replays) {
      for (const double u : replay.actions.col(step)) fmt::format_to(out, ",{}", u);
      fmt::format_to(out, ",{},{}", replay.costs_to_go[step], Name(replay.statuses[step]));
    }
    fmt::print("{}\n", row);
  }
}

// Formats a replay's statistics as a table or as JSON.
class ReplaySummary {
 public:
  ReplaySummary(const Recording& recording, const std::vector<Replay>& replays)
      : recording_(recording) {
    const Matrix logged = GetLoggedActions(recording);
    for (int action = 0; action < logged.rows(); ++action) {
      std::vector<Source> sources;
      if (recording.is_action_logged[action]) sources.push_back({"log", logged.row(action)});
      for (const Replay& replay : replays) {
        sources.push_back({fmt::format("version {}", replay.version), replay.actions.row(action)});
      }
      for (size_t i = 0; i < sources.size(); ++i) {
        AddCommands(action, sources[i]);
        for (size_t j = 0; j < i; ++j) AddDifference(action, sources[i], sources[j]);
      }
    }
    for (const Replay& replay : replays) AddStatuses(replay);
  }

  std::string FormatText() const {
    return fmt::format("{} steps of {} s.\n{}{}", recording_.steps.size(), recording_.spaces.dt,
                       FormatColumns(rows_), notes_);
  }

  std::string FormatJson() const {
    return fmt::format(R"({{"steps":{},"commands":[{}],"differences":[{}],"statuses":[{}]}})"
                       "\n",
                       recording_.steps.size(), fmt::join(commands_, ","),
                       fmt::join(differences_, ","), fmt::join(statuses_, ","));
  }

 private:
  struct Source {
    std::string name;
    Vector commands;
  };

  const std::string& GetActionName(int action) const {
    return recording_.spaces.action.axes[action].name;
  }

  void AddCommands(int action, const Source& source) {
    const ActionSummary summary = SummarizeAction(recording_, action, source.commands);
    const auto format_number = [](double value) { return fmt::format("{:.4g}", value); };
    rows_.push_back({GetActionName(action), source.name, format_number(summary.min),
                     format_number(summary.max), format_number(summary.rms),
                     fmt::format("{:.1f}%", 100 * summary.saturation_fraction),
                     format_number(summary.max_action_change)});
    commands_.push_back(fmt::format(
        R"({{"action":"{}","source":"{}","min":{},"max":{},"rms":{},"limit_share":{},"largest_step":{}}})",
        GetActionName(action), source.name, summary.min, summary.max, summary.rms,
        summary.saturation_fraction, summary.max_action_change));
  }

  void AddDifference(int action, const Source& source, const Source& other) {
    const Vector difference = source.commands - other.commands;
    Index step = 0;
    const double max_difference = difference.cwiseAbs().maxCoeff(&step);
    const double rms = SummarizeAction(recording_, action, difference).rms;
    notes_ += fmt::format(
        "{}, {} against {}: differs by {:.4g} rms, and most by {:.4g}, at time {:.3f} ({}).\n",
        GetActionName(action), source.name, other.name, rms, max_difference, recording_.times[step],
        recording_.spaces.state.Describe(recording_.steps.state(step)));
    differences_.push_back(fmt::format(
        R"({{"action":"{}","source":"{}","against":"{}","rms":{},"largest":{},"time":{}}})",
        GetActionName(action), source.name, other.name, rms, max_difference,
        recording_.times[step]));
  }

  void AddStatuses(const Replay& replay) {
    std::map<robot::Status, int> counts;
    for (const robot::Status status : replay.statuses) ++counts[status];
    for (const auto& [status, count] : counts) {
      const double first_time =
          recording_.times[std::ranges::find(replay.statuses, status) - replay.statuses.begin()];
      notes_ += fmt::format(
          "Version {}: {} steps {}{}.\n", replay.version, count, Name(status),
          status == robot::Status::kFine ? "" : fmt::format(", first at time {:.3f}", first_time));
      statuses_.push_back(
          fmt::format(R"({{"policy_version":{},"status":"{}","steps":{},"first_time":{}}})",
                      replay.version, Name(status), count, first_time));
    }
  }

  const Recording& recording_;
  std::vector<std::vector<std::string>> rows_ = {
      {"ACTION", "FROM", "MIN", "MAX", "RMS", "AT LIMIT", "LARGEST STEP"}};
  std::string notes_;
  std::vector<std::string> commands_;
  std::vector<std::string> differences_;
  std::vector<std::string> statuses_;
};

absl::Status ReplayLog(const Arguments& arguments, const ReplayOptions& options, Client& client) {
  std::optional<ProgressLine> progress("reading the log");
  KLPLAN_TRY(const v1::ModelSpec model, FetchModelSpec(arguments, client));
  KLPLAN_CHECK(RequireContinuousModel(model, "klplan replay"));
  KLPLAN_TRY(const Recording recording, Recording::ReadLog(arguments.file, model));
  std::vector<uint32_t> versions = {arguments.version};
  if (options.baseline_version != 0) versions.push_back(options.baseline_version);
  std::vector<Replay> replays;
  for (const uint32_t version : versions) {
    progress->SetActivity("replaying");
    auto request = MakeRequest<v1::GetPolicyRequest>(arguments);
    request.set_policy_version(version);
    KLPLAN_TRY(const std::string file, client.ExportPolicy(request));
    KLPLAN_TRY(robot::LocalPolicy policy, robot::LocalPolicy::FromBytes(file));
    KLPLAN_CHECK(policy.description().Check(
        {recording.spaces.state.GetNames(), recording.spaces.action.GetNames(), model.dt()}));
    replays.emplace_back(recording, policy);
  }
  progress.reset();
  if (options.csv) {
    PrintSteps(recording, replays);
  } else {
    const ReplaySummary summary(recording, replays);
    fmt::print("{}", arguments.json ? summary.FormatJson() : summary.FormatText());
  }
  return absl::OkStatus();
}

}  // namespace

void AddReplaySubcommand(CommandLine& command_line) {
  auto& options = command_line.CreateOptions<ReplayOptions>();
  CLI::App& subcommand = command_line.AddVersionOption(command_line.AddModelSubcommand(
      "replay", BindOptions(options, ReplayLog),
      "Show what a policy would have commanded along a log", "run.csv --version 3 --against 2"));
  subcommand.add_option("LOG", command_line.arguments.file, "A CSV file, or - for standard input")
      ->required();
  subcommand.add_option("--against", options.baseline_version, "A second version, to compare with");
  subcommand.add_flag("--csv", options.csv, "Print every step, and no summary")->excludes("--json");
}

}  // namespace klplan::cli
