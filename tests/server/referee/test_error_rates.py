"""Both of the referee's error rates, over every operator. `pytest -s` prints the counts.

NODESTEP_TEST_SEEDS=10 draws ten times as many cases. Seeds up to 7 have shaped the allowances.
"""

import multiprocessing
import os
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from copy import copy
from dataclasses import replace

import numpy as np
import onnx
import pytest

import nodestep
from nodestep_server.lowering.binding import SUPPORT
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions
from nodestep_server.model.traits import traits_of
from nodestep_server.referee.judging import Case, Referee
from support import tflite_more_cases
from support.litert_outputs import litert_outputs
from support.onnx_draws import GENERATORS, Draw, allowed_types
from support.onnx_layer_draws import LAYER_GENERATORS, contrib_nodes
from support.onnx_models import OnnxBuilder, ints, onnxruntime_tensors, with_spare_rows
from support.tflite_cases import RandomModel
from support.tflite_detector import detector
from support.tflite_litert_cases import LITERT_CASES
from support.tflite_micro_oracle import Oracle
from support.tflite_stateful_cases import lstm, svdf

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("NODESTEP_TEST_SEEDS", "1")))
NODES = 3
TFLITE_CASES = {
    **tflite_more_cases.ALL_CASES,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda model, op: lstm(model),
    "SVDF": lambda model, op: svdf(model),
}


def gelu(model, op):
    x = model.input(shape := model.shape(3), model.encoding())
    model.node(op, [x], shape, model.encoding(), approximate=model.pick(True, False))


def tile(model, op):
    shape, repeats, encoding = model.shape(2), model.shape(2), model.encoding()
    inputs = [model.input(shape, encoding), model.integers(repeats)]
    model.node(op, inputs, np.multiply(shape, repeats).tolist(), encoding)


BEYOND_MICRO = {
    **LITERT_CASES,
    "GELU": (gelu, "float32 int8 int16"),
    "TILE": (tile, "float32 int8"),
}
# Where an engine is really wrong, or has other arithmetic than TFLite Micro by design.
ENGINE_FAULTS = {("litert", "RSQRT", "int16")}


class Counts:
    def __init__(self):
        self.counts, self.failures = Counter(), []

    def note(self, kind, failed, where):
        self.counts[kind] += 1
        if failed:
            self.counts[f"{kind} FAILED"] += 1
            self.failures.append(f"{kind}: {where}")

    def require_none(self):
        print(dict(self.counts))
        if self.failures:
            pytest.fail("\n".join(Counter(self.failures)))


def is_wrong(graph, node, inputs, found, expected=None):
    ruling = Referee(graph).judge(Case(node, inputs, found, expected))
    assert not ruling.undecided, f"{node.op} {node.name}: {ruling.undecided}"
    return any(each.wrong.any() for each in ruling.outputs)


