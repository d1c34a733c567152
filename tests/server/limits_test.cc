// The documented limits. Exceeding one returns an error that names it, and the server stays
// available.
#include <future>

#include "tests/server/service_fixture.h"
#include "tests/support/cli_test_fixture.h"

namespace klplan::testing {
namespace {

class LimitsTest : public ServiceTest {
 protected:
  // Starts `count` concurrent calls that block until cancelled. When one finishes, cancels the
  // others and returns the error messages.
  std::vector<std::string> RunConcurrentCalls(size_t count,
                                              const std::function<absl::Status(Client&)>& call) {
    std::stop_source stop;
    Client caller(client->GetEndpoint(), {.stop = stop.get_token()});
    std::atomic<bool> any_finished = false;
    std::vector<std::future<absl::Status>> calls(count);
    for (auto& future : calls) {
      future = std::async(std::launch::async, [&] {
        absl::Status status = call(caller);
        any_finished = true;
        return status;
      });
    }
    EXPECT_TRUE(WaitUntil([&] { return any_finished.load(); }));
    EXPECT_EQ(GetErrorMessage(client->Call(&Models::GetModel, MakeRequest<v1::GetModelRequest>())),
              "no error");
    stop.request_stop();
    std::vector<std::string> error_messages;
    for (auto& future : calls) {
      const absl::Status status = future.get();
      if (!absl::IsCancelled(status)) error_messages.push_back(GetErrorMessage(status));
    }
    return error_messages;
  }
};

TEST_F(LimitsTest, MessageSizeIsLimitedToFourMebibytes) {
  auto request = MakeRequest<v1::GetModelRequest>();
  request.set_model_id(std::string(4'190'000, 'x'));
  EXPECT_TRUE(absl::IsNotFound(client->Call(&Models::GetModel, request).status()));
  request.set_model_id(std::string(4'200'000, 'x'));
  EXPECT_TRUE(absl::IsResourceExhausted(client->Call(&Models::GetModel, request).status()));
  EXPECT_EQ(GetModel().uploads(), 1);
}

TEST_F(LimitsTest, OversizedUploadIsRejectedEarly) {
  grpc::ClientContext context;
  v1::Upload response;
  const auto writer = client->GetStub<Models>().CreateUpload(&context, &response);
  auto message = MakeRequest<v1::CreateUploadRequest>("more: true");
  message.mutable_table()->add_columns()->mutable_values()->Resize(500'000, 0);
  for (int sent_count = 0; sent_count < 140; ++sent_count) {  // Of 4 MB each.
    if (!writer->Write(message)) break;
  }
  writer->WritesDone();
  EXPECT_THAT(writer->Finish().error_message(), HasSubstr("512 MiB"));

  const std::vector<v1::Table> tables(2001, MakePendulumTable(1, 2));
  EXPECT_THAT(GetErrorMessage(client->Upload(MakeRequest<v1::CreateUploadRequest>(), tables)),
              HasSubstr("2000 tables"));
  EXPECT_EQ(GetModel().uploads(), 1);
}

TEST_F(LimitsTest, ConcurrentUploadsShareMemoryLimit) {
  options.backend.solve_memory_mb = 128;
  RestartServer();
  const auto send_forty_megabytes = [](Client& caller) {
    const auto context = caller.CreateCallContext();
    v1::Upload response;
    const auto writer = caller.GetStub<Models>().CreateUpload(context.get(), &response);
    auto message = MakeRequest<v1::CreateUploadRequest>("more: true");
    message.mutable_table()->add_columns()->mutable_values()->Resize(500'000, 0);
    for (int sent_count = 0; sent_count < 10; ++sent_count) writer->Write(message);
    return caller.ConvertStatus(writer->Finish());
  };
  EXPECT_THAT(RunConcurrentCalls(2, send_forty_megabytes),
              ::testing::Contains(HasSubstr("64 MiB of uploads under way")));
}

TEST_F(LimitsTest, ModelIsLimitedToSixteenStatesAndFourActions) {
  const auto make_model_yaml = [](int state_count, int action_count) {
    std::string yaml = "dt: 1\nstate:\n";
    for (int i = 0; i < state_count; ++i) yaml += fmt::format("- {{name: x{}}}\n", i);
    yaml += "action:\n";
    for (int i = 0; i < action_count; ++i)
      yaml += fmt::format("- {{name: u{}, min: 0, max: 1}}\n", i);
    return yaml;
  };
  EXPECT_THAT(GetErrorMessage(CreateModel("wide", make_model_yaml(17, 4))),
              HasSubstr("A model has 1 to 16"));
  EXPECT_THAT(GetErrorMessage(CreateModel("wide", make_model_yaml(16, 5))),
              HasSubstr("A model has 1 to 4"));
  ThrowIfError(CreateModel("wide", make_model_yaml(16, 4)));
}

TEST_F(LimitsTest, ExpressionDepthIsLimitedOnlyByLength) {
  const auto predict_nested = [&](size_t depth) {
    auto request = MakeRequest<v1::PredictRequest>("state: [1, 2]");
    request.add_expressions(std::string(depth, '(') + "omega" + std::string(depth, ')'));
    return client->Call(&Models::Predict, request);
  };
  EXPECT_DOUBLE_EQ(GetValueOrThrow(predict_nested(1997)).moments(0).mean(),
                   GetValueOrThrow(predict_nested(0)).moments(0).mean());
  EXPECT_THAT(GetErrorMessage(predict_nested(1998)),
              HasSubstr("4001 characters, and the limit is 4000"));
}

TEST_F(LimitsTest, BatchIsLimitedToTenThousandStates) {
  ThrowIfError(SolveTask(kQuickTask));
  auto batch = MakeRequest<v1::QueryBatchRequest>();
  batch.mutable_states()->Resize(2 * 10'000, 1);
  EXPECT_EQ(GetValueOrThrow(client->Call(&Policies::QueryBatch, batch)).actions_size(), 10'000);
  batch.mutable_states()->Resize(2 * 10'001, 1);
  EXPECT_THAT(GetErrorMessage(client->Call(&Policies::QueryBatch, batch)),
              HasSubstr("up to 10000 states"));
}

TEST_F(LimitsTest, ConcurrentUploadsAreLimited) {
  const auto message = MakeRequest<v1::CreateUploadRequest>("more: true");
  const auto upload = [&](Client& caller) {
    const auto context = caller.CreateCallContext();
    v1::Upload response;
    const auto writer = caller.GetStub<Models>().CreateUpload(context.get(), &response);
    writer->Write(message);
    return caller.ConvertStatus(writer->Finish());
  };
  EXPECT_THAT(RunConcurrentCalls(65, upload), ElementsAre(HasSubstr("64 uploads")));
}

TEST_F(LimitsTest, ConcurrentWatchesAreLimited) {
  options.backend.queue.worker_count = 0;
  RestartServer();
  v1::WatchSolveRequest request;
  request.set_solve_id(GetValueOrThrow(StartSolve(kQuickTask)).solve_id());
  const auto watch_solve = [&](Client& caller) {
    return caller.ReadStream(&Solves::WatchSolve, request, [](const auto& /*solve*/) {});
  };
  EXPECT_THAT(RunConcurrentCalls(257, watch_solve),
              ElementsAre(HasSubstr("256 watches of solves")));
  const auto watch_health = [](Client& caller) {
    namespace health = grpc::health::v1;
    return caller.ReadStream(&health::Health::Stub::Watch, health::HealthCheckRequest(),
                             [](const auto& /*response*/) {});
  };
  EXPECT_THAT(RunConcurrentCalls(33, watch_health),
              ElementsAre(HasSubstr("32 watches of its health")));
}

TEST_F(LimitsTest, ConcurrentForecastsAreLimited) {
  ThrowIfError(SolveTask(kQuickTask));
  const auto request =
      MakeRequest<v1::ForecastRequest>("state: [0, 0]\nsteps: 10000");  // Many seconds.
  const auto forecast = [&](Client& caller) {
    return caller.ReadStream(&v1::AnalysisService::Stub::ListDistributions, request,
                             [](const auto& /*distribution*/) {});
  };
  EXPECT_THAT(RunConcurrentCalls(17, forecast), ElementsAre(HasSubstr("16 forecasts")));
}

}  // namespace
}  // namespace klplan::testing
