"""The options that many operators have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from nodestep_server.referee.formulas import Call, Result
from nodestep_server.referee.windows import Axis

CLAMPS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def activated(call: Call, result: Result) -> Result:
    return replace(result, clamp=CLAMPS[call.attrs.get("fused_activation_function", "NONE")])


def window(
    call: Call, sizes: Sequence[int], image: Sequence[int], places: Sequence[int]
) -> list[Axis]:
    """`image` and `places` are the shapes on either side of it. VALID windows need no padding."""
    axes = []
    for k, letter in enumerate("dhw"[-len(sizes) :]):
        dilation = call.attrs.get(f"dilation_{letter}_factor", 1)
        axis = Axis(sizes[k], call.attrs[f"stride_{letter}"], dilation, 0, places[k + 1])
        axes.append(axis.centred(image[k + 1]))
    return axes
