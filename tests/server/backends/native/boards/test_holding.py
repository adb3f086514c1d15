"""Which model a board holds, and who holds the board."""

import hashlib
import json
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.boards import build_firmware, random_inputs, running_board, traced
from support.graphs import chain
from support.link_proxy import LinkProxy
from support.servers import eventually, run_command, running_server
from support.tflite_builder import ModelBuilder


def test_a_model_that_the_board_holds_is_not_sent_again(board, digits):
    with LinkProxy(board.url) as proxy, running_server("--target", proxy.url) as server:
        sent = []
        for model in (digits, digits, chain(2), digits):
            before = proxy.to_board
            with nodestep.open(model, server.url) as session:
                sent.append(proxy.to_board - before > session.image_bytes > 1000)
        assert sent == [True, False, False, True]


def test_an_upload_reports_its_progress(board, digits):
    from nodestep._rpc.listeners import progress_listeners

    reports = []
    progress_listeners.append(lambda *report: reports.append(report))
    try:
        with nodestep.open(digits, board.url) as session:
            assert reports[-1] == ("uploading the model", session.image_bytes, session.image_bytes)
    finally:
        progress_listeners.pop()


def test_a_model_that_does_not_fit_is_refused_with_both_numbers(board):
    with pytest.raises(nodestep.LimitError, match=r"needs [\d,]+ bytes .* target has 524,288"):
        nodestep.open(chain(2, 100_000), board.url)


def test_a_flashed_plan_is_adopted_and_another_model_refused(firmware, open_model, digits):
    local = open_model(digits)
    inputs = random_inputs(local)
    elf = firmware("mps2-an386", "--model", digits, "--kernels", "reference")
    tuned = firmware("mps2-an386", "--model", digits)
    with running_board("mps2-an386", elf) as board, nodestep.open(digits, board.url) as session:
        assert session.nodes[0].kernel.startswith("reference/")
        assert traced(session, inputs) == traced(local, inputs)
    with running_board("mps2-an386", tuned) as board, running_server("-t", board.url) as server:
        with pytest.raises(nodestep.ModelError, match="another model in its flash"):
            nodestep.open(chain(1), server.url)
        with pytest.raises(nodestep.ModelError, match=r"node 0 .* with dsp/\w+, not reference/"):
            nodestep.open(digits, server.url, kernels="reference")


def test_info_shows_the_plan_in_the_flash(firmware, tmp_path):
    def kernels(target):
        nodes = json.loads(run_command("info", model, "-t", target, "--json").stdout)["nodes"]
        return [node["kernel"] for node in nodes]

    model = tmp_path / "chain.tflite"
    model.write_bytes(chain(4))
    elf = firmware("posix", "--model", model, "--kernels", Path(__file__).with_name("moody.c"))
    with running_board("posix", elf) as board, running_server("-t", board.url) as server:
        while_free = kernels(server.url)
        assert while_free[2] == "user/moody"
        with nodestep.open(model, server.url) as session:
            assert while_free == kernels(server.url) == [node.kernel for node in session.nodes]


@pytest.mark.parametrize("folder", [".", "include"])
def test_a_changed_header_is_noticed(folder, tmp_path):
    model, kernel, headers = tmp_path / "chain.tflite", tmp_path / "fill.c", tmp_path / folder
    model.write_bytes(chain(1))
    headers.mkdir(exist_ok=True)
    (headers / "outer.h").write_text('#include "value.h"\n')
    (headers / "value.h").write_text("#define VALUE 7\n")
    kernel.write_text(
        '#include "nodestep/user_kernel.h"\n#include "outer.h"\n'
        "static ns_status fill(const ns_call *call) {\n"
        "    *(float *)ns_output(call, 0).data = VALUE;\n    return NS_OK;\n"
        "}\nNS_USER_KERNEL(fill, .node = 0);\n"
    )
    own = "--kernels", kernel, f"--cflags=-I{headers}"
    elf = build_firmware("posix", tmp_path / "fw.elf", "--model", model, *own)
    with running_board("posix", elf) as board:
        with nodestep.open(model, board.url, kernels=kernel, cflags=f"-I{headers}") as session:
            assert session.run([np.zeros((1, 4), np.float32)])[0][0, 0] == 7
        (headers / "value.h").write_text("#define VALUE 8\n")
        with pytest.raises(nodestep.ModelError, match="built from other sources"):
            nodestep.open(model, board.url, kernels=kernel, cflags=f"-I{headers}")


