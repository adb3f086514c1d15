from contextlib import ExitStack

import pytest

import nodestep


@pytest.fixture
def open_tvm(trusting_server):
    with ExitStack() as sessions:
        yield lambda model, **options: sessions.enter_context(
            nodestep.open(model, trusting_server.url, **options)
        )
