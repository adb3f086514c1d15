"""ResNet-50 on the tuned kernels of this machine, beside ONNX Runtime.

Run: python benchmarks/resnet50.py [WORD]...   (words select rows, such as ONNX or threads)
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from races import Sampler, our_time, peer_time, race, random_inputs, slowest_operators, wall_time
from rows import Row, show

import nodestep
from support.onnx_models import LIGHT_NETWORKS

RESNET = LIGHT_NETWORKS / "light_resnet50.onnx"


def onnx_runtime(threads: int, session: nodestep.Session) -> Sampler:
    """Times ONNX Runtime on ResNet-50, with the input that it gives the session."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3
    # Otherwise its idle threads spin through the other side's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    peer = onnxruntime.InferenceSession(RESNET, options, ["CPUExecutionProvider"])
    feed = {session.inputs[0].name: random_inputs(session)[0]}
    return partial(peer_time, partial(peer.run, None, feed), 1)


def against_onnx_runtime(name: str) -> Row:
    with nodestep.open(RESNET) as session:
        sides = {
            "nodestep": partial(our_time, session, 1),
            "ONNX Runtime": onnx_runtime(1, session),
        }
        row = race(name, 1.1, 61, sides)
        return row._replace(detail=f"{row.detail}\n    {slowest_operators(session)}")


def two_threads(name: str) -> Row:
    """The peer's times show what a second thread is worth on this machine."""
    with nodestep.open(RESNET, threads=2) as two, nodestep.open(RESNET) as one:
        sides = {
            "two threads": partial(our_time, two, 1),
            "one": partial(our_time, one, 1),
            "ONNX Runtime, two": onnx_runtime(2, two),
            "ONNX Runtime, one": onnx_runtime(1, one),
        }
        return race(name, 0.65, 61, sides)


def profiling(name: str) -> Row:
    with nodestep.open(RESNET) as session:
        run = partial(session.run, random_inputs(session))
        run()
        sides: dict[str, Sampler] = {
            "timing each node": partial(wall_time, lambda: session.run_individual(1, 10)),
            "eleven runs": partial(wall_time, lambda: [run() for _ in range(11)]),
        }
        return race(name, 1.3, 5, sides)


def measure(words: Sequence[str] = ()) -> Iterator[Row]:
    benchmarks: dict[str, Callable[[str], Row]] = {
        "ResNet-50 / ONNX Runtime": against_onnx_runtime,
        "ResNet-50, two threads / one": two_threads,
        "ResNet-50, profile of ten runs / eleven runs": profiling,
    }
    for name, benchmark in benchmarks.items():
        if not words or any(word in name for word in words):
            yield benchmark(name)


if __name__ == "__main__":
    show(measure(sys.argv[1:]))
