// The subcommands that simulate a plant.
#include <deque>
#include <thread>

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include "client/cli/command_line.h"
#include "client/cli/print.h"
#include "client/files/text.h"
#include "client/files/yaml.h"
#include "core/expression/expression.h"
#include "core/finite/kind.h"
#include "core/systems/library.h"

namespace klplan::cli {
namespace {

struct PlantOptions {
  std::string plant;
  double noise = 0;
  int count = 1000;
  int run_length = 1;
  uint64_t seed = 1;
  double seconds = 10;
  bool csv = false;
  double dither = 0;
  std::vector<std::string> initial_state;
  std::vector<std::string> goals;
};

constexpr int kChartRowCount = 48;
constexpr int kGaugeWidth = 25;

absl::StatusOr<Plant> FindPlant(const PlantOptions& options, const Spaces& spaces) {
  const auto entry = GetPlants().find(options.plant);
  if (entry == GetPlants().end()) {
    std::vector<std::string> names;
    for (const auto& [name, plant] : GetPlants()) names.push_back(name);
    return MakeInvalidArgumentError("There is no plant {}. The plants are {}.",
                                    QuoteText(options.plant), fmt::join(names, ", "));
  }
  Plant plant = entry->second;
  if (plant.states != spaces.state.size() || plant.actions != spaces.action.size()) {
    return MakeInvalidArgumentError(
        "The {} has {} states and {} actions, but the model has {} and {}.", options.plant,
        plant.states, plant.actions, spaces.state.size(), spaces.action.size());
  }
  plant.sigma = options.noise;
  return plant;
}

std::string FormatCells(const BoundedVector& numbers) {
  return fmt::format("{}", fmt::join(numbers.begin(), numbers.end(), ","));
}

// The width is odd, so that a gauge has a centre column.
int ComputeGaugeWidth(const Spaces& spaces) {
  return 2 * kGaugeWidth / std::max(2, spaces.state.size()) | 1;
}

// A row of a strip chart: each state, marked on its range, and then the action.
std::string FormatChartRow(const Spaces& spaces, double time, const BoundedVector& state,
                           const BoundedVector& action) {
  const int width = ComputeGaugeWidth(spaces);
  std::string row = fmt::format("{:6.2f}", time);
  for (int i = 0; i < spaces.state.size(); ++i) {
    const StateAxis& axis = spaces.state.axes[i];
    std::string gauge(width, ' ');
    gauge[width / 2] = ':';
    gauge[std::lround(std::clamp((state[i] - axis.min) / axis.width(), 0.0, 1.0) * (width - 1))] =
        'O';
    row += fmt::format(" {:6.2f} |{}|", state[i], gauge);
  }
  return row + fmt::format(" {:6.2f}", fmt::join(action.begin(), action.end(), " "));
}

std::string FormatChartHeader(const Spaces& spaces) {
  const int width = ComputeGaugeWidth(spaces);
  std::string header = "  time";
  for (const StateAxis& axis : spaces.state.axes) {
    header += fmt::format(" {:>6.6} {:<{}.3g}{:>6.3g}", axis.name, axis.min, width - 4, axis.max);
  }
  return header + fmt::format(" {:>6.6}", fmt::join(spaces.action.GetNames(), " "));
}

// A plant with the model's input delay.
class SimulatedRobot {
 public:
  SimulatedRobot(Plant plant, const Spaces& spaces, uint64_t seed)
      : plant_(std::move(plant)),
        spaces_(spaces),
        random_(seed),
        commands_(spaces.CountPendingActions(), BoundedVector::Zero(spaces.action.size())) {}

  void FillQueryRequest(const BoundedVector& state, v1::QueryRequest& request) const {
    request.mutable_state()->Assign(state.begin(), state.end());
    request.clear_recent_actions();
    for (const BoundedVector& command : commands_) {
      request.mutable_recent_actions()->Add(command.begin(), command.end());
    }
  }

  // Adds Gaussian exploration noise to `action`, and projects it onto the action set.
  BoundedVector AddDither(BoundedVector action, double deviation) {
    if (deviation == 0) return action;
    std::normal_distribution<double> noise(0, deviation);
    for (double& value : action) value += noise(random_);
    return spaces_.action.Project(action);
  }

  void Step(const BoundedVector& command, BoundedVector& state) {
    commands_.push_back(command);
    const double first_interval = spaces_.delay - (spaces_.CountPendingActions() - 1) * spaces_.dt;
    state = plant_.Step(state, commands_.front(), first_interval, random_);
    commands_.pop_front();
    if (first_interval < 0.999 * spaces_.dt) {
      state = plant_.Step(state, commands_.front(), spaces_.dt - first_interval, random_);
    }
    spaces_.state.Wrap(state);
  }

