"""Faults, crashes and hangs that show only with an engine's optimizations on."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.onnx_models import OnnxBuilder, random_inputs
from support.servers import running_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    shutil.copy(Path(__file__).with_name("planted_faults.py"), folder / "sitecustomize.py")
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    with running_server(env={**os.environ, "PYTHONPATH": path}) as server:
        yield lambda model, **options: nodestep.open(
            model, server.url, engine="onnxruntime", **options
        )


def convolutions(name_of_node_3):
    """Four pairs of Conv and Relu, with a connection around the middle two."""
    model = OnnxBuilder()

    def layer(x):
        weights, bias = model.random(4, 4, 3, 3, scale=0.2), model.random(4)
        return model.node("Relu", model.node("Conv", x, weights, bias, pads=[1] * 4))

    first = layer(model.input([1, 4, 8, 8]))
    layer(model.node("Add", layer(layer(first)), first))
    model.nodes[3].name = name_of_node_3
    return model.build()


def test_a_wrong_fusion_is_narrowed_to_its_group(faulty):
    with faulty(convolutions("misfused")) as session:
        found = nodestep.compare(session, samples=2)
    assert [node.index for node in found.wrong] == [2, 3]
    assert "as the engine ships, the group of nodes 2, 3" in found.nodes[2].findings[0]
    with faulty(convolutions("misfused"), engine_options={"optimization": "none"}) as session:
        assert not nodestep.compare(session).wrong


@pytest.mark.parametrize(
    ("fault", "message"),
    [("crashes", "its process exited with status 7"), ("hangs", "did not finish within 2 s")],
)
def test_a_crash_or_hang_names_the_engine_and_the_node(faulty, fault, message):
    with faulty(convolutions(fault), node_timeout=2) as session:
        with pytest.raises(
            nodestep.TargetError, match=f"onnxruntime cannot run .*{message}"
        ) as run:
            session.run(random_inputs(session))
        assert (run.value.node, session.cursor) == (3, -1)
        assert session.debug_get_output(1).min() == 0
        if fault == "crashes":
            assert nodestep.compare(session).first_wrong.index == 3


@pytest.mark.parametrize("stored", [np.uint8, np.int8])
def test_rounding_that_grows_through_fused_groups_is_no_fault(faulty, stored):
    model = OnnxBuilder()

    def requantized(x):
        encoding = np.float32(0.03), stored(128 if stored == np.uint8 else 0)
        return model.node("DequantizeLinear", model.node("QuantizeLinear", x, *encoding), *encoding)

    x = requantized(model.input([1, 16, 24, 24]))
    for _ in range(4):
        weights = model.rng.integers(-20, 21, (16, 16, 3, 3), np.int8)
        real = model.node("DequantizeLinear", weights, np.float32(1 / 128), np.int8(0))
        x = requantized(model.node("Conv", x, real, pads=[1] * 4))
    with faulty(model.build()) as session:
        found = nodestep.compare(session, inputs=random_inputs(session))
        shipped = session.run(random_inputs(session))[0]
    assert not found.wrong, found.table()
    # The test means something only if the two have drifted apart by more than one step.
    assert np.abs(shipped - found.nodes[-1].outputs[0].found).max() > 0.05
