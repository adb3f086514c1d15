"""Shapes that the file leaves open, and the arithmetic that converters emit for them."""

import numpy as np
import pytest

import nodestep
from nodestep_server.model.importers.tflite import import_tflite
from support.tflite_builder import ModelBuilder
from support.tflite_cases import RandomModel
from support.tflite_litert_cases import LITERT_CASES, litert_results
from support.tflite_more_cases import ALL_CASES, listed_types

CASES = {
    **{op: (case, listed_types(op)[0]) for op, case in ALL_CASES.items()},
    **{op: (case, types.split()[0]) for op, (case, types) in LITERT_CASES.items()},
}
# The sizes that these give depend on the values of the inputs in their random cases.
del CASES["SLICE"]


def open_tensor(model, name, rank, dtype=np.float32):
    return model.tensor(name, [1] * rank, dtype, shape_signature=[-1] * rank)


def integers(model, values):
    return model.constant("integers", np.int32(values))


@pytest.mark.parametrize("op", CASES)
def test_every_operators_shapes_are_inferred(op):
    case, dtype = CASES[op]
    model = RandomModel(5, dtype)
    for _ in range(8):
        case(model, op)
    outputs = [model.builder.tensors[out] for node in model.builder.nodes for out in node.outputs]
    expected = [tuple(each.shape) for each in outputs]
    for each in outputs:
        each.shape, each.shape_signature = [1] * len(each.shape), [-1] * len(each.shape)
    assert [each.shape for each in import_tflite(model.build()).outputs] == expected


def dense_on_sequences(signature):
    """As the converter writes a dense layer whose input has three axes."""
    model = ModelBuilder()
    x = model.input("x", np.abs(signature), shape_signature=signature)
    shape, leading, rows, flat, restored = (
        model.tensor("sizes", size, np.int32) for size in ([3], [2], [], [2], [3])
    )
    matrix, product, y = (open_tensor(model, "y", rank) for rank in (2, 2, 3))
    weights = model.constant("w", np.arange(12, dtype=np.float32).reshape(3, 4))
    model.node("SHAPE", [x], [shape], out_type="INT32")
    model.node("GATHER", [shape, integers(model, [0, 1])], [leading], axis=0)
    model.node("REDUCE_PROD", [leading, integers(model, [0])], [rows], keep_dims=False)
    model.node("PACK", [rows, integers(model, 4)], [flat], values_count=2)
    model.node("CONCATENATION", [leading, integers(model, [3])], [restored], axis=0)
    model.node("RESHAPE", [x, flat], [matrix])
    model.node("FULLY_CONNECTED", [matrix, weights, None], [product], keep_num_dims=False)
    model.node("RESHAPE", [product, restored], [y])
    return model.build([y])


@pytest.mark.parametrize(
    ("signature", "given", "shape"),
    [((-1, 5, 4), None, (1, 5, 4)), ((-1, -1, 4), (3, 2, 4), (3, 2, 4))],
)
def test_computed_shapes_match_litert(open_model, signature, given, shape):
    data = dense_on_sequences(signature)
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    session = open_model(data, shapes={"x": given} if given else None)
    (found,), (expected,) = session.run([x]), litert_results(data, [x])
    assert found.shape == expected.shape
    np.testing.assert_array_equal(found, expected)


def test_placeholders_that_tflite_micro_would_trust_are_noted():
    assert "fixed batch size" in import_tflite(dense_on_sequences((-1, 5, 4))).notes[0]
    assert not import_tflite(dense_on_sequences((-1, 5, 4)), shapes={"x": (2, 5, 4)}).notes


@pytest.mark.parametrize(
    ("shapes", "error", "cause"),
    [
        ({}, nodestep.ModelError, "--shape x=1,N,4"),
        ({"z": (1, 2, 4)}, nodestep.UsageError, "the inputs are 'x'"),
        ({"x": (1, 2, 5)}, nodestep.UsageError, r"cannot take \[1, 2, 5\]"),
        ({"x": (2, 4)}, nodestep.UsageError, r"cannot take \[2, 4\]"),
        ({"x": (2**20, 2**20, 4)}, nodestep.ModelError, "the limit is"),
    ],
)
def test_refusals(open_model, shapes, error, cause):
    with pytest.raises(error, match=cause):
        open_model(dense_on_sequences((-1, -1, 4)), shapes=shapes)


