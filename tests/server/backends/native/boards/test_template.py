"""The porting template on real chips' terms: every Cortex-M, an RTOS, and a plain Makefile."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import nodestep
from nodestep_server.firmware.boards import BOARDS, CPUS
from support.boards import running_board
from support.graphs import chain
from support.servers import ROOT, run_command
from support.tools import M4, need

HERE, RUNTIME = Path(__file__).parent, ROOT / "runtime_c"
TEMPLATE = RUNTIME / "ports/template/nodestep_port.c"
STRICT = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Wmissing-prototypes -Werror"
WILD_STORE, RECURSE = 101, 103


@pytest.mark.needs(M4)
@pytest.mark.parametrize("cpu", [name for name in CPUS if name.startswith("cortex-m")])
def test_the_fault_hook_assembles(cpu, tmp_path):
    # The Cortex-M85 has the M55's architecture, and gcc knows it only from version 13.
    command = ["arm-none-eabi-gcc", f"-mcpu={cpu.replace('m85', 'm55')}", *STRICT.split(), "-c"]
    command += ["-DNODESTEP_FAULT_HOOK", f"-I{RUNTIME / 'include'}", TEMPLATE]
    subprocess.run(command, cwd=tmp_path, check=True)


@pytest.fixture(scope="module", params=["microbit", "mps2-an386"])
def task_firmware(request, tmp_path_factory):
    """Starts rtos_like.c. As in STM32CubeMX's Makefiles, objects are named by their base name."""
    board, folder = BOARDS[request.param], tmp_path_factory.mktemp("task")
    need(board)
    (folder / "chain.tflite").write_bytes(chain(4))
    options = "--model", folder / "chain.tflite", "--kernels", HERE / "moody.c", "--arena", "1K"
    run_command(
        "export", "--cpu", board.cpu.name, *options, "-o", folder / "out", module="nodestep_server"
    ).check_returncode()

    def gcc(*arguments):
        flags = [*board.flags, "-Og", "-g", "-ffunction-sections", "-fdata-sections"]
        flags += ["-Iout/include", "-Iout/kernels", "-Iout/template"]
        subprocess.run([*board.compiler, *flags, *arguments], cwd=folder, check=True)

    gcc("-c", *(path for path in folder.glob("out/**/*.c") if path.name != TEMPLATE.name))
    uart = [path for path in board.port_sources if path.name in ("port.c", "mps.c")]
    gcc("-c", *uart, *(f"-Dboard_{name}=port_{name}" for name in ("start", "read", "write")))

    def start(*defines):
        linking = [*board.link_flags, *board.layout_flags, "-Wl,--gc-sections", "-o", "task.elf"]
        sources = [TEMPLATE, HERE / "rtos_like.c", *folder.glob("*.o")]
        gcc(
            "-DNODESTEP_FAULT_HOOK",
            "-DNODESTEP_RECEIVE_BYTES=1024",
            *defines,
            *linking,
            *sources,
            "-lm",
        )
        return running_board(board.name, folder / "task.elf")

    return start


def assert_works(session):
    assert session.run([np.float32([[0, 1, 2, 3]])])[0].tolist() == [[4, 5, 6, 7]]


def test_measuring_a_tasks_stack_spares_its_canary(task_firmware, tmp_path):
    model = tmp_path / "chain.tflite"
    model.write_bytes(chain(4))
    with task_firmware() as board:
        with nodestep.open(model, f"{board.url}?timeout=30") as session:
            assert_works(session)
            checked = session.check_memory()
            assert not checked.findings
            assert all(0 < used < 1024 for used in checked.stack_bytes)
        said = run_command("doctor", model, "-t", f"{board.url}?timeout=30").stdout
        assert ["ok", "stack"] in [line.split()[:2] for line in said.splitlines()], said


def test_a_stack_that_requests_do_not_run_on_is_left_alone(task_firmware):
    with (
        task_firmware("-DSTATES_ANOTHER_STACK") as board,
        nodestep.open(chain(4), f"{board.url}?timeout=30") as session,
    ):
        assert_works(session)
        checked = session.check_memory()
        assert (checked.findings, checked.stack_bytes) == ((), (None,) * 4)
        assert_works(session)


@pytest.mark.parametrize("defines", [[], ["-DNODESTEP_UART_HANDLER=on_uart"]], ids=["deaf", "fed"])
def test_a_fault_is_reported_and_the_board_comes_back(task_firmware, defines):
    with (
        task_firmware(*defines) as board,
        nodestep.open(chain(4), f"{board.url}?timeout=60") as session,
    ):
        for mood, message in [(WILD_STORE, "fault.*PC"), (RECURSE, "stack overflow")]:
            with pytest.raises(nodestep.TargetError, match=f"node 2 .*{message}"):
                session.run([np.float32([[mood - 2, 0, 0, 0]])])
            assert_works(session)


def test_no_two_sources_of_an_export_share_a_name(digits, tmp_path):
    (tmp_path / "Conv.c").write_bytes((ROOT / "examples/buggy_conv.c").read_bytes())
    with_users = ["--model", digits, "--kernels", tmp_path / "Conv.c"]
    for options in (["--arena", "64K"], with_users):
        out = tmp_path / "out"
        run_command(
            "export", "--cpu", "cortex-m4", *options, "-o", out, module="nodestep_server"
        ).check_returncode()
        names = [path.name for path in out.rglob("*.c")]
        assert len({name.lower() for name in names}) == len(names) > 20
    assert "Conv.c" in names
