#include "tests/benchmarks/echo_server.h"

#include <iostream>

#include <grpcpp/grpcpp.h>

#include "klplan/v1/policy_service.grpc.pb.h"

namespace klplan::bench {
namespace {

struct EchoContext {
  v1::PolicyService::AsyncService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  v1::Answer answer;
};

struct EchoCall {
  EchoCall(EchoContext& server, bool streams) : echoes(server), streaming(streams) {
    grpc::ServerCompletionQueue* queue = echoes.queue.get();
    streaming ? echoes.service.RequestQueryStream(&context, &stream, queue, queue, this)
              : echoes.service.RequestQuery(&context, &request, &writer, queue, queue, this);
  }

  // Returns false when the call is over.
  bool Proceed(bool ok) {
    if (!ok || (!streaming && events > 0)) return false;
    if (!streaming) {
      writer.Finish(echoes.answer, grpc::Status::OK, this);
    } else if (events % 2 == 0) {
      stream.Read(&request, this);
    } else {
      stream.Write(echoes.answer, this);
    }
    if (events++ == 0) new EchoCall(echoes, streaming);
    return true;
  }

  EchoContext& echoes;
  bool streaming;
  int64_t events = 0;
  grpc::ServerContext context;
  v1::QueryRequest request;
  grpc::ServerAsyncResponseWriter<v1::Answer> writer{&context};
  grpc::ServerAsyncReaderWriter<v1::Answer, v1::QueryRequest> stream{&context};
};

}  // namespace

void ServeEchoes() {
  EchoContext echoes;
  echoes.answer.add_action(1);
  echoes.answer.set_cost_to_go(1);
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
      .RegisterService(&echoes.service);
  echoes.queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  std::cout << "127.0.0.1:" << port << '\n' << std::flush;
  for (int i = 0; i < 32; ++i) new EchoCall(echoes, i % 2 == 0);
  void* tag = nullptr;
  for (bool ok = false; echoes.queue->Next(&tag, &ok);) {
    if (auto* echo = static_cast<EchoCall*>(tag); !echo->Proceed(ok)) delete echo;
  }
}

}  // namespace klplan::bench