def collecting_loop():
    """Writes the squares of the first `count` rows of x to a list, as recurrent layers do."""

    def variables(model):
        counters = [model.input(name, [], np.int32) for name in ("i", "count")]
        return [*counters, *(model.input(name, [4, 1, 2]) for name in ("items", "x"))]

    def vector(scalar, rest):
        first, whole = (body.tensor("sizes", [size], np.int32) for size in (1, 3))
        body.node("RESHAPE", [scalar, integers(body, [1])], [first])
        body.node("CONCATENATION", [first, integers(body, [rest] * 2)], [whole], axis=0)
        return whole

    model, test, body = ModelBuilder(), ModelBuilder(), ModelBuilder()
    test.node("LESS", variables(test)[:2], [more := test.tensor("more", [], bool)])
    i, count, items, x = variables(body)
    following, row = body.tensor("next", [], np.int32), body.tensor("row", [1, 2])
    square, item = body.tensor("square", [1, 2]), body.tensor("item", [1, 1, 2])
    head, tail = open_tensor(body, "head", 3), open_tensor(body, "tail", 3)
    body.node("ADD", [i, integers(body, 1)], [following])
    body.node("GATHER", [x, i], [row], axis=0)
    body.node("SQUARE", [row], [square])
    body.node("RESHAPE", [square, integers(body, [1, 1, 2])], [item])
    body.node("SLICE", [items, integers(body, [0] * 3), vector(i, -1)], [head])
    body.node("SLICE", [items, vector(following, 0), integers(body, [-1] * 3)], [tail])
    updated = body.tensor("updated", [4, 1, 2])
    body.node("CONCATENATION", [head, item, tail], [updated], axis=0)
    inputs = variables(model)
    specs = list(model.tensors)
    outputs = [model.tensor("result", each.shape, each.dtype) for each in specs]
    model.node(
        "WHILE",
        inputs,
        outputs,
        cond_subgraph_index=model.subgraph(test, [more]),
        body_subgraph_index=model.subgraph(body, [following, count, updated, x]),
    )
    return model.build([outputs[2]])


@pytest.mark.parametrize(("first", "count"), [(0, 4), (1, 3), (0, 0)])
def test_a_loop_that_collects_its_results(open_model, first, count):
    data, x = collecting_loop(), np.arange(8, dtype=np.float32).reshape(4, 1, 2)
    inputs = [np.array(first, np.int32), np.array(count, np.int32), -x, x]
    np.testing.assert_equal(open_model(data).run(inputs), litert_results(data, inputs))


def branching(else_repeats=2):
    """Each branch doubles the rows of x. One of them needs a shape that is computed outside."""
    model, joined, tiled = ModelBuilder(), ModelBuilder(), ModelBuilder()
    results = []
    for branch in (joined, tiled):
        x = branch.input("x", (1, 3), shape_signature=(-1, 3))
        sizes, y = branch.input("sizes", [2], np.int32), open_tensor(branch, "y", 2)
        results.append(y)
        if branch is joined:
            branch.node("FILL", [sizes, branch.constant("seven", np.float32(7))], [y])
            branch.node("CONCATENATION", [x, y], [whole := open_tensor(branch, "z", 2)], axis=0)
            results[0] = whole
        else:
            branch.node("TILE", [x, integers(branch, [else_repeats, 1])], [y])
    condition, x = model.input("c", [], bool), model.input("x", (1, 3), shape_signature=(-1, 3))
    sizes = model.tensor("sizes", [2], np.int32)
    y, z = open_tensor(model, "y", 2), open_tensor(model, "z", 2)
    model.node("SHAPE", [x], [sizes], out_type="INT32")
    model.node(
        "IF",
        [condition, x, sizes],
        [y],
        then_subgraph_index=model.subgraph(joined, results[:1]),
        else_subgraph_index=model.subgraph(tiled, results[1:]),
    )
    model.node("SQUARE", [y], [z])
    return model.build([z])


@pytest.mark.parametrize("rows", [1, 4])
def test_shapes_pass_through_branches(open_model, rows):
    data, x = branching(), np.arange(3 * rows, dtype=np.float32).reshape(rows, 3)
    session = open_model(data, shapes={"x": x.shape} if rows > 1 else None)
    for inputs in ([np.array(True), x], [np.array(False), x]):
        np.testing.assert_equal(session.run(inputs), litert_results(data, inputs))


def test_branches_that_give_different_shapes_are_refused(open_model):
    with pytest.raises(nodestep.ModelError, match=r"equal shapes, found float32\[2, ?3\] and"):
        open_model(branching(else_repeats=3))


def test_one_branch_may_give_a_scalar_and_the_other_one_element(open_model):
    model, indices = ModelBuilder(), []
    for shape in ([], [1]):
        branch = ModelBuilder()
        y = branch.tensor("y", shape)
        branch.node("NEG", [branch.constant("c", np.full(shape, len(shape), np.float32))], [y])
        indices.append(model.subgraph(branch, [y]))
    condition, y = model.input("c", [], bool), model.tensor("y", [])
    model.node(
        "IF", [condition], [y], then_subgraph_index=indices[0], else_subgraph_index=indices[1]
    )
    assert open_model(model.build([y])).run([np.array(False)]) == [-1]
