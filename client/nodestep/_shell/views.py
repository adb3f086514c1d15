"""What the shell shows of tensors, nodes and timings."""

from __future__ import annotations

import shutil
import sys

import numpy as np

from nodestep._inspection import Statistics
from nodestep._model import Array, Model, Node, TensorInfo
from nodestep._reports import cells
from nodestep._reports.costs import EMULATOR_CAVEAT
from nodestep._reports.table import Column, paragraph, render_table
from nodestep._shell.parsing import Selection
from nodestep._timing import Timing, format_cost
from nodestep_proto.errors import UsageError

_MAX_SHOWN_UNSLICED = 128


def values(selection: Selection, whole: Array, letter: str) -> str:
    """A slice is shown in full; of a large tensor, only the corners. Axes of one are left out."""
    tensor = selection.tensor
    if letter == "f" and tensor.quantization:
        whole = tensor.quantization.dequantize(whole)
    elif letter == "f" and tensor.dtype.kind != "f":
        raise UsageError(f"{tensor.name!r} has no scale, so it has only its stored values")
    elif letter == "x":
        whole = whole.view(f"u{whole.itemsize}")
    digits = 2 * whole.itemsize
    text = np.array2string(
        np.squeeze(selection.of(whole)),
        shutil.get_terminal_size().columns,
        threshold=_MAX_SHOWN_UNSLICED if selection.index is None else sys.maxsize,
        precision=6 if letter == "f" else 17,
        formatter={"int": lambda bits: f"{bits:0{digits}x}"} if letter == "x" else None,
    )
    return text if selection.index is not None else f"{_heading(tensor)}\n{text}"


def statistics(tensor: TensorInfo, found: Statistics) -> str:
    figures = [found.minimum, found.maximum, found.mean, found.standard_deviation]
    rows = [["stored", *(f"{figure:.6g}" for figure in figures)]]
    if tensor.quantization and len(tensor.quantization.scales) == 1:
        (scale,), (zero_point,) = tensor.quantization.scales, tensor.quantization.zero_points
        real = [*(scale * (figure - zero_point) for figure in figures[:3]), scale * figures[3]]
        rows.append(["real", *(f"{figure:.6g}" for figure in real)])
    titles = ("minimum", "maximum", "mean", "deviation")
    table = render_table([Column(""), *(Column(title, right=True) for title in titles)], rows)
    counts = f"{found.count:,} values: {found.zeros:,} zero, "
    if tensor.dtype.kind == "f":
        counts += f"{found.nans:,} NaN, {found.infinities:,} infinite"
    else:
        counts += f"{found.saturated:,} saturated"
    return f"{_heading(tensor)}\n{table}\n{counts}"


def node(model: Model, shown: Node) -> str:
    # Only our own runtime says how much scratch a node has.
    scratch = f", {shown.scratch_bytes:,} B of scratch" if shown.scratch_bytes else ""
    lines = [f"{shown}: kernel {shown.kernel or 'none'}{scratch}"]
    if shown.attributes:
        lines.append(cells.attributes(shown))
    for index, tensor in enumerate(shown.inputs):
        origin = f"{_heading(tensor)} ({cells.source(model, tensor)})" if tensor else "left out"
        lines.append(f"{shown.index}:in{index} {origin}")
    lines += [f"{shown.index}:{k} {_heading(tensor)}" for k, tensor in enumerate(shown.outputs)]
    return "\n".join(map(paragraph, lines))


def state(model: Model) -> str:
    lines = [f"state{index} {_heading(tensor)}" for index, tensor in enumerate(model.states)]
    return "\n".join(map(paragraph, lines)) or "There is no state."


def cost(timing: Timing) -> str:
    if timing.clock.virtual:
        return f"{format_cost(timing.median, timing.clock)} instructions. {EMULATOR_CAVEAT}"
    return str(timing)


def _heading(tensor: TensorInfo) -> str:
    return ", ".join(filter(None, [f"{tensor.name!r}: {tensor}", cells.quantization(tensor)]))
