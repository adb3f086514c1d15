"""Gives fixed shapes to a loop that collects its results, as a recurrent layer's does.

The converter writes item i of a list by joining `list[:i]`, the item and `list[i + 1:]`. Those
slices change their sizes in every round, so they are replaced by one update in place of the join.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from nodestep_server.model.graph import Graph, Node, Tensor


def rewrite_list_updates(graph: Graph) -> None:
    """For a subgraph that control flow calls, whose nodes are not shown."""
    producers: dict[Tensor | None, Node] = {t: node for node in graph.nodes for t in node.outputs}
    uses = Counter([*graph.outputs, *(tensor for node in graph.nodes for tensor in node.inputs)])

    def inputs_of(tensor: Tensor | None, op: str, count: int) -> list[Tensor | None]:
        node = producers.get(tensor)
        if node is None or node.op != op or node.problem or len(node.inputs) != count:
            raise LookupError
        return node.inputs

    def first_of(vector: Tensor | None, rest: int) -> Tensor | None:
        """The scalar that starts a vector whose other elements are all `rest`."""
        first, others = inputs_of(vector, "CONCATENATION", 2)
        _expect_all(others, rest)
        return inputs_of(first, "RESHAPE", 2)[0]

    for join in list(graph.nodes):
        if join.op != "CONCATENATION" or join.attrs["axis"] or len(join.inputs) != 3:
            continue
        head, item, tail = join.inputs
        try:
            items, origin, head_sizes = inputs_of(head, "SLICE", 3)
            same_items, tail_start, tail_sizes = inputs_of(tail, "SLICE", 3)
            index, one = inputs_of(first_of(tail_start, 0), "ADD", 2)
            for tensor, value in ((origin, 0), (tail_sizes, -1), (one, 1)):
                _expect_all(tensor, value)
            matches = index is first_of(head_sizes, -1) and items is same_items
        except LookupError:
            continue
        if (
            matches
            and uses[head] == uses[tail] == 1
            and join.attrs["fused_activation_function"] == "NONE"
        ):
            # An update moves its start into range, so -1 becomes 0. The GATHER is there to fail
            # if the index is out of range, as the slices would.
            join.op, join.inputs, join.attrs = "DYNAMIC_UPDATE_SLICE", [items, item, head_sizes], {}
            check = producers[head]
            check.op, check.inputs = "GATHER", [items, index]
            check.attrs = {"axis": 0, "batch_dims": 0}
            graph.nodes.remove(producers[tail])


def _expect_all(tensor: Tensor | None, value: int) -> None:
    if tensor is None or not tensor.is_constant or np.any(tensor.data != value):
        raise LookupError
