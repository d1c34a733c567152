// The measurements of run.py that need klplan in process. Each prints numbers on one line.
#include <fstream>
#include <map>

#include <absl/time/clock.h>

#include "client/files/csv.h"
#include "client/loadtest/loadtest.h"
#include "core/base/blas.h"
#include "core/base/statistics.h"
#include "core/data/table.h"
#include "core/solvers/lattice/lattice_backup.h"
#include "tests/benchmarks/echo_server.h"
#include "tests/benchmarks/finite.h"
#include "tests/support/fixtures.h"
#include "tests/support/process.h"

namespace klplan::bench {
namespace {

using testing::GetValueOrThrow;
using testing::ModelFixture;
using testing::ThrowIfError;
using Words = std::vector<std::string>;

double SecondsSince(absl::Time start_time) {
  return absl::ToDoubleSeconds(absl::Now() - start_time);
}

ModelFixture LoadFixture(const std::string& model, const std::string& csv) {
  ModelFixture fixture(testing::ReadFileContents(model));
  ThrowIfError(ReadTable(fixture.spaces, GetValueOrThrow(ReadCsv(csv, fixture.model)), 0,
                         fixture.transitions));
  return fixture;
}

// MODEL TRAIN TEST: seconds, and each state's root mean square error on the test transitions.
void TimeFit(const Words& arguments) {
  const ModelFixture train = LoadFixture(arguments.at(0), arguments.at(1));
  const Transitions test = LoadFixture(arguments.at(0), arguments.at(2)).transitions;
  ThrowIfError(PrepareBlas());
  const absl::Time start_time = absl::Now();
  const FittedModel fitted_model = train.FitModel();
  fmt::print("{}", SecondsSince(start_time));
  Predictor predictor(train.spaces, fitted_model.dynamics);
  Vector squares = Vector::Zero(train.spaces.state.size());
  for (Index i = 0; i < test.size(); ++i) {
    squares +=
        (predictor.PredictIncrement(test.state(i), test.action(i)) - test.increment(i)).cwiseAbs2();
  }
  for (const double sum : squares) {
    fmt::print(" {}", std::sqrt(sum / static_cast<double>(test.size())));
  }
}

// VALUES_FILE: seconds to solve Pendulum-v1 on 200 x 201 points with 9 actions, to an error of
// 1e-3.
void TimeLatticeMdp(const Words& arguments) {
  constexpr double kDiscount = 0.99;
  const Spaces spaces =
      ModelFixture(
          "dt: 0.05\nstate: [{name: theta, periodic: true}, {name: omega, min: -8, max: 8}]\n"
          "action: [{name: u, values: [-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2]}]")
          .spaces;
  const Lattice lattice(spaces.state, {200, 200});
  const ActionGrid actions(spaces.action, {AsVector(spaces.action.axes[0].values)});
  const Index entries = lattice.size() * actions.size();
  TransitionTable table{Eigen::MatrixXf(2, entries), Vector(entries),
                        std::vector<uint8_t>(entries)};
  for (Index entry = 0; entry < entries; ++entry) {
    const BoundedVector x = lattice.GetState(lattice.GetIndices(entry / actions.size()));
    const double u = actions.grid_points()[entry % actions.size()][0];
    const double omega = std::clamp(x[1] + 0.05 * (15 * std::sin(x[0]) + 3 * u), -8.0, 8.0);
    table.cell_displacements.col(entry) =
        Eigen::Vector2d(0.05 * omega * lattice.cells_per_unit(0),
                        (omega - x[1]) * lattice.cells_per_unit(1))
            .cast<float>();
    table.costs[entry] = x[0] * x[0] + 0.1 * x[1] * x[1] + 0.001 * u * u;
  }
  Vector values;
  double seconds = 0;
  for (int run = 0; run < 2;
       ++run) {  // The first starts the threads, as the peer's first compiles.
    const absl::Time start_time = absl::Now();
    Dynamics zero_action;
    zero_action.noise.setZero(2, 2);
    NoiseExpectationOperator no_noise(lattice, zero_action, 1, 0);
    values.setZero(lattice.size());
    ThrowIfError(
        Iterate(*MakeLatticeBackup(lattice, actions, table, no_noise, {.discount = kDiscount}),
                {.discount = kDiscount, .tolerance = 0.5e-3 * (1 - kDiscount) / kDiscount}, values,
                Progress()));
    seconds = SecondsSince(start_time);
  }
  std::ofstream(arguments.at(0)) << values.format(Eigen::FullPrecision);
  fmt::print("{}", seconds);
}

// MODEL DATA TASK REPEATS: seconds for one query, for each repeat.
void TimeQuery(const Words& arguments) {
  constexpr int kQueries = 20'000;
  const SolveResult solve_result = LoadFixture(arguments.at(0), arguments.at(1))
                                       .Solve(testing::ReadFileContents(arguments.at(2)));
  const StateSpace& space = solve_result.policy.problem->spaces.state;
  Matrix states(space.size(), kQueries);
  for (int i = 0; i < kQueries; ++i)
    states.col(i) = space.MapFromUnitCube(GetLowDiscrepancyPoint(i, space.size()));
  Controller controller(solve_result.policy);
  for (int repeat = 0; repeat < std::stoi(arguments.at(3)); ++repeat) {
    const absl::Time start_time = absl::Now();
    for (int i = 0; i < kQueries; ++i) {
      ThrowIfError(controller.EvaluateQuery({states.col(i).data(), space.axes.size()}, {}));
    }
    fmt::print("{} ", SecondsSince(start_time) / kQueries);
  }
}

// ADDRESS MODEL stream|unary|batch CLIENTS RATE SECONDS: queries a second, p50 and p99 in
// microseconds.
void TimeCalls(const Words& arguments) {
  const std::map<std::string, LoadMode> modes = {
      {"stream", LoadMode::kStream}, {"unary", LoadMode::kUnary}, {"batch", LoadMode::kBatch}};
  v1::QueryRequest target;
  target.set_model_id("bench");
  const LoadReport report = RunLoadTest(
      arguments.at(0), {{target, ModelFixture(testing::ReadFileContents(arguments.at(1))).model}},
      {.clients = std::stoi(arguments.at(3)),
       .seconds = std::stod(arguments.at(5)),
       .rate = std::stod(arguments.at(4)),
       .mode = modes.at(arguments.at(2)),
       .batch_size = 1000});
  ThrowIfError(report.first_error);
  fmt::print("{} {} {}", report.qps, report.p50_us, report.p99_us);
}

}  // namespace
}  // namespace klplan::bench

int main(int argc, char** argv) try {
  namespace bench = klplan::bench;
  const std::map<std::string, void (*)(const bench::Words&)> measurements = {
      {"fit", bench::TimeFit},
      {"mdp", bench::TimeLatticeMdp},
      {"finite", bench::TimeFinite},
      {"query", bench::TimeQuery},
      {"calls", bench::TimeCalls},
      {"echo", [](const bench::Words& /*arguments*/) { bench::ServeEchoes(); }}};
  const bench::Words arguments(argv, argv + argc);
  const auto measure = measurements.at(arguments.at(1));
  measure({arguments.begin() + 2, arguments.end()});
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
