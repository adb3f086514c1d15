import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nodestep
from nodestep._rpc.listeners import progress_listeners
from support.graphs import chain
from support.servers import eventually

X = np.float32([[1, 2, 3, 4]])


def test_a_forked_child_is_refused_and_its_parent_carries_on(tmp_path, server):
    (tmp_path / "m.tflite").write_bytes(chain(3))
    script = """if True:
        import os, signal, sys, nodestep
        with nodestep.open("m.tflite", sys.argv[1]) as session:
            steps = session.trace([[[1, 1, 1, 1]]])
            if os.fork() == 0:
                signal.alarm(60)
                for use in (lambda: session.run([[[9, 9, 9, 9]]]), lambda: next(steps)):
                    try:
                        use()
                    except nodestep.UsageError as error:
                        print("call nodestep.open in the child" in str(error))
                sys.exit()
            print(os.wait()[1], [int(outputs[0][0, 0]) for _, outputs in steps])
            print(session.run()[0].tolist())
    """
    command = [sys.executable, "-c", script, server.url]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.stdout == "True\nTrue\n0 [2, 3, 4]\n[[4.0, 4.0, 4.0, 4.0]]\n", result.stderr


def test_whole_calls_from_two_threads_are_each_right(open_model):
    size = 300_000  # So large that a tensor takes calls of its own.
    session = open_model(chain(2, size))

    def work(value):
        x = np.full((1, size), value, np.float32)
        for _ in range(8):
            assert np.array_equal(session.run([x])[0], x + 2)
            assert [outputs[0].max() for _, outputs in session.trace([x])] == [value + 1, value + 2]

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, [10, 20]))


def test_a_thread_whose_inputs_were_overtaken_in_a_race_is_told(open_model):
    session = open_model(chain(2))
    session.set_input(0, X)
    rival = threading.Thread(target=session.set_input, args=(0, 2 * X))

    def start_rival(*_):
        if rival.ident is None:
            rival.start()
            assert eventually(lambda: len(set(session.remote._lease.guard._callers)) == 2)

    progress_listeners.append(start_rival)
    try:
        session.run_individual(1)
    finally:
        progress_listeners.remove(start_rival)
    rival.join()
    with pytest.raises(nodestep.UsageError, match="another thread has set input 0"):
        session.debug_get_output(1)
    assert np.array_equal(session.run([X])[0], X + 2)


def test_threads_that_take_turns_can_hand_a_pass_on(open_model):
    session = open_model(chain(2))
    session.set_input(0, X)
    with ThreadPoolExecutor(1) as other:
        other.submit(session.set_input, 0, 2 * X).result()
    assert np.array_equal(session.debug_get_output(1), 2 * X + 2)
