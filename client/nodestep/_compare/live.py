"""A session as either side of a comparison."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from nodestep._compare.sides import Difference, Feedable, Outputs, Subject, Unrounded, Values
from nodestep._inspection import MemoryCheck
from nodestep._model import Array, Node, TensorInfo
from nodestep._session import Session
from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import Error, TargetError, UsageError
from nodestep_proto.generated import comparison_pb2 as pb
from nodestep_proto.generated import debugger_pb2
from nodestep_proto.tensors import chunks, wire_bytes

_POSITIONS_PER_MESSAGE = CHUNK_BYTES // 10


def digest(array: Array) -> int:
    return zlib.crc32(wire_bytes(array))


def begin_pass(session: Session, inputs: Sequence[Array], *, carry: bool = False) -> None:
    """Unless `carry`, from the first state, so that no result depends on earlier samples."""
    if carry:
        # The last nodes may have no outputs, so that nothing has asked for them yet.
        session.execute_node(len(session.nodes) - 1)
    elif not inputs or session._model.has_state:
        session.reset_state()
    if inputs or carry:
        request = debugger_pb2.SetInputsRequest(inputs=session._send_inputs(list(inputs)))
        session._call(request, debugger_pb2.SetInputsResponse)


@contextmanager
def diagnosing(session: Session) -> Iterator[None]:
    """Lets the session run even with damaged weights, which a comparison is there to find."""
    try:
        session._call(pb.SetDiagnosingRequest(diagnosing=True), pb.SetDiagnosingResponse)
        yield
    finally:
        with suppress(Error):  # A session that is lost gives no more values anyway.
            session._call(pb.SetDiagnosingRequest(diagnosing=False), pb.SetDiagnosingResponse)


def _replace(session: Session, node: int, output: int, value: Array) -> bool:
    try:
        session.set_node_output(node, output, value)
    except UsageError:  # A constant, or bytes that a later node reads under another name.
        return False
    return True


class SessionSubject(Subject):
    def __init__(self, session: Session) -> None:
        self._session = session
        self.model, self.name = session._model, session.target.name

    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        begin_pass(self._session, inputs, carry=carry)

    def advance(self, first: int, expected: Sequence[Outputs]) -> Difference | None:
        known = list(itertools.takewhile(_is_whole, expected))
        node = None
        if known:
            request = pb.ExecuteExpectingRequest(
                first_node=first,
                last_node=first + len(known) - 1,
                digests=[digest(each) for outputs in known for each in outputs if each is not None],
            )
            response = self._session._call(request, pb.ExecuteExpectingResponse)
            node = response.differing_node if response.HasField("differing_node") else None
        if node is None:
            if len(known) == len(expected):
                return None
            node = first + len(known)
            self._session.execute_node(node)
        return Difference(node, self._fetch(node, expected[node - first]))

    def replace(self, node: int, output: int, value: Array) -> bool:
        return _replace(self._session, node, output, value)

    def unrounded(self, node: Node, values: Values, positions: Array) -> Unrounded | None:
        def requests() -> Iterator[pb.ComputeUnroundedRequest]:
            yield pb.ComputeUnroundedRequest(session_id=self._session._id, node=node.index)
            for index in {each.index for each in node.inputs if each and each.index in values}:
                for _, piece in chunks(wire_bytes(values[index])):
                    yield pb.ComputeUnroundedRequest(tensor=index, data=piece)
            for start in range(0, len(positions), _POSITIONS_PER_MESSAGE):
                some = positions[start : start + _POSITIONS_PER_MESSAGE]
                yield pb.ComputeUnroundedRequest(positions=some.tolist())

        response = self._session._connection.call(requests(), pb.ComputeUnroundedResponse)
        if not response.results:
            return None
        return Unrounded(np.array(response.results), np.array(response.tie_distances))

    def overwritten(self, tensors: Sequence[TensorInfo], values: Values) -> list[TensorInfo]:
        pairs = zip(tensors, self._digests(tensors), strict=True)
        return [tensor for tensor, found in pairs if found != digest(values[tensor.index])]

    def find_overwriter(self, tensor: TensorInfo, value: Array, last: int) -> int | None:
        wanted = [digest(value)]
        for node in range(tensor.producer or 0, last + 1):
            self._session.execute_node(node)
            if self._digests([tensor]) != wanted:
                # If its producer gives another value this time, the replay shows nothing.
                return None if node == tensor.producer else node
        return None

    def damaged_weights(self) -> list[tuple[int, str]]:
        response = self._session._call(
            pb.FindDamagedWeightsRequest(), pb.FindDamagedWeightsResponse
        )
        return [(node, weight.description) for weight in response.weights for node in weight.nodes]

    def check_memory(self) -> MemoryCheck:
        return self._session.check_memory()

    def _fetch(self, node: int, expected: Outputs) -> list[Array]:
        """Moves only those outputs whose digests differ."""
        tensors = self.model.nodes[node].outputs
        digests = self._digests(tensors) if len(tensors) > 1 else [None] * len(tensors)
        return [
            value
            if value is not None and found is not None and found == digest(value)
            else self._session.get_node_output(node, output)
            for output, (value, found) in enumerate(zip(expected, digests, strict=True))
        ]

    def _digests(self, tensors: Sequence[TensorInfo]) -> Sequence[int | None]:
        if not tensors:
            return []
        request = pb.DigestTensorsRequest(tensors=[tensor.index for tensor in tensors])
        return list(self._session._call(request, pb.DigestTensorsResponse).digests)


def _is_whole(outputs: Outputs) -> bool:
    return all(each is not None for each in outputs)


class SessionOther(Feedable):
    def __init__(self, session: Session, name: str, hollow: Collection[int] = ()) -> None:
        """`hollow` nodes have no kernel here, and must be given their outputs."""
        self._session, self.name, self._hollow = session, name, frozenset(hollow)

    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        with self._named():
            begin_pass(self._session, inputs, carry=carry)

    def trace(self, inputs: Sequence[Array], *, carry: bool = False) -> list[Outputs]:
        self.begin(inputs, carry=carry)
        with self._named():
            if not self._hollow:
                return [outputs for _, outputs in self._session.trace()]
            end = min(self._hollow)
            unknown = [[None] * len(node.outputs) for node in self._session.nodes[end:]]
            return [*map(self._outputs, range(end)), *unknown]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        if self._hollow:
            node = self._session.nodes[min(self._hollow)]
            raise UsageError(f"{self.name} has no kernel for {node}, so it cannot run the model")
        self.begin(inputs)
        with self._named():
            return self._session.run()

    def replace(self, node: int, output: int, value: Array) -> bool:
        with self._named():
            return _replace(self._session, node, output, value)

    def compute(self, first: int, end: int) -> list[Outputs]:
        computed: list[Outputs] = []
        with self._named():
            for node in range(first, end):
                if node in self._hollow:
                    return [*computed, [None] * len(self._session.nodes[node].outputs)]
                try:
                    computed.append(self._outputs(node))
                except TargetError:
                    if not computed:
                        raise
                    break
        return computed

    def _outputs(self, node: int) -> Outputs:
        count = len(self._session.nodes[node].outputs)
        return [self._session.debug_get_output(node, output) for output in range(count)]

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Or its errors would read as the subject's."""
        try:
            yield
        except Error as error:
            raise type(error)(f"on the other side, {self.name}: {error}", error.node) from error
