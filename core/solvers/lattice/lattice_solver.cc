#include "core/solvers/lattice/lattice_solver.h"

#include <array>

#include <absl/time/clock.h>
#include <fmt/format.h>

#include "core/solvers/action_discretization.h"
#include "core/solvers/lattice/lattice_solution.h"
#include "core/solvers/lattice/local_policies.h"
#include "core/solvers/lattice/planning_domain.h"
#include "core/solvers/lattice/transition_table.h"
#include "core/solvers/problem_preparation.h"
#include "core/solvers/regulator_design.h"

namespace klplan {
namespace {

// Refining stops once the rollouts' cost changes by less than these fractions, and the cost-to-go
// by less than twice them. The first lattices are cheap, and can agree by missing the same detail.
// Each later one costs four times the last, so the tolerance rises.
constexpr std::array kRefinementTolerances = {0.0, 0.001, 0.012, 0.04};
constexpr double kWarmStartTolerance = 0.05;
// A finer lattice is more accurate away from the rollouts too, so only a clear loss rejects it.
constexpr Preference kPreferFinerLattice{.min_reduction = -0.05, .standard_error_count = -2};
// A deeper search relies less on the lattice, so it is rejected only if it is shown to be useless.
constexpr Preference kPreferDeeperSearch{.min_reduction = 0.003, .standard_error_count = -2};
// Of the rollouts: more than this at a bound of the action search means that it is too narrow.
constexpr double kMaxSaturatedFraction = 0.05;
constexpr double kActionRadiusGrowth = 3;
constexpr double kMaxActionRadiusFactor = 27;
// Each outer lattice still has several cells across the domain inside it.
constexpr double kOuterDomainGrowth = 6;
constexpr int kMaxOuterPolicyCount = 12;
constexpr int kNewtonIterationCount = 3;

int CountStages(const Problem& problem, int hold_steps) {
  return LatticeValueFunction::Timing{hold_steps, problem.task.horizon}.CountStages();
}

bool IsSaturated(const RolloutResults& results) {
  return ComputeMean(results, &RolloutResult::reached_search_radius) > kMaxSaturatedFraction;
}

class LatticeSolver {
 public:
  LatticeSolver(const PreparedProblem& prepared, const FittedModel& fitted_model,
                LatticeRefinementSchedule schedule, const ResourceLimits& limits,
                const Progress& progress, LookAhead look_ahead = {})
      : prepared_(prepared),
        problem_(*prepared.problem),
        fitted_model_(fitted_model),
        schedule_(std::move(schedule)),
        limits_(limits),
        progress_(progress),
        selector_(prepared, progress, look_ahead) {}

  absl::Status SolveInitialLattice() {
    KLPLAN_TRY(LatticeSolution solution, SolveLattice(schedule_.GetInitialResolution()));
    return Offer(std::move(solution), kRequireCandidate);
  }

  // Returns whether the cost-to-go has converged near the previous one.
  absl::StatusOr<bool> SolvePreviousLattice(const LatticeValueFunction& previous) {
    const std::vector<int>& cell_counts = previous.lattice().cells();
    if (!schedule_.CheckMemoryLimit(cell_counts, 1).ok()) return false;
    progress_.Report("planning from the served version");
    KLPLAN_TRY(LatticeSolution solution,
               LatticeSolution::Solve(prepared_, cell_counts, GetHoldSteps(cell_counts), &previous,
                                      progress_));
    KLPLAN_CHECK(Offer(std::move(solution), kRequireCandidate));
    is_refinement_converged_ =
        latest_.IsUsable(problem_.task) && MeasurePredictionChange(previous) <= kWarmStartTolerance;
    return is_refinement_converged_;
  }

  const RolloutResults& results() const { return selector_.results(); }

