"""Real signals at random moments. The client is a child process, so that a hang is a failure."""

import subprocess
import sys

import pytest

from support.graphs import chain

SCRIPT = """if True:
    import faulthandler, random, signal, sys, timeit, numpy as np, nodestep

    url, work, count = sys.argv[1:]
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

    # Python drops an exception that lands in a finalizer, so the timer repeats until one arrives.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for done in range(int(count)):
        faulthandler.dump_traceback_later(60, exit=True)
        for each in (session, other):
            each.set_input(0, x + done)
            each.execute_node(2)
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2 * seconds), 5)
            while True:
                globals()[work](-x)
        except KeyboardInterrupt as interrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
            kept = interrupt  # With its frames, as an interactive prompt keeps them.
        if work == "compare":
            for each in (session, other):
                assert np.array_equal(each.get_node_output(2), x + done + 3)
        trace(x + done)
    print(done + 1)
"""


@pytest.mark.parametrize(("work", "count"), [("trace", 200), ("step", 100), ("compare", 40)])
def test_a_session_is_right_after_every_interrupt(tmp_path, server, work, count):
    (tmp_path / "m.tflite").write_bytes(chain(30))
    command = [sys.executable, "-c", SCRIPT, server.url, work, str(count)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, f"{count}\n"), result.stderr
