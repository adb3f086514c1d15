import dataclasses

import numpy as np
import pytest

import nodestep
from nodestep import Watchpoint
from nodestep_server.backends.statistics import statistics_of
from nodestep_server.model.graph import Tensor
from support.graphs import chain
from support.tflite_builder import ModelBuilder

COPY = """#include <string.h>
static ns_status copy(const ns_call *call) {
    memcpy(ns_output(call, 0).data, ns_input(call, 0).data, ns_input(call, 0).bytes);
    return NS_OK;
}
NS_USER_KERNEL(copy, .op = "COPY");"""
TYPES = [
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "bool",
    "float16",
    "float32",
    "float64",
]


def sample(dtype):
    random = np.random.default_rng(0)
    if dtype == "bool":
        return random.random(200) < 0.3
    if dtype.startswith("float"):
        special = [np.nan, np.inf, -np.inf, 0, -0.0, 6e-8, np.nan]
        return np.concatenate([special, random.normal(1000, 3, 193)]).astype(dtype)
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, 200, dtype)
    values[:4] = limits.min, limits.max, limits.max, 0
    return values


def test_statistics_match_numpy_for_every_type(open_with):
    builder = ModelBuilder()
    outputs = [builder.tensor(dtype, (200,), np.dtype(dtype)) for dtype in TYPES]
    for dtype, output in zip(TYPES, outputs, strict=True):
        builder.node("COPY", [builder.input(f"x_{dtype}", (200,), np.dtype(dtype))], [output])
    session = open_with(builder.build(outputs), COPY)
    session.run([sample(dtype) for dtype in TYPES])
    for dtype in TYPES:
        values, found = sample(dtype), session.get_node_statistics(dtype)
        finite = values[np.isfinite(values)].astype(np.float64)
        assert (found.count, found.minimum, found.maximum) == (200, finite.min(), finite.max())
        assert found.mean == pytest.approx(finite.mean(), rel=1e-9)
        assert found.standard_deviation == pytest.approx(finite.std(), rel=1e-9)
        assert (found.nans, found.infinities) == (np.isnan(values).sum(), np.isinf(values).sum())
        assert found.zeros == (values == 0).sum()
        ends = [np.iinfo(dtype).min, np.iinfo(dtype).max] if "int" in dtype else []
        assert found.saturated == sum((values == end).sum() for end in ends if end)

        on_host = statistics_of(Tensor(dtype, values.shape, values.dtype), values.tobytes())
        for name, figure in dataclasses.asdict(found).items():
            assert getattr(on_host, name) == pytest.approx(figure, rel=1e-9)


def test_statistics_never_execute_and_are_never_stale(open_model):
    session = open_model(chain(4))
    session.set_input(0, np.full((1, 4), np.nan, np.float32))
    session.execute_node(2)
    for node in (0, 3):
        with pytest.raises(nodestep.StaleTensorError):
            session.get_node_statistics(node)
    found = session.get_node_statistics(2)
    assert found.nans == 4 and np.isnan(found.mean)
    assert session.nodes_executed == 3


def test_a_range_stops_the_pass_and_resume_carries_on(open_model):
    session = open_model(chain(6))
    session.run([[[0, 0, 0, 0]]])
    points = Watchpoint(non_finite=True), Watchpoint(maximum=3)
    hit = session.watch(*points)
    assert (hit.node, hit.watchpoint, session.cursor) == (3, points[1], 3)
    assert "from 4 to 4, outside -inf to 3" in hit.message
    assert [session.watch(*points, resume=True).node for _ in range(2)] == [4, 5]
    assert session.watch(*points, resume=True) is None
    assert session.watch(*points, until=2) is None
    assert session.cursor == 2
    assert session.watch(Watchpoint(node="add4", minimum=9)).node == 4


def test_a_watchpoint_sees_a_replacement(open_model):
    session = open_model(chain(4))
    session.set_input(0, [[0, 0, 0, 0]])
    session.set_node_output(1, 0, np.float32([[0, -np.inf, 0, 0]]))
    assert session.watch().node == 1
    assert session.watch(Watchpoint(minimum=-1)).node == 1
    assert session.watch(Watchpoint(maximum=100)) is None


def test_quantized_ranges_are_real_and_a_relu_is_not_saturation(open_model, digits):
    session = open_model(digits)
    traced = list(session.trace([np.load(digits.with_name("seven.npy"))]))
    peaks = [node.outputs[0].quantization.dequantize(values[0]).max() for node, values in traced]
    limit = peaks[0] + 0.01
    first = next(index for index, peak in enumerate(peaks) if peak > limit)
    assert session.watch(Watchpoint(maximum=limit)).node == first
    assert (traced[0][1][0] == -128).mean() > 0.2
    assert session.watch(Watchpoint(saturation=0.09)).node == 8
    assert session.watch(Watchpoint(saturation=0.1)) is None


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ([Watchpoint()], "needs non_finite"),
        ([Watchpoint(minimum=2, maximum=1)], "range 2 to 1"),
        ([Watchpoint(saturation=5)], "from 0 to 1"),
        ([Watchpoint(maximum="high")], "has an invalid value"),
        ([Watchpoint(non_finite=True)] * 9, "8 watchpoints at once"),
    ],
)
def test_bad_watchpoints(open_model, points, words):
    with pytest.raises(nodestep.Error, match=words):
        open_model(chain(2)).watch(*points)


def test_watching_goes_on_after_the_worker_is_lost(open_with):
    session = open_with(
        chain(3),
        """#include <stdlib.h>
        static ns_status leave(const ns_call *call) { (void)call; exit(3); }
        NS_USER_KERNEL(leave, .node = 2);""",
    )
    session.set_input(0, [[0, 0, 0, 0]])
    with pytest.raises(nodestep.TargetError, match=r"node 2 .* exited with status 3"):
        session.watch()
    assert session.watch(Watchpoint(maximum=1), resume=True).node == 1
