"""Whatever the kernels do not handle is refused at load, with the node's name and the cause."""

from dataclasses import replace

import numpy as np
import pytest

from nodestep import ModelError
from support.servers import ROOT
from support.tflite_builder import ModelBuilder

IMAGE = (1, 4, 4, 2)
WINDOW = {"padding": "SAME", "stride_h": 1, "stride_w": 1}


def valid_model(op):
    """One int8 node with the output `y`."""
    model = ModelBuilder()
    x = model.input("x", IMAGE, np.int8, scale=0.5)

    def weighted(*shape):
        w = model.constant("w", np.ones(shape, np.int8), scale=0.25)
        return [x, w, model.constant("b", np.int32([1, 2]), scale=0.125)]

    shape, encoding = IMAGE, {"scale": 0.5}
    if op == "CONV_2D":
        inputs, options = weighted(2, 2, 2, 2), WINDOW
    elif op == "DEPTHWISE_CONV_2D":
        inputs, options = weighted(1, 2, 2, 2), WINDOW
    elif op == "FULLY_CONNECTED":
        inputs, options, shape = weighted(2, 32), {}, (1, 2)
    elif op == "MAX_POOL_2D":
        inputs, options = [x], {**WINDOW, "filter_height": 2, "filter_width": 2}
    elif op == "ADD":
        inputs, options = [x, model.input("b", (2,), np.int8, scale=0.5)], {}
    elif op == "SOFTMAX":
        inputs, options, encoding = [x], {"beta": 1.0}, {"scale": 1 / 256, "zero_point": -128}
    elif op == "RESHAPE":
        inputs, options, shape = [x], {"new_shape": [-1]}, (32,)
    else:
        inputs, options = [model.constant("axis", np.int32(1)), x], {"num_splits": 1}
    model.node(op, inputs, [model.tensor("y", shape, np.int8, **encoding)], **options)
    return model


# An operator, the tensor to change or "options", the change, and the cause to expect.
REFUSALS = [
    ("CONV_2D", "x", {"dtype": np.uint8}, "found uint8, int8, int8"),
    ("CONV_2D", "x", {"dtype": np.float32}, "found float32, int8, int8"),
    ("CONV_2D", "x", {"scale": None}, "has no quantization"),
    ("CONV_2D", "x", {"scale": 0.0}, "the scale 0"),
    ("CONV_2D", "x", {"scale": [1, 2], "axis": 3}, "per-channel"),
    ("CONV_2D", "x", {"zero_point": 128}, "zero point 128"),
    ("CONV_2D", "x", {"shape": (4, 4, 2)}, "4 dimensions"),
    ("CONV_2D", "x", {"shape": (1, 4, 4, 3)}, "do not fit the channels"),
    ("CONV_2D", "w", {"zero_point": 1}, "weights have a zero point"),
    ("CONV_2D", "w", {"scale": [1, 2], "axis": 3}, "along axis 3; expected 0"),
    ("CONV_2D", "w", {"scale": np.nan}, "not finite"),
    ("CONV_2D", "w", {"sparse": True}, "is sparse"),
    ("CONV_2D", "w", {"quantization_details": 2}, "blockwise"),
    ("CONV_2D", "x", {"dtype": "INT4"}, "type INT4"),
    ("CONV_2D", "b", {"dtype": np.float32}, "expected a bias of int32"),
    ("CONV_2D", "b", {"scale": 0.5}, "bias's scale"),
    ("CONV_2D", "b", {"zero_point": 1}, "bias has a zero point"),
    ("CONV_2D", "y", {"shape": (1, 3, 3, 2)}, r"output of shape \[1, 4, 4, 2\]"),
    ("CONV_2D", "y", {"scale": 1e-20}, "need a multiplier"),
    ("CONV_2D", "options", {"stride_w": 0}, "stride is 0"),
    ("CONV_2D", "options", {"padding": 7}, "expected SAME or VALID"),
    ("CONV_2D", "options", {"padding": "VALID", "dilation_h_factor": 4}, "spans 5"),
    ("CONV_2D", "options", {"fused_activation_function": "TANH"}, "TANH"),
    ("CONV_2D", "options", {"quantized_bias_type": "INT64"}, "INT64"),
    ("DEPTHWISE_CONV_2D", "options", {"depth_multiplier": 2}, "shapes imply 1"),
    ("DEPTHWISE_CONV_2D", "w", {"shape": (2, 1, 2, 2)}, "do not fit the channels"),
    ("FULLY_CONNECTED", "options", {"weights_format": "SHUFFLED4x16INT8"}, "SHUFFLED"),
    ("FULLY_CONNECTED", "options", {"keep_num_dims": True}, "rows of 32"),
    ("FULLY_CONNECTED", "x", {"shape": (1, 33)}, "rows of 32"),
    ("FULLY_CONNECTED", "w", {"scale": [0.25, 0.25], "zero_point": 1}, "have a zero point"),
    ("MAX_POOL_2D", "options", {"filter_width": 0}, "size is 0"),
    ("ADD", "b", {"shape": (3,)}, "do not broadcast"),
    ("ADD", "y", {"scale": 1e-9}, "need a multiplier"),
    ("SOFTMAX", "y", {"zero_point": 0}, "zero point -128"),
    ("SOFTMAX", "options", {"beta": -1.0}, "must exceed"),
    ("RESHAPE", "y", {"shape": (31,)}, "differ in size"),
    ("RESHAPE", "y", {"dtype": np.int16}, "but the output int16"),
    ("RESHAPE", "options", {"new_shape": [2, 16]}, r"asks for the shape \[2, 16\]"),
    ("SPLIT", "axis", {"data": np.int32(4).tobytes()}, "has no axis 4"),
    ("SPLIT", "axis", {"dtype": np.float32}, "integer constant"),
    ("SPLIT", "options", {"num_splits": 2}, "asks for 2 pieces"),
]


@pytest.mark.parametrize("op", sorted({row[0] for row in REFUSALS}))
def test_the_unchanged_model_loads(open_model, op):
    model = valid_model(op)
    assert open_model(model.build(model.nodes[0].outputs)).nodes[0].op == op


@pytest.mark.parametrize(("op", "part", "change", "cause"), REFUSALS)
def test_refusal_names_its_cause(open_model, op, part, change, cause):
    model = valid_model(op)
    if part == "options":
        model.nodes[0].options.update(change)
    else:
        model.tensors = [replace(t, **change) if t.name == part else t for t in model.tensors]
    with pytest.raises(ModelError, match=cause):
        open_model(model.build(model.nodes[0].outputs))


def test_all_refused_nodes_are_listed_at_once(open_model):
    model = ModelBuilder()
    x = model.input("x", (4,))
    names = ("hashed", "accepted", "filtered", "pruned")
    hashed, accepted, filtered, pruned = (model.tensor(name, (4,)) for name in names)
    model.node("LSH_PROJECTION", [x], [hashed])
    model.node("ADD", [x, hashed], [accepted])
    model.node("MyFilter", [accepted], [filtered])
    model.node(
        "ADD", [filtered, model.constant("w", np.ones(4, "f4"), quantization_details=1)], [pruned]
    )
    with pytest.raises(ModelError) as refusal:
        open_model(model.build([pruned]))
    for word in ("LSH_PROJECTION", "hashed", "MyFilter", "filtered", "custom", "pruned"):
        assert word in str(refusal.value)
    assert "accepted" not in str(refusal.value)


def test_a_truncated_file_is_refused(open_model):
    data = (ROOT / "examples" / "digits" / "digits.tflite").read_bytes()
    with pytest.raises(ModelError, match="truncated"):
        open_model(data[: len(data) // 2])