def judge_all(counts, graph, inputs, sides, faulty, label):
    """`sides` has each one's outputs by node, and `faulty` those of inputs that lack a term."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    for index, node in enumerate(graph.nodes):
        outputs = {name: traced[index] for name, traced in sides.items() if traced[index]}
        where = f"{node.op} {node.outputs[0].dtype}, {label}"
        verdicts = {}
        for name, found in outputs.items():
            if (name, node.op, node.outputs[0].dtype.name) not in ENGINE_FAULTS:
                # Held against the referee alone, a side is judged on every element.
                if (key := b"".join(each.tobytes() for each in found)) not in verdicts:
                    verdicts[key] = is_wrong(graph, node, values, found)
                counts.note("sound", verdicts[key], f"{name} {where}")
        right = outputs["reference"]
        for k in range(len(right)):
            for fault, planted in faults(graph, node, values, k, right[k], faulty[index][k]):
                found = [*right[:k], planted, *right[k + 1 :]]
                missed = not is_wrong(graph, node, values, found, right)
                counts.note("planted", missed, f"{fault} in output {k} of {where}")


@np.errstate(all="ignore")
def faults(graph, node, values, output, right, without_term):
    """Faults are planted in elements that are well clear of rounding, by a rule of this test's."""
    tensor, traits = node.outputs[output], traits_of(graph.format, node)
    if tensor.is_constant or not right.size:
        return []
    zero = tensor.quantization.zero_points[0] if tensor.quantization else 0
    real = right.astype(np.float64) - zero
    if right.dtype.kind == "f":
        ordinary = np.abs(real) < 1e8
        least = max(np.abs(real[ordinary]).max(initial=0) / 100, 1e-3)
    else:
        ordinary, least = np.abs(real) < 2**52, 1
        if tensor.quantization or traits.quantizes:
            least = 4 if right.itemsize == 1 else 1024
    clear = ordinary & (np.abs(real) >= least)
    if node.op == "LOG" and right.dtype == np.int16:
        clear &= values[node.inputs[0]] >= 128  # Its table's first point is undefined.
    if node.op == "NEG" and tensor.quantization:
        clear &= right > np.iinfo(right.dtype).min  # The lowest value may wrap or saturate.
    if not clear.any():
        return []

    def stored(values):
        if right.dtype.kind == "f":
            return np.asarray(values, right.dtype)
        if right.dtype.kind == "b":
            return np.asarray(values > 0)
        limits = np.iinfo(right.dtype)
        return np.asarray(np.clip(np.rint(values) + zero, limits.min, limits.max), right.dtype)

    def is_clear(planted, share):
        """Whether some element that is clear of rounding has moved by that share of `least`."""
        return (np.abs(planted.astype(np.float64) - right)[clear] >= share * least).any()

    one = np.zeros(right.shape, bool)
    one.flat[np.flatnonzero(clear)[np.argsort(np.abs(real[clear]))[clear.sum() // 2]]] = True
    planted = {
        "a sign": (np.where(clear, stored(-real), right), 1),
        "zeros": (stored(0 * np.nan_to_num(real)), 1),
        "1%": (np.where(one, stored(real * 0.99), right), 0 if right.dtype.kind == "f" else 0.5),
    }
    if node.op.endswith("Normalization") and is_flat(values[node.inputs[0]]):
        del planted["1%"]  # The rounding of the mean alone moves the results by that much.
    if node.op in ("CAST", "RESIZE_BILINEAR") and values[node.inputs[0]].min() < -1e8:
        del planted["1%"]  # A mask fits no narrow integer, and swamps the pixels beside it.
    if traits.quantizes and traits.weighs_values and clear.sum() > 8:
        planted["a step"] = stored(real - 1), 0.25
    if traits.sums_values or traits.weighs_values:
        planted["a dropped term"] = without_term, 1
    return [(name, wrong) for name, (wrong, share) in planted.items() if is_clear(wrong, share)]


def is_flat(x):
    return x.std() < 1e-3 * abs(x.mean())


def without_a_term(graph, inputs):
    """The inputs with the first term of each sum at zero, which drops it."""
    traits = [(node, traits_of(graph.format, node)) for node in graph.nodes]
    summed = {
        t for node, each in traits if each.sums_values or each.weighs_values for t in node.inputs
    }
    changed = [np.array(each) for each in inputs]
    for tensor, value in zip(graph.inputs, changed, strict=True):
        if tensor in summed:
            value.flat[:1] = tensor.quantization.zero_points[0] if tensor.quantization else 0
    return changed


def traces(session, inputs):
    session.reset_state()
    return [outputs for _, outputs in session.trace(list(inputs))]


class Apart:
    """Calls a function in another process, since LiteRT crashes on a few of the cases."""

    def __init__(self):
        self._pool = None

    def __call__(self, function, *arguments):
        if self._pool is None:
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["support.litert_outputs"])
            self._pool = ProcessPoolExecutor(1, context)
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.close()
            return None

    def close(self):
        if self._pool:
            self._pool.shutdown()
        self._pool = None


@pytest.fixture(scope="module")
def apart():
    with closing(Apart()) as call:
        yield call


def graph_of(name, data):
    return import_model(Bundle({name: data}), ModelOptions())


def awkward_floats(rng, x):
    """A mask, a tail and a flat tensor."""
    masked = np.where(rng.random(x.shape) < 0.3, -1e9, x)
    return [masked, x / 2 - 11, x / 100 + 100]


def tflite_input_sets(model):
    usual, _, flat, extreme = model.input_sets()
    named = {"random": usual, "flat": flat, "extreme": extreme}
    if model.dtype == np.float32:
        for k, name in enumerate(("masked", "tail", "offset")):
            named[name] = [
                x
                if index in model.domains or x.dtype != np.float32
                else np.asarray(awkward_floats(model.rng, x)[k], x.dtype)
                for index, x in zip(model.builder.inputs, usual, strict=True)
            ]
    return named


def renumbered(node, used):
    inputs = [used.index(each) if each in used else each for each in node.inputs]
    return replace(node, inputs=inputs, outputs=list(map(used.index, node.outputs)))


def litert_traces(apart, model, graph, input_sets):
    """By input set and node. Each operator gets a model of its own, as LiteRT lacks some."""
    traced = [[None] * len(graph.nodes) for _ in input_sets]
    for first in range(0, len(graph.nodes), NODES):
        part, nodes = copy(model.builder), graph.nodes[first : first + NODES]
        part.nodes = part.nodes[first : first + NODES]
        if (nodes[0].op, model.dtype) == ("SVDF", np.int8):
            continue  # It would write past an int8 state.
        used = sorted(
            {i for node in part.nodes for i in (*node.inputs, *node.outputs)} - {None, -1}
        )
        places = [k for k, index in enumerate(part.inputs) if index in used]
        part.tensors, part.inputs = (
            [part.tensors[i] for i in used],
            [used.index(part.inputs[k]) for k in places],
        )
        part.nodes = [renumbered(node, used) for node in part.nodes]
        data = part.build([output for node in part.nodes for output in node.outputs])
        fed = [[inputs[k] for k in places] for inputs in input_sets]
        for trace, outputs in zip(traced, apart(litert_outputs, data, fed) or [], strict=False):
            values = iter(outputs)
            trace[first : first + NODES] = [
                [next(values).reshape(t.shape) for t in n.outputs] for n in nodes
            ]
    return traced


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", ["float32", "int8", "int16", "int32", "bool"])
def test_tflite(server, apart, dtype, seed):
    model = RandomModel(seed, dtype)
    for op, case in TFLITE_CASES.items():
        for _ in range(NODES if dtype in tflite_more_cases.listed_types(op) else 0):
            case(model, op)
    judge_tflite(server, apart, model, has_micro=True)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", ["float32", "int8", "int16", "int32", "int64", "bool"])
def test_what_tflite_micro_lacks(server, apart, dtype, seed):
    model = RandomModel(seed, dtype)
    for op, (case, types) in BEYOND_MICRO.items():
        for _ in range(NODES if dtype in types.split() else 0):
            case(model, op)
    judge_tflite(server, apart, model, has_micro=False)


def judge_tflite(server, apart, model, has_micro):
    counts = Counts()
    data, named = model.build(), tflite_input_sets(model)
    graph = graph_of("model.tflite", data)
    by_litert = litert_traces(apart, model, graph, list(named.values()))
    with (
        nodestep.open(data, server.url, kernels="reference") as reference,
        nodestep.open(data, server.url) as tuned,
    ):
        for (name, inputs), litert in zip(named.items(), by_litert, strict=True):
            sides = {"reference": traces(reference, inputs), "tuned": traces(tuned, inputs)}
            sides["litert"] = litert
            if has_micro:
                sides["tflite-micro"] = Oracle(data).trace(inputs)
            faulty = traces(reference, without_a_term(graph, inputs))
            judge_all(counts, graph, inputs, sides, faulty, name)
    counts.require_none()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nms_score_threshold": 0.9, "nms_iou_threshold": 0.01},
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
    ],
    ids=str,
)
def test_detection(open_model, options):
    data, inputs = detector(**options)
    counts, ours = Counts(), traces(open_model(data), inputs)
    sides = {"reference": ours, "litert": litert_outputs(data, [inputs])}
    judge_all(counts, graph_of("model.tflite", data), inputs, sides, ours, "detection")
    counts.require_none()


