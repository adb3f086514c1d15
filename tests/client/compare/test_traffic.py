"""Only suspect tensors travel. Every byte on an emulated board's wire is counted, both ways."""

import pytest

import nodestep
from nodestep._inputs.random_values import random_inputs
from support.boards import build_firmware, running_board
from support.link_proxy import LinkProxy
from support.planted_faults import MODEL, Plant, digit_samples, planted

pytestmark = pytest.mark.slow

BOARD = "mps2-an386"
BUDGET_BYTES = 2500
FRAMING = 1.05


@pytest.mark.parametrize("faulty", [None, 9])
def test_visual_wake_words(faulty, shared, tmp_path):
    model = shared / "models" / "vww_96_int8.tflite"
    kernels = (
        [] if faulty is None else ["--kernels", planted(tmp_path, Plant(faulty, "TRUNCATION"))]
    )
    elf = build_firmware(BOARD, tmp_path / "vww.elf", "--model", model, *kernels)
    with (
        running_board(BOARD, elf) as board,
        LinkProxy(board.url) as proxy,
        nodestep.open(model, proxy.url) as session,
    ):
        inputs = random_inputs(session.model, 0)
        opened = proxy.total
        session.set_input(0, inputs[0])
        before = proxy.total
        found = nodestep.compare(session, inputs=inputs, quick=True)
        beyond_input = proxy.total - before - (before - opened)
    print(f"{beyond_input:,} bytes beyond the input's {before - opened:,}")

    assert [node.index for node in found.wrong] == ([] if faulty is None else [faulty])
    fetched = sum(node.outputs[0].nbytes for node in found.wrong)
    assert beyond_input <= BUDGET_BYTES + FRAMING * fetched


@pytest.mark.slow
def test_a_slow_link_gets_a_budget(shared, tmp_path):
    model = shared / "models" / "vww_96_int8.tflite"
    elf = build_firmware("posix", tmp_path / "vww", "--model", model)
    with (
        running_board("posix", elf) as board,
        LinkProxy(board.url) as proxy,
        nodestep.open(model, proxy.url) as session,
    ):
        before, proxy.baud = proxy.total, 115_200
        found = nodestep.compare(session, samples=1)
        further_bytes = proxy.total - before - session.inputs[0].nbytes
        proxy.baud = None
        thorough = nodestep.compare(session, samples=1, thorough=True)
    print(f"{further_bytes:,} bytes beyond the input, for {found.further_passes}")
    assert further_bytes <= 10 * 11_520 and not found.wrong
    assert "memory checks" in found.further_passes and "extreme sums" not in found.further_passes
    assert any("the extreme sums. --thorough" in note for note in found.notes)
    assert thorough.further_passes == ("memory checks", "a second pass", "extreme sums")


def test_firmware_without_the_optional_commands_gives_the_same_verdicts(tmp_path, monkeypatch):
    kernels = planted(tmp_path, Plant(0, "EDGE_PADDING"), Plant(3, "STRAY_WRITE", victim_node=1))
    monkeypatch.setenv("CC", "cc -DNS_NO_OPTIONAL_COMMANDS")
    elf = build_firmware("posix", tmp_path / "digits", "--model", MODEL, "--kernels", kernels)
    with running_board("posix", elf) as board, nodestep.open(MODEL, board.url) as session:
        assert "execute_expecting" not in session.target.capabilities
        found = nodestep.compare(session, samples=digit_samples(4))
    assert [node.index for node in found.wrong] == [0, 3]
