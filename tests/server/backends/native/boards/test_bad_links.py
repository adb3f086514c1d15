"""Noise, resets and pulled cables, on the posix port."""

import os
import random
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import nodestep
from nodestep_server.backends.base import Caller, TargetSettings
from nodestep_server.backends.native.agent import Refused
from nodestep_server.backends.native.execution import NativeExecution
from nodestep_server.backends.native.targets import open_platform
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import compile_model
from nodestep_server.events import Events
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from support.agents import greeted_agent
from support.boards import random_inputs, running_board, traced
from support.graphs import chain
from support.link_proxy import LinkProxy
from support.servers import eventually


@pytest.fixture
def keywords(shared, open_model):
    model = shared / "models/kws_ref_model.tflite"
    local = open_model(model)
    inputs = random_inputs(local)
    return model, inputs, traced(local, inputs)


@pytest.mark.parametrize("frame_bytes", [64, 512])
def test_a_noisy_link_gives_the_right_values(firmware, keywords, frame_bytes, caplog):
    model, inputs, expected = keywords
    with (
        running_board("posix", firmware("posix", "--frame-bytes", frame_bytes)) as board,
        LinkProxy(board.url, error_rate=1 / 2000) as proxy,
        nodestep.open(model, proxy.url) as session,
    ):
        for _ in range(3):
            assert traced(session, inputs) == expected
        assert session.nodes_executed == 3 * len(expected)
    assert proxy.errors > 50
    assert proxy.longest_frame <= frame_bytes
    assert "restoring" not in caplog.text


def test_heavy_noise_costs_few_bytes(board, keywords):
    """Frames of 512 bytes would each be sent 13 times. The best size needs about 1.8 times."""
    model, inputs, expected = keywords
    with LinkProxy(board.url) as proxy, nodestep.open(model, proxy.url) as session:

        def cost():
            before = proxy.from_board
            assert traced(session, inputs) == expected
            return proxy.from_board - before

        clean = cost()
        assert 508 < proxy.longest_frame <= 512
        proxy.error_rate = 1 / 200
        # A loaded machine delays answers, and some are then asked for twice.
        assert cost() < 4 * clean
        proxy.error_rate = 0
        cost()
        assert cost() < 1.2 * clean


@pytest.mark.parametrize("error_rate", [0, 1 / 200])
def test_an_upload_arrives_whole(board, error_rate):
    data = random.Random(0).randbytes(20_000)
    with LinkProxy(board.url) as proxy, greeted_agent(proxy.url) as agent:
        proxy.error_rate = error_rate
        agent.write(lib.NS_COMMAND_UPLOAD, data=data)
        proxy.error_rate = 0
        assert agent.read(lib.NS_SPACE_IMAGE, 0, 0, len(data)) == data


def test_a_piece_that_fails_in_flight_fails_the_write(board):
    with greeted_agent(board.url) as agent:
        too_much = bytes(agent.greet().memory_bytes + 5000)
        with pytest.raises(Refused) as refusal:
            agent.write(lib.NS_COMMAND_UPLOAD, data=too_much)
        assert refusal.value.status == lib.NS_ERR_ARGUMENT
        assert agent.read(lib.NS_SPACE_IMAGE, 0, 0, 100) == bytes(100)


