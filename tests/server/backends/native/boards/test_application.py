"""Firmware of the user's own, whose application runs the model too."""

import re
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

import nodestep
from support.boards import random_inputs, running_board, traced
from support.graphs import chain
from support.link_proxy import LinkProxy
from support.servers import ROOT, eventually, run_command
from support.tools import M4

QEMU = "qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -kernel"
BUSY = "status 10"
pytestmark = pytest.mark.needs(M4, "cmake")


@pytest.fixture(scope="module")
def elf(shared, digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("application")
    shutil.copytree(ROOT / "examples/board", folder, dirs_exist_ok=True)
    shutil.copy(shared / "cases/firmware/app_loop.c", folder / "debug.c")
    shutil.copy(Path(__file__).with_name("spy.c"), folder)
    export = "export", "--cpu", "cortex-m4", "--model", digits, "-o", folder / "nodestep"
    assert run_command(*export, module="nodestep_server").returncode == 0
    for file in (folder / "nodestep/template").iterdir():
        (folder / file.name).write_text(file.read_text().replace("ms = 10000", "ms = 3000"))
    with (folder / "CMakeLists.txt").open("a") as build:
        build.write("target_sources(debug.elf PRIVATE spy.c)\n")
        wraps = "--wrap=ns_open,--wrap=ns_set_input,--wrap=ns_run"
        build.write(f"target_link_options(debug.elf PRIVATE -Wl,{wraps})\n")
    for arguments in (["-B", "build"], ["--build", "build", "--target", "debug.elf"]):
        subprocess.run(["cmake", *arguments], cwd=folder, check=True, capture_output=True)
    return folder / "build/debug.elf"


@pytest.fixture
def application(elf):
    with running_board("mps2-an386", None, command=[*QEMU.split(), elf]) as board:
        yield board


def expect_right_results(board, local, count=20):
    address = urlsplit(board.url)
    with (
        socket.create_connection((address.hostname, address.port), 60) as monitor,
        monitor.makefile("rb") as lines,
    ):
        while count:
            if ran := re.fullmatch(rb"ran (\w+) (\w*)\n", next(lines)):
                given, result = (bytes.fromhex(each.decode()) for each in ran.groups())
                sample = np.frombuffer(given, np.int8).reshape(local.inputs[0].shape)
                assert local.run([sample])[0].tobytes() == result
                count -= 1


def test_a_session_and_the_application_each_get_right_results(
    application, open_model, digits, caplog
):
    local = open_model(digits)
    expect_right_results(application, local)
    with nodestep.open(digits, f"{application.url}?timeout=30") as session:
        nodes = len(session.nodes)
        for seed in range(-(-1000 // nodes)):
            inputs = random_inputs(local, seed)
            session.set_input(0, inputs[0])
            for node, (expected,) in enumerate(traced(local, inputs)):
                assert session.debug_get_output(node).tobytes() == expected
        assert eventually(lambda: BUSY in caplog.text)
    expect_right_results(application, local)


def test_a_host_that_vanishes_loses_the_arena_and_can_come_back(application, open_model, digits):
    local = open_model(digits)
    inputs = random_inputs(local)
    with (
        LinkProxy(application.url) as proxy,
        nodestep.open(digits, f"{proxy.url}?timeout=30") as session,
    ):
        session.run(inputs)
        proxy.unplug()
        expect_right_results(application, local)
        proxy.plugged = True
        np.testing.assert_array_equal(session.get_output(0), local.run(inputs)[0])


def test_a_session_whose_arena_was_taken_back_is_restored(application, open_model, digits, caplog):
    local = open_model(digits)
    inputs = random_inputs(local)
    with (
        LinkProxy(application.url) as proxy,
        nodestep.open(digits, f"{proxy.url}?timeout=30") as session,
    ):
        session.run(inputs)
        assert eventually(lambda: BUSY in caplog.text)
        proxy.error_rate = 1  # No sign of life gets through.
        before = proxy.from_board
        assert eventually(lambda: proxy.from_board > before + 5000)
        proxy.error_rate = 0
        np.testing.assert_array_equal(session.get_output(0), local.run(inputs)[0])
        assert eventually(lambda: "took its arena back; restoring" in caplog.text)


def test_an_idle_session_shows_that_it_is_alive(board):
    with LinkProxy(board.url) as proxy, nodestep.open(chain(1), proxy.url):
        before = proxy.to_board
        assert eventually(lambda: proxy.to_board > before + 40)
