// Answers after an update has changed a model's action limits.
#include "klplan/local_policy.h"
#include "tests/server/service_fixture.h"

namespace klplan::testing {
namespace {

class ActionLimitsTest : public ServiceTest {
 protected:
  // Returns the new action axis.
  ActionAxis UpdateTorque(const std::string& limits_yaml) {
    auto request = MakeRequest<v1::UpdateModelRequest>();
    *request.mutable_spec() = FromYaml<v1::ModelSpec>(kPendulumModel);
    *request.mutable_spec()->mutable_action(0) =
        FromYaml<v1::ActionSpec>("{name: torque, " + limits_yaml + "}");
    ThrowIfError(client->Call(&Models::UpdateModel, request));
    return GetValueOrThrow(Spaces::Create(request.spec())).action.axes[0];
  }

  v1::PolicyInfo GetPolicyInfo() {
    return GetValueOrThrow(client->Call(&Policies::GetPolicy, MakeRequest<v1::GetPolicyRequest>()));
  }

  // The torques that `version` gives on a grid, by unary query, stream, exported file and batch.
  std::vector<double> CollectTorques(uint32_t version) {
    const std::string name = fmt::format("policy_version: {}\n", version);
    auto exported = GetValueOrThrow(robot::LocalPolicy::FromBytes(
        GetValueOrThrow(client->ExportPolicy(MakeRequest<v1::GetPolicyRequest>(name)))));
    QueryStream stream(*client);
    auto batch = MakeRequest<v1::QueryBatchRequest>(name);
    batch.set_time(0);
    std::vector<double> torques;
    for (const double theta : {0.0, 1.0, 2.5, 3.1, -2.0}) {
      for (const double omega : {-20.0, -4.0, 0.0, 0.5, 6.0}) {
        const auto request = MakeRequest<v1::QueryRequest>(
            fmt::format("{}time: 0\nstate: [{}, {}]", name, theta, omega));
        torques.push_back(GetValueOrThrow(client->Call(&Policies::Query, request)).action(0));
        torques.push_back(GetValueOrThrow(stream.Query(request)).action(0));
        torques.push_back(exported.Query({theta, omega}, {}, 0).action[0]);
        batch.mutable_states()->MergeFrom(request.state());
      }
    }
    torques.append_range(GetValueOrThrow(client->Call(&Policies::QueryBatch, batch)).actions());
    return torques;
  }

  void ExpectProjectedTorques(uint32_t version, std::vector<double> unrestricted_torques,
                              const ActionAxis& limits) {
    for (double& torque : unrestricted_torques) torque = limits.Project(torque);
    EXPECT_EQ(CollectTorques(version), unrestricted_torques) << "version " << version;
  }
};

TEST_F(ActionLimitsTest, EveryVersionAndTransportRespectsGeneratedLimits) {
  ThrowIfError(SolveTask(kQuickTask));
  ThrowIfError(SolveTask(kRestTask));
  const std::vector<double> first_torques = CollectTorques(1);
  const std::vector<double> second_torques = CollectTorques(2);
  ASSERT_GT(std::ranges::max(first_torques), 3);
  std::mt19937_64 random(1);
  for (int i = 0; i < 4; ++i) {
    const double min = std::uniform_real_distribution<double>(-2, 1)(random);
    const ActionAxis limits =
        UpdateTorque(i % 2 == 0 ? fmt::format("min: {}, max: {}", min, min + 1)
                                : fmt::format("values: [{}, 9]", min));
    ExpectProjectedTorques(0, second_torques, limits);
    if (i >= 2) RestartServer();  // Version 1 is then loaded on demand.
    ExpectProjectedTorques(1, first_torques, limits);
    EXPECT_THAT(GetPolicyInfo().defect(), HasSubstr("no longer allows"));
  }
  const ActionAxis limits = UpdateTorque("min: -0.5, max: 0.5");
  ThrowIfError(client->Call(&Policies::ServePolicy,
                            MakeRequest<v1::ServePolicyRequest>("policy_version: 1")));
  ExpectProjectedTorques(0, first_torques, limits);

  UpdateTorque("min: -5, max: 5");
  EXPECT_EQ(CollectTorques(0), first_torques);
  EXPECT_EQ(GetPolicyInfo().defect(), "");
}

TEST_F(ActionLimitsTest, SolveQueuedBeforeUpdateRespectsNewLimits) {
  options.backend.queue.worker_count = 0;
  RestartServer();
  const uint32_t solve_id = GetValueOrThrow(StartSolve(kQuickTask)).solve_id();
  UpdateTorque("min: -0.5, max: 0.5");
  options.backend.queue.worker_count = 1;
  RestartServer();
  ThrowIfError(client->Await(solve_id));
  EXPECT_THAT(CollectTorques(0), ::testing::Each(DoubleNear(0, 0.5)));
}

TEST_F(ActionLimitsTest, ForecastsAndSafeActionUseUpdatedLimits) {
  ThrowIfError(
      SolveTask("{cost: omega^2, final_cost: 9*cos(theta), finite_horizon: {seconds: 0.5}, "
                "kl_control_cost: true, kl_noise: 3, solver: {cells: [16, 16]}}"));
  UpdateTorque("min: 1, max: 1.5, safe: 1.25");
  EXPECT_EQ(GetValueOrThrow(Query("state: [0, 0]\ntime: 9")).action(0), 1.25);
  std::vector<double> torques;
  ThrowIfError(client->ReadStream(&v1::AnalysisService::Stub::GetTrajectory,
                                  MakeRequest<v1::ForecastRequest>("state: [2, 1]"),
                                  [&](const v1::Trajectory& path) {
                                    for (int i = 2; i < path.numbers_size(); i += 3) {
                                      torques.push_back(path.numbers(i));
                                    }
                                  }));
  EXPECT_THAT(torques, AllOf(::testing::SizeIs(26), ::testing::Each(DoubleNear(1.25, 0.25))));
}

}  // namespace
}  // namespace klplan::testing
