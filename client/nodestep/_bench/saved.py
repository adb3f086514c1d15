"""A saved benchmark as a report again, to show or to gate with no target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nodestep._bench.baseline import Baseline, read_benchmark, read_samples, with_gaps
from nodestep._bench.gate import assess
from nodestep._bench.results import Budgets, Method, Report, Result
from nodestep._model import Model
from nodestep._target import TargetInfo
from nodestep._timing import FusedGroup, Timing
from nodestep_proto.errors import UsageError
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.tensors import dtype_to_wire


def saved_report(
    path: str, baselines: Sequence[Baseline] | None, limit: float | None, budgets: Budgets
) -> Report:
    entries, failures = read_benchmark(path)
    try:
        results = [_result(each) for each in entries]
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise UsageError(f"the benchmark {path} is damaged: {error!r}") from error
    if not results:
        raise UsageError(f"the benchmark {path} holds no result")
    assessed = [assess([each], baselines, limit, budgets) for each in results]
    return with_gaps(Report(limit, assessed, failures, budgets), baselines)


def describe_inputs(report: Report) -> str:
    described = (
        ", ".join(map(str, each.inputs.get("files") or ()))
        or f"random values (seed {each.inputs.get('random_seed')})"
        for each in report.results
    )
    return "; ".join(dict.fromkeys(described))


def _result(entry: Baseline) -> Result:
    saved, clock = entry.saved, entry.clock
    groups = [(each, read_samples(each["alone"])) for each in saved.get("groups", ())]
    model = _model(saved)
    if not all(0 <= node < len(model.nodes) for each, _ in groups for node in each["nodes"]):
        raise ValueError("a group has a node that the model lacks")
    return Result(
        job=entry.job,
        model=model,
        target=TargetInfo(saved["target"]["kind"], saved["target"]["facts"], clock, (), ()),
        clock=clock,
        threads=saved["threads"],
        cflags=saved["cflags"],
        inputs=dict(saved["inputs"]),
        method=Method(
            int(saved["method"]["number"]),
            int(saved["method"]["repeat"]),
            saved["method"]["min_repeat_ms"],
            saved["method"]["cooldown_ms"],
        ),
        whole=entry.whole,
        alone=tuple(entry.alone),
        in_sequence=tuple(read_samples(each["in_sequence"]) for each in saved["nodes"])
        if any(each["in_sequence"] for each in saved["nodes"])
        else (),
        inputs_digest=entry.inputs_digest,
        outputs=tuple(entry.outputs),
        yardstick=entry.yardstick,
        groups=tuple(
            FusedGroup(
                each["kernel"], tuple(each["nodes"]), Timing(times.seconds, times.number, clock)
            )
            for each, times in groups
        ),
    )


def _model(saved: Any) -> Model:
    """Of the tensors, a benchmark keeps the shapes of nodes' outputs, and the graph's outputs."""
    keys = "name", "format", "digest", "notes", "engine", "arena_bytes", "image_bytes"
    info = types.ModelInfo(**{key: saved["model"].get(key) for key in keys})
    ids: dict[int, int] = {}

    def tensor(index: int) -> int:
        if index not in ids:
            ids[index] = len(info.tensors)
            info.tensors.add(shape_unknown=True, first_node=-1, kind=types.TENSOR_KIND_WEIGHT)
        return ids[index]

    for position, node in enumerate(saved["nodes"]):
        added = info.nodes.add(
            **{key: node[key] for key in ("name", "op", "kernel")},
            inputs=[-1 if each is None else tensor(each) for each in node["inputs"]],
            outputs=list(map(tensor, node["outputs"])),
            traits={"multiply_accumulates": node["macs"], "bytes_moved": node["bytes_moved"]},
        )
        for index, shape in zip(added.outputs, node["shapes"], strict=True):
            output = info.tensors[index]
            output.first_node, output.shape_unknown = position, shape is None
            output.shape.extend(shape or ())
            output.kind = types.TENSOR_KIND_ACTIVATION
    for described in (each["tensor"] for each in saved.get("outputs", ())):
        info.outputs.append(tensor(described["index"]))
        given = {"name": described["name"], "quantization": described["quantization"]}
        dtype = dtype_to_wire(np.dtype(described["dtype"]))
        info.tensors[info.outputs[-1]].MergeFrom(types.TensorInfo(**given, dtype=dtype))
    return Model(info)
