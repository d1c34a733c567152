#include "core/methods/suggest.h"

#include "core/solvers/problem_preparation.h"

namespace klplan {
namespace {

constexpr Index kMaxVisitSampleCount = 1500;
constexpr double kNeighbourhoodRadius = 0.12;  // Of each range.

struct ValueSensitivity {
  BoundedVector state;
  BoundedVector action;
  double size = 0;
  double relative_error = 0;
};

absl::Status AddSensitivities(const PreparedProblem& prepared, const FittedModel& fitted_model,
                              double max_memory_bytes, const Progress& progress,
                              std::vector<ValueSensitivity>& sensitivities) {
  KLPLAN_TRY(const Policy policy, SolveOnCoarseLattice(prepared, max_memory_bytes, progress));
  RolloutOptions options = MakeSelectionOptions(prepared);
  options.state_sample_count = 200;
  KLPLAN_TRY(const RolloutResults runs, SimulateRollouts(policy, options, progress));
  std::vector<std::pair<BoundedVector, int>> visits;  // With their steps.
  for (const RolloutResult& run : runs) {
    for (int i = 0; i < std::ssize(run.states); ++i)
      visits.emplace_back(run.states[i],
                          i * options.GetSampleInterval() * options.loop.action_repeat_steps);
  }
  const std::vector<Index> chosen = Subsample(std::ssize(visits), kMaxVisitSampleCount);
  Controller controller(policy);
  const Encoder& encoder = fitted_model.dynamics.encoder;
  Matrix inputs(encoder.size(), chosen.size());
  std::vector<BoundedVector> actions;
  for (Index i = 0; i < inputs.cols(); ++i) {
    const auto& [state, step] = visits[chosen[i]];
    encoder.Encode(state, actions.emplace_back(controller.ComputeAction(state, step).action),
                   inputs.col(i).data());
  }
  const Matrix errors = fitted_model.ComputeUncertainty(inputs.transpose());
  const StateSpace& space = prepared.problem->spaces.state;
  for (Index i = 0; i < inputs.cols(); ++i) {
    const auto& [state, step] = visits[chosen[i]];
    if (!space.Contains(state)) continue;
    double size = 0;
    for (int axis = 0; axis < state.size(); ++axis) {
      for (const double side : {-1.0, 1.0}) {
        BoundedVector perturbed = state + BoundedVector::Unit(state.size(), axis) * side *
                                              errors(i, axis) * fitted_model.scales[axis];
        space.WrapAndClamp(perturbed);
        size += std::abs(policy.value_function->Evaluate(perturbed, step) -
                         policy.value_function->Evaluate(state, step));
      }
    }
    sensitivities.push_back({state, actions[i],
                             size * std::pow(prepared.problem->task.discount, step),
                             errors.row(i).maxCoeff()});
  }
  return absl::OkStatus();
}

// Greedily selects the neighbourhood with the largest total sensitivity, and reports its most
// sensitive state.
v1::SuggestResponse SelectSuggestions(const Problem& problem,
                                      std::vector<ValueSensitivity> sensitivities, int count) {
  const StateSpace& space = problem.spaces.state;
  BoundedVector inverse_radii = BoundedVector::Zero(space.size());
  for (const Input& input : problem.dynamics.encoder.states)
    inverse_radii[input.index] = 1 / (kNeighbourhoodRadius * space.axes[input.index].width());
  std::vector<std::vector<size_t>> neighbours(sensitivities.size());
  double total = 0;
  for (size_t i = 0; i < sensitivities.size(); ++i) {
    total += sensitivities[i].size;
    for (size_t j = 0; j < sensitivities.size(); ++j) {
      if (space.ComputeDifference(sensitivities[i].state, sensitivities[j].state)
              .cwiseProduct(inverse_radii)
              .squaredNorm() <= 1)
        neighbours[i].push_back(j);
    }
  }
  const auto sum_sensitivities = [&](const std::vector<size_t>& members) {
    double sum = 0;
    for (const size_t i : members) sum += sensitivities[i].size;
    return sum;
  };
  v1::SuggestResponse response;
  while (total > 0 && response.suggestions_size() < count) {
    const std::vector<size_t>& best_neighbourhood =
        *std::ranges::max_element(neighbours, {}, sum_sensitivities);
    if (sum_sensitivities(best_neighbourhood) == 0) break;
    const ValueSensitivity& most_sensitive = sensitivities[std::ranges::max(
        best_neighbourhood, {}, [&](size_t i) { return sensitivities[i].size; })];
    v1::Suggestion& suggestion = *response.add_suggestions();
    suggestion.mutable_state()->Add(most_sensitive.state.begin(), most_sensitive.state.end());
    suggestion.mutable_action()->Add(most_sensitive.action.begin(), most_sensitive.action.end());
    suggestion.set_share(sum_sensitivities(best_neighbourhood) / total);
    suggestion.set_relative_error(most_sensitive.relative_error);
    for (const size_t i : best_neighbourhood) sensitivities[i].size = 0;
  }
  return response;
}

}  // namespace

absl::StatusOr<v1::SuggestResponse> SuggestExperiments(const v1::ModelSpec& model,
                                                       v1::TaskSpec task,
                                                       const FittedModel& fitted_model, int count,
                                                       double max_memory_bytes,
                                                       const Progress& progress) {
  if (!task.compose().empty() || task.method() == "inverse") {
    return MakeInvalidArgumentError(
        "A mix or an imitation has no `cost` to plan by. Give a task that has one.");
  }
  task.clear_method();
  task.clear_solver();
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
  KLPLAN_CHECK(CheckLatticeSize(spaces, task, max_memory_bytes));
  KLPLAN_TRY(const PreparedProblem defined, DefineProblem(model, task, fitted_model));
  KLPLAN_TRY(const PreparedProblem prepared, PrepareProblem(defined, fitted_model));
  std::vector<ValueSensitivity> sensitivities;
  KLPLAN_CHECK(AddSensitivities(prepared, fitted_model, max_memory_bytes, progress, sensitivities));
  if (prepared.problem->uncertainty.values.size() > 0) {
    prepared.problem->penalty_weights.uncertainty = 0;
    KLPLAN_CHECK(
        AddSensitivities(prepared, fitted_model, max_memory_bytes, progress, sensitivities));
  }
  return SelectSuggestions(*prepared.problem, std::move(sensitivities), count);
}

}  // namespace klplan
