"""One server, several sessions: limits, and keeping out of each other's way."""

import threading
import time

import numpy as np
import pytest

import nodestep
from nodestep_server.service.cpu_queue import CpuQueue
from support.graphs import ToyGraph, chain
from support.servers import running_server


def test_limits_refuse_with_both_numbers():
    limits = ["model_bytes=20K", "nodes=10", "rank=3", "arena_bytes=1M", "sessions=2", "repeats=50"]
    graph = ToyGraph()
    deep = graph.build(graph.reshape("y", graph.input("x", (1, 1, 1, 4)), (4,)))
    with running_server(*(f"--limit={each}" for each in limits)) as server:
        for model, message in [
            (bytes(30_000), r"at least 30,005 bytes, and this server allows 20,480"),
            (chain(11), "has 11 nodes, and this server allows 10"),
            (deep, "4 dimensions, and this server allows 3"),
            (
                chain(1, 100_000_000),
                r"arena of 800,000,\d+ bytes, and this server allows 1,048,576",
            ),
        ]:
            with pytest.raises(nodestep.LimitError, match=message):
                nodestep.open(model, server.url)
        with nodestep.open(chain(1), server.url) as session, nodestep.open(chain(1), server.url):
            with pytest.raises(nodestep.LimitError, match="would be session 3"):
                nodestep.open(chain(1), server.url)
            with pytest.raises(nodestep.LimitError, match="51 repeats"):
                session.benchmark(repeat=51)
            with pytest.raises(nodestep.LimitError, match="would take 20,000 s"):
                session.run_individual(min_repeat_ms=2e7)
        nodestep.open(chain(1), server.url).close()


def test_timing_works_alone():
    queue, working, overlaps = CpuQueue(), [], []

    def work(alone):
        for _ in range(30):
            with queue.turn(lambda: False, alone=alone):
                working.append(alone)
                time.sleep(0.001)
                overlaps.append(tuple(working))
                working.remove(alone)

    threads = [threading.Thread(target=work, args=(index < 2,)) for index in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(seen == (True,) or True not in seen for seen in overlaps)
    assert any(len(seen) > 1 for seen in overlaps)


@pytest.mark.slow
def test_a_stalled_reader_holds_up_neither_memory_nor_other_sessions(server, open_model):
    def resident_megabytes():
        with open(f"/proc/{server.process.pid}/statm") as statm:
            return int(statm.read().split()[1]) * 4096 / 1e6

    x = np.zeros((1, 1 << 20), np.float32)
    slow, other = open_model(chain(150, x.size)), open_model(chain(1))
    other.run([x[:, :4]])
    before = resident_megabytes()
    steps = slow.trace([x])
    assert other.benchmark().min > 0
    assert resident_megabytes() - before < 150  # The trace is 630 MB.
    assert [outputs[0][0, -1] for _, outputs in steps] == list(range(1, 151))


def test_a_killed_server_is_a_clear_error_even_during_a_call():
    with running_server() as server, nodestep.open(chain(1), server.url) as session:
        session.set_input(0, np.zeros((1, 4), np.float32))
        threading.Timer(0.3, server.process.kill).start()
        with pytest.raises(nodestep.LinkError, match="lost the connection"):
            session.benchmark(number=2_000_000_000, repeat=1)
