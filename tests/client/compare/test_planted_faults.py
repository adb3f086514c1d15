"""Each fault is blamed on its node alone, with its cause, on this machine and on an emulated M4."""

from typing import NamedTuple

import pytest

import nodestep
from support.graphs import chain
from support.planted_faults import MODEL, Plant, digit_samples, planted
from support.servers import running_server

# The nodes: 0 conv, 1 max pool, 2 depthwise, 3 conv, 4 adds the outputs of 1 and 3.


class Case(NamedTuple):
    plants: list[Plant]
    cause: str | None
    says: str
    """Somewhere in what is reported of the first wrong node."""


CASES = {
    "edge padding": Case([Plant(0, "EDGE_PADDING")], "padding_value", "last row and column"),
    "output zero point": Case([Plant(3, "OUTPUT_ZERO_POINT")], "output_offset", "3 too high"),
    "input zero point": Case([Plant(3, "INPUT_ZERO_POINT")], "input_zero_point", "to be -124"),
    "per-channel scale": Case([Plant(0, "PER_CHANNEL_SCALE")], "one_scale", "channels 12 to 15"),
    "truncation": Case([Plant(2, "TRUNCATION")], "truncation", "it rounds down"),
    "16-bit overflow": Case([Plant(0, "OVERFLOW_16")], "narrow_accumulator", "overflows 16 bits"),
    "no clamp": Case([Plant(2, "NO_CLAMP")], "missing_clamp", "only the pass of"),
    "scratch overrun": Case([Plant(2, "SCRATCH_OVERRUN")], "scratch_too_small", "at least 4 B"),
    "stray write": Case([Plant(3, "STRAY_WRITE", victim_node=1)], "stray_write", "of node 1"),
    "underrun": Case([Plant(0, "UNDERRUN")], "stray_write", "the runtime's own data"),
    "byte before": Case([Plant(0, "BYTE_BEFORE")], "stray_write", "writes to arena bytes"),
    "unwritten tail": Case([Plant(3, "UNWRITTEN_TAIL")], "unwritten_output", "the last 16 values"),
    "uninitialized scratch": Case(
        [Plant(2, "UNINITIALIZED_SCRATCH")], "scratch_read_first", "row 0, column 0"
    ),
    "damaged weight": Case([Plant(3, "DAMAGED_WEIGHT")], "stray_write", "was damaged"),
    "crash": Case([Plant(2, "CRASH")], None, "it failed in sample 0"),
    "two at once": Case(
        [Plant(0, "EDGE_PADDING"), Plant(3, "TRUNCATION")], "padding_value", "last row and column"
    ),
}


@pytest.fixture(scope="module", params=["local", "qemu:mps2-an386"])
def target(request):
    with running_server("--target", request.param, "--allow-native-code") as server:
        yield server.url


def report(result):
    return " ".join([*result.findings, *(output.where for output in result.outputs)])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_the_fault_is_blamed_on_its_node_alone(name, target, tmp_path):
    plants, cause, says = CASES[name]
    kernels = planted(tmp_path, *plants)
    with nodestep.open(MODEL, target, kernels=kernels) as session:
        found = nodestep.compare(session, samples=digit_samples(4))
    assert [node.index for node in found.wrong] == [each.node for each in plants], found.table()
    result = found.nodes[plants[0].node]
    assert (result.cause and result.cause.kind) == cause, found.table()
    assert says in report(result), found.table()


def test_without_the_memory_checks_a_replay_finds_the_stray_write(target, tmp_path):
    kernels = planted(tmp_path, Plant(3, "STRAY_WRITE", victim_node=1))
    with nodestep.open(MODEL, target, kernels=kernels) as session:
        found = nodestep.compare(session, samples=digit_samples(2), quick=True)
    assert [node.index for node in found.wrong] == [3]
    assert "overwrote node 1's output" in report(found.nodes[3])


def test_a_nan_is_blamed_where_it_arises(target, tmp_path):
    kernels = planted(tmp_path, Plant(1, "NOT_A_NUMBER", kernel="add"))
    with nodestep.open(chain(4, size=16), target, kernels=kernels) as session:
        found = nodestep.compare(session, samples=16)
    assert [node.index for node in found.wrong] == [1]
    assert "gives NaN" in report(found.nodes[1]) and "element [0, 5]" in report(found.nodes[1])
    assert [each.outputs[0].nans for each in found.nodes[:2]] == [0, 16]


@pytest.mark.slow
def test_the_same_kernels_without_a_fault_are_cleared(target, tmp_path):
    kernels = planted(tmp_path, Plant(0, "HEALTHY"), Plant(2, "ROUNDS_ONCE"), Plant(3, "HEALTHY"))
    with nodestep.open(MODEL, target, kernels=kernels) as session:
        found = nodestep.compare(session, samples=digit_samples(16), check_memory=True, stress=True)
        strict = nodestep.compare(session, samples=digit_samples(16), exact=True, quick=True)
    assert [each.verdict for each in found.nodes] == ["exact"] * 2 + ["rounding"] + ["exact"] * 6
    assert found.nodes[2].stack_bytes > 0
    assert [node.index for node in strict.wrong] == [2]


def test_stress_finds_a_fault_that_real_inputs_hide(target, tmp_path):
    with nodestep.open(MODEL, target, kernels=planted(tmp_path, Plant(2, "NO_CLAMP"))) as session:
        real = nodestep.compare(session, samples=digit_samples(2), quick=True)
        stressed = nodestep.compare(session, samples=digit_samples(2), stress=True, quick=True)
    assert real.first_wrong is None
    assert [node.index for node in stressed.wrong] == [2]
    assert "results wrap around" in report(stressed.nodes[2])
