"""A session as either side of a comparison."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nodestep._compare.sides import Difference, Outputs, Side, Values
from nodestep._inspection import MemoryCheck
from nodestep._model import Array, TensorInfo
from nodestep._recordings.recording import digest
from nodestep._session import Session
from nodestep_proto.errors import Error, TargetError, UsageError
from nodestep_proto.support.digests import MPEG2_DIGESTS, mpeg2_crc
from nodestep_proto.tensors import wire_bytes


class Live(Side):
    def __init__(self, session: Session, name: str = "") -> None:
        """Only the other side is given a name. Its errors carry it, to tell them from ours."""
        self.session, self.model, self.nodes = session, session.model, session.nodes
        self.name, self._is_other = name or session.model.engine or session.target.name, bool(name)
        self.can_replace = "replace" in session.target.capabilities
        self._unrunnable = [node for node in session.nodes if node.problem]
        self._digest = _mpeg2_digest if MPEG2_DIGESTS in session.target.capabilities else digest
        self._supplied: set[tuple[int, int]] = set()
        """The outputs that were replaced in this pass, by node and position."""

    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        with self._naming_errors():
            if carry:
                # The last nodes may have no outputs, so that nothing has asked for them yet.
                self.session.execute_node(len(self.nodes) - 1)
                self.session.remote.set_inputs(dict(enumerate(inputs)))
            else:
                self.start.begin(self.session, inputs)
        self._supplied.clear()

    def advance(self, first: int, expected: Sequence[Outputs]) -> Difference | None:
        end = self._end_of_reach(first)
        known = list(itertools.takewhile(_is_whole, expected[: end - first]))
        node = None
        if known:
            digests = [
                self._digest(each) for outputs in known for each in outputs if each is not None
            ]
            node = self.session.remote.execute_expecting(first, first + len(known) - 1, digests)
        if node is None:
            if len(known) == len(expected):
                return None
            node = first + len(known)
            if node == end:
                return Difference(node, self._nothing(node))
            self.session.execute_node(node)
        return Difference(node, self._fetch(node, expected[node - first]))

    def compute(self, first: int, end: int) -> list[Outputs]:
        computed: list[Outputs] = []
        reach = self._end_of_reach(first)
        with self._naming_errors():
            for node in range(first, end):
                if node == reach:
                    return [*computed, self._nothing(node)]
                try:
                    computed.append(self._outputs(node))
                except TargetError:
                    if not computed:
                        raise
                    break
        return computed

    def trace(self) -> list[Outputs]:
        end = self._end_of_reach(0)
        with self._naming_errors():
            if end == len(self.nodes):
                return [outputs for _, outputs in self.session.trace()]
            unknown = map(self._nothing, range(end, len(self.nodes)))
            return [*map(self._outputs, range(end)), *unknown]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        if self._unrunnable:
            node = self._unrunnable[0]
            raise UsageError(f"{self.name} has no kernel for {node}, so it cannot run the model")
        self.begin(inputs)
        with self._naming_errors():
            return self.session.run()

    def why_missing(self, node: int) -> str:
        if problem := self.nodes[node].problem:
            return f"{self.name} cannot run it: {problem}"
        if (blocker := self._first_unsupplied()) < node:
            return f"{self.name} stops at node {blocker}, for whose output neither side has a value"
        return super().why_missing(node)

    def replace(self, node: int, output: int, value: Array) -> bool:
        if not self.can_replace or self._first_unsupplied() < node:
            return False
        if not self.nodes[node].outputs[output].is_known:
            return False
        with self._naming_errors():
            try:
                self.session.set_node_output(node, output, value)
            except UsageError:  # A constant, or bytes that a later node reads under another name.
                return False
        self._supplied.add((node, output))
        return True

    def overwritten(self, tensors: Sequence[TensorInfo], values: Values) -> list[TensorInfo]:
        pairs = zip(tensors, self._digests(tensors), strict=True)
        return [tensor for tensor, found in pairs if found != digest(values[tensor.index])]

    def find_overwriter(self, tensor: TensorInfo, value: Array, last: int) -> int | None:
        wanted = [digest(value)]
        for node in range(tensor.producer or 0, last + 1):
            self.session.execute_node(node)
            if self._digests([tensor]) != wanted:
                # If its producer gives another value this time, the replay shows nothing.
                return None if node == tensor.producer else node
        return None

    def damaged_weights(self) -> list[tuple[int, str]]:
        if "damaged_weights" not in self.session.target.capabilities:
            return []
        damaged = self.session.remote.damaged_weights()
        return [(node, weight.description) for weight in damaged for node in weight.nodes]

    def check_memory(self) -> MemoryCheck:
        return self.session.check_memory()

    def _first_unsupplied(self) -> int:
        """The first node that cannot run and still lacks an output, or else the number of nodes."""
        for node in self._unrunnable:
            supplied = [(node.index, k) in self._supplied for k in range(len(node.outputs))]
            # A node without outputs changes the state, which nobody can supply.
            if not supplied or not all(supplied):
                return node.index
        return len(self.nodes)

    def _end_of_reach(self, first: int) -> int:
        """The first node from `first` on whose outputs this side cannot compute now."""
        ahead = [node.index for node in self._unrunnable if node.index >= first]
        return max(min([self._first_unsupplied(), *ahead]), first)

    def _nothing(self, node: int) -> Outputs:
        return [None] * len(self.nodes[node].outputs)

    def _outputs(self, node: int) -> Outputs:
        count = len(self.nodes[node].outputs)
        return [self.session.debug_get_output(node, output) for output in range(count)]

    def _fetch(self, node: int, expected: Outputs) -> list[Array]:
        """Moves only those outputs whose digests differ."""
        tensors = self.nodes[node].outputs
        digests = self._digests(tensors) if len(tensors) > 1 else [None] * len(tensors)
        return [
            value
            if value is not None and found is not None and found == digest(value)
            else self.session.get_node_output(node, output)
            for output, (value, found) in enumerate(zip(expected, digests, strict=True))
        ]

    def _digests(self, tensors: Sequence[TensorInfo]) -> Sequence[int | None]:
        return self.session.remote.digests([each.index for each in tensors]) if tensors else []

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if not self._is_other:
                raise
            message = f"on the other side, {self.name}: {error}"
            raise type(error)(message, error.node, reason=error.reason) from error


def _mpeg2_digest(array: Array) -> int:
    return mpeg2_crc(wire_bytes(array))


def _is_whole(outputs: Outputs) -> bool:
    return all(each is not None for each in outputs)
