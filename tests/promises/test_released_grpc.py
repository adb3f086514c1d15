"""gRPC clients that were written from the manual of 0.1.0. All that they add is the token."""

import base64
import json
import os
import subprocess

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from support.graphs import chain
from support.servers import ROOT, running_server
from support.tflite_micro_oracle import Oracle

SERVICE = "nodestep.v1.DebuggerService"
CALLS = {
    "UploadModel": "stream_unary",
    "OpenSession": "unary_stream",
    "WatchEvents": "unary_stream",
    "SetInputs": "unary_unary",
    "ExecuteNode": "unary_unary",
    "GetNodeOutput": "unary_unary",
    "WriteTensor": "stream_unary",
    "ReadTensor": "unary_stream",
}
# A compiled client knows a field by its number and type, and grpcurl by its name.
FIELDS = {
    "UploadModelRequest": "string file_name 1, bytes data 2",
    "UploadModelResponse": "string model_id 1",
    "OpenSessionRequest": "string model_id 1",
    "OpenSessionResponse": "string session_id 2",
    "WatchEventsRequest": "string session_id 1",
    "SetInputsRequest": "string session_id 1, Input inputs 2",
    "ExecuteNodeRequest": "string session_id 1, Selector node 2",
    "ExecuteNodeResponse": "int32 cursor 1",
    "GetNodeOutputRequest": "string session_id 1, Selector node 2, int64 output 3",
    "GetNodeOutputResponse": "Tensor tensor 1",
    "WriteTensorRequest": "string session_id 1, bytes data 2",
    "WriteTensorResponse": "string handle 1",
    "ReadTensorRequest": "string session_id 1, string handle 2",
    "ReadTensorResponse": "bytes data 1",
    "Input": "Selector input 1, Tensor tensor 2",
    "Selector": "int64 index 1, string name 2",
    "Tensor": "DataType dtype 1, int64 shape 2, bytes data 3, string handle 4",
    "ErrorDetail": "ErrorKind kind 1, int32 node 2",
}
RECIPE = r"""
call() {
    grpcurl -plaintext -H "authorization: Bearer $TOKEN" -d "$2" "$ADDRESS" \
        "nodestep.v1.DebuggerService/$1"
}
ID=$(call OpenSession '{}' | sed -n 's/.*"session_*[iI]d": "\(.*\)".*/\1/p')
DATA=$(tail -c 64 examples/digits/seven.npy | base64 | tr -d '\n')
call SetInputs '{"session_id": "'$ID'", "inputs": [{"input": {"index": 0},
    "tensor": {"dtype": "DATA_TYPE_INT8", "shape": [1, 8, 8, 1], "data": "'$DATA'"}}]}'
call ExecuteNode '{"session_id": "'$ID'", "node": {"index": 1}}'
call GetNodeOutput '{"session_id": "'$ID'", "node": {"index": 1}}'
"""


class Client:
    """It has nothing of ours but what reflection tells it."""

    def __init__(self, channel, token):
        self._channel, self._metadata = channel, [("authorization", f"Bearer {token}")]
        self.pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(self))

    def stream_stream(self, *arguments, **options):
        """Stands in for the channel, so that reflection sends the token too."""
        stub = self._channel.stream_stream(*arguments, **options)
        return lambda requests: stub(requests, metadata=self._metadata)

    def message(self, name):
        descriptor = self.pool.FindMessageTypeByName(f"nodestep.v1.{name}")
        return message_factory.GetMessageClass(descriptor)

    def call(self, name, *requests):
        request, response = self.message(f"{name}Request"), self.message(f"{name}Response")
        messages = [json_format.ParseDict(each, request()) for each in requests]
        stub = getattr(self._channel, CALLS[name])(
            f"/{SERVICE}/{name}", request.SerializeToString, response.FromString
        )
        sent = iter(messages) if CALLS[name].startswith("stream") else messages[0]
        return stub(sent, metadata=self._metadata)


@pytest.fixture(scope="module")
def served(digits):
    with running_server(digits) as server:
        yield server


@pytest.fixture(scope="module")
def client(served):
    with grpc.insecure_channel(served.url.removeprefix("grpc://")) as channel:
        yield Client(channel, served.token)


def encoded(data):
    return base64.b64encode(data).decode()


def type_name(field):
    if named := field.message_type or field.enum_type:
        return named.name
    return descriptor_pb2.FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def test_every_call_and_field_is_as_it_was(client):
    methods = client.pool.FindServiceByName(SERVICE).methods_by_name
    for name, kind in CALLS.items():
        streams = methods[name].client_streaming, methods[name].server_streaming
        assert "_".join("stream" if each else "unary" for each in streams) == kind
    for name, promised in FIELDS.items():
        fields = client.message(name).DESCRIPTOR.fields
        found = {f"{type_name(each)} {each.name} {each.number}" for each in fields}
        assert set(promised.split(", ")) <= found, name


@pytest.mark.needs("grpcurl")
def test_the_grpcurl_recipe(served, digits):
    place = {"ADDRESS": served.url.removeprefix("grpc://"), "TOKEN": served.token}
    output = subprocess.check_output(["bash", "-ec", RECIPE], cwd=ROOT, env=os.environ | place)
    reply = json.loads(output[output.rindex(b"\n{") :])
    expected = Oracle(digits.read_bytes()).trace([np.load(digits.with_name("seven.npy"))])[1][0]
    assert base64.b64decode(reply["tensor"]["data"]) == expected.tobytes()


def test_large_tensors_travel_by_handle_and_errors_have_details(client):
    x = np.arange(300_000, dtype="<f4")
    upload = client.call("UploadModel", {"file_name": "m", "data": encoded(chain(3, x.size))})
    *_, opened = client.call("OpenSession", {"model_id": upload.model_id})
    session = {"session_id": opened.session_id}
    written = client.call("WriteTensor", *(session | {"data": encoded(p)} for p in np.split(x, 2)))
    tensor = {"dtype": "DATA_TYPE_FLOAT32", "shape": [1, x.size], "handle": written.handle}
    client.call("SetInputs", session | {"inputs": [{"input": {"index": 0}, "tensor": tensor}]})

    assert client.call("ExecuteNode", session | {"node": {"index": 0}}).cursor == 0
    handle = client.call("GetNodeOutput", session | {"node": {"index": 0}}).tensor.handle
    pieces = client.call("ReadTensor", session | {"handle": handle})
    assert b"".join(piece.data for piece in pieces) == (x + 1).tobytes()

    with pytest.raises(grpc.RpcError) as failure:
        client.call("GetNodeOutput", session | {"node": {"index": 2}})
    trailer = dict(failure.value.trailing_metadata())["nodestep-error-bin"]
    detail = json_format.MessageToDict(client.message("ErrorDetail").FromString(trailer))
    assert failure.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert detail["kind"] == "ERROR_KIND_STALE_TENSOR"
