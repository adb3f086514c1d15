"""Seeded nodes of every listed ONNX operator against ONNX Runtime: by the reference kernels, by
the tuned ones, and folded as constants. NODESTEP_TEST_SEEDS=20 draws twenty times as many.
"""

import os
import zlib

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoSuchKernel

import nodestep
from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import SUPPORT
from nodestep_server.model.importers.onnx.folding import FOLDED_OPERATORS
from support.onnx_draws import GENERATORS, NEVER_FOLDED, Draw, allowed_types
from support.onnx_layer_draws import LAYER_GENERATORS
from support.onnx_models import OnnxBuilder, onnxruntime_tensors, with_spare_rows

load_lowerings("onnx")
# test_quantized_models.py has the operators of other domains, for which ONNX has no schemas.
LISTED_TYPES = {
    op: row.types for (source, op), row in SUPPORT.items() if source == "onnx" and "." not in op
}
ONLY_FOLDED = ("Constant", "ConstantOfShape", "Range", "Trilu")
SEEDS = range(int(os.environ.get("NODESTEP_TEST_SEEDS", "1")))
DRAWS = 4


def has_kernel(op, dtype):
    return op not in ONLY_FOLDED and (LISTED_TYPES[op] == ("any",) or dtype in LISTED_TYPES[op])


def is_only_folded(op, dtype):
    folds = op in FOLDED_OPERATORS or (np.dtype(dtype).kind != "f" and op not in NEVER_FOLDED)
    return folds and not has_kernel(op, dtype)


def draw_cases(opset, seed):
    """Yields each case, and whether a kernel runs it. Half are float32, where that is allowed."""
    for op, generator in (GENERATORS | LAYER_GENERATORS).items():
        if not onnx.defs.has(op, opset) or onnx.defs.get_schema(op, opset).deprecated:
            continue
        rng = np.random.default_rng([seed, opset, zlib.crc32(op.encode())])
        types = [t for t in allowed_types(op, opset) if has_kernel(op, t) or is_only_folded(op, t)]
        for k in range(DRAWS):
            dtype = "float32" if k % 2 and "float32" in types else str(rng.choice(types))
            yield generator(Draw(rng, op, opset, dtype)), has_kernel(op, dtype)


def build(opset, cases, fed):
    """One model of all the cases, and its inputs. Up to `fed` operands of each node are inputs."""
    model, inputs = OnnxBuilder(opset), {}
    for case in cases:
        names = [model.input(each.shape, each.dtype) for each in case.operands[:fed]]
        inputs |= zip(names, case.operands, strict=False)
        operands = *names, *case.operands[fed:], *case.settings
        model.node(case.op, *operands, outputs=case.outputs, **case.attributes)
    return model, inputs


def expected_outputs(opset, case):
    if case.expected:
        return case.expected
    model, inputs = build(opset, [case], fed=9)
    try:
        if not onnxruntime_is_wrong(case):
            outputs = list(onnxruntime_tensors(model.build(), inputs).values())
            return [with_spare_rows(outputs[0], case.rows)] if case.rows else outputs
    except NoSuchKernel:
        pass
    with np.errstate(all="ignore"):
        outputs = ReferenceEvaluator(model.proto()).run(None, inputs)
    # The reference lets numpy widen a sum.
    dtype = case.operands[0].dtype if case.op.startswith("Reduce") else None
    return [np.asarray(each, dtype) for each in outputs]


def onnxruntime_is_wrong(case):
    """It copies the input of a Resize to the same size, even if that crops."""
    return case.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"


def difference(case, found, expected):
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{found.dtype}{found.shape} for {expected.dtype}{expected.shape}"
    agrees = found == expected
    if expected.dtype.kind == "f":
        bounds = case.tolerance, case.tolerance * case.magnitude
        agrees = np.isclose(found, expected, *bounds, equal_nan=True)
    return "" if agrees.all() else f"{found[~agrees][:4]} for {expected[~agrees][:4]}"


def describe(case):
    operands = [f"{each.dtype}{list(each.shape)}" for each in case.operands]
    return f"{case.op} of {operands}, {case.settings}, {case.attributes}"


def test_every_listed_operator_has_a_generator():
    assert GENERATORS.keys() | LAYER_GENERATORS.keys() == LISTED_TYPES.keys()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 18, 21, 23])
@pytest.mark.slow
def test_kernels_and_folding_agree_with_onnxruntime(server, opset, seed):
    drawn = list(draw_cases(opset, seed))
    for case, _ in drawn:
        case.expected = expected_outputs(opset, case)
    everything, runnable = [case for case, _ in drawn], [case for case, runs in drawn if runs]
    faults = []
    # The tuned kernels take other paths for constant weights than for computed ones.
    for way, cases, fed, options in (
        ("reference", runnable, 9, {"kernels": "reference"}),
        ("tuned", runnable, 9, {}),
        ("tuned, with constant weights", runnable, 1, {}),
        ("folded", everything, 0, {}),
    ):
        model, inputs = build(opset, cases, fed)
        with nodestep.open(model.build(), server.url, **options) as session:
            outputs = iter(session.run(inputs))
        for case in cases:
            for expected in case.expected:
                if found := difference(case, next(outputs), expected):
                    faults.append(f"{way}: {describe(case)}: {found}")
    assert not faults, "\n".join(faults)
