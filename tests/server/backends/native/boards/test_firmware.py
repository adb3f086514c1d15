"""The size of firmware, the warnings of its C, and the porting guide from end to end."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nodestep
from nodestep_server.firmware.boards import BOARDS
from support.boards import random_inputs, running_board, traced
from support.graphs import chain
from support.servers import ROOT, run_command

RUNTIME = ROOT / "runtime_c"
STRICT = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wcast-qual -Wshadow -Wstrict-prototypes"
STRICT += " -Wmissing-prototypes -Wvla -Werror"
M4 = BOARDS["mps2-an386"]
UNTIMED_QEMU = "qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -kernel"


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def symbols_of(elf):
    return {line.split()[-1] for line in output_of("arm-none-eabi-nm", elf).splitlines()}


def server_command(*arguments):
    return run_command(*arguments, module="nodestep_server")


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_the_link_and_the_ports_compile_without_warnings(board):
    sources = [*RUNTIME.glob("link/*.c"), *board.port_sources]
    sources += [RUNTIME / "ports/template/nodestep_port.c", RUNTIME / "commands/doctor.c"]
    flags = [*board.flags, *STRICT.split(), f"-I{RUNTIME / 'include'}"]
    if board is M4:
        flags.append("-DNODESTEP_FAULT_HOOK")
    assert output_of(*board.compiler, *flags, "-fsyntax-only", *sources) == ""


@pytest.mark.needs(M4)
def test_core_and_link_fit_their_budget_on_the_m4(tmp_path, capsys):
    """With what they use of the C library and libgcc, but no port or optional capability."""
    (tmp_path / "least.c").write_text(
        '#include "nodestep/link.h"\n'
        "static ns_link link;\n"
        "static uint8_t buffer[NS_LINK_BUFFER_BYTES(NS_LINK_DEFAULT_FRAME_BYTES)];\n"
        "void _start(ns_agent_config *agent, ns_link_config *config, ns_cpu_fault *fault) {\n"
        "    config->buffer = buffer;\n"
        "    ns_link_init(&link, agent, config);\n"
        "    ns_link_poll(&link);\n"
        "    ns_link_report_fault(&link, fault);\n"
        "}\n"
    )
    output_of(
        *[*M4.compiler, *M4.flags, *M4.link_flags, "-Os", "-ffunction-sections", "-fdata-sections"],
        *["-Wl,--gc-sections", f"-I{RUNTIME / 'include'}", "least.c"],
        *[*RUNTIME.glob("core/*.c"), *RUNTIME.glob("link/*.c")],
        cwd=tmp_path,
    )
    listing = output_of("arm-none-eabi-size", tmp_path / "a.out")
    text, data, bss = map(int, listing.splitlines()[1].split()[:3])
    flash, ram = text + data, data + bss
    with capsys.disabled():
        print(f"\ncore and link on the M4: {flash:,} B of flash, {ram:,} B of static RAM")
    assert {"ns_open", "ns_time", "ns_link_poll"} <= symbols_of(tmp_path / "a.out")
    assert flash <= 12 * 1024
    assert ram <= 2 * 1024


@pytest.mark.parametrize("board", ["mps2-an386", "riscv32-virt"])
def test_firmware_with_every_kernel_links_no_allocator(firmware, board):
    symbols = symbols_of(firmware(board))
    assert "ns_kernel_reference_softmax_f32" in symbols
    assert not [name for name in symbols if re.search("alloc|sbrk|^_?free", name)]


@pytest.mark.needs(M4)
def test_a_linked_model_gets_only_its_kernels_and_exactly_its_arena(digits, tmp_path):
    elf = tmp_path / "fw.elf"
    built = server_command("firmware", "--board", M4.name, "--model", digits, "-o", elf, "--json")
    described = json.loads(run_command("info", digits, "-t", f"qemu:{M4.name}", "--json").stdout)
    used = {node["kernel"] for node in described["nodes"] if node["kernel"]}
    linked = {name for name in symbols_of(elf) if re.match("ns_kernel_(reference|dsp)_", name)}
    assert linked == {"ns_kernel_" + name.replace("/", "_") for name in used}
    memory = re.search(r"(\w+) b memory$", output_of("arm-none-eabi-nm", "-S", elf), re.M)
    assert (
        int(memory[1], 16)
        == described["model"]["arena_bytes"]
        == json.loads(built.stdout)["arena_bytes"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shape", "x=1,2"], "--shape applies to a model"),
        (["--kernels", ROOT / "examples/buggy_conv.c"], "give --model"),
        (["--arena", "8M"], "has room for 4,063,232"),
        (["--model", ROOT / "examples/digits/digits.tflite", "--arena", "100"], "target has 100"),
    ],
)
@pytest.mark.needs(M4)
def test_firmware_that_cannot_be_made_leaves_no_file(arguments, message, tmp_path):
    result = server_command("firmware", "--board", M4.name, *arguments, "-o", tmp_path / "fw.elf")
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_an_export_replaces_only_an_earlier_one(digits, tmp_path):
    (tmp_path / "chain.tflite").write_bytes(chain(1))
    export, out = ["export", "--cpu", "cortex-m4", "--model"], tmp_path / "out"
    assert "no earlier export" in server_command(*export, digits, "-o", tmp_path).stderr
    server_command(*export, digits, "-o", out)
    (out / "mine.txt").write_text("mine")
    assert (out / "kernels/reference/softmax.c").exists()
    server_command(*export, tmp_path / "chain.tflite", "-o", out)
    assert not (out / "kernels/reference/softmax.c").exists()
    assert (out / "mine.txt").exists()


def follow_the_guide(folder, extra_arguments=""):
    """Runs the commands under its heading "Try it"."""
    guide = (ROOT / "docs/guide/new-board.md").read_text().split("## Try it")[1]
    script = re.search(r"```sh\n(.*?)```", guide, re.DOTALL)[1]
    script = script.replace(
        "nodestep-server export", f'"$0" -m nodestep_server export {extra_arguments}'
    )
    shutil.copytree(ROOT / "examples", folder / "examples")
    output_of("sh", "-ec", script, sys.executable, cwd=folder)
    return folder / "my-board/build"


@pytest.mark.needs(M4, "cmake")
def test_the_porting_guide_leads_to_a_working_board(open_model, digits, tmp_path):
    build, local = follow_the_guide(tmp_path), open_model(digits)
    inputs = random_inputs(local)
    with running_board(
        M4.name, None, command=[*UNTIMED_QEMU.split(), build / "debug.elf"]
    ) as board:
        with nodestep.open(digits, f"{board.url}?timeout=30") as session:
            assert traced(session, inputs) == traced(local, inputs)
            assert "-mfpu=fpv4-sp-d16 -O2" in session.target.facts["flags"]
        checked = run_command("doctor", digits, "-t", f"{board.url}?timeout=30")
        assert checked.returncode == 0, checked.stdout
        assert re.search("^ok +stack", checked.stdout, re.M)

    assert not [
        name for name in symbols_of(build / "product.elf") if re.match("ns_(link|agent)", name)
    ]
    command = [*UNTIMED_QEMU.split(), build / "product.elf"]
    printed = subprocess.Popen(
        [*command, "-serial", "stdio"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    with printed:
        try:
            assert printed.stdout.readline() == b"digit 7\n"
        finally:
            printed.kill()


@pytest.mark.needs(M4)
def test_the_templates_fault_hook_reports_resets_and_gives_only_true_lines(digits, tmp_path):
    (tmp_path / "wild one.c").write_text(
        '#include "nodestep/user_kernel.h"\n'
        "static ns_status wild(const ns_call *call) {\n"
        "    return *(int8_t *)ns_input(call, 0).data == 99 ? *(volatile int *)WHERE : NS_OK;\n"
        "}\nNS_USER_KERNEL(wild, .node = 0);\n"
    )
    build = follow_the_guide(tmp_path, "--kernels 'wild one.c' --cflags=-DWHERE=0x60000000")
    with (
        running_board(M4.name, None, command=[*UNTIMED_QEMU.split(), build / "debug.elf"]) as board,
        nodestep.open(digits, f"{board.url}?timeout=30", elf=build / "debug.elf") as session,
    ):
        x = np.zeros(session.inputs[0].shape, np.int8)
        with pytest.raises(nodestep.TargetError, match=r"node 0 .*0x60000000.*wild one\.c:3"):
            session.run([x + 99])
        session.run([x])
        assert session.cursor == len(session.nodes) - 1

        (source,) = build.parent.glob("nodestep/**/wild one.c")
        source.write_text("/* The same code, a line further down. */\n" + source.read_text())
        with pytest.raises(nodestep.TargetError, match=r"in \w*wild \(no line, as wild one.c has"):
            session.run([x + 99])

    # The first edit moves no address, and the second moves most.
    earlier, main = tmp_path / "earlier.elf", build.parent / "debug.c"
    for old, new in [("25000000", "25000001"), ("nodestep_poll();", "nodestep_poll();" * 9)]:
        shutil.copy(build / "debug.elf", earlier)
        main.write_text(main.read_text().replace(old, new))
        output_of("cmake", "--build", build, "--target", "debug.elf")
        command = [*UNTIMED_QEMU.split(), build / "debug.elf"]
        with (
            running_board(M4.name, None, command=command) as board,
            nodestep.open(digits, f"{board.url}?timeout=30", elf=earlier) as session,
            pytest.raises(nodestep.TargetError, match=r"PC \w+ \(earlier.elf is not the board's"),
        ):
            session.run([x + 99])
