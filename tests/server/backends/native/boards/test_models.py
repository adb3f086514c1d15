"""Real models on the emulated boards, against the local target."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nodestep
from support.boards import EMULATED, random_inputs, running_board, traced
from support.servers import eventually, is_running, run_command, running_server
from support.tools import M4

MODELS = ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "ad01_int8"]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("board", EMULATED)
def test_every_node_equals_the_local_result(open_model, firmware, shared, board, name):
    model = shared / "models" / f"{name}.tflite"
    local = open_model(model, kernels="reference")
    inputs = random_inputs(local)
    expected, elf = traced(local, inputs), firmware(board, "--model", model)
    for pty in (False, True):
        with (
            running_board(board, elf, pty=pty) as running,
            nodestep.open(model, f"{running.url}?timeout=30") as session,
        ):
            assert traced(session, inputs) == expected


@pytest.mark.parametrize("board", EMULATED)
def test_instruction_counts_repeat_exactly(digits, board):
    def count():
        with nodestep.open(digits, f"qemu:{board}") as session:
            session.run(random_inputs(session))
            return [timing.instructions for timing in session.run_individual(number=1, repeat=3)]

    with ThreadPoolExecutor(2) as pool:
        first, second = [run.result() for run in [pool.submit(count), pool.submit(count)]]
    assert first == second
    assert first[0] > 10_000


@pytest.mark.parametrize("board", EMULATED)
def test_the_counter_counts_each_instruction(digits, board, tmp_path):
    (tmp_path / "nops.c").write_text(
        '#include "nodestep/user_kernel.h"\n'
        + "".join(
            f"static ns_status n{node}(const ns_call *call) {{\n"
            f'    __asm volatile(".rept {nops}\\nnop\\n.endr");\n'
            f"    return NS_OK;\n}}\nNS_USER_KERNEL(n{node}, .node = {node});\n"
            for node, nops in enumerate([100, 101, 1100])
        )
    )
    with nodestep.open(digits, f"qemu:{board}", kernels=tmp_path / "nops.c") as session:
        session.run(random_inputs(session))
        timings = [session.run_individual_node(node, number=1, repeat=20) for node in range(3)]
    assert [timing.instructions - timings[0].instructions for timing in timings] == [0, 1, 1000]
    assert str(timings[2]).startswith(f"{timings[2].instructions:,.0f} instructions; ")
    assert all(timing.min == timing.max for timing in timings)


@pytest.mark.needs(M4)
def test_the_emulator_ends_with_a_server_that_is_killed(digits):
    with running_server("--target", "qemu:mps2-an386") as server:
        session = nodestep.open(digits, server.url)
        emulator_and_guard = server.workers()
        assert len(emulator_and_guard) == 2
        server.process.kill()
        assert eventually(lambda: not any(map(is_running, emulator_and_guard)))
        session.close()


@pytest.mark.needs(M4)
def test_missing_tools_come_with_their_install_command_and_info_needs_none(
    digits, tmp_path, monkeypatch
):
    emulator = shutil.which("qemu-system-arm")
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}")
    described = run_command("info", digits, "-t", "qemu:mps2-an386", "--json")
    assert json.loads(described.stdout)["nodes"][0]["kernel"].startswith("dsp/")
    with pytest.raises(nodestep.TargetError, match="apt-get install qemu-system-arm"):
        nodestep.open(digits, "qemu:mps2-an386")
    (tmp_path / "qemu-system-arm").symlink_to(emulator)
    with pytest.raises(nodestep.TargetError, match="apt-get install gcc-arm-none-eabi"):
        nodestep.open(digits, "qemu:mps2-an386")
