"""The service as a client sees it that has nothing but reflection."""

import base64

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from support.graphs import chain
from support.servers import running_server

SERVICE = "nodestep.v1.DebuggerService"


@pytest.fixture(scope="module")
def channel():
    with (
        running_server("--no-token") as server,
        grpc.insecure_channel(server.url.removeprefix("grpc://")) as opened,
    ):
        yield opened


@pytest.fixture
def call(channel):
    service = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
    methods = service.FindServiceByName(SERVICE).methods_by_name

    def invoke(name, timeout=None, **fields):
        request, response = map(
            message_factory.GetMessageClass, (methods[name].input_type, methods[name].output_type)
        )
        stub = channel.stream_stream(
            f"/{SERVICE}/{name}", request.SerializeToString, response.FromString
        )
        return list(stub(iter([json_format.ParseDict(fields, request())]), timeout=timeout))[-1]

    return invoke


def start(call, model, x):
    upload = call("UploadModel", file_name="model", data=base64.b64encode(model).decode())
    session = {"session_id": call("OpenSession", model_id=upload.model_id).session_id}
    tensor = {"dtype": "DATA_TYPE_FLOAT32", "shape": x.shape and list(x.shape)}
    tensor["data"] = base64.b64encode(x.tobytes()).decode()
    inputs = [{"input": {"name": "x"}, "tensor": tensor}]
    call("SetInputs", inputs=inputs, **session)
    return session, inputs


def test_health(channel):
    reply = health_pb2_grpc.HealthStub(channel).Check(
        health_pb2.HealthCheckRequest(service=SERVICE)
    )
    assert reply.status == reply.SERVING


def test_stepping_and_status_codes(call):
    session, _ = start(call, chain(3), np.zeros((1, 4), np.float32))
    assert call("ExecuteNode", node={"index": 0}, **session).cursor == 0
    tensor = call("GetNodeOutput", node={"name": "add0"}, **session).tensor
    assert np.frombuffer(tensor.data, "<f4").tolist() == [1, 1, 1, 1]
    for fields, code in [
        ({"node": {"index": 2}, **session}, grpc.StatusCode.FAILED_PRECONDITION),
        ({"node": {"index": 9}, **session}, grpc.StatusCode.INVALID_ARGUMENT),
        (session, grpc.StatusCode.INVALID_ARGUMENT),
        ({"session_id": "unknown"}, grpc.StatusCode.NOT_FOUND),
    ]:
        with pytest.raises(grpc.RpcError) as failure:
            call("GetNodeOutput", **fields)
        assert failure.value.code() == code
    call("CloseSession", **session)


def test_a_repeated_request_is_not_executed_twice(call):
    session, inputs = start(call, chain(3), np.zeros((1, 4), np.float32))
    replies = [call("Run", inputs=inputs, request_id=7, **session) for _ in range(2)]
    assert replies[0] == replies[1]
    assert call("GetSessionState", **session).nodes_executed == 3
    call("CloseSession", **session)


def test_a_handle_dies_with_its_pass(call):
    session, inputs = start(call, chain(1, 300_000), np.zeros((1, 300_000), np.float32))
    handle = call("Run", **session).outputs[0].handle
    assert call("ReadTensor", handle=handle, **session).data
    call("Run", inputs=inputs, **session)
    with pytest.raises(grpc.RpcError) as failure:
        call("ReadTensor", handle=handle, **session)
    assert failure.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    call("CloseSession", **session)


def test_a_deadline_stops_the_work(call):
    session, _ = start(call, chain(3), np.zeros((1, 4), np.float32))
    with pytest.raises(grpc.RpcError):
        call("Benchmark", timeout=0.3, options={"number": 2_000_000_000}, **session)
    assert call("ExecuteNode", node={"index": 2}, timeout=60, **session).cursor == 2
    call("CloseSession", **session)
