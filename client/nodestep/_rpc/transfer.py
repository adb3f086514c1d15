"""Arrays to and from a session's server."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np

from nodestep._model import Array, Node, TensorInfo
from nodestep._rpc.connection import Connection
from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import LinkError, UsageError
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.generated import passes_pb2, state_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.tensors import chunks, dtype_from_wire, dtype_to_wire, require_match, wire_bytes


def cast_exactly(array: Array, dtype: np.dtype[Any]) -> Array | None:
    """The same values in another type, or None if any would change."""
    if array.dtype.kind not in "biuf":
        return None
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        # Both ways, since a wrapped integer casts back unchanged and a huge one compares as float.
        same = (cast == array) & (cast.astype(array.dtype) == array)
        return cast if np.all(same | ((cast != cast) & (array != array))) else None


def checked(label: str, info: TensorInfo, value: Any) -> Array:
    """An array must have the tensor's own type. Plain Python numbers must fit it exactly."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise UsageError(f"the value for {label} is not an array: {error}") from None
    if np.any(getattr(value, "_mask", False)):
        raise UsageError(f"the value for {label} has masked elements: fill them first")
    if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
        cast = cast_exactly(array, info.dtype)
        # A list of both kinds has become floats, which may have rounded a large integer.
        kept = np.asarray(value, object) == array.astype(object)
        array = cast if cast is not None and np.all(kept | (array != array)) else array
    require_match(label, (info.dtype, info.shape), (array.dtype, array.shape))
    return array


class _Assembly:
    """A tensor that arrives in pieces."""

    def __init__(self, dtype: np.dtype[Any], shape: Iterable[int]) -> None:
        self._array = np.empty(tuple(shape), dtype)
        self._bytes = self._array.reshape(-1).view(np.uint8).data
        self._filled = 0

    def add(self, piece: bytes) -> None:
        start, self._filled = self._filled, self._filled + len(piece)
        if self._filled <= len(self._bytes):
            self._bytes[start : self._filled] = piece

    def finish(self) -> Array:
        _require_whole(self._filled, len(self._bytes))
        return self._array


def _require_whole(sent: int, wanted: int) -> None:
    if sent != wanted:
        raise LinkError(f"the server sent {sent:,} bytes of {wanted:,}")


class Transfer:
    def __init__(self, connection: Connection, session_id: str) -> None:
        self._connection, self._session_id = connection, session_id

    def send(self, arrays: Iterable[Array]) -> list[types.Tensor]:
        """Messages for one request. Whatever would not fit in it is sent ahead."""
        tensors, room = [], CHUNK_BYTES
        for array in arrays:
            tensor = types.Tensor(dtype=dtype_to_wire(array.dtype), shape=array.shape)
            data = wire_bytes(array)
            if len(data) <= room:
                tensor.data, room = bytes(data), room - len(data)
            else:
                requests = (
                    pb.WriteTensorRequest(session_id=self._session_id, data=piece)
                    for _, piece in chunks(data)
                )
                tensor.handle = self._connection.call(requests, pb.WriteTensorResponse).handle
            tensors.append(tensor)
        return tensors

    def receive(self, tensor: types.Tensor) -> Array:
        dtype, shape = dtype_from_wire(tensor.dtype), tensor.shape[:]
        if not tensor.handle:
            data = tensor.data
            _require_whole(len(data), math.prod(shape) * dtype.itemsize)
            return np.ndarray(shape, dtype, data).copy()
        assembly = _Assembly(dtype, shape)
        request = pb.ReadTensorRequest(session_id=self._session_id, handle=tensor.handle)
        for response in self._connection.stream(request, pb.ReadTensorResponse):
            assembly.add(response.data)
        return assembly.finish()

    def inputs(self, infos: tuple[TensorInfo, ...]) -> dict[int, Array]:
        request = passes_pb2.GetInputsRequest(session_id=self._session_id)
        inputs: dict[int, _Assembly] = {}
        for response in self._connection.stream(request, passes_pb2.GetInputsResponse):
            if response.input not in inputs:
                info = infos[response.input]
                inputs[response.input] = _Assembly(info.dtype, info.shape)
            inputs[response.input].add(response.data)
        return {index: assembly.finish() for index, assembly in inputs.items()}

    def state(
        self, request: state_pb2.GetModelStateRequest, infos: tuple[TensorInfo, ...]
    ) -> dict[int, Array]:
        request.session_id = self._session_id
        state = {info.index: _Assembly(info.dtype, info.shape) for info in infos}
        for response in self._connection.stream(request, state_pb2.GetModelStateResponse):
            state[response.tensor].add(response.data)
        return {index: assembly.finish() for index, assembly in state.items()}

    def weights(self) -> dict[str, Array]:
        request = pb.GetGraphParamsRequest(session_id=self._session_id)
        weights: dict[str, _Assembly] = {}
        for response in self._connection.stream(request, pb.GetGraphParamsResponse):
            for chunk in response.chunks:
                if chunk.offset_bytes == 0:
                    weights[chunk.name] = _Assembly(dtype_from_wire(chunk.dtype), chunk.shape)
                weights[chunk.name].add(chunk.data)
        return {name: assembly.finish() for name, assembly in weights.items()}

    def trace(
        self, request: pb.TraceRequest, nodes: tuple[Node, ...]
    ) -> Generator[tuple[Node, list[Array]], None, None]:
        arriving: dict[tuple[int, int], _Assembly] = {}
        responses = self._connection.stream(request, pb.TraceResponse)
        try:
            for response in responses:
                for chunk in response.chunks:
                    key = chunk.node, chunk.output
                    if key not in arriving:
                        info = nodes[key[0]].outputs[key[1]]
                        arriving[key] = _Assembly(info.dtype, info.shape)
                    arriving[key].add(chunk.data)
                for index in response.finished_nodes:
                    node = nodes[index]
                    yield (
                        node,
                        [arriving.pop((index, k)).finish() for k in range(len(node.outputs))],
                    )
        finally:
            responses.close()
