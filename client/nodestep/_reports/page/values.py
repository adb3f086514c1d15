"""The parts of a page that show a tensor's values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from nodestep._model import Array, Node, TensorInfo
from nodestep._reports import cells
from nodestep._reports.page.view import Histogram, View

_MAX_BINS = 64


def add_histograms(view: View, node: Node, outputs: list[Array]) -> None:
    for index, (info, array) in enumerate(zip(node.outputs, outputs, strict=True)):
        title = f"Values of output {index}" if outputs[1:] else "Values"
        view.panels.setdefault(node.index, []).append(
            histogram(title, _caption(info, array), {"values": array})
        )


def _caption(info: TensorInfo, array: Array) -> str:
    remarks = [info.dtype.name, cells.quantization(info)]
    for what, count in (("NaN", np.isnan(array).sum()), ("infinite", np.isinf(array).sum())):
        remarks.append(f"{count:,} {what}" if count else "")
    return ", ".join(filter(None, remarks))


def histogram(title: str, caption: str, arrays: Mapping[str, Array]) -> Histogram:
    """Of the finite values of each array, by its label, in the same bins."""
    finite = {label: each[np.isfinite(each)].astype(np.float64) for label, each in arrays.items()}
    every = np.concatenate([*finite.values()])
    if not every.size:
        return Histogram(title, caption, ("", ""), {})
    low, high = every.min(), every.max()
    are_floats = any(each.dtype.kind == "f" for each in arrays.values())

    def bins_of(values: Array) -> Array:
        # Halved, since the range of a float64 tensor may itself overflow.
        offsets, span = values / 2 - low / 2, high / 2 - low / 2
        if are_floats:
            bins = np.minimum(offsets / (span or 1) * _MAX_BINS, _MAX_BINS - 1)
        else:  # Each bin holds as many whole numbers as the next.
            bins = 2 * offsets // np.ceil((2 * span + 1) / _MAX_BINS)
        return np.asarray(bins, np.intp)

    size = int(bins_of(high)) + 1
    counts: dict[str, Sequence[int]] = {
        label: np.bincount(bins_of(each), minlength=size).tolist() for label, each in finite.items()
    }
    return Histogram(title, caption, (f"{low:.6g}", f"{high:.6g}"), counts)
