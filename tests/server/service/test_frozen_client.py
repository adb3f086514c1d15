import signal
import subprocess
import sys
import time

import pytest

from support.servers import eventually, is_running, running_server

pytestmark = pytest.mark.slow


def test_a_frozen_client_is_dropped_after_30_seconds(digits):
    script = "import sys, nodestep; s = nodestep.open(*sys.argv[1:]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        running_server("--session-timeout", 2) as server,
        subprocess.Popen([sys.executable, "-c", script, digits, server.url], **pipes) as client,
    ):
        try:
            client.stdout.readline()
            (worker,) = server.workers()
            client.send_signal(signal.SIGSTOP)
            # With gRPC's own ping timeout it would take 60 s at the least.
            assert eventually(lambda: time.sleep(1) or not is_running(worker), timeout_s=55)
        finally:
            client.kill()
