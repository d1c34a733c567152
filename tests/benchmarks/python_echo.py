"""A grpcio server that gives every query an empty answer, and parses nothing."""

from concurrent.futures import ThreadPoolExecutor

import grpc

handlers = {
    "Query": grpc.unary_unary_rpc_method_handler(lambda _request, _context: b""),
    "QueryStream": grpc.stream_stream_rpc_method_handler(
        lambda requests, _context: (b"" for _ in requests)
    ),
}
service = grpc.method_handlers_generic_handler("klplan.v1.PolicyService", handlers)
server = grpc.server(ThreadPoolExecutor(16), [service])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"127.0.0.1:{port}", flush=True)
server.wait_for_termination()
