import csv
import json

import numpy as np
import pytest

import nodestep
from nodestep._measure.collectors import count_in_sequence
from nodestep._reports.arena import live_bytes
from nodestep._reports.costs import Costs
from support.graphs import chain
from support.onnx_models import OnnxBuilder
from support.servers import run_command
from support.slow_kernels import spinning, wasteful_add

X = np.float32([[1, 2, 3, 4]])
# Multiply-accumulates, and the peak of live tensors, worked out apart from nodestep.
MLPERF_TINY = {
    "kws_ref_model": (2_656_768, 16_000),
    "pretrainedResnet_quant": (12_501_632, 49_152),
    "vww_96_int8": (7_489_664, 55_296),
    "ad01_int8": (264_192, 768),
}
TOUCH_NEW_PAGES = """
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *block = mmap(0, 5 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < 5; i++) block[i * page] = 1;
    munmap(block, 5 * page);
"""
POSIX = "#define _DEFAULT_SOURCE\n#include <sys/mman.h>\n#include <unistd.h>\n"


@pytest.mark.parametrize("name", MLPERF_TINY)
def test_work_and_peak_memory_of_the_public_models(shared, open_model, name):
    session = open_model(shared / "models" / f"{name}.tflite", kernels="reference")
    session.set_input(0, np.zeros(session.inputs[0].shape, np.int8))
    profile = session.profile(repeat=1)
    assert (sum(filter(None, profile.macs)), max(live_bytes(session.model))) == MLPERF_TINY[name]
    operators = json.loads(profile.json())["operators"]
    assert sum(each["macs"] or 0 for each in operators) == MLPERF_TINY[name][0]
    assert sum(each["share"] for each in operators) == pytest.approx(1)

    lines = profile.table(costs=True, width=80).splitlines()
    assert max(map(len, lines)) <= 80
    for node, line in zip(session.nodes, lines[1:], strict=False):
        _, _, op, kernel, *_ = line.split()
        assert ".." not in op
        assert kernel == (node.kernel.removeprefix("reference/") or "-")


@pytest.mark.slow
def test_unknown_bytes_are_not_zero_and_leave_the_total_unknown(open_model):
    model = OnnxBuilder()
    model.node("NonZero", model.node("Relu", model.input([2, 3])))
    nodes = open_model(model.build(), partial=True).nodes
    costs = Costs(nodes, [1.0, 1.0], nodestep.Clock("any", 1000, False))
    assert [costs.as_json(each)["bytes_moved"] for each in costs.nodes] == [48, None]
    assert [row[-1] for row in costs.operator_rows()] == ["48", "-", "-"]


def test_a_ports_counters_are_read_around_each_node(tmp_path):
    kernel = wasteful_add(tmp_path, 1, TOUCH_NEW_PAGES + spinning(300_000), POSIX)
    with nodestep.open(chain(3), kernels=kernel) as session:
        session.set_input(0, X)
        profile = session.profile(["time", "page-faults", "cpu-ns"], repeat=5)
    assert profile.counts["page-faults"] == (0, 5, 0)
    assert np.argmax(profile.counts["cpu-ns"]) == 1
    assert profile.bytes_moved == (16 + 4 + 16,) * 3
    rows = list(csv.DictReader(profile.csv().splitlines()))
    assert [float(row["count:page-faults"]) for row in rows] == [0, 5, 0]
    assert "page-faults" in profile.table()


def test_a_missing_collector_is_named_before_anything_runs(open_model):
    session = open_model(chain(3))
    session.set_input(0, X)
    with pytest.raises(nodestep.UsageError, match="no collector 'cycles'; it has 'time'"):
        session.profile(["time", "cycles"])
    assert session.nodes_executed == 0


def test_counting_keeps_replacements(open_model):
    session = open_model(chain(3))
    session.set_input(0, X)
    session.set_node_output(0, 0, X * 10)
    assert [len(each) for each in count_in_sequence(session.remote, "monotonic", 4)] == [4, 4, 4]
    assert session.get_output().tolist() == (X * 10 + 2).tolist()


@pytest.mark.slow
def test_dequantized_outputs(digits, server):
    def run(*arguments):
        seven = digits.with_name("seven.npy")
        return run_command("run", digits, "-t", server.url, "-i", seven, *arguments).stdout

    stored = np.array(json.loads(run("--json"))["outputs"][0]["values"])
    real = json.loads(run("--json", "--dequantize"))["outputs"][0]["values"]
    assert real == ((stored + 128) / 256).tolist()
    assert "shown as real values" in run("--dequantize")
