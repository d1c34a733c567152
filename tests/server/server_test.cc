// Startup, shutdown and persistence across restarts.
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "tests/server/service_fixture.h"

namespace klplan::testing {
namespace {

class ServerTest : public ServiceTest {
 protected:
  // Calls a service for which no code was generated, with one message each way.
  std::string CallRaw(const std::string& method, const std::string& bytes) {
    grpc::GenericStub stub(grpc::CreateChannel(fmt::format("127.0.0.1:{}", server->port()),
                                               grpc::InsecureChannelCredentials()));
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    const grpc::Slice request(bytes);
    const auto call =
        stub.PrepareUnaryCall(&context, method, grpc::ByteBuffer(&request, 1), &queue);
    grpc::ByteBuffer response;
    grpc::Status status;
    call->StartCall();
    call->Finish(&response, &status, nullptr);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    grpc::Slice response_slice;
    return response.DumpToSingleSlice(&response_slice).ok()
               ? std::string(response_slice.begin(), response_slice.end())
               : status.error_message();
  }
};

TEST_F(ServerTest, ARestartServesTheSameAnswersWithoutRefitting) {
  ThrowIfError(SolveTask(kSwingUpTask));
  const std::string answer = GetValueOrThrow(Query()).SerializeAsString();
  RestartServer();
  EXPECT_EQ(GetValueOrThrow(Query()).SerializeAsString(), answer);
  EXPECT_EQ(GetModel().transitions(), 200);
  EXPECT_TRUE(GetValueOrThrow(SolveTask(kRestTask)).fit_cached());
  EXPECT_TRUE(GetValueOrThrow(SolveTask(kSwingUpTask)).policy_cached());
}

TEST_F(ServerTest, ASecondServerCannotShareThePort) {
  options.backend.data_dir = temporary_directory.path() / "other";
  options.listen = fmt::format("127.0.0.1:{}", server->port());
  EXPECT_THAT(GetErrorMessage(Server::Start(options)), HasSubstr("Cannot listen"));
}

TEST_F(ServerTest, HasHealthAndReflection) {
  EXPECT_EQ(CallRaw("/grpc.health.v1.Health/Check", ""), "\x08\x01");  // SERVING.
  EXPECT_THAT(CallRaw("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                      "\x3a\x01*"),  // list_services.
              AllOf(HasSubstr("klplan.v1.ModelService"), HasSubstr("klplan.v1.SolveService"),
                    HasSubstr("klplan.v1.PolicyService")));
}

}  // namespace
}  // namespace klplan::testing
