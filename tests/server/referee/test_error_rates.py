"""Both of the referee's error rates, over every operator. `pytest -s` prints the counts.

NODESTEP_TEST_SEEDS=10 draws ten times as many cases.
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
from support.onnx_models import OnnxBuilder, onnxruntime_tensors
from support.tflite_cases import RandomModel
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
        for fault, planted in faults(graph, node, values, right[0], faulty and faulty[index][0]):
            missed = not is_wrong(graph, node, values, [planted, *right[1:]], right)
            counts.note("planted", missed, f"{fault} in {where}")


@np.errstate(all="ignore")
def faults(graph, node, values, right, without_term):
    """Faults are planted in elements that are well clear of rounding, by a rule of this test's."""
    tensor, traits = node.outputs[0], traits_of(graph.format, node)
    if tensor.is_constant or not right.size:
        return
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
    if not clear.any():
        return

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
    if without_term is not None and (traits.sums_values or traits.weighs_values):
        planted["a dropped term"] = without_term, 1
    for name, (changed, share) in planted.items():
        if is_clear(changed, share):
            yield name, changed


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
    counts, model = Counts(), RandomModel(seed, dtype)
    for op, case in TFLITE_CASES.items():
        for _ in range(NODES if dtype in tflite_more_cases.listed_types(op) else 0):
            case(model, op)
    data, named = model.build(), tflite_input_sets(model)
    graph = graph_of("model.tflite", data)
    by_litert = litert_traces(apart, model, graph, list(named.values()))
    with (
        nodestep.open(data, server.url, kernels="reference") as reference,
        nodestep.open(data, server.url) as tuned,
    ):
        for (name, inputs), litert in zip(named.items(), by_litert, strict=True):
            sides = {"reference": traces(reference, inputs), "tuned": traces(tuned, inputs)}
            sides |= {"tflite-micro": Oracle(data).trace(inputs), "litert": litert}
            faulty = traces(reference, without_a_term(graph, inputs))
            judge_all(counts, graph, inputs, sides, faulty, name)
    counts.require_none()


def onnx_cases(opset, seed):
    for op, generator in GENERATORS.items():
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
    for opset, cases in [*groups, (20, list(awkward_onnx_cases(seed)))]:
        data, inputs = onnx_model(opset, cases)
        graph, inputs = graph_of("model.onnx", data), list(inputs.values())
        with (
            nodestep.open(data, server.url, kernels="reference") as reference,
            nodestep.open(data, server.url) as tuned,
        ):
            sides = {"reference": traces(reference, inputs), "tuned": traces(tuned, inputs)}
            faulty = traces(reference, without_a_term(graph, inputs))
        sides["onnxruntime"] = [onnxruntime_outputs(opset, case) for case in cases]
        judge_all(counts, graph, inputs, sides, faulty, f"opset {opset}")
    counts.require_none()


def onnxruntime_outputs(opset, case):
    """None if it lacks the operator in that type."""
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoSuchKernel

    try:
        return list(onnxruntime_tensors(*onnx_model(opset, [case])).values())
    except NoSuchKernel:
        return None
