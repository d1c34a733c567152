// Warm starts after additional uploads.
#include "tests/server/service_fixture.h"

namespace klplan::testing {
namespace {

using WarmStartTest = ServiceTest;

TEST_F(WarmStartTest, WarmStartMatchesColdStartAfterSmallUpload) {
  const v1::SolveReport first = GetValueOrThrow(SolveTask(kSwingUpTask)).report();
  ThrowIfError(UploadTable(MakePendulumTable(20, 2)));
  const v1::SolveReport resumed = GetValueOrThrow(SolveTask(kSwingUpTask)).report();
  const v1::SolveReport cold_start =
      GetValueOrThrow(SolveTask(kSwingUpTask + std::string("solver: {from_scratch: true}")))
          .report();
  EXPECT_EQ(first.resumed_transitions(), 0);
  EXPECT_EQ(resumed.resumed_transitions(), 200);
  EXPECT_EQ(resumed.stages_size(), 1);
  EXPECT_LT(resumed.sweeps(), cold_start.sweeps() / 2);
  EXPECT_NEAR(resumed.predicted_cost(), cold_start.predicted_cost(),
              0.003 * cold_start.predicted_cost());
  EXPECT_NEAR(resumed.rollouts().mean_cost(), cold_start.rollouts().mean_cost(),
              0.005 * cold_start.predicted_cost());
  EXPECT_EQ(resumed.equilibrium_size(), cold_start.equilibrium_size());
}

TEST_F(WarmStartTest, LatticeIsReselectedAfterDataGrowsByHalf) {
  ThrowIfError(SolveTask(kQuickTask));
  for (const auto& [seed, resumed] : {std::pair{2, 200}, {3, 200}, {4, 0}, {5, 320}}) {
    ThrowIfError(UploadTable(MakePendulumTable(40, seed)));
    EXPECT_EQ(GetValueOrThrow(SolveTask(kQuickTask)).report().resumed_transitions(), resumed)
        << seed;
  }
}

TEST_F(WarmStartTest, ChangedCostModelOrPlantForcesColdStart) {
  ThrowIfError(SolveTask(kRestTask));
  ThrowIfError(UploadTable(MakePendulumTable(10, 2)));
  EXPECT_EQ(GetValueOrThrow(SolveTask(kQuickTask)).report().resumed_transitions(), 0);

  auto update = MakeRequest<v1::UpdateModelRequest>();
  *update.mutable_spec() = GetModel().spec();
  update.mutable_spec()->mutable_action(0)->set_max(3.4);
  ThrowIfError(client->Call(&Models::UpdateModel, update));
  ThrowIfError(UploadTable(MakePendulumTable(10, 3)));
  EXPECT_EQ(GetValueOrThrow(SolveTask(kQuickTask)).report().resumed_transitions(), 0);

  v1::Table weaker = MakePendulumTable(240, 4);
  for (v1::Column& column : *weaker.mutable_columns()) {
    for (double& value : *column.mutable_values()) value *= column.name() == "torque" ? 2 : 1;
  }
  ThrowIfError(UploadTable(weaker, "labels: [weaker]"));
  EXPECT_EQ(
      GetValueOrThrow(SolveTask(kQuickTask, "labels: [weaker]")).report().resumed_transitions(), 0);
}

}  // namespace
}  // namespace klplan::testing