 private:
  Plant plant_;
  const Spaces& spaces_;
  std::mt19937_64 random_;
  std::deque<BoundedVector> commands_;
};

absl::StatusOr<BoundedVector> ParseInitialState(const std::vector<std::string>& tokens,
                                                const StateSpace& space) {
  if (tokens.empty()) return BoundedVector::Zero(space.size());
  google::protobuf::RepeatedField<double> numbers;
  KLPLAN_CHECK(ParseNumberList(absl::StrJoin(tokens, " "), 0, numbers, numbers));
  return space.Read(numbers);
}

// A time-varying goal for the invariant states. Queries use the state relative to it.
class MovingGoal {
 public:
  // Each text is NAME=EXPRESSION, of the time t.
  absl::Status ParseGoals(const std::vector<std::string>& texts, const StateSpace& space) {
    for (const std::string& text : texts) {
      const std::pair<std::string, std::string> name_and_expression =
          absl::StrSplit(text, absl::MaxSplits('=', 1));
      const auto axis = std::ranges::find(
          space.axes, std::string(absl::StripAsciiWhitespace(name_and_expression.first)),
          &StateAxis::name);
      if (axis == space.axes.end() || !axis->invariant) {
        return MakeInvalidArgumentError(
            "--goal {} must be NAME=EXPRESSION, for a state that is `invariant`.", QuoteText(text));
      }
      KLPLAN_TRY(Expression trajectory, Expression::Parse(name_and_expression.second, {"t"}));
      trajectories_.emplace_back(axis - space.axes.begin(), std::move(trajectory));
    }
    return absl::OkStatus();
  }

  BoundedVector SubtractGoal(double time, BoundedVector state) {
    for (auto& [axis, trajectory] : trajectories_) state[axis] -= trajectory.Evaluate({time});
    return state;
  }

 private:
  std::vector<std::pair<Index, Expression>> trajectories_;
};

absl::Status RunSample(const Arguments& arguments, const PlantOptions& options,
                       Client& /*client*/) {
  v1::ModelSpec model;
  KLPLAN_CHECK(ReadYaml(arguments.file, model));
  KLPLAN_CHECK(RequireContinuousModel(model, "klplan sample"));
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
  KLPLAN_TRY(const Plant plant, FindPlant(options, spaces));
  const auto has_known_input_gain = [](const ActionAxis& axis) { return !axis.drives.empty(); };
  const auto is_bounded = [](const auto& axis) { return std::isfinite(axis.max - axis.min); };
  const bool passive = std::ranges::all_of(spaces.action.axes, has_known_input_gain);
  if (!std::ranges::all_of(spaces.state.axes, is_bounded) ||
      !(passive || std::ranges::all_of(spaces.action.axes, is_bounded))) {
    return MakeInvalidArgumentError("{} must give the min and max to sample between.",
                                    arguments.file);
  }
  SamplingOptions sampling{options.count, passive, options.run_length, options.seed};
  if (!options.initial_state.empty()) {
    KLPLAN_TRY(sampling.start, ParseInitialState(options.initial_state, spaces.state));
  }
  const std::vector<std::string> names = spaces.state.GetNames();
  const std::string actions = fmt::format("{},", fmt::join(spaces.action.GetNames(), ","));
  fmt::print("{},{}next_{}\n", fmt::join(names, ","), passive ? "" : actions,
             fmt::join(names, ",next_"));
  SampleTransitions(
      plant, spaces, sampling,
      [&](const BoundedVector& state, const BoundedVector& action, const BoundedVector& successor) {
        fmt::print("{},{}{}\n", FormatCells(state), passive ? "" : FormatCells(action) + ",",
                   FormatCells(successor));
      });
  return absl::OkStatus();
}

absl::Status RunSimulate(const Arguments& arguments, const PlantOptions& options, Client& client) {
  KLPLAN_TRY(const v1::PolicyInfo policy,
             client.Call(&Policies::GetPolicy, MakeRequest<v1::GetPolicyRequest>(arguments)));
  KLPLAN_CHECK(RequireContinuousModel(policy.model(), "klplan simulate"));
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(policy.model()));
  KLPLAN_TRY(Plant plant, FindPlant(options, spaces));
  KLPLAN_TRY(BoundedVector state, ParseInitialState(arguments.numbers, spaces.state));
  SimulatedRobot robot(std::move(plant), spaces, options.seed);
  MovingGoal goal;
  KLPLAN_CHECK(goal.ParseGoals(options.goals, spaces.state));
  QueryStream stream(client);
  auto request = MakeRequest<v1::QueryRequest>(arguments);

