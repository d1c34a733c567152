// Client streams that contain a message which the server cannot read.
#include <google/protobuf/stubs/logging.h>

#include "tests/server/service_fixture.h"

namespace klplan::testing {
namespace {

constexpr const char* kInvalidUtf8 = "\xFF";  // Serialises, but does not parse.
constexpr size_t kOversizedByteCount = 5'000'000;

class UnparsableMessageTest : public ServiceTest {
 protected:
  google::protobuf::LogSilencer log_silencer;
};

TEST_F(UnparsableMessageTest, AQueryStreamAnswersEveryMessageInOrder) {
  ThrowIfError(SolveTask(kQuickTask));
  grpc::ClientContext context;
  const auto stream = client->GetStub<Policies>().QueryStream(&context);
  for (const char* task : {kInvalidUtf8, "", kInvalidUtf8, kInvalidUtf8, "", kInvalidUtf8}) {
    auto request = MakeRequest<v1::QueryRequest>("state: [3, 0.5]");
    request.set_task(task);
    ASSERT_TRUE(stream->Write(request));
  }
  stream->WritesDone();
  std::vector<int> error_codes;
  for (v1::Answer answer; stream->Read(&answer);) error_codes.push_back(answer.error_code());
  constexpr int kInvalidArgument = grpc::INVALID_ARGUMENT;
  EXPECT_THAT(error_codes, ElementsAre(kInvalidArgument, 0, kInvalidArgument, kInvalidArgument, 0,
                                       kInvalidArgument));
  EXPECT_TRUE(stream->Finish().ok());
}

TEST_F(UnparsableMessageTest, AnOversizedQueryFailsTheStream) {
  grpc::ClientContext context;
  const auto stream = client->GetStub<Policies>().QueryStream(&context);
  v1::QueryRequest request;
  request.set_task(std::string(kOversizedByteCount, 'x'));
  stream->Write(request);
  stream->WritesDone();
  for (v1::Answer answer; stream->Read(&answer);) EXPECT_TRUE(answer.has_error());
  EXPECT_FALSE(stream->Finish().ok());
}

// `more` is optional, and an unparsable message is detected without it. gRPC reports an oversized
// one as the stream's end and cancels the call only afterwards, so only `more` is certain to reveal
// it.
TEST_F(UnparsableMessageTest, AnUploadStoresNothing) {
  for (const std::string& source :
       {std::string(kInvalidUtf8), std::string(kOversizedByteCount, 'x')}) {
    for (int bad_index = 0; bad_index < 3; ++bad_index) {
      grpc::ClientContext context;
      v1::Upload upload;
      const auto writer = client->GetStub<Models>().CreateUpload(&context, &upload);
      for (int i = 0; i < 3; ++i) {
        auto request = MakeRequest<v1::CreateUploadRequest>();
        *request.mutable_table() = MakePendulumTable(20, 10 + i);
        request.set_more(source.size() == kOversizedByteCount && i < 2);
        if (i == bad_index) request.mutable_table()->set_source(source);
        writer->Write(request);
      }
      writer->WritesDone();
      EXPECT_FALSE(writer->Finish().ok()) << bad_index;
    }
  }
  RestartServer();  // Waits for the handlers.
  EXPECT_EQ(GetModel().uploads(), 1);
}

}  // namespace
}  // namespace klplan::testing
