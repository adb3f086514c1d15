from contextlib import ExitStack

import pytest

import nodestep
from support.servers import running_server


@pytest.fixture(scope="session")
def native_server():
    with running_server("--allow-native-code") as running:
        yield running


@pytest.fixture
def open_tvm(native_server):
    with ExitStack() as sessions:
        yield lambda model, **options: sessions.enter_context(
            nodestep.open(model, native_server.url, **options)
        )
