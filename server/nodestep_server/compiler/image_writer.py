"""Lays out a planned graph as the image of runtime_c/include/nodestep/image.h."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from nodestep_proto.errors import LimitError, ModelError
from nodestep_proto.tensors import wire_bytes
from nodestep_server.c_runtime import ffi, lib, pack
from nodestep_server.compiler.packing import align_up
from nodestep_server.compiler.planner import Plan
from nodestep_server.lowering.binding import Binding, Params, Prepared
from nodestep_server.model.graph import Array, Graph, Node, Quantization, Tensor
from nodestep_server.model.lifetimes import Lifetime

_MAX_TENSOR_BYTES = 2**31 - 1
_MAX_BYTES = 2**32 - 1

_Fields = dict[str, Any]


def write_image(
    graph: Graph,
    bindings: Sequence[Binding],
    lifetimes: dict[Tensor, Lifetime],
    plan: Plan,
    model_digest: bytes,
) -> bytes:
    if plan.arena_bytes > _MAX_BYTES:
        raise LimitError(
            f"the model needs an arena of {plan.arena_bytes:,} bytes; the runtime can address "
            f"{_MAX_BYTES:,}"
        )
    return _Writer(graph, bindings, lifetimes, plan).write(model_digest)


class _Writer:
    def __init__(
        self,
        graph: Graph,
        bindings: Sequence[Binding],
        lifetimes: dict[Tensor, Lifetime],
        plan: Plan,
    ) -> None:
        self._graph, self._bindings, self._lifetimes, self._plan = graph, bindings, lifetimes, plan
        self._tables = bytearray(ffi.sizeof("ns_image_header"))
        self._interned: dict[bytes, int] = {}
        self._constants: list[tuple[_Fields, memoryview]] = []
        self._ids: dict[Tensor | Prepared | None, int] = {None: lib.NS_NONE}
        self._ids |= {tensor: index for index, tensor in enumerate(graph.tensors)}
        self._kernels = list(dict.fromkeys(each.kernel for each in bindings if each.kernel))
        self._inputs = set(graph.inputs)
        self._updated: set[Tensor] = set()

    def write(self, model_digest: bytes) -> bytes:
        graph, plan = self._graph, self._plan
        state = self._initial_state()
        tensors = self._tensor_records(state)
        nodes = [self._node_record(index, node) for index, node in enumerate(graph.all_nodes)]
        names = [self._intern(name.encode() + b"\0") for name in self._kernels]
        header: _Fields = {
            "magic": lib.NS_IMAGE_MAGIC,
            "version": lib.NS_IMAGE_VERSION,
            "model_digest": list(model_digest),
            "arena_alignment": plan.arena_alignment,
            "arena_bytes": plan.arena_bytes,
            "bookkeeping_bytes": plan.bookkeeping_bytes,
            "step_count": len(graph.nodes),
            "nodes": (self._intern(b"".join(nodes)), len(nodes)),
            "inputs": (self._id_list(graph.inputs), len(graph.inputs)),
            "outputs": (self._id_list(graph.outputs), len(graph.outputs)),
            "kernels": (self._words(names), len(names)),
            "state_offset": plan.state_offset,
            "state_bytes": plan.state_bytes,
            "initial_state": self._ids[state],
            # Last, since its records say where the constants lie, which is after the tables.
            "tensors": (len(self._tables), len(tensors)),
        }
        header["tables_bytes"] = len(self._tables) + len(tensors) * ffi.sizeof("ns_tensor_record")
        constants = self._place_constants(header)
        self._tables += b"".join(pack("ns_tensor_record", record) for record in tensors)

        self._set_header(header)
        checked_from = ffi.offsetof("ns_image_header", "tables_bytes")
        self._set_header(header | {"tables_crc": zlib.crc32(self._tables[checked_from:])})
        return b"".join([self._tables, *constants])

    def _set_header(self, header: _Fields) -> None:
        self._tables[: ffi.sizeof("ns_image_header")] = pack("ns_image_header", header)

    def _intern(self, data: bytes) -> int:
        """The offset of these bytes in the tables. Equal shapes and parameters are stored once."""
        if data not in self._interned:
            self._interned[data] = len(self._tables)
            self._tables += data + bytes(-len(data) % 4)
        return self._interned[data]

    def _words(self, values: Sequence[int]) -> int:
        return self._intern(struct.pack(f"<{len(values)}i", *values))

    def _id_list(self, tensors: Sequence[Tensor | Prepared | None]) -> int:
        return self._words([self._ids[tensor] for tensor in tensors])

    def _initial_state(self) -> Prepared | None:
        plan = self._plan
        if not plan.state_bytes:
            return None
        state = bytearray(plan.state_bytes)
        for tensor, offset in plan.offsets.items():
            if tensor.data is not None:
                start = offset - plan.state_offset
                state[start : start + tensor.nbytes] = wire_bytes(tensor.data)
        return Prepared(np.frombuffer(state, np.uint8))

    def _tensor_records(self, state: Prepared | None) -> list[_Fields]:
        """The graph's tensors under their own ids, then what the host prepared."""
        graph, bindings = self._graph, self._bindings
        operands = dict.fromkeys(each for binding in bindings for each in binding.inputs)
        produced = {tensor for node in graph.all_nodes for tensor in node.outputs}
        stored = {*operands, *produced, *graph.outputs, *self._plan.offsets}
        with_scales = {
            each for binding in bindings if binding.reads_quantization for each in binding.inputs
        }
        records = [
            self._tensor_record(tensor, tensor in with_scales)
            if tensor in stored
            else {"role": lib.NS_ROLE_UNUSED}
            for tensor in graph.tensors
        ]
        for prepared in [*operands, state]:
            if isinstance(prepared, Prepared):
                self._ids[prepared] = len(records)
                records.append(self._prepared_record(prepared))
        return records

    def _described(self, tensor: Tensor, alignment: int) -> _Fields:
        if tensor.nbytes > _MAX_TENSOR_BYTES or len(tensor.shape) > lib.NS_MAX_RANK:
            raise LimitError(
                f"tensor {tensor.name!r} is {tensor}; the runtime holds at most "
                f"{lib.NS_MAX_RANK} dimensions and {_MAX_TENSOR_BYTES:,} bytes in one tensor"
            )
        dtype = getattr(lib, f"NS_DTYPE_{tensor.dtype.name.upper()}", None)
        if dtype is None:
            raise ModelError(f"tensor {tensor.name!r} is {tensor}, a type that is not supported")
        return {
            "dtype": dtype,
            "rank": len(tensor.shape),
            "shape": self._words(tensor.shape),
            "bytes": tensor.nbytes,
            "alignment_log2": max(alignment, tensor.dtype.itemsize).bit_length() - 1,
        }

    def _tensor_record(self, tensor: Tensor, with_scales: bool) -> _Fields:
        plan, lifetime = self._plan, self._lifetimes[tensor]
        record = self._described(tensor, plan.alignments[tensor])
        record |= {"first": lifetime.first, "last": lifetime.last}
        record["origin"] = self._ids[plan.owners.get(tensor)]
        if tensor.quantization and (with_scales or not tensor.quantization.per_channel):
            record["quantization"] = self._quantization(tensor.quantization)
        if tensor.data is not None and not tensor.is_state:
            return self._constant(record, tensor.data)

        record["offset"] = plan.offsets[tensor]
        if tensor in plan.reused_inputs:
            record["flags"] = lib.NS_TENSOR_REUSED
        if tensor in self._inputs:
            return record | {"role": lib.NS_ROLE_INPUT}
        if tensor in plan.owners:
            return record | {"role": lib.NS_ROLE_ALIAS}
        return record | {"role": lib.NS_ROLE_STATE if tensor.is_state else lib.NS_ROLE_ACTIVATION}

    def _prepared_record(self, prepared: Prepared) -> _Fields:
        data, origin = prepared.data, prepared.origin
        described = Tensor(origin.name if origin else "", data.shape, data.dtype)
        record = self._described(described, prepared.alignment)
        record |= {
            "first": lib.NS_NONE,
            "last": len(self._graph.nodes),
            "origin": self._ids[origin],
        }
        record["layout"] = lib.NS_LAYOUT_PACKED if origin else lib.NS_LAYOUT_ROW_MAJOR
        return self._constant(record, data)

    def _constant(self, record: _Fields, value: Array) -> _Fields:
        data = wire_bytes(value)
        record |= {"role": lib.NS_ROLE_CONSTANT, "crc": zlib.crc32(data)}
        self._constants.append((record, data))
        return record

    def _quantization(self, quantization: Quantization) -> int:
        fields = {"count": len(quantization.scales), "axis": quantization.axis}
        return self._intern(
            pack("ns_quantization_record", fields)
            + quantization.scales.astype("<f4").tobytes()
            + quantization.zero_points.astype("<i4").tobytes()
        )

    def _place_constants(self, header: _Fields) -> list[bytes | memoryview]:
        pieces: list[bytes | memoryview] = []
        top, aligner = header["tables_bytes"], self._plan.aligner
        alignments = [1 << record["alignment_log2"] for record, _ in self._constants]
        for (record, data), alignment in zip(self._constants, alignments, strict=True):
            record["offset"] = aligner.next_offset(top, alignment)
            pieces += [bytes(record["offset"] - top), data]
            top = record["offset"] + len(data)
        if top > _MAX_BYTES:
            raise LimitError(f"the image would take {top:,} bytes; the most is {_MAX_BYTES:,}")
        header |= {
            "image_bytes": align_up(top, 4),
            "image_alignment": aligner.of_region(alignments),
        }
        return [*pieces, bytes(-top % 4)]

    def _node_record(self, index: int, node: Node) -> bytes:
        binding, scratch = self._bindings[index], self._plan.scratch[index]
        flags = 0
        if binding.updates:
            read = [each for each in binding.inputs if isinstance(each, Tensor) and each.is_state]
            alone = self._updated.isdisjoint(read) and set(binding.updates) <= set(read)
            flags = lib.NS_NODE_OWNS_STATE if alone else lib.NS_NODE_SHARES_STATE
            self._updated.update(binding.updates)
        try:
            params = binding.params
            data = pack(params.struct, params.fields) if isinstance(params, Params) else params
            record = {
                "kernel": self._kernels.index(binding.kernel) if binding.kernel else lib.NS_NONE,
                "flags": flags,
                "operands": self._id_list([*binding.inputs, *node.outputs]),
                "input_count": len(binding.inputs),
                "output_count": len(node.outputs),
                "params": self._intern(data),
                "params_bytes": len(data),
                "scratch": scratch.offset,
                "scratch_bytes": scratch.size,
            }
            return pack("ns_node_record", record)
        except OverflowError as error:
            label = self._graph.label(index)
            raise ModelError(f"{label} has an option out of range: {error}", index) from error