def test_requests_go_ahead_as_far_as_the_board_has_room(board):
    with greeted_agent(board.url) as agent:
        channel = agent.channel
        request = bytes([lib.NS_COMMAND_PING]).ljust(channel.max_request_bytes, b"x")
        board.process.send_signal(signal.SIGSTOP)
        os.waitpid(board.process.pid, os.WUNTRACED)
        before = channel.frames
        for _ in range(channel.receive_bytes // channel.frame_bytes):
            assert channel.post(request)
        assert channel.frames - before == 8
        board.process.send_signal(signal.SIGCONT)
        assert agent.greet().memory_bytes == 512 * 1024


def test_released_firmware_survives_heavy_noise():
    stored = Path(__file__).parents[4] / "formats/version_1"
    data = random.Random(0).randbytes(3000)
    with (
        running_board("mps2-an386", stored / "loader_firmware.elf") as board,
        LinkProxy(board.url, error_rate=1 / 200) as proxy,
        greeted_agent(f"{proxy.url}?timeout=30") as agent,
    ):
        assert not agent.channel.post(b"")
        agent.write(lib.NS_COMMAND_UPLOAD, data=data)
        assert agent.read(lib.NS_SPACE_IMAGE, 0, 0, len(data)) == data
    assert proxy.errors > 20


def test_a_noisy_link_to_a_polled_uart(firmware, keywords):
    model, inputs, expected = keywords
    with (
        running_board("mps2-an386", firmware("mps2-an386", "--model", model)) as board,
        LinkProxy(board.url, error_rate=1 / 2000) as proxy,
        nodestep.open(model, f"{proxy.url}?timeout=30") as session,
    ):
        assert traced(session, inputs) == expected
    assert proxy.errors > 10


@pytest.mark.parametrize(("name", "limit"), [("kws_ref_model", 1.05), ("vww_96_int8", 0.75)])
def test_bytes_on_the_wire(board, shared, name, limit):
    def cost(options):
        with nodestep.open(shared / "models" / f"{name}.tflite", proxy.url + options) as session:
            session.set_input(0, random_inputs(session)[0])
            before = proxy.total
            tensors = sum(len(each) for node in traced(session, None) for each in node)
            return (proxy.total - before) / tensors

    with LinkProxy(board.url) as proxy:
        assert cost("") <= limit
        assert 1 < cost("?pack=off") < 1.06


def test_resets_at_random_moments_never_give_a_wrong_value(board, open_model, digits, caplog):
    local, stop, resets = open_model(digits), threading.Event(), threading.Semaphore(0)

    def press_reset(moments=random.Random(0)):  # noqa: B008
        while resets.acquire() and not stop.wait(moments.uniform(0, 0.02)):
            board.reset()

    with nodestep.open(digits, board.url) as session:
        threading.Thread(target=press_reset, daemon=True).start()
        for seed in range(40):
            resets.release(2)
            inputs = random_inputs(local, seed)
            assert traced(session, inputs) == traced(local, inputs)
            value = local.debug_get_output(2) // 2
            for each in (session, local):
                each.set_node_output(2, 0, value)
            assert session.run_individual_node(3, number=5).min > 0
            assert np.array_equal(session.run()[0], local.run()[0])
        stop.set()
    assert caplog.text.count("the board was reset") > 10


def test_state_survives_resets(board, open_model, shared):
    model = shared / "models/trained_lstm_int8.tflite"
    local = open_model(model)
    with nodestep.open(model, board.url) as session:
        for seed in range(4):
            inputs = random_inputs(local, seed)
            assert traced(session, inputs) == traced(local, inputs)
            board.reset()


def test_a_replugged_cable_restores_the_session(board, caplog):
    x = np.float32([[1, 2, 3, 4]])
    with (
        LinkProxy(board.url) as proxy,
        nodestep.open(chain(4), f"{proxy.url}?timeout=2") as session,
    ):
        session.set_input(0, x)
        session.set_node_output(1, 0, x * 10)
        proxy.unplug()
        with pytest.raises(nodestep.LinkError, match=r"tcp://127\.0\.0\.1"):
            session.get_node_output(1)
        proxy.plugged = True
        assert np.array_equal(session.get_node_output(1), x * 10)

        proxy.unplug()
        threading.Timer(0.2, setattr, (proxy, "plugged", True)).start()
        assert np.array_equal(session.run()[0], x * 10 + 2)
        assert eventually(lambda: caplog.text.count("link to the board was lost") == 2)


def test_a_trace_that_is_left_early_keeps_the_link_in_step(board, keywords):
    model, inputs, expected = keywords
    with LinkProxy(board.url, baud=3_000_000) as proxy, nodestep.open(model, proxy.url) as session:
        for _ in session.trace(inputs):
            break
        assert traced(session, inputs) == expected


def test_a_reader_that_pauses_is_not_taken_for_a_silent_board(board):
    """Within the server, since gRPC's buffers would hide the pause from the link."""
    options, events, x = ModelOptions(), Events(), np.zeros(1000, np.float32)
    program = compile_model(Bundle({"chain": chain(3, x.size)}), options, Machine())
    target = open_platform(f"{board.url}?timeout=1", TargetSettings())
    hold = target.acquire(options, events, lambda: False)
    try:
        execution = NativeExecution(hold, program, Caller(events))
        execution.begin_pass({program.graph.inputs[0]: x.tobytes()})
        for each in execution.trace(0, 2):
            assert each.outputs[0] == (x + each.node + 1).tobytes()
            time.sleep(1.2 * (each.node == 0))
    finally:
        hold.release()
    assert [each.text for each in events.take(0) if "restoring" in each.text] == []


def test_replies_of_every_length_survive_heavy_noise(firmware):
    """Some end in a wait for an ACK, which may be lost as the next request sets out."""
    with (
        running_board("posix", firmware("posix", "--frame-bytes", 64)) as board,
        LinkProxy(board.url) as proxy,
        greeted_agent(proxy.url) as agent,
    ):
        agent.call(lib.NS_COMMAND_TEST_MEMORY)
        ((_, noise),) = agent.call(lib.NS_COMMAND_READ_MEMORY, 100)
        proxy.error_rate = 1 / 200
        for length in [*range(100), *list(range(11, 23)) * 8]:
            assert agent.call(lib.NS_COMMAND_READ_MEMORY, length)[0][1] == noise[:length]
    assert proxy.errors > 50
