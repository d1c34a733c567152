#include "tests/finite/finite_fixture.h"

#include "client/files/finite_csv.h"

namespace klplan::testing {

Matrix MakeRandomChain(int states, int extra_successor_count, std::mt19937& random) {
  std::uniform_real_distribution<double> weight(0.2, 1);
  Matrix passive = Matrix::Zero(states, states);
  for (int x = 0; x < states; ++x) {
    passive(x, (x + 1) % states) = weight(random);
    for (int i = 0; i < extra_successor_count; ++i)
      passive(x, static_cast<int>(random() % states)) += weight(random);
    passive.row(x) /= passive.row(x).sum();
  }
  return passive;
}

Vector MakeRandomCosts(int states, double low, double high, std::mt19937& random) {
  Vector costs(states);
  for (double& cost : costs) cost = std::uniform_real_distribution(low, high)(random);
  return costs;
}

std::string FormatChainCsv(const Matrix& passive, const Vector& costs) {
  std::string csv = "state,next_state,probability,cost\n";
  for (int x = 0; x < passive.rows(); ++x) {
    for (int y = 0; y < passive.cols(); ++y) {
      if (passive(x, y) > 0) csv += fmt::format("{},{},{},{}\n", x, y, passive(x, y), costs[x]);
    }
  }
  return csv;
}

Vector ComputeReferenceBackup(const Matrix& passive, const Vector& costs, const Vector& values) {
  Vector next(values.size());
  for (int x = 0; x < passive.rows(); ++x) {
    double min_value = kInf;
    for (int y = 0; y < passive.cols(); ++y) {
      if (passive(x, y) > 0) min_value = std::min(min_value, values[y]);
    }
    long double sum = 0;
    for (int y = 0; y < passive.cols(); ++y) {
      if (passive(x, y) > 0) sum += passive(x, y) * std::exp(0.0L + min_value - values[y]);
    }
    next[x] = min_value == kInf ? kInf : static_cast<double>(costs[x] + min_value - std::log(sum));
  }
  return next;
}

Matrix ComputeOptimalTransitions(const Matrix& passive, const Vector& values) {
  Matrix optimal = passive;
  for (int x = 0; x < passive.rows(); ++x) {
    for (int y = 0; y < passive.cols(); ++y) optimal(x, y) *= std::exp(-values[y]);
    optimal.row(x) /= optimal.row(x).sum();
  }
  return optimal;
}

int SampleNextState(const Matrix& transitions, int state, std::mt19937& random) {
  double remaining_probability = std::uniform_real_distribution(0.0, 1 - 1e-12)(random);
  int next = 0;
  while ((remaining_probability -= transitions(state, next)) >= 0) ++next;
  return next;
}

double ComputeMaxDifference(const Matrix& first, const Matrix& second) {
  if (first.rows() != second.rows() || first.cols() != second.cols()) return kInf;
  double max_difference = 0;
  for (Index i = 0; i < first.size(); ++i) {
    const double difference = first(i) == second(i) ? 0 : std::abs(first(i) - second(i));
    if (std::isnan(difference)) return difference;
    max_difference = std::max(max_difference, difference);
  }
  return max_difference;
}

void FiniteTest::RestartServer() {
  server.emplace(temporary_directory.path());
  client.emplace(server->address());
}

void FiniteTest::CreateModel(const std::string& spec, const std::string& file) {
  model_id = fmt::format("m{}", ++model_count);
  ThrowIfError(client->Call(&v1::ModelService::Stub::CreateModel,
                            MakeRequest<v1::CreateModelRequest>("spec: {" + spec + "}")));
  if (!file.empty()) ThrowIfError(UploadFile(file));
}

absl::StatusOr<v1::Upload> FiniteTest::UploadFile(const std::string& file, v1::UploadRole role,
                                                  const std::string& fields) {
  auto first = MakeRequest<v1::CreateUploadRequest>(fields);
  first.set_role(role);
  KLPLAN_TRY(const v1::Table table, ParseFinite(file, GetModel().spec(), role));
  return client->Upload(first, {table});
}

absl::StatusOr<v1::SolveReport> FiniteTest::SolveTask(const std::string& task,
                                                      const std::string& fields) {
  auto request = MakeRequest<v1::StartSolveRequest>(fields);
  *request.mutable_spec() = FromYaml<v1::TaskSpec>(task);
  KLPLAN_TRY(v1::Solve solve, client->Call(&v1::SolveService::Stub::StartSolve, request));
  KLPLAN_TRY(solve, client->Await(solve.solve_id()));
  return solve.report();
}

v1::ListValuesResponse FiniteTest::ListValues(const std::string& fields) {
  v1::ListValuesResponse all;
  ThrowIfError(client->ReadStream(
      &v1::PolicyService::Stub::ListValues, MakeRequest<v1::ListValuesRequest>(fields),
      [&](const v1::ListValuesResponse& chunk) { all.MergeFrom(chunk); }));
  return all;
}

absl::StatusOr<v1::Answer> FiniteTest::QueryState(const std::string& state,
                                                  const std::string& fields) {
  auto request = MakeRequest<v1::QueryRequest>(fields);
  request.set_state_name(state);
  return client->Call(&v1::PolicyService::Stub::Query, request);
}

v1::Model FiniteTest::GetModel() {
  return GetValueOrThrow(
      client->Call(&v1::ModelService::Stub::GetModel, MakeRequest<v1::GetModelRequest>()));
}

ProcessResult FiniteTest::RunShell(const std::string& script) {
  return RunScript(temporary_directory.path(),
                   fmt::format("export KLPLAN_SERVER={} EXAMPLES='{}/examples/finite'\n{}",
                               server->address(), KLPLAN_SOURCE_DIR, script));
}

}  // namespace klplan::testing
