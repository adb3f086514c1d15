"""An engine needs neither the C extension nor any kernel of ours."""

import os

import numpy as np
import pytest

import nodestep
from support.onnx_models import OnnxBuilder
from support.servers import running_server


@pytest.mark.slow
def test_an_engine_runs_an_operator_that_we_lack_without_the_c_extension(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules['nodestep_server._runtime'] = None\n"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    model = OnnxBuilder()
    model.node("Neg", model.node("Softsign", model.input([2])))
    with (
        running_server(env={**os.environ, "PYTHONPATH": path}) as server,
        nodestep.open(model.build(), server.url, engine="onnxruntime") as session,
    ):
        assert session.run([np.float32([1, 3])])[0].tolist() == [-0.5, -0.75]
        assert session.debug_get_output(0).tolist() == [0.5, 0.75]