  absl::StatusOr<SolveResult> Finish() {
    KLPLAN_CHECK(Refine());
    KLPLAN_CHECK(OfferRegulator(selector_, progress_));
    if (incumbent_.IsUsable(problem_.task)) {
      const auto offer_local_policies = [&] {
        return OfferLocalPolicies(prepared_, fitted_model_, schedule_, limits_.deadline, selector_,
                                  progress_);
      };
      KLPLAN_CHECK(offer_local_policies());
      const int hold_steps = selector_.policy().look_ahead.hold_steps;
      KLPLAN_CHECK(OfferLookAheads());
      // Another hold approaches the goal along other paths, which may stall elsewhere.
      if (selector_.policy().look_ahead.hold_steps != hold_steps)
        KLPLAN_CHECK(offer_local_policies());
    }
    KLPLAN_TRY(std::vector<Policy> outer_policies, SolveOuterPolicies());
    KLPLAN_TRY(SolveResult result, selector_.ValidateIncumbent(std::move(outer_policies)));
    for (const int count : incumbent_.value_function->lattice().cells())
      result.report.add_cells(count);
    result.report.set_hold_steps(incumbent_.hold_steps);
    return result;
  }

 private:
  int GetHoldSteps(const std::vector<int>& cell_counts) const {
    const uint32_t given = problem_.task.spec.solver().hold_steps();
    return given > 0 ? static_cast<int>(given) : ChooseHoldSteps(prepared_, cell_counts);
  }

  absl::StatusOr<LatticeSolution> SolveLattice(const std::vector<int>& cell_counts) const {
    const int hold_steps = GetHoldSteps(cell_counts);
    KLPLAN_CHECK(schedule_.CheckMemoryLimit(cell_counts, CountStages(problem_, hold_steps)));
    progress_.Report(fmt::format("planning on {} cells", fmt::join(cell_counts, " x ")));
    return LatticeSolution::Solve(
        prepared_, cell_counts, hold_steps,
        latest_.IsUsable(problem_.task) ? latest_.value_function.get() : nullptr, progress_);
  }

  absl::Status Offer(LatticeSolution solution, Preference preference) {
    latest_ = std::move(solution);
    KLPLAN_TRY(
        const bool is_accepted,
        selector_.OfferSolution(
            fmt::format("{} cells", fmt::join(latest_.value_function->lattice().cells(), " x ")),
            latest_.summary, preference));
    if (is_accepted) incumbent_ = latest_;
    return absl::OkStatus();
  }

  // How much the cost-to-go moved at the initial states, as a fraction of its size.
  double MeasurePredictionChange(const LatticeValueFunction& previous) const {
    const RolloutOptions& options = selector_.options();
    const auto count = static_cast<double>(options.initial_states.size());
    double change = 0;
    double predicted = 0;
    for (const BoundedVector& state : options.initial_states) {
      change +=
          std::abs(latest_.value_function->Evaluate(state) - previous.Evaluate(state)) / count;
      predicted += latest_.value_function->Evaluate(state) / count;
    }
    const double size =
        std::max(std::abs(ComputeMean(selector_.candidate_results(), &RolloutResult::excess_cost)),
                 std::abs(predicted - options.min_terminal_cost));
    return change == 0 ? 0 : change / size;
  }

  // Until local policies are added, chance then decides which rollouts reach the goal.
  bool HasUnresolvedGoal() const {
    return problem_.task.spec.has_first_exit() &&
           std::ranges::any_of(
               ComputeTerminalTolerances(problem_, incumbent_.value_function->lattice()),
               [](const BoundedVector& tolerance) { return tolerance.size() > 0; });
  }

  absl::Status Refine() {
    for (size_t i = 0; !is_refinement_converged_ && absl::Now() < limits_.deadline; ++i) {
      const RolloutResults coarser_results = selector_.candidate_results();
      const std::shared_ptr<const LatticeValueFunction> coarser = latest_.value_function;
      const auto cell_counts = schedule_.GetNextResolution(prepared_, *coarser, coarser_results);
      if (!cell_counts || !schedule_.IsWithinWorkLimit(
                              *cell_counts, CountStages(problem_, GetHoldSteps(*cell_counts)))) {
        break;
      }
      KLPLAN_TRY(LatticeSolution finer, SolveLattice(*cell_counts));
      // A finer lattice mixes more slowly still, so the last one that converged stands.
      if (!finer.summary.iteration.converged) break;
      const bool is_required =
          schedule_.IsFixed() || !incumbent_.IsUsable(problem_.task) || HasUnresolvedGoal();
      KLPLAN_CHECK(Offer(std::move(finer), is_required ? kRequireCandidate : kPreferFinerLattice));
      const double tolerance = kRefinementTolerances[std::min(i, kRefinementTolerances.size() - 1)];
      is_refinement_converged_ =
          !schedule_.IsFixed() && latest_.IsUsable(problem_.task) &&
          std::abs(ComparePairedRollouts(selector_.candidate_results(), coarser_results).mean) <
              tolerance &&
          MeasurePredictionChange(*coarser) <= 2 * tolerance;
    }
    return absl::OkStatus();
  }

