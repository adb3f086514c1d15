"""Operators that choose the best scores or boxes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import FUNCTION_SHARE, error_of
from nodestep_server.referee.formulas import EPSILON, Call, Result, formula
from nodestep_server.referee.selection import Suppression, just_below, ranked, top_k


class _Detection(NamedTuple):
    box: int
    label: int


@formula("tflite", "TOPK_V2")
def largest(call: Call) -> list[Result]:
    return list(top_k(call.raw(0), call.integers(1)[0], -1, largest=True))


@formula("tflite", "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def non_max_suppression(call: Call) -> list[Result]:
    overlap, *others = (call.wide(k).item() for k in range(3, len(call.stored)))
    claimed = call.observed[0][: call.observed[-1].item()].tolist() if call.observed else []
    suppression = Suppression(call.wide(0), just_below(overlap), *others)
    chosen, scores = suppression.choose(call.wide(1), call.output.size, claimed)
    spare = 0, call.output.size - len(chosen)
    indices, count = Result(np.pad(np.array(chosen, int), spare)), Result(np.array(len(chosen)))
    if len(call.node.outputs) == 2:
        return [indices, count]
    return [indices, Result(np.pad(scores.value, spare), np.pad(error_of(scores), spare)), count]


@formula("tflite", "TFLite_Detection_PostProcess")
def detection(call: Call) -> list[Result]:
    """TFLite leaves the rows after the last detection as they were, so those are undefined."""
    attrs, boxes = call.attrs, _decoded(call)
    scores = call.real(1)[0, :, -attrs["num_classes"] :]
    limits = attrs["nms_iou_threshold"], just_below(attrs["nms_score_threshold"])
    detect = _by_class if attrs["use_regular_nms"] else _by_best_class
    claimed = _claimed(call, boxes.value, scores)
    rows, count = detect(call, Suppression(boxes.value, *limits), scores, claimed)

    corners, errors = np.full((2, call.output.shape[1], 4), np.nan)
    labels, best = np.full((2, len(corners)), np.nan)
    for place, (box, label) in rows.items():
        corners[place], errors[place] = boxes.value[box], np.asarray(boxes.error)[box]
        labels[place], best[place] = label, scores[box, label]
    return [Result(corners, errors), Result(labels), Result(best), Result(np.array(count))]


def _decoded(call: Call) -> Result:
    offsets = call.real(0)[0, :, :4] / [call.attrs[f"{axis}_scale"] for axis in "yxhw"]
    anchors, sizes = np.hsplit(call.real(2), 2)
    shifts, halves = offsets[:, :2] * sizes, np.exp(offsets[:, 2:]) * sizes / 2
    error = 4 * EPSILON * (np.abs(anchors) + np.abs(shifts)) + FUNCTION_SHARE * np.abs(halves)
    centres = anchors + shifts
    return Result(np.hstack([centres - halves, centres + halves]), np.hstack([error, error]))


def _claimed(call: Call, corners: Array, scores: Array) -> list[_Detection]:
    """The outputs do not number their boxes, so each is taken for the one most like it."""
    claimed = []
    for box, stated, score in zip(*(each[0] for each in call.observed[:3]), strict=True):
        label = int(stated) if stated in range(scores.shape[1]) else 0
        distances = np.abs(corners - box).max(1) + np.abs(scores[:, label] - score)
        claimed.append(_Detection(int(distances.argmin()), label))
    return claimed


def _by_best_class(
    call: Call, suppression: Suppression, scores: Array, claimed: list[_Detection]
) -> tuple[dict[int, _Detection], int]:
    """The detections by their rows, and the count that is reported."""
    step = call.attrs["max_classes_per_detection"]
    boxes = [each.box for each in claimed[::step]]
    chosen, _ = suppression.choose(scores.max(1), call.attrs["max_detections"], boxes)
    rows: dict[int, _Detection] = {}
    for k, box in enumerate(chosen):
        labels = ranked(scores[box], [each.label for each in claimed[k * step :][:step]])
        rows |= {k * step + n: _Detection(box, label) for n, label in enumerate(labels[:step])}
    return rows, len(chosen)


def _by_class(
    call: Call, suppression: Suppression, scores: Array, claimed: list[_Detection]
) -> tuple[dict[int, _Detection], int]:
    found, most = [], call.attrs["max_detections"]
    if call.observed:
        claimed = claimed[: int(np.clip(np.nan_to_num(call.observed[3].item()), 0, most))]
    for label, column in enumerate(scores.T):
        boxes = [each.box for each in claimed if each.label == label]
        chosen, _ = suppression.choose(column, min(call.attrs["detections_per_class"], most), boxes)
        found += [_Detection(box, label) for box in chosen]
    places = [found.index(each) for each in claimed if each in found]
    order = ranked(np.array([scores[each] for each in found]), places)[:most]
    return {row: found[place] for row, place in enumerate(order)}, len(order)
