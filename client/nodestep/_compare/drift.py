"""Finds the node at which a recording's passes part, although their inputs are the same."""

from __future__ import annotations

from collections import defaultdict

from nodestep._compare.causes import DRIFT
from nodestep._compare.judge import Judge
from nodestep._recordings.recording import Digest, Recording, digest


def blame_drift(judge: Judge, recording: Recording) -> None:
    model = judge.subject.model
    if model.has_state:
        return
    # By node and the digests of the graph's inputs and of its own: the first pass of each result.
    results: dict[tuple[int, object], dict[object, str]] = defaultdict(dict)
    for each in recording.passes:
        digests = {
            index: held.crc32 if isinstance(held, Digest) else digest(held)
            for index, held in each.tensors.items()
        }
        given = tuple(map(digest, each.inputs))
        for node in model.nodes:
            made = [t for t in node.inputs if t and t.kind == "activation"]
            read, written = (tuple(digests.get(t.index) for t in ts) for ts in (made, node.outputs))
            if None not in (*read, *written):
                results[node.index, (given, read)].setdefault(written, each.name)
    for (index, _), names in results.items():
        if len(names) > 1 and not judge.tallies[index].cause:
            first, second, *_ = names.values()
            finding = f"one input gave {len(names):,} different results, as in {first} and {second}"
            judge.blame(index, finding)
            judge.tallies[index].cause = DRIFT
