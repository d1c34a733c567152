#include "tests/support/fixtures.h"

#include "core/base/blas.h"

namespace klplan::testing {

BoundedVector MakeVector(std::initializer_list<double> numbers) { return AsVector(numbers); }

Plant MakePlant(const std::string& name, double sigma) {
  Plant plant = GetPlants().at(name);
  plant.sigma = sigma;
  return plant;
}

ModelFixture::ModelFixture(const std::string& model_yaml)
    : model(FromYaml<v1::ModelSpec>(model_yaml)),
      spaces(GetValueOrThrow(Spaces::Create(model))),
      transitions(spaces) {}

ModelFixture& ModelFixture::AddSamples(const Plant& plant, int count, int run_length) {
  const bool passive = !spaces.action.axes[0].drives.empty();
  SampleTransitions(
      plant, spaces, {count, passive, run_length},
      [&](const BoundedVector& state, const BoundedVector& action, const BoundedVector& successor) {
        transitions.Add(state, action, successor);
      });
  return *this;
}

absl::StatusOr<FittedModel> ModelFixture::TryFit() const {
  ThrowIfError(PrepareBlas());
  const auto source = [this](TransitionSink& sink) {
    for (Index row = 0; row < transitions.size(); ++row) {
      const bool continued = row + 1 < transitions.size() && transitions.continues(row + 1);
      sink.Add(transitions.state(row), transitions.action(row),
               continued ? BoundedVector(transitions.state(row + 1))
                         : BoundedVector(transitions.state(row) + transitions.increment(row)));
    }
    return absl::OkStatus();
  };
  return FitDynamicsModel(spaces, source, Progress());
}

absl::StatusOr<SolveResult> ModelFixture::TrySolve(const std::string& task_yaml) const {
  KLPLAN_TRY(SolveResult solve_result, SolveTask(model, FromYaml<v1::TaskSpec>(task_yaml),
                                                 FitModel(), kMaxMemoryBytes, Progress()));
  KLPLAN_CHECK(solve_result.validation_status);
  return solve_result;
}

SolveResult ModelFixture::Solve(const std::string& task_yaml) const {
  return GetValueOrThrow(TrySolve(task_yaml));
}

ClosedLoopResult::ClosedLoopResult(const Policy& policy, const Plant& plant, BoundedVector start,
                                   double seconds, uint64_t seed)
    : states{std::move(start)} {
  const Spaces& spaces = policy.problem->spaces;
  Controller controller(policy);
  std::mt19937_64 random(seed);
  for (double weight = 1; elapsed_seconds < seconds - spaces.dt / 2;
       weight *= policy.problem->task.discount) {
    const BoundedVector action = control_outputs
                                     .emplace_back(controller.ComputeAction(
                                         states.back(), static_cast<int>(control_outputs.size())))
                                     .action;
    cost +=
        weight * spaces.dt * controller.step_evaluator().EvaluateRunningCost(states.back(), action);
    states.push_back(plant.Step(states.back(), action, spaces.dt, random));
    spaces.state.Wrap(states.back());
    elapsed_seconds += spaces.dt;
    if (controller.step_evaluator().costs().EvaluateExitCost(states.back())) break;
  }
}

}  // namespace klplan::testing