def onnx_cases(opset, seed):
    for op, generator in (GENERATORS | LAYER_GENERATORS).items():
        if not onnx.defs.has(op, opset) or onnx.defs.get_schema(op, opset).deprecated:
            continue
        rng = np.random.default_rng([seed, opset, zlib.crc32(op.encode())])
        listed = SUPPORT["onnx", op]
        types = [
            t for t in allowed_types(op, opset) if listed.types == ("any",) or t in listed.types
        ]
        for k in range(NODES if types and "constants only" not in listed.note.lower() else 0):
            dtype = "float32" if k and "float32" in types else str(rng.choice(types))
            case = generator(Draw(rng, op, opset, dtype))
            yield (
                case.op,
                case.operands,
                case.settings,
                {**case.attributes, "outputs": case.outputs},
            )


def awkward_onnx_cases(seed):
    rng = np.random.default_rng(seed)
    x, long = rng.normal(0, 2, (8, 64)), rng.normal(0, 2, (2, 100_000))
    tensors = [*awkward_floats(rng, x), np.where(np.tri(8, 64), x, -np.inf)]
    for values in map(np.float32, tensors):
        for op in (
            "Softmax",
            "LogSoftmax",
            "Sigmoid",
            "Tanh",
            "Gelu",
            "Erf",
            "Elu",
            "Softplus",
            "Mish",
        ):
            yield op, [values], [], {}
        yield "Add", [np.float32(x), values], [], {}
    for values in map(np.float32, [*tensors[:3], long, np.abs(long), np.full(long.shape, 0.447)]):
        weights = np.float32(rng.uniform(0.5, 1, values.shape[1]))
        yield "LayerNormalization", [values], [weights], {}
        yield "MatMul", [values], [weights[:, None]], {}
        yield "Softmax", [values], [], {}
        for op in ("ReduceMean", "ReduceSum", "ReduceL2"):
            yield op, [values], [np.int64([1])], {}


