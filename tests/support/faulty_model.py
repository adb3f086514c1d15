"""A model around the operator in KERNELS, whose fault is picked by an input."""

import re

import numpy as np

from support.servers import ROOT
from support.tflite_builder import ModelBuilder

KERNELS = ROOT / "tests/server/backends/native/faults.c"
NODE = 3
X = np.arange(16, dtype=np.float32).reshape(2, 8)
_FAULTS = re.findall(r"\w+", re.search(r"enum \{(.*?)\}", KERNELS.read_text(), re.DOTALL)[1])


def model():
    """`skip` is live across node 3, and `wide` leaves part of the arena unused by then."""
    builder = ModelBuilder()
    x, choice = builder.input("x", X.shape), builder.input("choice", (2,), np.int32)
    one = builder.constant("one", np.float32([1]))
    skip, a, b, out = (builder.tensor(name, X.shape) for name in ("skip", "a", "b", "out"))
    wide = builder.tensor("wide", (16, *X.shape))
    builder.node("ADD", [x, one], [skip])
    builder.node("ADD", [skip, builder.constant("ones", np.ones((16, 1, 1), np.float32))], [wide])
    builder.node("ADD", [skip, one], [a])
    builder.node("FAULTY", [a, choice, builder.constant("gain", np.float32([2]))], [b])
    builder.node("ADD", [b, skip], [out])
    return builder.build([out])


def inputs(fault, distance=0):
    return [X, np.int32([_FAULTS.index(fault), distance])]


def unused_offset(session):
    """A byte of `wide` that nothing holds while the faulty node runs."""
    node = session.nodes[NODE]
    used = [(node.scratch_offset, node.scratch_bytes)] + [
        (tensor.arena_offset, tensor.nbytes)
        for tensor in session.model.tensors
        if tensor.arena_offset is not None and tensor.name != "wide"
    ]
    wide = session.nodes[1].outputs[0]
    offsets = range(wide.arena_offset, wide.arena_offset + wide.nbytes)
    return max(at for at in offsets if not any(0 <= at - start < size for start, size in used))
