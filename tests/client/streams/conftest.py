import numpy as np
import pytest

from support.running_total import running_total
from support.servers import run_command
from support.tflite_builder import ModelBuilder


@pytest.fixture
def total(tmp_path):
    """The running total, beside 100 frames of ones. After frame N it gives N + 1."""
    np.save(tmp_path / "ones.npy", np.ones((100, 4), np.float32))
    path = tmp_path / "total.tflite"
    path.write_bytes(running_total())
    return path


@pytest.fixture
def handing_on(total):
    """The same sum, with its state as the first input and an output."""
    builder = ModelBuilder()
    before, x = builder.input("before", (1, 4)), builder.input("x", (1, 4))
    builder.node("ADD", [before, x], [after := builder.tensor("after", (1, 4))])
    path = total.with_name("handing_on.tflite")
    path.write_bytes(builder.build([after]))
    return path


@pytest.fixture
def command(server, tmp_path):
    def run(*arguments, status=0, target=server.url, **options):
        result = run_command(*arguments, "-t", target, cwd=tmp_path, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
