"""examples/firmware, which has TFLite Micro's structures, on the emulated 32-bit boards."""

import dataclasses
import json
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nodestep
from nodestep_server.firmware import boards
from support.micro_firmware import SEVEN, build_micro_firmware, running_micro_firmware
from support.pages import first_view
from support.servers import ROOT, run_command, running_server
from support.stub_proxy import StubProxy

M4, RV32 = BOARDS = "mps2-an386", "riscv32-virt"
FLIPPED = SEVEN[:, ::-1].copy()
on_boards = pytest.mark.parametrize("board", BOARDS, scope="module")


@pytest.fixture(scope="module")
def boot(board, tmp_path_factory):
    """Builds the firmware anew, as a user does while the server keeps running."""
    elf = build_micro_firmware(board, tmp_path_factory.mktemp("firmware") / "firmware.elf")
    with running_server("--target", f"qemu:{board}", "--elf", elf) as server:

        def open_session(**bugs):
            build_micro_firmware(board, elf, **bugs)
            return nodestep.open(None, server.url)

        yield open_session


@on_boards
def test_a_stripped_file_is_enough_and_the_firmware_goes_on(board, tmp_path, open_model, digits):
    samples, reference = [SEVEN, FLIPPED], open_model(digits)
    elf = build_micro_firmware(board, tmp_path / "firmware.elf", samples=samples, strip=True)
    with running_micro_firmware(board, elf) as firmware:
        with nodestep.open(None, firmware.url, elf=elf) as session:
            assert {each.verdict for each in nodestep.compare(session).nodes} == {"exact"}
            assert_array_equal(session.run([~SEVEN])[0], reference.run([~SEVEN])[0])
            session.set_node_output(2, 0, 0 * session.debug_get_output(2))
        firmware.next_result()
        for number, (sample, output) in enumerate(firmware.results()):
            assert sample == number % 2
            assert_array_equal(output, reference.run([samples[sample]])[0].ravel())


@on_boards
def test_a_wrong_kernel_is_named_and_blamed(boot):
    with boot(wrong_kernel=2) as session:
        assert session.nodes[2].kernel == "firmware/bugs.c:vendor_eval"
        assert [node.index for node in nodestep.compare(session).wrong] == [2]


@on_boards
def test_each_misuse_of_memory_is_found_at_its_node(boot):
    with boot(stray_write=2, unwritten_output=4, stale_read=7) as session:
        findings = session.check_memory().findings
    found = [(each.node, each.kind) for each in findings]
    assert found == [(2, "stray_write"), (4, "unwritten_output"), (7, "stray_read")]
    assert "never writes 1 of" in findings[1].message


@on_boards
def test_a_fault_names_its_node_function_and_line(boot):
    source = (ROOT / "examples" / "firmware" / "bugs.c").read_text().splitlines()
    line = next(n for n, text in enumerate(source, 1) if "*)UNMAPPED" in text)
    with boot(fault=3) as session:
        before = session.debug_get_output(2)
        place = rf"at address 0x(60000000|00f00000), PC 0x\w+ in faulting_eval \(bugs\.c:{line}\)"
        with pytest.raises(nodestep.TargetError, match=f"node 3 .* {place}") as error:
            session.run()
        assert (error.value.node, session.cursor) == (3, -1)
        assert_array_equal(session.debug_get_output(2), before)
    with boot(fault=3) as session:
        assert [node.index for node in nodestep.compare(session).wrong] == [3]


@on_boards
@pytest.mark.parametrize("node", [0, 4])
def test_a_reset_is_named_and_gives_no_tensor(boot, node):
    with boot(reset=node) as session:
        with pytest.raises(nodestep.TargetError, match=r"was reset.*watchdog") as error:
            session.debug_get_output(node)
        assert error.value.node == node


@pytest.mark.needs(M4)
def test_a_chip_with_one_breakpoint_carries_on_after_a_reset(tmp_path, open_model, digits):
    elf, reference = build_micro_firmware(M4, tmp_path / "fw.elf", reset=4), open_model(digits)
    reference.set_input(0, FLIPPED)
    with (
        running_micro_firmware(M4, elf) as firmware,
        StubProxy(firmware.url, breakpoints=1) as proxy,
        nodestep.open(None, proxy.url, elf=elf) as session,
    ):
        with pytest.raises(nodestep.TargetError, match=r"node 4 .*was reset"):
            session.run([FLIPPED])
        assert_array_equal(session.debug_get_output(2), reference.debug_get_output(2))


