"""Real signals at random moments. The client is a child process, so that a hang is a failure."""

import subprocess
import sys

import pytest

from support.graphs import chain

SCRIPT = """if True:
    import _thread, faulthandler, os, random, signal, sys, threading, timeit
    import numpy as np, nodestep

    url, work, count, source = sys.argv[1:]
    session, other = nodestep.open("m.tflite", url), nodestep.open("m.tflite", url)
    x, nodes = np.float32([[1, 2, 3, 4]]), len(session.nodes)
    random.seed(0)

    def trace(value):
        found = [outputs[0].tolist() for _, outputs in session.trace([value])]
        assert found == [(value + node + 1).tolist() for node in range(nodes)]

    def step(value):
        session.set_input(0, value)
        assert np.array_equal(session.debug_get_output(3), value + 4)

    def compare(value):
        assert not nodestep.compare(session, other, [value]).wrong

    # The first round also imports, so that the interrupts fall all over the work itself.
    seconds = min(timeit.repeat(lambda: globals()[work](-x), number=1, repeat=5))

    # Calls take another path in a program with handlers of its own, so SIGINT is sent as well.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if source == "alarm":
        signal.signal(signal.SIGALRM, signal.default_int_handler)

    def press_ctrl_c(delay, arrived):
        while not arrived.wait(delay):
            os.kill(os.getpid(), signal.SIGINT)
            delay = 5

    # Python drops an exception that lands in a finalizer, so a signal repeats until one arrives.
    for done in range(int(count)):
        faulthandler.dump_traceback_later(60, exit=True)
        for each in (session, other):
            each.set_input(0, x + done)
            each.execute_node(2)
        delay, arrived = random.uniform(1e-5, 2 * seconds), threading.Event()
        try:
            if source == "alarm":
                signal.setitimer(signal.ITIMER_REAL, delay, 5)
            else:
                _thread.start_new_thread(press_ctrl_c, (delay, arrived))
            while True:
                globals()[work](-x)
        except KeyboardInterrupt as interrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
            arrived.set()
            kept = interrupt  # With its frames, as an interactive prompt keeps them.
        if work == "compare":
            for each in (session, other):
                assert np.array_equal(each.get_node_output(2), x + done + 3)
        trace(x + done)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    print(done + 1)
"""


@pytest.mark.slow
@pytest.mark.parametrize("source", ["alarm", "keyboard"])
@pytest.mark.parametrize(("work", "count"), [("trace", 200), ("step", 100), ("compare", 40)])
def test_a_session_is_right_after_every_interrupt(tmp_path, server, work, count, source):
    (tmp_path / "m.tflite").write_bytes(chain(30))
    command = [sys.executable, "-c", SCRIPT, server.url, work, str(count), source]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, f"{count}\n"), result.stderr


ENDLESS = """if True:
    import os, signal, sys, threading, numpy as np, nodestep

    signal.signal(signal.SIGINT, signal.default_int_handler)
    session, x = nodestep.open("m.tflite", sys.argv[1]), np.float32([[1, 2, 3, 4]])
    session.set_input(0, x)
    for _ in range(2):
        try:
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            session.benchmark(repeat=1000, cooldown_interval_ms=200)
        except KeyboardInterrupt:
            print(session.run([x])[0].tolist())
"""


def test_ctrl_c_cancels_a_call_that_would_take_minutes(tmp_path, server):
    (tmp_path / "m.tflite").write_bytes(chain(3))
    command = [sys.executable, "-c", ENDLESS, server.url]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert result.stdout == "[[4.0, 5.0, 6.0, 7.0]]\n" * 2, result.stderr
