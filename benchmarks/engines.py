"""What nodestep adds to an engine that is called directly. Run: python benchmarks/engines.py"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from races import wall_time
from rows import MODELS, Row, peak_megabytes, show
from tflite_micro import runtime

import nodestep
from nodestep._inputs.random_values import random_inputs
from nodestep_server.backends import open_engine
from nodestep_server.backends.base import Caller, TargetSettings
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions
from support.onnx_models import LIGHT_NETWORKS, OnnxBuilder
from support.servers import engine_processes, running_server

RESNET = LIGHT_NETWORKS / "light_resnet50.onnx"
KEYWORDS = MODELS / "kws_ref_model.tflite"
TURNS = 41
TURN_S = 0.002
"""Shorter than a scheduler's time slice, so that most turns are undisturbed on a busy machine."""

_ENGINE_ALONE = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = 1, 3
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {session.get_inputs()[0].name: numpy.ones((1, 3, 224, 224), "float32")})
print(open("/proc/self/status").read())
"""


def direct(engine: str, path: Path, x: np.ndarray) -> Callable[[], object]:
    if engine == "litert":
        interpreter = Interpreter(str(path), num_threads=1)
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        return interpreter.invoke
    if engine == "tflite-micro":
        micro = runtime.Interpreter.from_file(path)
        return lambda: (micro.set_input(x, 0), micro.invoke())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    feeds = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feeds)


def whole_run(url: str, engine: str, path: Path) -> Row:
    with nodestep.open(path, url, engine=engine) as session:
        session.run(inputs := random_inputs(session.model, 0))
        call = direct(engine, path, inputs[0])
        number = max(round(TURN_S / min(wall_time(call) for _ in range(5))), 1)
        turns = [
            (session.benchmark(number, 1).median, wall_time(call, number)) for _ in range(TURNS)
        ]
    ours, theirs = map(min, zip(*turns, strict=True))  # Noise only ever adds time.
    return Row(
        f"{path.stem}, --engine {engine} / direct", ours / theirs, 1.1, f"{ours * 1e3:.3g} ms"
    )


def small_convolution(folder: Path) -> Path:
    model = OnnxBuilder()
    model.node("Relu", model.node("Conv", model.input([1, 32, 32, 32]), model.random(32, 32, 3, 3)))
    (path := folder / "convolution.onnx").write_bytes(model.build())
    return path


def stepping(path: Path) -> Iterator[Row]:
    """Without gRPC, which is the transfer. In CPU time, this process's and the engine's."""
    bundle, options = Bundle.read(path), ModelOptions()
    target = open_engine("onnxruntime", TargetSettings())
    with closing(target.open(bundle, import_model(bundle, options), options, Caller())) as run:
        (engine,) = engine_processes(os.getpid())
        graph = run.graph
        inputs = {each: np.ones(each.shape, each.dtype).tobytes() for each in graph.inputs}

        def cpu_seconds() -> float:
            engine_ns = int(Path(f"/proc/{engine}/schedstat").read_text().split()[0])
            return time.process_time() + engine_ns / 1e9

        def cost(nodes: range) -> float:
            started = cpu_seconds()
            run.begin_pass(inputs)
            for node in nodes:
                run.execute(node)
            return cpu_seconds() - started

        every_node = range(len(graph.nodes))
        first = cost(every_node)
        turns = [(cost(every_node), cost(every_node[-1:])) for _ in range(5)]
        later, whole = map(statistics.median, zip(*turns, strict=True))
        yield Row("ResNet-50, a step to each node / whole run", later / whole, 5, "")
        yield Row("the same the first time, with loading", first / whole, 5, "")
        for _ in run.trace(0, every_node[-1]):
            pass
        used = peak_megabytes(int(engine))
    alone = peak_megabytes(
        subprocess.check_output([sys.executable, "-c", _ENGINE_ALONE, path], text=True)
    )
    tensors = sum(each.nbytes for each in graph.tensors) / 2**20
    detail = f"{used:.0f} MiB, against {alone:.0f} and {tensors:.0f}"
    yield Row("its memory / the engine's and each tensor's", used / (alone + tensors), 1, detail)


def measure() -> Iterator[Row]:
    with running_server() as server, tempfile.TemporaryDirectory() as folder:
        yield whole_run(server.url, "litert", KEYWORDS)
        yield whole_run(server.url, "tflite-micro", KEYWORDS)
        yield whole_run(server.url, "onnxruntime", small_convolution(Path(folder)))
        yield whole_run(server.url, "onnxruntime", RESNET)
    yield from stepping(RESNET)


if __name__ == "__main__":
    show(measure())