@pytest.mark.needs(RV32)
def test_a_count_beyond_32_bits_is_whole(tmp_path, shared, monkeypatch):
    model, board = shared / "models/kws_ref_model.tflite", boards.BOARDS[RV32]
    elf = build_micro_firmware(RV32, tmp_path / "fw.elf", model, [np.zeros(490, np.int8)])
    counts = []
    for shift in (0, 10):  # Each instruction adds 2**shift to mcycle.
        emulator = (*board.emulator[:-1], f"shift={shift}")
        monkeypatch.setitem(boards.BOARDS, RV32, dataclasses.replace(board, emulator=emulator))
        with (
            running_micro_firmware(RV32, elf) as firmware,
            nodestep.open(None, firmware.url, elf=elf) as session,
        ):
            counts.append(session.benchmark(number=1, repeat=1).instructions)
    assert counts[0] == counts[1] > 2**22


@on_boards
def test_times_come_from_the_targets_counter_or_not_at_all(board, boot):
    with boot() as session:
        if board == M4:
            with pytest.raises(nodestep.UsageError, match="DWT's cycle counter does not run"):
                session.run_individual_node(0)
            return
        profile = session.profile(repeat=2)
    assert profile.whole.clock.virtual
    counts = [each.instructions for each in profile.timings]
    assert all(each.min == each.max for each in profile.timings)
    assert counts[0] > profile.macs[0]
    # All that the whole adds is the interpreter's loop.
    assert 0 < profile.whole.instructions - sum(counts) < 30 * len(counts)


@pytest.mark.needs(M4)
def test_the_commands(tmp_path, digits):
    elf = build_micro_firmware(M4, tmp_path / "firmware.elf", samples=[FLIPPED], wrong_kernel=3)
    target, saved = ("-t", f"qemu:{M4}", "--elf", elf), tmp_path / "input.npy"

    page = tmp_path / "page.html"
    compared = run_command("compare", *target, "--save-input", saved, "--html", page)
    assert compared.returncode == 1
    assert "Inputs: the program's own" in compared.stdout
    assert re.findall(r"^ *(\d+) .* WRONG", compared.stdout, re.MULTILINE) == ["3"]
    assert_array_equal(np.load(saved), FLIPPED, strict=True)

    view = first_view(page)
    assert "would have rewound the program" in view["notes"][0]
    expected = {"target": f"qemu:{M4}", "firmware": "firmware.elf", "runtime": "TFLite Micro"}
    assert view["setup"].items() >= expected.items()
    assert dict(view["verdict"])["First wrong"].startswith("node 3 ")

    # QEMU has no cycle counter. The page says so, and shows no time.
    assert run_command("run", *target, "--html", page).returncode == 0
    view = first_view(page)
    assert view["notes"][0].startswith("The nodes were not timed: DWT's cycle counter")
    assert [column["label"] for column in view["columns"]] == ["live bytes"]

    validated = run_command("validate", *target)
    assert "Inputs: the program's own" in validated.stdout

    ran = run_command("run", *target, "--dump", tmp_path / "dump.npz")
    assert (ran.returncode, "were not timed" in ran.stderr) == (0, True)
    assert_array_equal(np.load(tmp_path / "dump.npz")["input:0"], FLIPPED)

    tensors = json.loads(run_command("info", *target, "--json").stdout)["tensors"]
    assert all((each["arena_offset"] is None) == (each["kind"] == "weight") for each in tensors)

    checks = json.loads(run_command("doctor", *target, "--json").stdout)["checks"]
    assert {each["name"] for each in checks if each["outcome"] != "ok"} == {"digests", "clock"}


@pytest.mark.needs(M4)
def test_the_wrong_file_or_model_is_refused_and_the_firmware_goes_on(tmp_path, open_model, digits):
    elf = build_micro_firmware(M4, tmp_path / "firmware.elf")
    other = build_micro_firmware(M4, tmp_path / "other.elf", wrong_kernel=1)
    name, weight = max(open_model(digits).get_graph_params().items(), key=lambda each: each[1].size)
    retrained = digits.read_bytes().replace(weight.tobytes(), (~weight).tobytes())
    with running_micro_firmware(M4, elf) as firmware:
        with pytest.raises(nodestep.UsageError, match=r"other\.elf is not what gdb:.* runs"):
            nodestep.open(None, firmware.url, elf=other)
        with pytest.raises(nodestep.UsageError, match=re.escape(f"other values in {name!r}")):
            nodestep.open(retrained, firmware.url, elf=elf)
        firmware.next_result()
