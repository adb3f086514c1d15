import re
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.boards import EMULATED, running_board
from support.graphs import chain
from support.serial_server import serial_server
from support.servers import eventually

MOODY = Path(__file__).with_name("moody.c")
WILD_LINE = 1 + MOODY.read_text().split("tests look for")[0].count("\n")
WILD_STORE, HANG, RECURSE, PRINT, SLOW, ASSERT = range(101, 107)


def asking(mood, argument=0):
    """Node 2 is the moody one, and the nodes before it add 2."""
    return [np.float32([[mood, argument, 0, 0]]) - 2]


def assert_works(session):
    assert np.array_equal(session.run(asking(0))[0], [[2, 2, 2, 2]])


@pytest.fixture(scope="module")
def moody_firmware(firmware, tmp_path_factory):
    model = tmp_path_factory.mktemp("moody") / "chain.tflite"
    model.write_bytes(chain(4))
    return firmware("posix", "--model", model, "--kernels", MOODY)


@pytest.mark.parametrize("board", EMULATED)
def test_an_emulated_board_reports_faults_and_hangs_and_carries_on(board, caplog):
    with nodestep.open(chain(4), f"qemu:{board}", kernels=MOODY, node_timeout=2) as session:
        place = rf"at address 0x2f000000, PC 0x\w+ in \w*moody \(moody\.c:{WILD_LINE}\)"
        for mood, message in [
            (WILD_STORE, rf"(bus|store access) fault {place}"),
            (RECURSE, "stack overflow"),
            (ASSERT, "the CPU faulted.* in abort"),
            (HANG, "did not finish within 2 s"),
        ]:
            with pytest.raises(nodestep.TargetError, match=rf"node 2 .*{message}") as raised:
                session.run(asking(mood))
            assert (raised.value.node, session.cursor) == (2, -1)
            assert_works(session)

        session.run(asking(PRINT, 42))
        assert eventually(lambda: "<b>=1+1</b>" in caplog.text)
        *_, plain, hostile = caplog.messages
        assert plain == "[target] moody sees 42"
        assert hostile == r"[target] \x1b]0;title\x1b[2J<b>=1+1</b>"


def test_another_firmwares_elf_gives_no_line(moody_firmware, firmware):
    with (
        running_board("posix", moody_firmware) as board,
        nodestep.open(chain(4), board.url, elf=firmware("posix", "--arena", "512K")) as session,
        pytest.raises(nodestep.TargetError, match=r"PC 0x\w+ \(fw.elf is not the board's firmware"),
    ):
        session.run(asking(WILD_STORE))


@pytest.mark.parametrize("has_elf", [False, True])
def test_a_fault_gets_its_line_from_the_given_elf(moody_firmware, has_elf):
    with (
        running_board("posix", moody_firmware) as board,
        nodestep.open(chain(4), board.url, elf=moody_firmware if has_elf else None) as session,
    ):
        assert session.nodes[2].kernel == "user/moody"
        with pytest.raises(nodestep.TargetError, match="fault at address 0x2f000000") as raised:
            session.run(asking(WILD_STORE))
        assert (f"moody.c:{WILD_LINE}" if has_elf else "give --elf") in str(raised.value)
        assert_works(session)


def test_kernels_that_differ_from_the_flashed_ones_are_refused(moody_firmware):
    with running_board("posix", moody_firmware) as board:
        with pytest.raises(nodestep.ModelError, match="built from other sources or flags"):
            nodestep.open(chain(4), board.url, kernels=MOODY, cflags="-DEDITED")
        with nodestep.open(chain(4), board.url, kernels=MOODY) as session:
            assert_works(session)


def test_a_hung_board_needs_a_reset_and_says_so(moody_firmware):
    with (
        running_board("posix", moody_firmware) as board,
        nodestep.open(chain(4), f"{board.url}?timeout=1", node_timeout=0.5) as session,
    ):
        with pytest.raises(nodestep.TargetError, match=r"node 2 .*within 0\.5 s"):
            session.run(asking(HANG))
        with pytest.raises(nodestep.LinkError, match="After a hang, reset the board"):
            assert_works(session)
        board.reset()
        assert_works(session)


@pytest.mark.parametrize("reset", ["esp32", "rts"])
def test_only_a_reset_that_was_seen_is_claimed(moody_firmware, reset, caplog):
    """The lines are wired as on an ESP32 board, where a pulse on RTS alone does nothing."""
    held = False

    def on_lines(dtr, rts):
        nonlocal held
        was_held, held = held, rts and not dtr
        if was_held and not held:
            board.reset()

    with (
        running_board("posix", moody_firmware) as board,
        serial_server(board.url, on_lines) as (url, _),
        nodestep.open(chain(4), f"{url}?timeout=2&reset={reset}", node_timeout=0.5) as session,
    ):
        with pytest.raises(nodestep.TargetError, match=r"node 2 .*within 0\.5 s"):
            session.run(asking(HANG))
        if reset == "esp32":
            assert_works(session)
            assert eventually(lambda: "the hung board has been reset" in caplog.text)
        else:
            with pytest.raises(nodestep.LinkError, match="a pulse that should have reset it"):
                assert_works(session)
            assert "has been reset" not in caplog.text


def test_a_slow_node_is_not_a_hang(moody_firmware, caplog):
    """Nor is it a dead link, though it outlasts the link's time-out."""
    with (
        running_board("posix", moody_firmware) as board,
        nodestep.open(chain(4), f"{board.url}?timeout=0.5") as session,
    ):
        session.run(asking(SLOW, 1e7))
        spins_per_second = 1e7 / session.run_individual_node(2, number=1, repeat=5).min
        session.set_input(0, asking(SLOW, min(0.6 * spins_per_second, 2e9))[0])
        timing = session.run_individual_node(2, number=1, repeat=1, min_repeat_ms=0)
        assert timing.min > 0.1
    assert not re.search("restoring|reset", caplog.text)