def test_a_board_with_a_damaged_weight_serves_only_to_diagnose(firmware, tmp_path):
    bias, builder = np.float32([[1.25, -2.5, 3.75, 1e-3]]), ModelBuilder()
    x, y = builder.input("x", (1, 4)), builder.tensor("y", (1, 4))
    builder.node("ADD", [x, builder.constant("the bias", bias)], [y])
    model, elf = tmp_path / "add.tflite", tmp_path / "damaged.elf"
    model.write_bytes(builder.build([y]))
    sound = firmware("posix", "--model", model).read_bytes()
    elf.write_bytes(sound.replace(bias.tobytes(), (-bias).tobytes()))
    elf.chmod(0o755)
    damage = "flash has damage to the weight 'the bias' of node 0"
    with running_board("posix", elf) as board, running_server("-t", board.url) as server:
        with nodestep.open(model, server.url) as session:
            session.set_input(0, bias)
            assert [each.kind for each in session.check_memory().findings] == ["damaged_weight"]
            assert nodestep.compare(session).first_wrong.index == 0
            for call in (
                session.run,
                session.profile,
                lambda: session.get_output(0),
                lambda: session.debug_get_output(0),
                lambda: session.get_node_statistics(0),
                lambda: session.run_individual_node(0),
                lambda: list(session.trace()),
            ):
                with pytest.raises(nodestep.TargetError, match=damage):
                    call()
        for command, status in [("run", 2), ("bench", 2), ("doctor", 1)]:
            result = run_command(command, model, "-t", server.url)
            assert result.returncode == status
            assert damage in " ".join((result.stdout + result.stderr).split())


def test_one_session_owns_a_board_and_others_are_told_or_wait(board, caplog):
    first = nodestep.open(chain(1), board.url)
    name = hashlib.sha256(board.url.removeprefix("tcp://").encode()).hexdigest()[:16]
    lock = Path(f"/tmp/nodestep-board-{name}.lock")
    assert lock.exists()
    with pytest.raises(nodestep.LimitError, match=rf"in use by .*process {os.getpid()} since"):
        nodestep.open(chain(2), board.url.replace("127.0.0.1", "localhost"))

    def leave_when_asked():
        eventually(lambda: "waiting for" in caplog.text)
        first.close()

    threading.Thread(target=leave_when_asked).start()
    with nodestep.open(chain(2), board.url, wait=60) as second:
        assert "waiting for" in caplog.text
        assert second.run([np.zeros((1, 4), np.float32)])[0][0, 0] == 2
        with pytest.raises(nodestep.LimitError, match="in use by"):
            nodestep.open(chain(2), board.url)
    assert not lock.exists()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("serial://ttyACM0", "names no device"),
        ("serial:///dev/null?baud=fast", "baud is a number above 0"),
        ("serial:///dev/null?buad=9600", "no option 'buad'"),
        ("serial:///dev/null?dtr=maybe", "dtr is on or off"),
        ("serial:///dev/null?reset=cts", "reset is dtr, rts or esp32"),
        ("rfc2217://127.0.0.1", "give rfc2217://HOST:PORT"),
        ("tcp://127.0.0.1", "give tcp://HOST:PORT"),
        ("gdb://127.0.0.1:1?hz=1&hz=2", "an option is given twice"),
        ("qemu:posix", "choose from mps2-an386, mps2-an505, mps3-an547, microbit, riscv32-virt"),
        ("usb:0", "is not a target"),
    ],
)
def test_a_bad_target_is_explained(target, message):
    from nodestep_server.backends import open_target
    from nodestep_server.backends.base import TargetSettings

    with pytest.raises(nodestep.UsageError, match=message):
        open_target(target, TargetSettings())


def test_threads_are_refused_on_a_board():
    with pytest.raises(nodestep.UsageError, match="has one thread"):
        nodestep.open(chain(1), "qemu:mps2-an386", threads=2)
