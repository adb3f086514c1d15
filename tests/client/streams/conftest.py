import numpy as np
import pytest

from support.running_total import running_total
from support.servers import run_command


@pytest.fixture
def total(tmp_path):
    """The running total, beside 100 frames of ones. After frame N it gives N + 1."""
    np.save(tmp_path / "ones.npy", np.ones((100, 4), np.float32))
    path = tmp_path / "total.tflite"
    path.write_bytes(running_total())
    return path


@pytest.fixture
def command(server, tmp_path):
    def run(*arguments, status=0, target=server.url, **options):
        result = run_command(*arguments, "-t", target, cwd=tmp_path, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
