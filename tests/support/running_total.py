"""The smallest model with state."""

import numpy as np

from support.tflite_builder import ModelBuilder


def running_total():
    """The output is the sum of x over all finished passes, and this one."""
    builder = ModelBuilder()
    x, handle = builder.input("x", (1, 4)), builder.tensor("total", (), "RESOURCE")
    before, after = builder.tensor("before", (1, 4)), builder.tensor("after", (1, 4))
    first = ModelBuilder()
    its_handle = first.tensor("total", (), "RESOURCE")
    first.node("VAR_HANDLE", [], [its_handle], shared_name="total", container="")
    first.node(
        "ASSIGN_VARIABLE", [its_handle, first.constant("zeros", np.zeros((1, 4), np.float32))], []
    )
    builder.node("CALL_ONCE", [], [], init_subgraph_index=builder.subgraph(first, []))
    builder.node("VAR_HANDLE", [], [handle], shared_name="total", container="")
    builder.node("READ_VARIABLE", [handle], [before])
    builder.node("ADD", [before, x], [after])
    builder.node("ASSIGN_VARIABLE", [handle, after], [])
    return builder.build([after])