  // The grid search is exact enough for one action with a linear effect.
  bool MayNeedNewtonRefinement() const {
    const ActionSpace& space = problem_.spaces.action;
    if (problem_.actions.continuous_count() != 1) return problem_.actions.continuous_count() > 1;
    const auto axis = std::ranges::find_if(space.axes, &ActionAxis::continuous);
    return MeasureInterpolationErrors(problem_, static_cast<int>(axis - space.axes.begin()))
               .increment > kInterpolationTolerance / 5;
  }

  absl::Status OfferLookAhead(LookAhead look_ahead, Preference preference = kPreferIncumbent) {
    Policy policy = selector_.policy();
    policy.look_ahead = look_ahead;
    return selector_.OfferPolicy(policy, preference).status();
  }

  // Where the limits left the lattice coarse, each query makes up for it by searching deeper.
  absl::Status OfferLookAheads() {
    progress_.Report("choosing the look-ahead");
    const bool is_coarse = !is_refinement_converged_ && !schedule_.IsFixed();
    const bool stalls = problem_.task.spec.has_first_exit() &&
                        ComputeMean(selector_.results(), &RolloutResult::HasExited) < 1;
    if (const int depth = LookAhead::GetMaxDepth(problem_.actions); is_coarse && depth > 1)
      KLPLAN_CHECK(OfferLookAhead({1, depth}, kPreferDeeperSearch));
    if ((is_coarse || stalls) && incumbent_.hold_steps > 1)
      KLPLAN_CHECK(OfferLookAhead({incumbent_.hold_steps, 1}));
    LookAhead refined = selector_.policy().look_ahead;
    if (refined.newton_iteration_count > 0 || !MayNeedNewtonRefinement()) return absl::OkStatus();
    refined.newton_iteration_count = kNewtonIterationCount;
    return OfferLookAhead(refined);
  }

  absl::StatusOr<std::vector<Policy>> SolveOuterPolicies() const {
    const StateSpace& ranges = problem_.spaces.state;
    std::vector<Policy> policies;
    StateSpace domain = problem_.domain;
    for (int i = 1; !HaveSameBounds(domain, ranges); ++i) {
      progress_.Report("planning beyond the data");
      domain = i < kMaxOuterPolicyCount ? WidenDomain(domain, ranges, kOuterDomainGrowth) : ranges;
      KLPLAN_TRY(const PreparedProblem outer,
                 PrepareProblem(prepared_, fitted_model_, {.domain = domain}));
      KLPLAN_TRY(policies.emplace_back(),
                 SolveOnCoarseLattice(outer, limits_.max_memory_bytes, progress_));
    }
    return policies;
  }

