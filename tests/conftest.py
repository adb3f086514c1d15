import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import nodestep
from support.servers import ROOT, running_server
from support.tools import emulated_board, need

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def needs_of(item):
    """A test needs what it is marked with, and any board that it has as a parameter."""
    marked = [name for marker in item.iter_markers("needs") for name in marker.args]
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return [*marked, *filter(emulated_board, parameters)]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "boards" or any(map(emulated_board, needs_of(item))):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    need(*needs_of(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI every tool and file is there, so a test that skips has failed."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """Keeps servers' tokens and the shell's history out of the real home folder."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("state")
        patch.setenv("XDG_STATE_HOME", str(folder))
        yield folder


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("NODESTEP_TEST_DATA", ROOT.parent / "shared"))
    if not (folder / "models").is_dir():
        pytest.skip(f"no public models in {folder}: set NODESTEP_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def server():
    with running_server() as running:
        yield running


@pytest.fixture
def open_model(server):
    """Opens sessions on the shared server, and closes them after the test."""
    with ExitStack() as sessions:
        yield lambda model, **options: sessions.enter_context(
            nodestep.open(model, server.url, **options)
        )


@pytest.fixture(scope="session")
def digits():
    return ROOT / "examples" / "digits" / "digits.tflite"


@pytest.fixture(scope="session")
def trusting_server():
    with running_server("--allow-native-code") as running:
        yield running


@pytest.fixture
def open_with(trusting_server, tmp_path):
    """Opens a model with kernels from source text."""
    with ExitStack() as sessions:

        def open_with(model, source, **options):
            path = tmp_path / "mine.c"
            path.write_text(f'#include "nodestep/user_kernel.h"\n{source}\n')
            session = nodestep.open(model, trusting_server.url, kernels=path, **options)
            return sessions.enter_context(session)

        yield open_with
