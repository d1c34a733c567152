// TLS and tokens, from a client that shares no code with klplan's own.
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/util/json_util.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "klplan/v1/access_service.grpc.pb.h"
#include "tests/server/service_fixture.h"
#include "tests/support/process.h"

namespace klplan::testing {
namespace {

using google::protobuf::MethodDescriptor;

class AccessTest : public ServiceTest {
 protected:
  void SetUp() override {
    ServiceTest::SetUp();
    ThrowIfError(SolveTask(kQuickTask));
    ThrowIfError(CreateModel("leg"));
    options.access.secure = true;
    RestartAndReadCredentials();
  }

  void RestartAndReadCredentials() {
    RestartServer();
    operator_credentials.Clear();
    ASSERT_TRUE(
        google::protobuf::util::JsonStringToMessage(
            ReadFileContents(options.backend.data_dir / "credentials.json"), &operator_credentials)
            .ok());
  }

  std::shared_ptr<grpc::Channel> CreateChannel(const v1::Credentials& credentials) const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    if (!credentials.server_name().empty())
      arguments.SetSslTargetNameOverride(credentials.server_name());
    auto tls = grpc::SslCredentials(
        {credentials.authority(), credentials.client_key(), credentials.client_certificate()});
    if (!credentials.token().empty())
      tls =
          grpc::CompositeChannelCredentials(tls, grpc::AccessTokenCredentials(credentials.token()));
    return grpc::CreateCustomChannel(fmt::format("127.0.0.1:{}", server->port()), tls, arguments);
  }

  // Sends one message to a unary or streaming method, and reads all responses.
  static grpc::StatusCode SendRequest(const std::shared_ptr<grpc::Channel>& channel,
                                      const std::string& path, const std::string& bytes = "") {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    const auto call = grpc::GenericStub(channel).PrepareCall(&context, path, &queue);
    const auto wait_for_completion = [&] {
      void* tag = nullptr;
      bool ok = false;
      return queue.Next(&tag, &ok) && ok;
    };
    const grpc::Slice slice(bytes);
    call->StartCall(&queue);
    if (wait_for_completion()) {
      call->WriteLast(grpc::ByteBuffer(&slice, 1), {}, &queue);
      wait_for_completion();
      grpc::ByteBuffer response;
      do call->Read(&response, &queue);
      while (wait_for_completion());
    }
    grpc::Status status;
    call->Finish(&status, &queue);
    wait_for_completion();
    return status.error_code();
  }

  grpc::StatusCode SendRequest(const v1::Credentials& credentials, const MethodDescriptor& method,
                               const std::string& model_id) const {
    google::protobuf::DynamicMessageFactory factory;
    const std::unique_ptr<google::protobuf::Message> request(
        factory.GetPrototype(method.input_type())->New());
    if (const auto* field = method.input_type()->FindFieldByName("model_id"))
      request->GetReflection()->SetString(request.get(), field, model_id);
    return SendRequest(CreateChannel(credentials),
                       fmt::format("/{}/{}", method.service()->full_name(), method.name()),
                       request->SerializeAsString());
  }

  grpc::StatusCode CallListModels(const v1::Credentials& credentials) const {
    return SendRequest(CreateChannel(credentials), "/klplan.v1.ModelService/ListModels");
  }

  v1::Credentials IssueToken(const std::string& token) {
    grpc::ClientContext context;
    v1::Credentials issued;
    const grpc::Status status =
        v1::AccessService::Stub(CreateChannel(operator_credentials))
            .IssueToken(&context, FromYaml<v1::IssueTokenRequest>("token: " + token), &issued);
    if (!status.ok()) throw std::runtime_error(status.error_message());
    return issued;
  }

  void RevokeToken(const std::string& name) {
    ASSERT_EQ(
        SendRequest(CreateChannel(operator_credentials), "/klplan.v1.AccessService/RevokeToken",
                    FromYaml<v1::RevokeTokenRequest>("name: " + name).SerializeAsString()),
        grpc::OK);
  }