def awkward_layer_cases(seed):
    model = OnnxBuilder(seed=seed)
    random, x = model.random, model.random(300, 2, 16)
    # Weights this large make the layer chaotic, so that two sound kernels drift apart.
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights = [random(1, gates * 32, 16) / 4, random(1, gates * 32, 32)]
        yield op, [x], weights, {"hidden_size": 32, "outputs": 3 if op == "LSTM" else 2}
    weights = [np.int8(random(1, depth, 128) * 12) for depth in (16, 32)]
    settings = [*weights, *[None] * 5, *[np.float32([0.02]), np.int8([0])] * 2]
    yield "DynamicQuantizeLSTM", [x], settings, {"hidden_size": 32, "domain": "com.microsoft"}

    q, k, v = random(3, 1, 2, 24, 16)
    yield "Attention", [q * 8, k * 8, v], [], {}
    for fill in (-1e4, -1e9, np.finfo(np.float32).min, -np.inf):
        mask = np.float32(np.where(np.tri(24, k=-1), 0, fill))  # The first query sees no key.
        yield "Attention", [q, k, v], [mask], {}

    levels = np.rint(random(1, 2, 40))
    yield "TopK", [levels], [ints(9)], {"outputs": 2}
    yield "TopK", [random(3, 400)], [ints(90)], {"outputs": 2, "sorted": 0}
    # Scores are equal, and overlaps are at the threshold.
    boxes = np.float32([[[0, k / 10, 1, k / 10 + 0.2] for k in range(40)]])
    yield "NonMaxSuppression", [boxes, levels], [ints(40), np.float32([1 / 3])], {}
    yield "DynamicQuantizeLinear", [np.clip(x, -1, 1)], [], {"outputs": 3}


def contrib_cases(seed):
    for dtype in (np.uint8, np.int8):
        for op, x, others, attributes in contrib_nodes(OnnxBuilder(seed=seed), dtype):
            yield op, [np.asarray(x)], others, {**attributes, "domain": "com.microsoft"}


def onnx_model(opset, cases):
    model, inputs = OnnxBuilder(opset), {}
    for op, operands, settings, attributes in cases:
        names = [model.input(each.shape, each.dtype) for each in operands]
        inputs |= zip(names, operands, strict=True)
        model.node(op, *names, *settings, **attributes)
    return model.build(), inputs


@pytest.mark.parametrize("seed", SEEDS)
def test_onnx(server, seed):
    from nodestep_server.lowering import load_lowerings

    load_lowerings("onnx")
    counts = Counts()
    groups = [(opset, list(onnx_cases(opset, seed))) for opset in (10, 13, 21)]
    groups += [(20, [*awkward_onnx_cases(seed), *contrib_cases(seed)])]
    attention = [case for case in onnx_cases(23, seed) if case[0] == "Attention"]
    for opset, cases in [*groups, (23, [*attention, *awkward_layer_cases(seed)])]:
        data, inputs = onnx_model(opset, cases)
        graph, inputs = graph_of("model.onnx", data), list(inputs.values())
        with (
            nodestep.open(data, server.url, kernels="reference") as reference,
            nodestep.open(data, server.url) as tuned,
        ):
            sides = {"reference": traces(reference, inputs), "tuned": traces(tuned, inputs)}
            faulty = traces(reference, without_a_term(graph, inputs))
        pairs = zip(graph.nodes, cases, strict=True)
        sides["onnxruntime"] = [onnxruntime_outputs(opset, *each) for each in pairs]
        judge_all(counts, graph, inputs, sides, faulty, f"opset {opset}")
    counts.require_none()


@pytest.mark.parametrize("condition", [True, False])
def test_branches(open_model, condition):
    def branch(first, second):
        nodes = [
            onnx.helper.make_node(first, ["input1", "input1"], [first]),
            onnx.helper.make_node(second, [first], [second]),
        ]
        return onnx.helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name=second)])

    model = OnnxBuilder()
    branches = {"then_branch": branch("MatMul", "Softmax"), "else_branch": branch("Mul", "Tanh")}
    model.node("If", model.input([], bool), **branches)
    model.input([64, 64])
    data, inputs = model.build(), [np.array(condition), model.random(64, 64)]
    theirs = onnxruntime_tensors(data, dict(zip(("input0", "input1"), inputs, strict=True)))
    counts, ours = Counts(), traces(open_model(data), inputs)
    sides = {"reference": ours, "onnxruntime": [list(theirs.values())]}
    judge_all(counts, graph_of("model.onnx", data), inputs, sides, ours, "branches")
    counts.require_none()


def onnxruntime_outputs(opset, node, case):
    """None if it lacks the operator in that type."""
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoSuchKernel

    try:
        outputs = list(onnxruntime_tensors(*onnx_model(opset, [case])).values())
    except NoSuchKernel:
        return None
    if node.op == "NonMaxSuppression":
        return [with_spare_rows(outputs[0], node.outputs[0].shape[0])]
    return outputs