  const bool show_chart = !options.csv && !arguments.json;
  if (show_chart) fmt::print("{}\n", FormatChartHeader(spaces));
  if (options.csv) {
    fmt::print("time,{},{}\n", fmt::join(spaces.state.GetNames(), ","),
               fmt::join(spaces.action.GetNames(), ","));
  }
  const int64_t step_count = std::llround(options.seconds / spaces.dt);
  const int64_t steps_per_row = std::max<int64_t>(1, step_count / kChartRowCount);
  for (int64_t step = 0;; ++step) {
    const double time = static_cast<double>(step) * spaces.dt;
    request.set_time(time);
    const BoundedVector relative_state = goal.SubtractGoal(time, state);
    robot.FillQueryRequest(relative_state, request);
    KLPLAN_TRY(const v1::Answer answer, stream.Query(request));
    const BoundedVector action = robot.AddDither(AsVector(answer.action()), options.dither);
    const bool is_last_step = step == step_count || answer.status() >= v1::ANSWER_STATUS_TERMINAL;
    if (options.csv) fmt::print("{:.9g},{},{}\n", time, FormatCells(state), FormatCells(action));
    if (show_chart && (is_last_step || step % steps_per_row == 0)) {
      fmt::print("{}\n", FormatChartRow(spaces, time, relative_state, action));
      if (isatty(STDOUT_FILENO) != 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    if (is_last_step) {
      if (show_chart) {
        fmt::print("After {:.4g} s{}: {} ({}).\n", time,
                   options.goals.empty() ? "" : ", from the goal",
                   spaces.state.Describe(relative_state), GetStatusName(answer.status()));
      }
      if (arguments.json) {
        fmt::print("{{\"seconds\":{},\"state\":[{}],\"status\":\"{}\"}}\n", time,
                   FormatCells(state), GetStatusName(answer.status()));
      }
      return absl::OkStatus();
    }
    robot.Step(action, state);
  }
}

CLI::App& AddPlantOptions(PlantOptions& options, CLI::App& subcommand) {
  subcommand.option_defaults()->always_capture_default();
  subcommand.add_option("PLANT", options.plant, "A built-in plant, such as pendulum")->required();
  subcommand.add_option("--noise", options.noise, "White noise on the action, per sqrt(second)")
      ->check(CLI::Range(0.0, 1e6));
  subcommand.add_option("--seed", options.seed, "Of the random numbers");
  return subcommand;
}

}  // namespace

void AddPlantSubcommands(CommandLine& command_line) {
  auto& options = command_line.CreateOptions<PlantOptions>();
  CLI::App& sample = AddPlantOptions(
      options, command_line.AddLocalSubcommand("sample", BindOptions(options, RunSample),
                                               "Print a simulated plant's transitions",
                                               "pendulum model.yaml > data.csv"));
  sample.add_option("FILE", command_line.arguments.file, "The model, for its names, ranges and dt")
      ->required();
  sample.add_option("--count", options.count, "Transitions")->check(CLI::Range(1, 100'000'000));
  sample.add_option("--run-length", options.run_length, "Steps from each random start")
      ->check(CLI::Range(1, 100'000'000));
  sample
      .add_option("--from", options.initial_state,
                  "The state that each run starts in, such as 0,0. Default: a random one")
      ->allow_extra_args(false)
      ->default_str("");
  CLI::App& simulate =
      AddPlantOptions(options, command_line.AddVersionOption(command_line.AddModelSubcommand(
                                   "simulate", BindOptions(options, RunSimulate),
                                   "Drive a simulated plant by queries", "pendulum 0.1 0")));
  simulate.add_option("NUMBER", command_line.arguments.numbers, "The first state. Default: zeros")
      ->default_str("");
  simulate.add_option("--seconds", options.seconds, "Of simulated time")
      ->check(CLI::Range(0.0, 1e6));
  simulate
      .add_option("--dither", options.dither,
                  "The deviation of noise added to each command, to explore")
      ->check(CLI::Range(0.0, 1e6));
  simulate
      .add_option("--goal", options.goals,
                  "A moving goal for an invariant state, such as 'x=sin(t)'")
      ->allow_extra_args(false)
      ->default_str("");
  simulate.add_flag("--csv", options.csv, "Print a log that can be uploaded");
}

}  // namespace klplan::cli
