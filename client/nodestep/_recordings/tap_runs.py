"""Matches the runs of a tap log to a model and its inputs, which makes them a recording."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nodestep._causes import WrongInput
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Model, TensorInfo
from nodestep._recordings.input_mistakes import ExplainedInput, explain_input
from nodestep._recordings.recording import Digest, RecordedPass, Recording, digest
from nodestep._recordings.tap_lines import INPUT, Log, Logged, Run
from nodestep_proto.errors import UsageError

_REASONS_SHOWN = 3
_MOST_INPUTS_EXPLAINED = 16
"""A sensor makes a new input for every run, and each search takes time."""


def recording_of(model: Model, log: Log, samples: Sequence[Sample]) -> Recording:
    """Keeps the runs whose inputs are known, from `samples` or from the log itself."""
    if not log.runs:
        message = f"{log.name} has no whole line of the tap, which begin with @ns1"
        if log.damaged_lines:
            message += f"; {len(log.damaged_lines):,} are damaged"
        raise UsageError(message)
    log.share_whole_tensors()
    inputs = _Inputs(model, samples)
    passes, left_out, gaps = [], [], []
    next_number = 0  # Of the run that would carry on from the state that the last pass left.
    for run in log.runs:
        _require_same_model(model, log, run)
        carries = model.has_state and run.number != 1
        is_next, next_number = run.number == next_number, 0
        try:
            if carries and not is_next:
                raise UsageError(
                    "its state is unknown, since the log lacks an earlier run. Log from the boot on"
                )
            passes.append(replace(_pass_of(model, run, inputs), carries=carries))
        except UsageError as reason:
            left_out.append(f"{run.name}: {reason}")
            # A capture often begins in the middle of a run.
            if run.has_beginning or run is not log.runs[0]:
                gaps.append(left_out[-1])
        else:
            gaps += (unfinished := _unfinished(model, run))
            next_number = 0 if unfinished else run.number + 1
    if not passes:
        raise UsageError(f"no run in {log.name} can be judged. In {left_out[-1]}")
    notes = [f"Left out {each}." for each in left_out[:_REASONS_SHOWN]]
    if more := left_out[_REASONS_SHOWN:]:
        notes.append(f"{len(more):,} more runs were left out.")
    return Recording(log.name, passes, notes, gaps, wrong_inputs=list(inputs.wrong.values()))


def median_ticks(log: Log) -> tuple[dict[int, float], int]:
    """By node, for those that the firmware timed; and the ticks per second, or 0 if unknown.

    If the rate changes in the log, only the runs at the last one count.
    """
    rates = [run.ticks_per_second for run in log.runs if run.has_beginning] or [0]
    runs = log.runs
    if len(set(rates)) > 1:
        runs = [run for run in runs if run.has_beginning and run.ticks_per_second == rates[-1]]
    ticks = defaultdict(list)
    for run in runs:
        for (node, output), logged in run.tensors.items():
            if node != INPUT and output == 0 and logged.ticks:
                ticks[node].append(logged.ticks)
    return {node: statistics.median(ticks[node]) for node in sorted(ticks)}, rates[-1]


def _pass_of(model: Model, run: Run, known: _Inputs) -> RecordedPass:
    inputs = [known.of(run, index) for index in range(len(model.inputs))]
    tensors = {}
    for (node, output), logged in run.tensors.items():
        if node != INPUT:
            tensor = model.nodes[node].outputs[output]
            tensors[tensor.index] = _value_of(logged, tensor)
    if not tensors:
        raise UsageError("it has no line of any node")
    return RecordedPass(run.name, inputs, tensors)


def _unfinished(model: Model, run: Run) -> list[str]:
    logged = {node for node, _ in run.tensors}
    unseen = {each.producer for each in model.outputs if each.producer is not None} - logged
    if not unseen:
        return []
    return [
        f"{run.name}: node {min(unseen)} gives an output and has no line. The last is of node "
        f"{max(logged)}, so the log is cut or damaged, or the firmware stopped there"
    ]


def _require_same_model(model: Model, log: Log, run: Run) -> None:
    for (node, output), logged in run.tensors.items():
        tensors = model.inputs if node == INPUT else ()
        tensors = model.nodes[node].outputs if 0 <= node < len(model.nodes) else tensors
        if output >= len(tensors) or tensors[output].nbytes != logged.nbytes:
            what = f"input {output}" if node == INPUT else f"output {output} of node {node}"
            ours = f"{tensors[output].nbytes:,}" if output < len(tensors) else "no such tensor"
            raise UsageError(
                f"{log.name} is not of {model.name}, or numbers its nodes otherwise: in "
                f"{run.name}, {what} has {logged.nbytes:,} bytes, where the model has {ours}"
            )


class _Inputs:
    """Finds what each run really had, from the log and the samples that were given."""

    def __init__(self, model: Model, samples: Sequence[Sample]) -> None:
        self.wrong: dict[tuple[int, str], WrongInput] = {}
        """The first of each input and kind of mistake."""
        self._tensors = model.inputs
        columns = zip(*(sample.inputs for sample in samples), strict=True)
        self._given: list[dict[int, Array]] = [
            {digest(value): value for value in column} for column in columns
        ]
        self._explained: dict[tuple[int, int], ExplainedInput | None] = {}

    def of(self, run: Run, index: int) -> Array:
        logged = run.tensors.get((INPUT, index))
        if logged is None:
            raise UsageError(f"it has no line for input {index}, which ns_tap_input prints")
        seen = _value_of(logged, self._tensors[index])
        if not self._given:
            if isinstance(seen, Digest):
                raise UsageError(
                    f"input {index} is not in the log whole: print it, or give it with -i"
                )
            return seen
        given, key = self._given[index], (index, logged.digest)
        if logged.digest in given:
            return given[logged.digest]
        if key not in self._explained and len(self._explained) < _MOST_INPUTS_EXPLAINED:
            self._explained[key] = explain_input(self._tensors[index], given.values(), seen)
        cause, value = self._explained.get(key) or (None, seen)
        if isinstance(value, Digest):
            raise UsageError(
                f"input {index} is not one of those given with -i, and no usual mistake was found "
                "that gives its digest. Have the firmware print it whole"
            )
        if key in self._explained:
            kind = cause.kind if cause else ""
            self.wrong.setdefault((index, kind), WrongInput(index, run.name, cause))
        return value


def _value_of(logged: Logged, tensor: TensorInfo) -> Array | Digest:
    if logged.data is None:
        return Digest(logged.digest, logged.is_incomplete)
    return np.frombuffer(logged.data, tensor.dtype).reshape(tensor.shape)
