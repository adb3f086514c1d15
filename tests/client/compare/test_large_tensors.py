"""Tensors over 1 MiB travel ahead of their request, and a question to the referee has several."""

import numpy as np

import nodestep
from support.graphs import ToyGraph

SHAPE = 1, 300_000


def adding(value):
    graph = ToyGraph()
    return graph.build(graph.add("sum", graph.input("x", SHAPE), graph.constant("term", [value])))


def test_a_dump_of_large_tensors_is_judged(open_model, tmp_path):
    session, other = open_model(adding(1)), open_model(adding(2))
    other.set_input(0, np.ones(SHAPE, np.float32))
    other.dump(tmp_path / "other.npz")
    (node,) = nodestep.compare(session, tmp_path / "other.npz").nodes
    assert node.verdict == "wrong"
