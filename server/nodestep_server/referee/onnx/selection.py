"""TopK and NonMaxSuppression."""

from __future__ import annotations

import math

import numpy as np

from nodestep_server.referee.formulas import Call, Result, formula
from nodestep_server.referee.selection import Suppression, top_k


@formula("onnx", "TopK")
def extremes(call: Call) -> list[Result]:
    axis, largest = call.attrs["axis"], call.attrs.get("largest", 1)
    claimed = call.observed[1] if call.observed and not call.attrs.get("sorted", 1) else None
    return list(top_k(call.raw(0), call.output.shape[axis], axis, largest, claimed))


@formula("onnx", "NonMaxSuppression")
def non_max_suppression(call: Call) -> Result:
    """Spare rows hold -1."""
    corners, scores = call.wide(0), call.wide(1)
    if call.attrs["center_point_box"]:
        centres, halves = corners[..., :2], corners[..., 2:] / 2
        corners = np.concatenate([centres - halves, centres + halves], -1)
    overlap = call.wide(3).item() if call.has(3) else 0.0
    least = call.wide(4).item() if call.has(4) else -math.inf
    observed = call.observed[0] if call.observed else np.empty((0, 3), int)
    rows, count = np.full(call.output.shape, -1), 0
    for place in np.ndindex(*scores.shape[:2]):
        claimed = observed[(observed[:, :2] == place).all(1), 2].tolist()
        suppression = Suppression(corners[place[0]], overlap, least)
        for box in suppression.choose(scores[place], call.integers(2)[0], claimed)[0]:
            rows[count], count = (*place, box), count + 1
    return Result(rows)
