"""Generates padding, slices, transposes, concatenation and resizing."""

from __future__ import annotations

import numpy as np

from nodestep_server.model.graph import Node, Tensor
from nodestep_server.sweep.drafting import (
    BATCH,
    FEW,
    SIZES,
    Choice,
    Draft,
    both_axes,
    constant,
    generates,
    optional,
    zero_point,
)

_IMAGE = (BATCH, *both_axes("height", "width", FEW), Choice("channels", SIZES), zero_point("input"))
_MARGINS = (
    Choice("axes", ("1,2", "3", "2", "0,1,2,3"), ("1,2",), is_ordered=False),
    Choice("before", (1, 0, 2, 5)),
    Choice("after", (1, 0, 2, 5), twin="before"),
)


def _shape(draft: Draft) -> list[int]:
    return [draft[each] for each in ("batch", "height", "width", "channels")]


def _integers(name: str, values: object) -> Tensor:
    return constant(name, np.array(values, np.int32))


@generates("PAD SLICE", *_IMAGE, *_MARGINS)
def _margins(draft: Draft) -> Node:
    """A slice takes away what padding adds."""
    margins = np.zeros((4, 2), int)
    margins[list(map(int, draft["axes"].split(",")))] = draft["before"], draft["after"]
    inner = _shape(draft)
    outer = (inner + margins.sum(axis=1)).tolist()
    if draft.op == "PAD":
        x = draft.tensor("input", inner)
        return draft.node([x, _integers("paddings", margins)], draft.like(x, "output", outer))
    x = draft.tensor("input", outer)
    inputs = [x, _integers("begin", margins[:, 0]), _integers("size", inner)]
    return draft.node(inputs, draft.like(x, "output", inner))


@generates(
    "TRANSPOSE",
    *_IMAGE,
    Choice("order", ("0,3,1,2", "0,2,3,1", "0,2,1,3", "0,1,3,2", "3,2,1,0"), is_ordered=False),
)
def _transpose(draft: Draft) -> Node:
    x, order = draft.tensor("input", _shape(draft)), list(map(int, draft["order"].split(",")))
    y = draft.like(x, "output", [x.shape[axis] for axis in order])
    return draft.node([x, _integers("order", order)], y)


@generates(
    "CONCATENATION",
    *_IMAGE,
    Choice("axis", (3, 2, 1, 0), (3,), is_ordered=False),
    Choice("second_size", SIZES),
)
def _concatenation(draft: Draft) -> Node:
    x, axis = draft.tensor("input", _shape(draft)), draft["axis"]

    def like_input(name: str, size: int) -> Tensor:
        return draft.like(x, name, (*x.shape[:axis], size, *x.shape[axis + 1 :]))

    second = like_input("second", draft["second_size"])
    y = like_input("output", x.shape[axis] + second.shape[axis])
    return draft.node([x, second], y, axis=axis)


@generates(
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    *_IMAGE,
    *both_axes("output_height", "output_width", (2, 1, *FEW[2:])),
    optional("grid", "plain", "half_pixel_centers", "align_corners"),
)
def _resize(draft: Draft) -> Node:
    x, size = draft.tensor("input", _shape(draft)), (draft["output_height"], draft["output_width"])
    y = draft.like(x, "output", (x.shape[0], *size, x.shape[3]))
    options = {each: draft["grid"] == each for each in ("half_pixel_centers", "align_corners")}
    return draft.node([x, _integers("size", size)], y, **options)