  // Writes NAME.pem and NAME.key, a self-signed certificate for 127.0.0.1.
  void WriteSelfSignedCertificate(const std::string& name) {
    ASSERT_EQ(
        RunScript(temporary_directory.path(),
                  fmt::format(
                      "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "
                      "/CN={0} -addext subjectAltName=IP:127.0.0.1 -keyout {0}.key -out {0}.pem",
                      name))
            .exit_code,
        0);
  }

  v1::Credentials operator_credentials;
};

// Returns the methods of every service in proto/klplan/v1.
std::vector<const MethodDescriptor*> ListAllMethods() {
  std::vector<const MethodDescriptor*> methods;
  for (const auto& entry :
       std::filesystem::directory_iterator(KLPLAN_SOURCE_DIR "/proto/klplan/v1")) {
    if (!entry.path().string().ends_with("_service.proto")) continue;
    const auto* file = google::protobuf::DescriptorPool::generated_pool()->FindFileByName(
        "klplan/v1/" + entry.path().filename().string());
    if (file == nullptr) throw std::runtime_error("No code is linked for " + entry.path().string());
    for (int s = 0; s < file->service_count(); ++s) {
      for (int m = 0; m < file->service(s)->method_count(); ++m)
        methods.push_back(file->service(s)->method(m));
    }
  }
  return methods;
}

TEST_F(AccessTest, EveryMethodRejectsMissingRevokedAndUnauthorizedTokens) {
  const std::set<std::string> queries = {"GetModel", "GetPolicy",  "ExportPolicy",
                                         "Query",    "QueryBatch", "QueryStream"};
  v1::Credentials anonymous = operator_credentials;
  anonymous.clear_token();
  const v1::Credentials revoked = IssueToken("{name: former, is_operator: true}");
  EXPECT_EQ(CallListModels(revoked), grpc::OK);
  RevokeToken("former");
  const v1::Credentials reader = IssueToken("{name: reader, model_ids: [zebra, arm]}");
  const v1::Credentials logger = IssueToken("{name: logger, model_ids: [arm], may_upload: true}");
  const auto is_rejected = ::testing::AnyOf(grpc::UNAUTHENTICATED, grpc::PERMISSION_DENIED,
                                            grpc::UNAVAILABLE, grpc::UNIMPLEMENTED);

  ASSERT_GT(ListAllMethods().size(), 30);
  for (const MethodDescriptor* call : ListAllMethods()) {
    SCOPED_TRACE(call->name());
    EXPECT_EQ(SendRequest(anonymous, *call, "arm"), grpc::UNAUTHENTICATED);
    EXPECT_EQ(SendRequest(revoked, *call, "arm"), grpc::UNAUTHENTICATED);
    EXPECT_THAT(SendRequest(operator_credentials, *call, "no-such-model"),
                ::testing::Not(is_rejected));
    for (const auto& [robot, may_upload] : {std::pair{reader, false}, {logger, true}}) {
      if (queries.contains(call->name()) || (may_upload && call->name() == "CreateUpload")) {
        EXPECT_THAT(SendRequest(robot, *call, "arm"), ::testing::Not(is_rejected));
      } else {
        EXPECT_EQ(SendRequest(robot, *call, "arm"), grpc::PERMISSION_DENIED);
      }
      // QueryStream rejects each message individually, which the next test checks.
      if (call->name() == "QueryStream") continue;
      EXPECT_EQ(SendRequest(robot, *call, "leg"), grpc::PERMISSION_DENIED);
    }
  }
  EXPECT_EQ(SendRequest(CreateChannel(anonymous), "/grpc.health.v1.Health/Check"), grpc::OK);
  const std::string reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  EXPECT_EQ(SendRequest(CreateChannel(anonymous), reflection), grpc::UNAUTHENTICATED);
  EXPECT_EQ(SendRequest(CreateChannel(reader), reflection), grpc::PERMISSION_DENIED);
  EXPECT_EQ(SendRequest(CreateChannel(operator_credentials), reflection), grpc::OK);
}

TEST_F(AccessTest, RevokingATokenEndsItsOpenStreamsAndNoOthers) {
  Policies first(CreateChannel(IssueToken("{name: first, model_ids: arm}")));
  Policies second(CreateChannel(IssueToken("{name: second, model_ids: arm}")));
  grpc::ClientContext first_context;
  grpc::ClientContext second_context;
  const auto revoked_stream = first.QueryStream(&first_context);
  const auto valid_stream = second.QueryStream(&second_context);
  v1::Answer answer;
  for (auto* stream : {revoked_stream.get(), valid_stream.get()}) {
    ASSERT_TRUE(stream->Write(FromYaml<v1::QueryRequest>("model_id: leg")) &&
                stream->Read(&answer));
    EXPECT_EQ(answer.error_code(), grpc::PERMISSION_DENIED);
    ASSERT_TRUE(stream->Write(MakeRequest<v1::QueryRequest>("state: [3, 0]")) &&
                stream->Read(&answer));
    EXPECT_EQ(answer.action_size(), 1);
  }
  RevokeToken("first");
  EXPECT_FALSE(revoked_stream->Read(&answer));
  EXPECT_EQ(revoked_stream->Finish().error_code(), grpc::UNAUTHENTICATED);
  EXPECT_TRUE(valid_stream->Write(MakeRequest<v1::QueryRequest>("state: [3, 0]")) &&
              valid_stream->Read(&answer));
}

TEST_F(AccessTest, RevokingTokenAbortsUploadInProgress) {
  Models models(CreateChannel(IssueToken("{name: logger, model_ids: arm, may_upload: true}")));
  grpc::ClientContext context;
  v1::Upload upload;
  const auto writer = models.CreateUpload(&context, &upload);
  auto message = MakeRequest<v1::CreateUploadRequest>("more: true");
  *message.mutable_table() = MakePendulumTable(50, 9);
  ASSERT_TRUE(writer->Write(message));
  RevokeToken("logger");
  writer->WriteLast(MakeRequest<v1::CreateUploadRequest>(), {});
  EXPECT_EQ(writer->Finish().error_code(), grpc::UNAUTHENTICATED);
  options.access.secure = false;
  RestartServer();
  EXPECT_EQ(GetModel().uploads(), 1);
}

TEST_F(AccessTest, CredentialsAndRevocationsPersistWithoutStoringSecrets) {
  const v1::Credentials before = operator_credentials;
  const v1::Credentials valid = IssueToken("{name: kept, is_operator: true}");
  const v1::Credentials revoked = IssueToken("{name: gone, is_operator: true}");
  RevokeToken("gone");
  options.access.host_names = {"rig.example", "10.1.2.3"};
  RestartAndReadCredentials();
  EXPECT_EQ(CallListModels(before), grpc::OK);
  EXPECT_EQ(CallListModels(valid), grpc::OK);
  EXPECT_EQ(CallListModels(revoked), grpc::UNAUTHENTICATED);
  v1::Credentials named = valid;
  named.set_server_name("rig.example");
  EXPECT_EQ(CallListModels(named), grpc::OK);
  named.set_server_name("other.example");
  EXPECT_EQ(CallListModels(named), grpc::UNAVAILABLE);
  for (const auto& entry : std::filesystem::directory_iterator(options.backend.data_dir)) {
    const std::string text = ReadFileContents(entry.path());
    EXPECT_EQ(text.find(valid.token()), std::string::npos) << entry;
    if (!text.contains(operator_credentials.token()) && !text.contains("PRIVATE KEY")) continue;
    EXPECT_EQ(entry.status().permissions(),
              std::filesystem::perms::owner_read | std::filesystem::perms::owner_write)
        << entry;
  }
  EXPECT_THROW(IssueToken("{name: kept, model_ids: arm}"), std::runtime_error);
  EXPECT_THROW(IssueToken("{name: bare}"), std::runtime_error);
}

TEST_F(AccessTest, IssueAndRevokeAreIdempotent) {
  const auto revoke = [&] {
    return SendRequest(
        CreateChannel(operator_credentials), "/klplan.v1.AccessService/RevokeToken",
        FromYaml<v1::RevokeTokenRequest>("{name: rig, request_id: r}").SerializeAsString());
  };
  const std::string token = "{name: rig, is_operator: true}";
  const auto issue = [&] { return IssueToken(token + "\nrequest_id: r"); };
  const auto is_a_retry = ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("An earlier try"));
  const v1::Credentials first = issue();
  EXPECT_THAT(issue, is_a_retry);
  EXPECT_EQ(CallListModels(first), grpc::OK);

