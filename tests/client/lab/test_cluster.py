"""A real Dask cluster, with a worker beside each of two emulated boards."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest

import nodestep
from support.boards import build_firmware, running_board
from support.dask_cluster import running_cluster
from support.lab_results import anonymous
from support.servers import ROOT, children_of, eventually, run_command, running_process

BOARD = "mps2-an386"
BUGGY = ROOT / "examples" / "buggy_conv.c"

pytestmark = pytest.mark.needs(BOARD)


class Bench(NamedTuple):
    url: str
    name: str
    board: subprocess.Popen
    worker: subprocess.Popen


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture(scope="module")
def start_bench(cluster, digits, tmp_path_factory):
    elf = tmp_path_factory.mktemp("firmware") / "firmware.elf"
    build_firmware(BOARD, elf, "--model", digits, "--kernels", BUGGY)

    @contextmanager
    def start(name):
        with running_board(BOARD, elf) as board, cluster.worker(board.url, name) as worker:
            yield Bench(board.url, name, board.process, worker)

    return start


@pytest.fixture(scope="module")
def first(start_bench):
    with start_bench("first") as bench:
        yield bench


@pytest.fixture(scope="module")
def data(digits):
    (images,) = np.load(digits.with_name("samples.npz")).values()
    return images[:60], np.load(digits.with_name("labels.npy"))[:60]


@pytest.fixture(scope="module")
def alone(first, digits, data):
    """What one board gives, with no cluster."""
    with nodestep.open(digits, first.url) as session:
        validation = nodestep.validate(session, *data, against="reference")
        return anonymous(validation), anonymous(nodestep.compare(session, samples=5, thorough=True))


def test_two_boards_give_what_one_gives_also_if_a_worker_is_killed(
    cluster, first, start_bench, digits, data, alone, caplog
):
    def kill_when_it_has_tasks():
        address = cluster.address_of(second.name)
        eventually(lambda: cluster.client.processing([address])[address])
        second.worker.kill()

    def images():
        yield from data[0][:20]
        # Frozen first, so that it surely dies with samples that it has not run.
        second.worker.send_signal(signal.SIGSTOP)
        killer.start()
        yield from data[0][20:]

    killer = threading.Thread(target=kill_when_it_has_tasks)
    with start_bench("second") as second:
        targets = [first.url, second.url]
        with nodestep.open_lab(digits, targets, scheduler=cluster.address, kernels=BUGGY) as lab:
            validation = nodestep.validate(lab, *data, against="reference")
            assert anonymous(validation) == alone[0]
            assert len({each.target for each in validation.outcomes}) == 2
            assert anonymous(nodestep.compare(lab, samples=5, thorough=True)) == alone[1]
            with pytest.raises(nodestep.LimitError, match="in use by another run"):
                nodestep.open_lab(digits, targets[:1], scheduler=cluster.address)

            validation = nodestep.validate(lab, images(), data[1], against="reference")
            killer.join()
    assert anonymous(validation) == alone[0]
    assert f"{second.url} at second is lost, and the others take over" in caplog.text


def test_a_dead_board_is_passed_over_until_none_is_left(
    cluster, first, start_bench, digits, data, alone, caplog
):
    with start_bench("third") as third:
        targets = [first.url, third.url]
        with nodestep.open_lab(digits, targets, scheduler=cluster.address) as lab:
            third.board.kill()
            assert anonymous(nodestep.validate(lab, *data, against="reference")) == alone[0]
            assert "at third is lost, and the others take over its work: " in caplog.text
    with (
        start_bench("fourth") as fourth,
        nodestep.open_lab(digits, [fourth.url], scheduler=cluster.address) as lab,
    ):
        fourth.worker.kill()
        with pytest.raises(nodestep.LinkError, match=r"no target is left.*worker has gone"):
            nodestep.validate(lab, *data)


def test_the_board_is_freed_when_its_client_is_killed(cluster, first, digits, alone):
    arguments = ["validate", digits, "--scheduler", cluster.address, "-t", first.url]
    command = [sys.executable, "-m", "nodestep", *arguments, "--samples", 100_000]
    with running_process(command) as client:
        address = cluster.address_of(first.name)
        tasks = lambda: cluster.client.processing([address])[address]  # noqa: E731
        assert eventually(lambda: any("open" not in key for key in tasks()), 120)
        client.kill()
    assert eventually(lambda: not children_of(first.worker.pid))
    result = run_command(*arguments, "--samples", 3)
    assert result.returncode == 1 and f"On {first.url} at first: 3 samples" in result.stdout


def test_a_target_that_no_worker_offers(cluster, first, digits):
    with pytest.raises(nodestep.UsageError, match="no further Dask worker offers local"):
        nodestep.open_lab(digits, [first.url, "local"], scheduler=cluster.address)
