#include "tests/benchmarks/finite.h"

#include <filesystem>
#include <fstream>

#include <absl/time/clock.h>

#include "core/base/blas.h"
#include "core/finite/solvers/shortest_path.h"
#include "core/finite/solvers/solve.h"
#include "core/finite/solvers/stage_bellman_operator.h"
#include "tests/support/fixtures.h"

namespace klplan::bench {
namespace {

// A file of raw numbers, as NumPy's tofile writes it. Empty if there is none.
template <typename Number>
std::vector<Number> ReadArray(const std::filesystem::path& file) {
  if (!exists(file)) return {};
  std::vector<Number> numbers(file_size(file) / sizeof(Number));
  std::ifstream(file, std::ios::binary)
      .read(reinterpret_cast<char*>(numbers.data()), std::ssize(numbers) * sizeof(Number));
  return numbers;
}

finite::StageProblem ReadStage(const std::filesystem::path& directory, double discount) {
  using finite::Id;
  auto dynamics = std::make_shared<finite::TransitionModel>();
  dynamics->state_action_starts = ReadArray<Id>(directory / "first_choice");
  dynamics->transition_matrix = {ReadArray<Id>(directory / "starts"),
                                 ReadArray<Id>(directory / "columns"),
                                 ReadArray<double>(directory / "weights")};
  dynamics->actions.resize(dynamics->HasActions() ? dynamics->transition_matrix.GetRowCount() : 0);
  dynamics->costs = ReadArray<double>(directory / "costs");
  return {dynamics, AsVector(ReadArray<double>(directory / "state_costs")),
          AsVector(ReadArray<double>(directory / "exits")), discount};
}

finite::Solution IterateValues(const finite::StageProblem& stage, double tolerance) {
  finite::StageBellmanOperator backup(stage);
  finite::Solution solution;
  solution.values.setZero(stage.GetStateCount());
  for (Vector next(stage.GetStateCount()); !solution.converged; ++solution.sweeps) {
    backup.ApplyOptimalityOperator(solution.values, next);
    solution.values.swap(next);
    solution.converged = (solution.values - next).cwiseAbs().maxCoeff() <= tolerance;
  }
  return solution;
}

}  // namespace

void TimeFinite(const std::vector<std::string>& arguments) {
  const std::filesystem::path directory = arguments.at(0);
  const std::string& criterion = arguments.at(1);
  const finite::StageProblem stage = ReadStage(directory, std::stod(arguments.at(2)));
  testing::ThrowIfError(PrepareBlas());
  const Progress progress;
  finite::Solution solution;
  double seconds = 0;
  for (int run = 0; run < 2; ++run) {  // The first starts the threads.
    const absl::Time start_time = absl::Now();
    if (criterion == "shortest_path") {
      finite::ShortestPaths paths = finite::FindShortestPaths(stage, progress);
      solution.values = std::move(paths.distances);
      solution.converged = paths.certified;
    } else if (criterion == "value_iteration") {
      solution = IterateValues(stage, std::stod(arguments.at(3)));
    } else {
      solution =
          finite::SolveStationary(stage, criterion == "first_exit", std::stod(arguments.at(3)),
                                  {testing::kMaxMemoryBytes, progress});
    }
    seconds = absl::ToDoubleSeconds(absl::Now() - start_time);
  }
  if (!solution.converged) throw std::runtime_error("The solve did not converge.");
  std::ofstream(directory / "values", std::ios::binary)
      .write(reinterpret_cast<const char*>(solution.values.data()),
             solution.values.size() * Index{sizeof(double)});
  fmt::print("{} {}", seconds, solution.sweeps);
}

}  // namespace klplan::bench
