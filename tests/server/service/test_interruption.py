import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from support.graphs import chain
from support.servers import children_of, eventually, is_running
from support.slow_kernels import wasteful_add
from support.tools import M4

pytestmark = pytest.mark.slow

STUCK_UNLESS_ZEROS = """
    if (*(const float *)ns_input(call, 0).data) {
        puts("stuck");
        for (;;) sleep(1);
    }
"""


@contextmanager
def stuck_client(folder, *arguments):
    """Python, once a kernel says that it is stuck.

    To wait for a child of the server would not do: that may be a compiler, or a passing worker.
    """
    (folder / "m.tflite").write_bytes(chain(2))
    wasteful_add(folder, 0, STUCK_UNLESS_ZEROS, "#include <stdio.h>\n#include <unistd.h>\n")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, **pipes) as client:
        try:
            assert client.stderr.readline() == "[target] stuck\n"
            yield client
        finally:
            client.kill()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_no_process(tmp_path, interruption):
    command = "run", "m.tflite", "--kernels", "wasteful_add.c"
    with stuck_client(tmp_path, "-m", "nodestep", *command) as client:
        (server,) = children_of(client.pid)
        (worker,) = children_of(server)
        client.send_signal(interruption)
        assert client.communicate(timeout=60)[1].strip() == "nodestep: interrupted"
    assert client.returncode == 2
    assert eventually(lambda: not is_running(server) and not is_running(worker))


@pytest.mark.parametrize("target", ["local", M4])
def test_an_interrupted_build_leaves_no_compiler_and_no_folder(tmp_path, target):
    (tmp_path / "m.tflite").write_bytes(chain(2))
    (scratch := tmp_path / "scratch").mkdir()
    os.mkfifo(header := tmp_path / "endless.h")
    kernel = wasteful_add(tmp_path, 0, "", f'#include "{header}"\n')
    command = "-m", "nodestep", "run", "m.tflite", "--kernels", kernel, "-t", target
    environment = os.environ | {"TMPDIR": str(scratch)}
    with (
        subprocess.Popen([sys.executable, *command], cwd=tmp_path, env=environment) as client,
        header.open("wb") as being_read,
    ):
        client.send_signal(signal.SIGINT)
        assert client.wait(60) == 2
        # A pipe that has lost its reader reports an error.
        poller = select.poll()
        poller.register(being_read, select.POLLERR)
        assert poller.poll(30_000)
    assert not list(scratch.glob("nodestep-*"))


def test_a_session_carries_on_after_a_stuck_call_is_interrupted(tmp_path):
    script = """if True:
        import nodestep
        with nodestep.open("m.tflite", kernels="wasteful_add.c") as session:
            try:
                session.run([[[1, 1, 1, 1]]])
            except KeyboardInterrupt:
                print(session.run([[[0, 1, 2, 3]]])[0].tolist())
    """
    with stuck_client(tmp_path, "-c", script) as client:
        client.send_signal(signal.SIGINT)
        assert client.communicate(timeout=60) == (
            "[[2.0, 3.0, 4.0, 5.0]]\n",
            "the worker was restarted to stop a cancelled call; restoring the session\n",
        )