  EXPECT_EQ(revoke(), grpc::OK);
  EXPECT_EQ(revoke(), grpc::OK);
  EXPECT_THAT(issue, is_a_retry);
  EXPECT_EQ(CallListModels(first), grpc::UNAUTHENTICATED);

  const v1::Credentials second = IssueToken(token);
  EXPECT_EQ(revoke(), grpc::OK);
  EXPECT_EQ(CallListModels(second), grpc::OK);
  RestartAndReadCredentials();
  EXPECT_EQ(CallListModels(second), grpc::OK);
}

TEST_F(AccessTest, NonLoopbackAddressEnablesTlsAndTokens) {
  options.access = {};
  options.listen = "0.0.0.0:0";
  RestartAndReadCredentials();
  EXPECT_TRUE(absl::IsUnavailable(Query().status())) << "Plain text must get nowhere.";
  EXPECT_EQ(CallListModels(operator_credentials), grpc::OK);
  operator_credentials.set_token(operator_credentials.token() + "x");
  EXPECT_EQ(CallListModels(operator_credentials), grpc::UNAUTHENTICATED);
}

TEST_F(AccessTest, AcceptsUserCertificatesTokenAndMutualTls) {
  for (const char* name : {"server", "robot", "stranger"}) WriteSelfSignedCertificate(name);
  temporary_directory.Write("token", "a-token-of-the-users-own\n");
  const std::filesystem::path& directory = temporary_directory.path();
  options.access = {.host_names = {},
                    .certificate = directory / "server.pem",
                    .key = directory / "server.key",
                    .client_authority = directory / "robot.pem",
                    .operator_token = directory / "token"};
  RestartAndReadCredentials();
  EXPECT_EQ(operator_credentials.token(), "a-token-of-the-users-own");
  EXPECT_EQ(CallListModels(operator_credentials), grpc::UNAVAILABLE);
  for (const auto& [name, code] : {std::pair{"stranger", grpc::UNAVAILABLE}, {"robot", grpc::OK}}) {
    operator_credentials.set_client_certificate(
        ReadFileContents(directory / (std::string(name) + ".pem")));
    operator_credentials.set_client_key(ReadFileContents(directory / (std::string(name) + ".key")));
    EXPECT_EQ(CallListModels(operator_credentials), code);
  }
  operator_credentials.clear_token();
  EXPECT_EQ(CallListModels(operator_credentials), grpc::UNAUTHENTICATED);

  server.reset();
  temporary_directory.Write("token", "short");
  EXPECT_THAT(GetErrorMessage(Server::Start(options)), HasSubstr("at least 20 characters"));
  options.access.key = directory / "robot.key";
  EXPECT_THAT(GetErrorMessage(Server::Start(options)), HasSubstr("not the certificate's"));
  options.access = {};
  options.access.host_names = {"rig:50051"};
  EXPECT_THAT(GetErrorMessage(Server::Start(options)), HasSubstr("without a port"));
}

}  // namespace
}  // namespace klplan::testing