  const PreparedProblem& prepared_;
  const Problem& problem_;
  const FittedModel& fitted_model_;
  const LatticeRefinementSchedule schedule_;
  const ResourceLimits limits_;
  const Progress& progress_;
  PolicySelector selector_;
  LatticeSolution latest_;
  LatticeSolution incumbent_;
  bool is_refinement_converged_ = false;
};

// Widens `search` wherever it constrained the rollouts, and returns whether it did.
absl::StatusOr<bool> WidenSearch(const Problem& problem, const FittedModel& fitted_model,
                                 const RolloutResults& results, SearchOptions& search) {
  search.domain = WidenWhereConstrained(problem, results);
  bool is_wider = !HaveSameBounds(*search.domain, problem.domain);
  if (IsSaturated(results) && search.action_radius_factor < kMaxActionRadiusFactor) {
    search.action_radius_factor *= kActionRadiusGrowth;
    KLPLAN_TRY(
        const ActionRanges ranges,
        ChooseActionRanges(problem, fitted_model, search.action_radius_factor, std::nullopt));
    const ActionGrid grid = MakeUniformActionGrid(problem.spaces.action, ranges.searched);
    is_wider |= grid.min_action() != problem.actions.min_action() ||
                grid.max_action() != problem.actions.max_action();
  }
  return is_wider;
}

}  // namespace

absl::Status CheckLatticeSize(const Spaces& spaces, const v1::TaskSpec& task,
                              double max_memory_bytes) {
  return LatticeRefinementSchedule::Create(spaces, task.solver(),
                                           CountMinGridActions(spaces.action), max_memory_bytes)
      .status();
}

absl::StatusOr<SolveResult> SolveOnLattice(const PreparedProblem& defined,
                                           const FittedModel& fitted_model,
                                           const ResourceLimits& limits, const Progress& progress) {
  const StateSpace region = FindOperatingRegion(*defined.problem, fitted_model);
  SearchOptions search{.domain = IncludeGoals(*defined.problem, fitted_model, region)};
  // Ends, since the domain is bounded by the ranges and the action radius by its own limit.
  while (true) {
    KLPLAN_TRY(PreparedProblem prepared, PrepareProblem(defined, fitted_model, search));
    prepared.initial_region = region;
    KLPLAN_TRY(auto schedule,
               LatticeRefinementSchedule::Create(*prepared.problem, limits.max_memory_bytes));
    LatticeSolver solver(prepared, fitted_model, std::move(schedule), limits, progress);
    KLPLAN_CHECK(solver.SolveInitialLattice());
    KLPLAN_TRY(const bool is_wider,
               WidenSearch(*prepared.problem, fitted_model, solver.results(), search));
    if (!is_wider) return solver.Finish();
  }
}

absl::StatusOr<std::optional<SolveResult>> SolveOnLatticeWithWarmStart(
    const PreparedProblem& defined, const FittedModel& fitted_model, const Policy& previous,
    const ResourceLimits& limits, const Progress& progress) {
  // Ranges that come from the data may have moved, and the domain follows them unless it was cut.
  SearchOptions search{.domain = defined.problem->domain,
                       .action_grid = &previous.problem->actions};
  for (int i = 0; i < search.domain->size(); ++i) {
    const StateAxis& axis = previous.problem->domain.axes[i];
    if (axis.width() < previous.problem->spaces.state.axes[i].width())
      search.domain->axes[i] = axis;
  }
  KLPLAN_TRY(PreparedProblem prepared, PrepareProblem(defined, fitted_model, search));
  prepared.initial_region = FindOperatingRegion(*defined.problem, fitted_model);
  KLPLAN_TRY(auto schedule,
             LatticeRefinementSchedule::Create(*prepared.problem, limits.max_memory_bytes));
  LatticeSolver solver(prepared, fitted_model, std::move(schedule), limits, progress,
                       previous.look_ahead);
  KLPLAN_TRY(const bool is_converged,
             solver.SolvePreviousLattice(
                 dynamic_cast<const LatticeValueFunction&>(*previous.value_function)));
  if (!is_converged || IsSaturated(solver.results()) ||
      !HaveSameBounds(WidenWhereConstrained(*prepared.problem, solver.results()), *search.domain)) {
    return std::nullopt;
  }
  return solver.Finish();
}

absl::StatusOr<Policy> SolveOnCoarseLattice(const PreparedProblem& prepared,
                                            double max_memory_bytes, const Progress& progress) {
  const Problem& problem = *prepared.problem;
  KLPLAN_TRY(const auto schedule, LatticeRefinementSchedule::Create(problem, max_memory_bytes));
  std::vector<int> cell_counts = schedule.GetInitialResolution();
  const size_t dimensions = cell_counts.size();
  for (int& count : cell_counts)
    count = dimensions <= 2 ? 2 * count : dimensions <= 4 ? 4 * count / 3 : count;
  const int hold_steps = ChooseHoldSteps(prepared, cell_counts);
  const int stage_count = CountStages(problem, hold_steps);
  if (!schedule.CheckMemoryLimit(cell_counts, stage_count).ok())
    cell_counts = schedule.GetInitialResolution();
  KLPLAN_CHECK(schedule.CheckMemoryLimit(cell_counts, stage_count));
  KLPLAN_TRY(const LatticeSolution solution,
             LatticeSolution::Solve(prepared, cell_counts, hold_steps, nullptr, progress));
  return Policy{prepared.problem, solution.value_function, {}, {}};
}

}  // namespace klplan
