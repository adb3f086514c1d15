import json
import os
import shutil
import struct
import subprocess
import threading
import tty
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import nodestep
from nodestep_server.backends.native.link.frames import Decoder, Frame, encode
from support.boards import running_board
from support.graphs import chain
from support.link_proxy import LinkProxy
from support.servers import ROOT, run_command
from support.tools import M4

MOODY = Path(__file__).with_name("moody.c")
MIRRORED_RAM = """agent.counter_count = 1;
const int chip = fileno(tmpfile()), access = PROT_READ | PROT_WRITE;
ftruncate(chip, 65536);
agent.memory_bytes = 2 * 65536;
agent.memory = mmap(NULL, agent.memory_bytes, access, MAP_SHARED, chip, 0);
mmap(agent.memory + 65536, 65536, access, MAP_SHARED | MAP_FIXED, chip, 0);
"""


def doctor(target, *arguments):
    result = run_command("doctor", *arguments, "-t", target, "--json")
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    assert result.returncode == any(check["outcome"] == "failed" for check in checks.values())
    assert all(check["advice"] or check["outcome"] == "ok" for check in checks.values())
    return checks


@contextmanager
def device(answer):
    """A serial port whose far end is not our firmware."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)

    def serve():
        with suppress(OSError):
            while True:
                os.write(ours, answer(os.read(ours, 1024)))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield f"serial://{os.ttyname(theirs)}?timeout=1&baud=9600&dtr=off"
    finally:
        os.close(theirs)
        thread.join()
        os.close(ours)


def later_version(data):
    hellos = Decoder().feed(data)
    return b"".join(encode(Frame(0xF8, each.number, struct.pack("<2H", 9, 512))) for each in hellos)


@pytest.mark.parametrize(
    ("answer", "finding", "advice"),
    [
        (lambda _: b"", "silence", "DTR or RTS"),
        (lambda _: b"\xf8\x00\x80\xe0\x78", "junk", "baud rate is probably wrong"),
        (lambda _: b"Hello from blinky\r\n", "'Hello from blinky'", "other firmware"),
        (later_version, "wrong version: the firmware speaks version 9", "Rebuild"),
        (lambda data: data, "our own bytes come back", "TX and RX"),
    ],
    ids=["silence", "junk", "text", "version", "echo"],
)
def test_each_way_of_not_being_a_board_has_its_own_diagnosis(answer, finding, advice):
    with device(answer) as target:
        (check,) = doctor(target).values()
    assert check["outcome"] == "failed"
    assert finding in check["summary"]
    assert advice in check["advice"]


@pytest.mark.needs(M4)
def test_an_emulated_board_is_healthy():
    checks = doctor("qemu:mps2-an386")
    del checks["round trip"]  # It depends on the machine's load.
    assert {name: check["outcome"] for name, check in checks.items()} == dict.fromkeys(
        ["link", "build", "clock", "memory", "throughput", "errors", "kernels", "stack"], "ok"
    )
    assert "-mcpu=cortex-m4" in checks["build"]["summary"]
    assert checks["kernels"]["figures"]["tested_kernels"] >= 14
    assert 60_000 < checks["stack"]["figures"]["headroom_bytes"] < 65_536 - 300


def test_a_noisy_slow_link_is_measured(board):
    with LinkProxy(board.url, error_rate=1 / 2000, baud=1_000_000, latency_s=0.016) as proxy:
        checks = doctor(proxy.url)
    assert checks["errors"]["figures"]["resends"] > 0
    assert checks["round trip"]["outcome"] == "warning"
    assert 0 < checks["throughput"]["figures"]["from_board_bytes_per_second"] < 100_000
    assert checks["clock"]["outcome"] == checks["kernels"]["outcome"] == "ok"


def test_a_wrong_kernel_in_flash_fails_the_self_test(firmware, digits):
    elf = firmware("posix", "--model", digits, "--kernels", ROOT / "examples/buggy_conv.c")
    with running_board("posix", elf) as board:
        check = doctor(board.url, digits)["kernels"]
    assert check["outcome"] == "failed"
    assert "user/" in check["summary"]


@pytest.fixture(scope="module")
def miswritten_port(tmp_path_factory):
    """The posix port with one mistake in it, unoptimised, from exported sources."""
    folder = tmp_path_factory.mktemp("export")
    (folder / "chain.tflite").write_bytes(chain(4))
    arguments = ["--model", folder / "chain.tflite", "--kernels", MOODY, "-o", folder / "out"]
    run_command("export", "--cpu", "generic", *arguments, module="nodestep_server")
    shutil.rmtree(folder / "out/template")
    compile_ = ["cc", "-Iout/include", "-Iout/kernels"]
    subprocess.run([*compile_, "-c", *folder.glob("out/**/*.c")], cwd=folder, check=True)

    def build(right, wrong):
        source = (ROOT / "runtime_c/ports/posix/port.c").read_text()
        assert right in source
        (folder / "port.c").write_text(
            source.replace("#include <poll.h>", "#include <poll.h>\n#include <sys/mman.h>").replace(
                right, wrong
            )
        )
        command = [*compile_, "port.c", *folder.glob("*.o"), "-lm", "-o", "firmware"]
        subprocess.run(command, cwd=folder, check=True)
        return running_board("posix", folder / "firmware")

    return build


@pytest.mark.parametrize(
    ("right", "wrong", "name", "finding"),
    [
        ("clock_gettime(CLOCK_MONOTONIC, &now)", "now = (struct timespec){0, 7}", "clock", "stuck"),
        ("monotonic_ns, 1000000000u", "monotonic_ns, 250000000u", "clock", "by the host's clock"),
        (
            "agent.counter_count = 1;",
            "agent.counter_count = 1; agent.memory += 1; agent.memory_bytes--;",
            "memory",
            "aligned to 1",
        ),
        ("agent.counter_count = 1;", MIRRORED_RAM, "memory", "does not keep what is written"),
    ],
    ids=["stuck", "rate", "alignment", "mirror"],
)
def test_a_mistake_in_a_port_is_found(miswritten_port, right, wrong, name, finding):
    with miswritten_port(right, wrong) as board:
        checks = doctor(board.url)
    assert [each for each in checks if checks[each]["outcome"] == "failed"] == [name]
    assert finding in checks[name]["summary"]
    assert "unoptimised" in checks["build"]["summary"]
    assert checks["kernels"]["outcome"] == "skipped"


def test_an_export_digests_no_memory_of_the_application_by_default(miswritten_port):
    with miswritten_port("main(", "main(") as board, nodestep.open(chain(4), board.url) as session:
        assert {"ping", "digest_code"} & {*session.target.capabilities} == {"ping"}


def test_a_time_that_a_wrap_makes_ambiguous_is_refused(miswritten_port):
    with (
        miswritten_port("1000000000u, 64", "1000000000u, 25") as board,
        nodestep.open(chain(4), board.url) as session,
    ):
        session.set_input(0, slow := np.float32([[103, 3e8, 0, 0]]))
        for measure in (
            lambda: session.run_individual_node(2, 1, 1),
            session.profile,
            lambda: nodestep.validate(session, [[slow]]),
        ):
            with pytest.raises(nodestep.TargetError, match=r"node 2 .*wraps every 0\.0336 s"):
                measure()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("clock_gettime(CLOCK_MONOTONIC, &now)", "now = (struct timespec){0, 7}", "not advance"),
        ("monotonic_ns, 1000000000u", "monotonic_ns, 1u", "within a call that took"),
    ],
    ids=["stuck", "rate"],
)
def test_a_data_set_gets_no_latency_from_a_wrong_clock(miswritten_port, right, wrong, message):
    with (
        miswritten_port(right, wrong) as board,
        nodestep.open(chain(4), board.url) as session,
        pytest.raises(nodestep.TargetError, match=message),
    ):
        nodestep.validate(session, np.zeros((1, 1, 4), np.float32))
