"""What a session asks of a stub: one breakpoint, and few packets."""

from itertools import pairwise

import numpy as np
import pytest

import nodestep
from support.boards import EMULATED
from support.micro_firmware import build_micro_firmware, running_micro_firmware
from support.micro_process import running_micro
from support.stub_proxy import StubProxy

pytestmark = pytest.mark.slow


def requests_for_each_node(requests, nodes):
    """Each node begins with a continue. The first three also find out how to leave a breakpoint."""
    starts = [index for index, request in enumerate(requests) if request == "c"]
    bounds = starts[-(nodes - 3) :]
    return [requests[a:b] for a, b in pairwise(bounds)]


def cleared(model, proxy, elf):
    """The requests of a comparison that finds every node exact."""
    with nodestep.open(model, proxy.url, elf=elf) as session:
        before = len(proxy.requests)
        comparison = nodestep.compare(session)
        assert {each.verdict for each in comparison.nodes} == {"exact"}
        return proxy.requests[before:], session.nodes


def test_a_healthy_node_costs_five_packets_with_qcrc(shared):
    model = shared / "models" / "vww_96_int8.tflite"
    image = np.random.default_rng(0).integers(-128, 128, (1, 96, 96, 3), np.int8)
    with running_micro(model, [[image]]) as process, StubProxy(process.url, breakpoints=1) as proxy:
        requests, nodes = cleared(model, proxy, process.elf)
    assert max(map(len, requests_for_each_node(requests, len(nodes)))) <= 5
    assert len(requests) <= 5 * len(nodes) + 20
    read_bytes = sum(int(each.split(",")[1], 16) for each in requests if each[0] == "m")
    # The weights are checked by reading them, but no tensor travels.
    assert read_bytes - model.stat().st_size < image.nbytes / 10


@pytest.mark.parametrize("board", EMULATED)
def test_a_healthy_node_costs_four_packets_and_its_reads_without(shared, tmp_path, board):
    model, sample = shared / "models" / "ad01_int8.tflite", np.arange(640).astype(np.int8)
    elf = build_micro_firmware(board, tmp_path / "firmware.elf", model, [sample])
    with (
        running_micro_firmware(board, elf) as running,
        StubProxy(running.url, breakpoints=1) as proxy,
    ):
        requests, nodes = cleared(model, proxy, elf)
    # Each of these outputs takes one read.
    assert max(map(len, requests_for_each_node(requests, len(nodes)))) <= 4 + 1
