// Models, uploads and predictions.
#include "tests/server/service_fixture.h"

namespace klplan::testing {
namespace {

using ModelTest = ServiceTest;

TEST_F(ModelTest, CreateRejectsDuplicateOrMalformedId) {
  EXPECT_TRUE(absl::IsAlreadyExists(CreateModel("arm").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(CreateModel("../x'; DROP TABLE models").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(CreateModel("").status()));
}

TEST_F(ModelTest, ListsArePaginated) {
  for (const char* id : {"d", "b", "c", "e"}) ThrowIfError(CreateModel(id));
  const auto request = FromYaml<v1::ListModelsRequest>("page_size: 2");
  EXPECT_EQ(GetValueOrThrow(client->Call(&Models::ListModels, request)).next_page_token(), "b");
  const v1::ListModelsResponse all =
      GetValueOrThrow(client->ListAllPages(&Models::ListModels, request));
  std::vector<std::string> ids;
  for (const v1::Model& model : all.models()) ids.push_back(model.model_id());
  EXPECT_THAT(ids, ElementsAre("arm", "b", "c", "d", "e"));
  ThrowIfError(UploadTable(MakePendulumTable(20, 2)));
  EXPECT_EQ(
      GetValueOrThrow(client->ListAllPages(&Models::ListUploads,
                                           MakeRequest<v1::ListUploadsRequest>("page_size: 1")))
          .uploads_size(),
      2);
}

TEST_F(ModelTest, AnUpdateMayChangeLimitsButNotThePeriod) {
  auto request = MakeRequest<v1::UpdateModelRequest>();
  *request.mutable_spec() = GetModel().spec();
  request.mutable_spec()->mutable_action(0)->set_max(0.25);
  ThrowIfError(client->Call(&Models::UpdateModel, request));
  ThrowIfError(SolveTask(kQuickTask));
  EXPECT_EQ(GetValueOrThrow(Query("state: [2.5, 0.5]")).action(0), 0.25);
  request.mutable_spec()->set_dt(0.5);
  EXPECT_THAT(GetErrorMessage(client->Call(&Models::UpdateModel, request)), HasSubstr("fixed"));
}

TEST_F(ModelTest, MultiMessageUploadIsStoredCompletely) {
  EXPECT_EQ(GetValueOrThrow(UploadTable(MakePendulumTable(150'000, 2))).transitions(), 150'000);
  EXPECT_EQ(GetValueOrThrow(client->Call(&Models::Fit, MakeRequest<v1::FitRequest>()))
                .report()
                .transitions(),
            150'200);
}

TEST_F(ModelTest, InvalidTableRejectsEntireUpload) {
  v1::Table invalid_table = MakePendulumTable(30, 3);
  invalid_table.mutable_columns(1)->set_values(7, std::nan(""));
  EXPECT_THAT(GetErrorMessage(client->Upload(MakeRequest<v1::CreateUploadRequest>(),
                                             {MakePendulumTable(30, 2), invalid_table})),
              HasSubstr("run3: row 8, column \"omega\" is nan"));
  invalid_table.mutable_columns()->DeleteSubrange(1, 1);
  EXPECT_THAT(GetErrorMessage(UploadTable(invalid_table)), HasSubstr("no column \"omega\""));
  EXPECT_EQ(GetModel().transitions(), 200);
}

TEST_F(ModelTest, TruncatedUploadStoresNothing) {
  grpc::ClientContext context;
  v1::Upload response;
  const auto writer = client->GetStub<Models>().CreateUpload(&context, &response);
  auto message = MakeRequest<v1::CreateUploadRequest>("more: true");
  *message.mutable_table() = MakePendulumTable(30, 2);
  writer->WriteLast(message, {});
  EXPECT_EQ(writer->Finish().error_code(), grpc::ABORTED);
  EXPECT_EQ(GetModel().uploads(), 1);
}

TEST_F(ModelTest, DuplicateTableIsNotCountedTwice) {
  v1::Table copy = MakePendulumTable(200, 1);
  copy.set_source("copy");
  const v1::Upload upload = GetValueOrThrow(
      client->Upload(MakeRequest<v1::CreateUploadRequest>(), {copy, MakePendulumTable(30, 2)}));
  EXPECT_THAT(upload.tables(0).notes(), ElementsAre(HasSubstr("already has it, as \"run1\"")));
  EXPECT_EQ(GetModel().transitions(), 230);
}

TEST_F(ModelTest, PredictsAStepOfTheTruePlant) {
  const auto step = GetValueOrThrow(client->Call(
      &Models::Predict, MakeRequest<v1::PredictRequest>("state: [1, 2]\naction: [3]")));
  EXPECT_THAT(step.drift(), ElementsAre(DoubleNear(1.94, 0.02),
                                        DoubleNear(3 - 0.5 * 2 - 9.81 * std::sin(1.02), 0.4)));
  EXPECT_NEAR(step.noise(1), 0.1 * std::sqrt(0.02), 0.002);
  EXPECT_LT(step.uncertainty(1), step.noise(1));
}

TEST_F(ModelTest, ComputesMomentsOfNextStateExpressions) {
  auto request = MakeRequest<v1::PredictRequest>("state: [1, 2]\nexpressions: [exp(30*omega)]");
  const auto step = GetValueOrThrow(client->Call(&Models::Predict, request));
  // The moments of a log-normal distribution.
  const double variance = std::pow(30 * step.noise(1), 2);
  const double mean = std::exp(30 * step.next_state(1) + variance / 2);
  EXPECT_NEAR(step.moments(0).mean() / mean, 1, 0.005);
  EXPECT_NEAR(step.moments(0).deviation() / (mean * std::sqrt(std::expm1(variance))), 1, 0.03);
  request.add_expressions("log(-omega)");
  EXPECT_THAT(GetErrorMessage(client->Call(&Models::Predict, request)), HasSubstr("not finite"));
}

}  // namespace
}  // namespace klplan::testing
