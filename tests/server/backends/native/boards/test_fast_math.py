"""An export that its user builds with -Ofast."""

import json
import subprocess

import numpy as np
import pytest

import nodestep
from nodestep import Watchpoint
from support.boards import running_board
from support.onnx_models import OnnxBuilder
from support.servers import ROOT, run_command


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, builder = tmp_path_factory.mktemp("fast"), OnnxBuilder()
    builder.node("IsNaN", builder.node("Neg", builder.input([4])))
    model, export = folder / "model.onnx", folder / "export"
    model.write_bytes(builder.build())
    options = "--cpu", "generic", "--model", model, "-o", export
    assert run_command("export", *options, module="nodestep_server").returncode == 0
    sources = [path for path in export.rglob("*.c") if path.parent.name != "template"]
    sources.append(ROOT / "runtime_c" / "ports" / "posix" / "port.c")
    flags = "-Ofast", "-DNS_FRAME_BYTES=512", "-Iinclude", "-Ikernels"
    subprocess.run(["cc", *flags, *sources, "-lm", "-o", "board"], cwd=export, check=True)
    with running_board("posix", export / "board") as board:
        yield model, f"{board.url}?timeout=30"


def test_values_that_are_not_finite_are_still_seen(built):
    with nodestep.open(*built) as session:
        session.set_input(0, np.float32([1, np.nan, np.inf, 3]))
        assert session.watch(Watchpoint(non_finite=True)).node == 0
        found = session.get_node_statistics(0)
        assert (found.nans, found.infinities, found.mean) == (1, 1, -2)
        assert session.run()[0].tolist() == [False, True, False, False]


def test_doctor_reports_the_flag(built):
    result = run_command("doctor", built[0], "-t", built[1], "--json")
    (build,) = (each for each in json.loads(result.stdout)["checks"] if each["name"] == "build")
    assert (result.returncode, build["outcome"]) == (1, "failed")
    assert "-Ofast" in build["advice"]
