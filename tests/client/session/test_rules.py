from contextlib import ExitStack
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nodestep
from nodestep._open import describe
from support.boards import EMULATED, build_firmware, running_board
from support.graphs import random_graph
from support.link_proxy import LinkProxy
from support.servers import running_server
from support.session_rules import RuleChecker


def check_random_walk(url, graph, data, random):
    with nodestep.open(data, url) as session:
        checker = RuleChecker(session, graph, random)
        checker.set_inputs()
        for _ in range(40):
            checker.act()


@settings(max_examples=60)
@given(random=st.randoms(use_true_random=True))
def test_random_calls_follow_the_rules(server, random):
    check_random_walk(server.url, *random_graph(random), random)


@settings(max_examples=6)
@given(random=st.randoms(use_true_random=True))
def test_the_server_restores_inputs_when_there_is_no_spare_memory(server, random):
    graph, data = random_graph(random)
    with running_server("--arena", describe(data, server.url).arena_bytes) as tight:
        check_random_walk(tight.url, graph, data, random)


@pytest.mark.parametrize("kind", [*EMULATED, "tcp", "serial", "noisy"])
def test_every_kind_of_board_follows_the_same_rules(kind, tmp_path):
    with ExitStack() as stack:
        target = f"qemu:{kind}"
        if kind not in EMULATED:
            frames = ["--frame-bytes", 64] * (kind != "tcp")
            elf = build_firmware("posix", tmp_path / "firmware", *frames)
            target = stack.enter_context(running_board("posix", elf, pty=kind == "serial")).url
        if kind == "noisy":
            target = stack.enter_context(LinkProxy(target, error_rate=1 / 2000)).url
        server = stack.enter_context(running_server("--target", target))
        for seed in range(3 if kind in EMULATED else 6):
            random = Random(f"{kind}{seed}")
            check_random_walk(server.url, *random_graph(random), random)
