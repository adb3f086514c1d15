"""Finds the nodes that give other results as the engine ships than when they are stepped.

Stepping makes every tensor an output, which keeps the engine from fusing nodes or reusing memory.
So the graph is cut after a node, and what comes before the cut runs as it ships. A bisection finds
the first cut that is wrong, and a second one how many nodes before it the fault needs. The stepped
side then carries on from the shipped values, so that no difference counts twice.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nodestep_proto.generated import comparison_pb2 as pb
from nodestep_proto.support.rounding import Rules, distance
from nodestep_server.backends.engines.drivers.base import Settings
from nodestep_server.backends.engines.instances import Host, Instance, Pass
from nodestep_server.backends.engines.parts import Part
from nodestep_server.model.graph import Array, Tensor
from nodestep_server.model.traits import traits_of
from nodestep_server.referee.default import beyond_accumulated_rounding

_Values = Mapping[Tensor, bytes]

_DEQUANTIZERS = ("DequantizeLinear", "DEQUANTIZE")
_LARGE_TENSOR, _MOST_ROUNDED = 256, 0.25
"""Sound kernels round up to an eighth of a large tensor apart, and one that truncates, half."""


class _Outcome(NamedTuple):
    rounded: list[Tensor]
    wrong: dict[Tensor, str]
    """With a description of the difference."""


class ShippedCheck:
    def __init__(
        self,
        host: Host,
        shipped: Instance,
        current: Pass,
        stepped_value: Callable[[Tensor], bytes],
        rules: Rules,
    ) -> None:
        """`shipped` has run the `current` pass."""
        self._host, self._graph, self._cutter = host, host.graph, host.cutter
        self._settings, self._pass = shipped.settings, current
        self._stepped_value, self._rules = stepped_value, rules
        computed = self._cutter.producers
        # A fusion may skip the rounding to float16 between nodes, which float32 results then show.
        halves = [
            tensor
            for tensor, node in computed.items()
            if tensor.known_dtype == np.float16 and node not in self._cutter.weight_nodes
        ]
        if halves and not rules.exact:
            self._rules = replace(rules, tolerance=rules.float_tolerance(halves[0]))
        readable = [each for each in self._graph.outputs if each in computed and each.is_known]
        self._outputs = {each: shipped.read(each, 0, each.nbytes) for each in readable}

    def differences(self) -> Iterator[pb.ShippedDifference]:
        stepped = {tensor: self._stepped_value(tensor) for tensor in self._outputs}
        outcome = self._judge(self._outputs, stepped)
        if self._pass.before:
            # A cut would also cut off the nodes that wrote the state.
            if outcome.wrong:
                yield self._difference(outcome, 0)
        elif outcome.wrong or any(each.dtype.kind != "f" for each in outcome.rounded):
            yield from self._search()

    def _search(self) -> Iterator[pb.ShippedDifference]:
        start, values = 0, self._pass.inputs
        for stop in self._rounding_places():
            while start < stop:
                end = stop
                found, outcome = self._compare(start, end, values)
                if outcome.wrong:
                    end = self._first_wrong_end(start, stop, values)
                    # A sound node may only have magnified rounding errors from before it.
                    found, outcome = self._compare(end - 1, end, self._shipped_before(end - 1))
                if outcome.wrong:
                    yield self._difference(outcome, self._latest_start(end))
                for tensor in outcome.rounded:
                    if self._cutter.producers[tensor] >= start:
                        yield pb.ShippedDifference(nodes=[self._cutter.producers[tensor]])
                start, values = end, found
                self._host.events.progress("checking as shipped", start, len(self._graph.nodes))

    def _rounding_places(self) -> Iterator[int]:
        """A cut after each place where a step of rounding can arise, since later nodes magnify it.

        An engine may fuse a QuantizeLinear only if its output is not the model's, so there the cut
        comes after the DequantizeLinear that follows.
        """
        nodes = self._graph.nodes
        dequantized = {node.input(0) for node in nodes if node.op in _DEQUANTIZERS}
        for index, node in enumerate(nodes[:-1]):
            rounds = traits_of(self._graph.format, node).quantizes or any(
                each.quantization for each in node.outputs
            )
            is_place = node.op in _DEQUANTIZERS or (rounds and dequantized.isdisjoint(node.outputs))
            if is_place and index not in self._cutter.weight_nodes:
                yield index + 1
        yield len(nodes)

    def _first_wrong_end(self, start: int, stop: int, values: _Values) -> int:
        def is_wrong(end: int) -> bool:
            return bool(self._compare(start, end, values)[1].wrong)

        return bisect.bisect_left(range(stop), True, lo=start + 1, key=is_wrong)

    def _latest_start(self, end: int) -> int:
        """The first node of the shortest part that is still wrong."""

        def is_right(start: int) -> bool:
            part, values = self._cutter.part(range(start, end)), self._shipped_before(start)
            found = self._run(part, values, self._settings)
            return not self._judge(found, self._stepped(part, values)).wrong

        return bisect.bisect_left(range(end), True, lo=1, key=is_right) - 1

    def _compare(self, start: int, end: int, values: _Values) -> tuple[_Values, _Outcome]:
        """The graph as shipped up to `end`, against its nodes from `start`, stepped on `values`."""
        found = self._shipped_before(end)
        stepped = self._stepped(self._cutter.part(range(start, end)), values)
        return found, self._judge(found, {**values, **stepped})

    def _shipped_before(self, end: int) -> _Values:
        if end == len(self._graph.nodes):
            return self._outputs
        return self._run(self._cutter.part(range(end)), self._pass.inputs, self._settings)

    def _stepped(self, part: Part, values: _Values) -> _Values:
        working = [index for index in part.nodes if index not in self._cutter.weight_nodes]
        exposed = part._replace(outputs=tuple(self._cutter.results(working)))
        return self._run(exposed, values, self._settings._replace(optimizes=False), part.outputs)

    def _run(
        self,
        part: Part,
        values: _Values,
        settings: Settings,
        wanted: tuple[Tensor, ...] | None = None,
    ) -> _Values:
        readable = [each for each in (part.outputs if wanted is None else wanted) if each.is_known]
        if not readable:
            return {}
        with closing(Instance(self._host, part, settings)) as instance:
            instance.run(Pass({**self._pass.inputs, **values}))
            return {tensor: instance.read(tensor, 0, tensor.nbytes) for tensor in readable}

    def _judge(self, found: _Values, expected: _Values) -> _Outcome:
        outcome = _Outcome([], {})
        for tensor, data in found.items():
            if tensor in expected and data != expected[tensor]:
                ours, theirs = (
                    np.frombuffer(each, tensor.dtype) for each in (data, expected[tensor])
                )
                if fault := self._fault(tensor, ours, theirs):
                    outcome.wrong[tensor] = fault
                else:
                    outcome.rounded.append(tensor)
        return outcome

    def _fault(self, tensor: Tensor, found: Array, expected: Array) -> str:
        """Empty if rounding explains the difference."""
        name, node = tensor.name, self._graph.nodes[self._cutter.producers[tensor]]
        source = node.input(0)
        given = source.quantization if source and node.op in _DEQUANTIZERS else None
        if source and given and not given.per_channel and np.isfinite([found, expected]).all():
            # The rounding happened before, so the difference is counted in that tensor's steps.
            found, expected = np.rint(np.array([found, expected]) / given.scales[0]).astype(int)
            tensor = source
        traits = traits_of(self._graph.format, node)
        wrong, allowed = beyond_accumulated_rounding(
            self._rules, traits, node, tensor, found, expected
        )
        apart = distance(found, expected)
        is_biased = found.size >= _LARGE_TENSOR and np.mean(apart > 0) > _MOST_ROUNDED
        if not wrong.any() and is_biased and found.dtype.kind != "f" and self._rules.steps is None:
            wrong, allowed = apart > 0, f"{allowed}, in up to {_MOST_ROUNDED:.0%} of the values"
        if not wrong.any():
            return ""
        return (
            f"{int(wrong.sum()):,} of {wrong.size:,} values of {name!r} differ, by up to "
            f"{apart[wrong].max():.3g} (allowed: {allowed})"
        )

    def _difference(self, outcome: _Outcome, start: int) -> pb.ShippedDifference:
        earlier = self._cutter.results(range(start))
        nodes = self._cutter.leading_to(outcome.wrong, set(earlier))
        return pb.ShippedDifference(nodes=nodes, fault=next(iter(outcome.wrong.values())))
