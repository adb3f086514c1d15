from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import nodestep
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.methods import METHODS


def test_a_server_of_the_first_release_is_to_be_upgraded():
    greeting = pb.GetServerInfoResponse(server_version="0.1.0", api_revision=1).SerializeToString()
    method = METHODS["GetServerInfo"]
    handlers = {method.name: grpc.unary_unary_rpc_method_handler(lambda *_: greeting)}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(method.service, handlers)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with pytest.raises(nodestep.LinkError, match=r"nodestep 0\.1\.0, .* upgrade it to"):
            nodestep.open(target=f"grpc://127.0.0.1:{port}")
    finally:
        server.stop(None).wait()
