// A server in another process, and finite models as dense matrices.
#pragma once

#include <map>
#include <optional>
#include <random>
#include <ranges>
#include <sstream>

#include <fmt/format.h>

#include "client/client.h"
#include "tests/support/fixtures.h"
#include "tests/support/process.h"
#include "tests/support/temporary_directory.h"

namespace klplan::testing {

inline constexpr double kInf = std::numeric_limits<double>::infinity();

// Each state has its ring successor and `extra_successor_count` random successors.
Matrix MakeRandomChain(int states, int extra_successor_count, std::mt19937& random);
Vector MakeRandomCosts(int states, double low, double high, std::mt19937& random);
// States are named by their numbers.
std::string FormatChainCsv(const Matrix& passive, const Vector& costs);
// q - log(P exp(-v)), in long doubles.
Vector ComputeReferenceBackup(const Matrix& passive, const Vector& costs, const Vector& values);
// The optimal transitions, p exp(-v) with rows scaled to sum to one.
Matrix ComputeOptimalTransitions(const Matrix& passive, const Vector& values);
int SampleNextState(const Matrix& transitions, int state, std::mt19937& random);
// The maximum difference, which is NaN if either has one. Equal infinities agree.
double ComputeMaxDifference(const Matrix& first, const Matrix& second);

class FiniteTest : public ::testing::Test {
 protected:
  void SetUp() override { RestartServer(); }
  void RestartServer();

  // Makes a model, which the calls below then use, and uploads any `file`.
  void CreateModel(const std::string& spec, const std::string& file = "");
  absl::StatusOr<v1::Upload> UploadFile(const std::string& file,
                                        v1::UploadRole role = v1::UPLOAD_ROLE_DYNAMICS,
                                        const std::string& fields = "");
  absl::StatusOr<v1::SolveReport> SolveTask(const std::string& task,
                                            const std::string& fields = "");
  v1::ListValuesResponse ListValues(const std::string& fields = "");
  Vector GetValues(const std::string& fields = "") {
    return AsVector(ListValues(fields).costs_to_go());
  }
  absl::StatusOr<v1::Answer> QueryState(const std::string& state, const std::string& fields = "");
  v1::Model GetModel();
  ProcessResult RunShell(const std::string& script);

  template <typename Request>
  Request MakeRequest(const std::string& fields = "") const {
    return FromYaml<Request>(fmt::format("model_id: {}\n{}", model_id, fields));
  }

  TemporaryDirectory temporary_directory;
  std::optional<ServerProcess> server;
  std::optional<Client> client;
  std::string model_id;
  int model_count = 0;
  std::mt19937 random{1};
};

}  // namespace klplan::testing
