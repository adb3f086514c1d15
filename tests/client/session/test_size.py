import numpy as np
import pytest

import nodestep
from support.graphs import chain
from support.servers import running_server

pytestmark = pytest.mark.slow

ARENA_LIMITS = {
    "kws_ref_model": 17_000,
    "pretrainedResnet_quant": 52_000,
    "vww_96_int8": 57_000,
    "ad01_int8": 1_200,
}


@pytest.mark.parametrize(("name", "limit"), ARENA_LIMITS.items())
def test_arenas_stay_small(open_model, shared, name, limit):
    session = open_model(shared / "models" / f"{name}.tflite", kernels="reference")
    assert session.arena_bytes <= limit


def test_a_model_that_does_not_fit_is_refused_with_both_numbers(open_model, digits):
    needed = open_model(digits).arena_bytes
    message = f"needs an arena of {needed:,} bytes, the target has {needed - 1:,}"
    with running_server("--arena", needed - 1) as server:
        with pytest.raises(nodestep.LimitError, match=message):
            nodestep.open(digits, server.url)
        nodestep.open(chain(1), server.url).close()


def test_a_200_mb_tensor_goes_in_and_comes_back(open_model):
    x = np.random.default_rng(0).random((1, 50_000_000), np.float32)
    session = open_model(chain(1, x.size))
    assert np.array_equal(session.run([x])[0], x + 1)
    ((_, (traced,)),) = session.trace()
    assert np.array_equal(traced, x + 1)


def test_ten_thousand_nodes_load_and_trace(open_model):
    session = open_model(chain(10_000))
    values = [output[0, 0] for _, (output,) in session.trace([np.zeros((1, 4), np.float32)])]
    assert values == list(range(1, 10_001))
    assert session.nodes_executed == 10_000
