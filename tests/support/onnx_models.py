"""Builds ONNX models, and judges every tensor of a session by ONNX Runtime."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

LIGHT_NETWORKS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
TOLERANCE = 1e-4
"""Of a tensor's peak."""


def ints(*values):
    return np.array(values, np.int64)


class OnnxBuilder:
    """An array among a node's inputs becomes a weight, and None an input that is left out."""

    def __init__(self, opset=17, seed=0):
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights = [], [], []

    def random(self, *shape, scale=1.0):
        return np.asarray(self.rng.normal(size=shape) * scale, np.float32)

    def input(self, shape, dtype=np.float32, name=None):
        name = name or f"input{len(self.inputs)}"
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def node(self, op, *inputs, outputs=1, **attributes):
        name = f"{op.lower()}{len(self.nodes)}"
        names = [f"{name}:{k}" for k in range(outputs)]
        operands = [self._operand(each) for each in inputs]
        self.nodes.append(helper.make_node(op, operands, names, name, **attributes))
        return names[0] if outputs == 1 else names

    def _operand(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def proto(self):
        """Whatever no node reads is an output."""
        read = {name for node in self.nodes for name in node.input}
        names = [name for node in self.nodes for name in node.output if name not in read]
        outputs = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(name, 1) for name in {n.domain for n in self.nodes} - {""}]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def build(self):
        return self.proto().SerializeToString()


def random_inputs(session, seed=0):
    rng = np.random.default_rng(seed)
    return {
        info.name: np.asarray(
            rng.normal(size=info.shape)
            if info.dtype.kind == "f"
            else rng.integers(0, 2, info.shape),
            info.dtype,
        )
        for info in session.inputs
    }


def onnxruntime_tensors(data, inputs):
    """Every node's outputs by name, from the graph as it is written."""
    model = onnx.ModelProto.FromString(data)
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    oracle = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip(names, oracle.run(names, inputs), strict=True))


def with_spare_rows(selected, rows):
    """The output of a NonMaxSuppression, filled up to its bound."""
    return np.pad(selected, [(0, rows - len(selected)), (0, 0)], constant_values=-1)


def error_of(found, expected):
    """As a share of the peak. An attention mask's fill values must match, and are no peak."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(found, expected) else np.inf
    ordinary = np.isfinite(expected) & (expected > np.float32(-1e38))
    if not np.array_equal(found[~ordinary], expected[~ordinary], equal_nan=True):
        return np.inf
    difference = np.abs(found[ordinary] - expected[ordinary]).max(initial=0)
    return float(difference and difference / np.abs(expected[ordinary]).max())


def check_every_tensor(session, data, inputs=None):
    """Returns the number of tensors and the largest error."""
    inputs = inputs or random_inputs(session)
    expected = onnxruntime_tensors(data, inputs)
    errors = []
    for node, outputs in session.trace(inputs):
        for info, found in zip(node.outputs, outputs, strict=True):
            wanted = expected.pop(info.name)
            where = f"node {node.index} ({node.op}), {info.name}"
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), where
            # Before opset 12 the mask is undefined in inference.
            if node.op != "Dropout" or info is node.outputs[0]:
                errors.append(error_of(found, wanted))
                assert errors[-1] <= TOLERANCE, where
    assert not expected
    return len(errors), max(errors)


def check_light_network(session, name):
    """With the input and the tolerances of onnx's own test of these networks."""
    (info,) = session.inputs
    size = math.prod(info.shape)
    x = (np.arange(size).reshape(info.shape) / size).astype(np.float32)
    expected = numpy_helper.to_array(onnx.load_tensor(LIGHT_NETWORKS / f"light_{name}_output_0.pb"))
    np.testing.assert_allclose(
        session.run([x])[0], expected, rtol=2e-3 if name == "densenet121" else 1e-3, atol=1e-7
    )


def sentence():
    """Nine tokens of BERT's vocabulary, padded to twelve."""
    ids = np.array([[101, 1996, 4937, 2938, 2006, 1996, 13523, 1012, 102, 0, 0, 0]], np.int64)
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
