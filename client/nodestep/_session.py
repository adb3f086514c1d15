"""A model loaded on a target. docs/reference/python.md has the rules that every call follows."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from google.protobuf.message import Message

from nodestep import _inspection
from nodestep._inspection import MemoryCheck, Statistics, WatchHit, Watchpoint
from nodestep._measure.profile import Profile, take_profile
from nodestep._model import Array, Model, Node, TensorInfo
from nodestep._open_options import OpenOptions
from nodestep._rpc import events as _events
from nodestep._rpc.connection import Connection
from nodestep._rpc.trace import Step, Trace, TraceReader
from nodestep._rpc.transfer import Transfer, checked
from nodestep._session_guard import SessionGuard
from nodestep._target import TargetInfo, target_from_wire
from nodestep._timing import Timing, timing_from_wire, timing_options
from nodestep_proto.errors import LinkError, UsageError
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.generated import passes_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.names import Names

Key = int | str
NodeKey = int | str | Node
Inputs = Mapping[Any, Any] | Sequence[Any] | Array
_Response = TypeVar("_Response", bound=Message)
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

_CLOSE_TIMEOUT_S = 10
_inherited: list[ExitStack] = []


def _exclusive(
    method: Callable[Concatenate[Session, _Arguments], _Result],
) -> Callable[Concatenate[Session, _Arguments], _Result]:
    @functools.wraps(method)
    def guarded(self: Session, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return self._guard.alone(lambda: method(self, *args, **kwargs))

    return guarded


def borrows_sessions(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Each session among the arguments is left as it was found, however the function ends."""

    @functools.wraps(function)
    def borrowing(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        sessions = {each for each in (*args, *kwargs.values()) if isinstance(each, Session)}
        work: Callable[[], _Result] = functools.partial(function, *args, **kwargs)
        # In one order, or two threads could each hold the session that the other waits for.
        for session in sorted(sessions, key=id):
            work = functools.partial(session._lend, work)
        return work()

    return borrowing


def inputs_of(session: Session) -> dict[int, Array]:
    """The inputs that are set, by index. Only the server knows after a call was interrupted."""
    return session._get_inputs()


class Session:
    """Made by `nodestep.open`. Use it from one thread at a time, in the process that opened it.

    A pass is one execution of the graph on one set of inputs, and the cursor is the last node
    executed in it. Nodes, inputs and outputs are given by index or by name.
    """

    def __init__(
        self,
        connection: Connection,
        files: Mapping[str, bytes],
        options: OpenOptions,
        on_server_cpu: bool = False,
    ) -> None:
        self._files, self._options = files, options
        request = pb.OpenSessionRequest(options=options.to_wire(), on_server_cpu=on_server_cpu)
        request.model_id = connection.upload(files)
        for opened in connection.stream(request, pb.OpenSessionResponse):
            if opened.HasField("event"):
                _events.deliver(opened.event)
        self._connection, self._id = connection, opened.session_id
        self._model = Model(opened.model)
        self._transfer = Transfer(connection, self._id)
        self._request_ids = itertools.count(1)
        self._trace: Trace | None = None
        self._guard = SessionGuard()
        self._is_lent = False
        self._restoring: passes_pb2.RestorePassRequest | None = None
        """Kept until it is answered, so that the next call repeats it after an interrupt."""
        self._resources = ExitStack()
        watcher = _events.EventWatcher(connection, self._id)
        self._close = weakref.finalize(
            self, _end_dropped, os.getpid(), connection, self._id, watcher, self._resources
        )

        self.target: TargetInfo = target_from_wire(opened.target)
        self.nodes: tuple[Node, ...] = self._model.nodes
        self.inputs: tuple[TensorInfo, ...] = self._model.inputs
        self.outputs: tuple[TensorInfo, ...] = self._model.outputs
        self.arena_bytes: int = self._model.arena_bytes
        """All the working memory that the model takes, stack aside."""
        self.image_bytes: int = self._model.image_bytes
        """The size of the model's read-only image."""
        for note in self._model.notes:
            _events.notice(note)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<nodestep.Session of {self._model.name!r}, {len(self.nodes)} nodes>"

    def close(self) -> None:
        """Frees the target, and stops the private server if there is one."""
        if self._trace:
            self._trace.cancel(UsageError("the session was closed before its trace was read"))
        if finalizer := self._close.detach():
            _end(*finalizer[2])

    @property
    @_exclusive
    def cursor(self) -> int:
        """The last node executed in this pass, or -1."""
        return self._call(pb.GetSessionStateRequest(), pb.GetSessionStateResponse).cursor

    @property
    @_exclusive
    def nodes_executed(self) -> int:
        """How many nodes the target has executed, with each repetition counted."""
        return self._call(pb.GetSessionStateRequest(), pb.GetSessionStateResponse).nodes_executed

    @_exclusive
    def set_input(self, input: Key, value: Any) -> None:
        """Starts a new pass. The value must have the input's shape and type."""
        request = pb.SetInputsRequest(inputs=self._send_inputs({input: value}))
        self._call(request, pb.SetInputsResponse)

    @_exclusive
    def reset_state(self) -> None:
        """Starts a new pass from the model's first state, with the same inputs."""
        self._call(pb.ResetStateRequest(), pb.ResetStateResponse)

    @_exclusive
    def execute_node(self, node: NodeKey) -> None:
        """Executes from after the cursor to `node`, replaying the pass if it lies before."""
        self._call(pb.ExecuteNodeRequest(node=self._select(node)), pb.ExecuteNodeResponse)

    @_exclusive
    def get_node_output(self, node: NodeKey, output: int = 0) -> Array:
        """Never executes: raises StaleTensorError unless the tensor holds its value now."""
        return self._read(pb.GetNodeOutputRequest(), pb.GetNodeOutputResponse, node, output)

    @_exclusive
    def debug_get_output(self, node: NodeKey, output: int = 0) -> Array:
        """Executes only what is needed, then reads."""
        return self._read(pb.DebugGetOutputRequest(), pb.DebugGetOutputResponse, node, output)

    @_exclusive
    def set_node_output(self, node: NodeKey, output: int, value: Any) -> None:
        """Executes to `node` and replaces its output, until the next pass."""
        found = self._node(node)
        output = _output_of(found, output)
        array = checked(f"output {output} of {found}", found.outputs[output], value)
        self._settle()
        (tensor,) = self._transfer.send([array])
        request = pb.SetNodeOutputRequest(node=self._select(node), output=output, tensor=tensor)
        self._call(request, pb.SetNodeOutputResponse)

    @_exclusive
    def get_output(self, output: Key = 0) -> Array:
        """An output of the graph. Never executes."""
        selector = types.Selector(index=_index(self._model.output_names, output))
        response = self._call(pb.GetOutputRequest(output=selector), pb.GetOutputResponse)
        return self._transfer.receive(response.tensor)

    @_exclusive
    def run(self, inputs: Inputs | None = None) -> list[Array]:
        """The graph's outputs. Inputs start a new pass; without any, this one is finished."""
        response = self._call(pb.RunRequest(inputs=self._send_inputs(inputs)), pb.RunResponse)
        return [self._transfer.receive(tensor) for tensor in response.outputs]

    @_exclusive
    def trace(
        self, inputs: Inputs | None = None, nodes: Iterable[NodeKey] | None = None
    ) -> Iterator[Step]:
        """Each node with its outputs, streamed from one pass. `nodes` selects which."""
        if isinstance(nodes, int | np.integer | str | Node):
            nodes = [nodes]
        selectors = None if nodes is None else [self._select(node) for node in nodes]
        if selectors == []:
            self.run(inputs)
            return iter(())
        request = pb.TraceRequest(inputs=self._send_inputs(inputs), nodes=selectors)
        self._address(request)
        trace = Trace(self._transfer.trace(request, self.nodes), must_finish=self._model.has_state)
        try:
            self._trace = trace
            trace.start()
            return TraceReader(trace, self._guard, self)
        except BaseException:
            trace.interrupt()
            raise

    @_exclusive
    def run_individual_node(
        self,
        node: NodeKey,
        number: int = 10,
        repeat: int = 5,
        min_repeat_ms: float = 0,
        *,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
    ) -> Timing:
        """Times one node on its real inputs, and leaves the cursor on it.

        After one untimed call come `repeat` repeats of `number` calls. `number` is raised, once,
        until a repeat lasts `min_repeat_ms`. The target rests for `cooldown_interval_ms` after
        each repeat whose index is a multiple of `repeats_to_cooldown`.
        """
        options = timing_options(
            number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown
        )
        request = pb.RunIndividualNodeRequest(node=self._select(node), options=options)
        return timing_from_wire(self._call(request, pb.RunIndividualNodeResponse).timing)

    @_exclusive
    def run_individual(
        self,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        *,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
    ) -> list[Timing]:
        """`run_individual_node` for each node in turn."""
        options = timing_options(
            number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown
        )
        request = pb.RunIndividualRequest(options=options)
        self._address(request)
        timings: list[Timing] = []
        for response in self._connection.stream(request, pb.RunIndividualResponse):
            timings += map(timing_from_wire, response.timings)
            _events.report_progress("timing nodes", len(timings), len(self.nodes))
        return timings

    @_exclusive
    def benchmark(
        self,
        number: int = 10,
        repeat: int = 5,
        min_repeat_ms: float = 0,
        *,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
    ) -> Timing:
        """Times the whole graph as `run_individual_node` times a node."""
        options = timing_options(
            number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown
        )
        response = self._call(pb.BenchmarkRequest(options=options), pb.BenchmarkResponse)
        return timing_from_wire(response.timing)

    def profile(
        self,
        collectors: Sequence[str] | None = None,
        *,
        number: int = 1,
        repeat: int = 10,
        min_repeat_ms: float = 0,
    ) -> Profile:
        """Times each node on its own, and then the whole graph. The session stays as it was."""
        return self._lend(lambda: take_profile(self, collectors, number, repeat, min_repeat_ms))

    @_exclusive
    def get_node_statistics(self, node: NodeKey, output: int = 0) -> Statistics:
        """As `get_node_output`, but the target sums the tensor up, and it does not travel."""
        return _inspection.get_node_statistics(self, node, output)

    @_exclusive
    def watch(
        self, *watchpoints: Watchpoint, until: NodeKey | None = None, resume: bool = False
    ) -> WatchHit | None:
        """Replays the pass to `until` or its end, but stops at a node that trips a watchpoint.

        Without watchpoints, it looks for a NaN or an infinity. With `resume` it carries on from
        after the cursor.
        """
        return _inspection.watch(self, watchpoints, until, resume)

    @_exclusive
    def check_memory(self) -> MemoryCheck:
        """Replays the pass to its end, looking for kernels that misuse memory."""
        return _inspection.check_memory(self)

    @_exclusive
    def get_graph_params(self) -> dict[str, Array]:
        """The weights in the source model's layout. Raises TargetError if the target's differ."""
        self._settle()
        return self._transfer.weights()

    def _own(self, resources: ExitStack) -> None:
        self._resources.push(resources)

    @_exclusive
    def _lend(self, work: Callable[[], _Result]) -> _Result:
        saved = self._call(passes_pb2.SavePassRequest(), passes_pb2.SavePassResponse)
        restoring = passes_pb2.RestorePassRequest(
            session_id=self._id, pass_id=saved.pass_id, request_id=next(self._request_ids)
        )
        was_lent = self._is_lent
        try:
            self._is_lent = True
            return work()
        finally:
            self._restoring, self._is_lent = restoring, was_lent
            if self._trace:
                self._trace.interrupt()
            # If the server is out of reach, the next call tries again and says so.
            with suppress(LinkError):
                if self._close.alive:
                    self._settle()

    @_exclusive
    def _get_inputs(self) -> dict[int, Array]:
        self._settle()
        return self._transfer.inputs(self.inputs)

    def _settle(self) -> None:
        if not self._close.alive:
            raise UsageError("the session is closed")
        if self._trace:
            self._trace.settle()
            self._trace = None
        if self._restoring:
            self._connection.call(self._restoring, passes_pb2.RestorePassResponse)
            self._restoring = None

    def _address(self, request: Any) -> None:
        self._settle()
        self._guard.require_own_inputs()
        request.session_id = self._id
        if hasattr(request, "request_id"):
            request.request_id = next(self._request_ids)

    def _call(self, request: Message, response: type[_Response]) -> _Response:
        self._address(request)
        return self._connection.call(request, response)

    def _read(self, request: Any, response: type[Any], node: NodeKey, output: int) -> Array:
        found = self._node(node)
        # Filled in place, since a nested message would be built and then copied.
        request.node.index, request.output = found.index, _output_of(found, output)
        return self._transfer.receive(self._call(request, response).tensor)

    def _node(self, node: NodeKey) -> Node:
        if not isinstance(node, Node):
            return self.nodes[_index(self._model.node_names, node)]
        found = self._node(node.index)
        if (found.name, found.op) != (node.name, node.op):
            raise UsageError(f"{node} is of another model: here that index is {found}")
        return found

    def _select(self, node: NodeKey) -> types.Selector:
        return types.Selector(index=self._node(node).index)

    def _output(self, node: NodeKey, output: int) -> int:
        return _output_of(self._node(node), output)

    def _send_inputs(self, inputs: Inputs | None) -> list[pb.Input]:
        arrays: dict[int, Array] = {}
        for key, value in self._keyed(inputs):
            index = _index(self._model.input_names, key)
            label = f"input {index} ({self.inputs[index].name!r})"
            if index in arrays:
                raise UsageError(f"{label} was given twice")
            arrays[index] = checked(label, self.inputs[index], value)
        self._settle()
        if not self._is_lent:
            self._guard.note_inputs(arrays)
        return [
            pb.Input(input=types.Selector(index=index), tensor=tensor)
            for index, tensor in zip(arrays, self._transfer.send(arrays.values()), strict=True)
        ]

    def _keyed(self, inputs: Inputs | None) -> Iterable[tuple[Any, Any]]:
        if inputs is None:
            return ()
        if isinstance(inputs, Mapping):
            return inputs.items()
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(values) != len(self.inputs):
            raise UsageError(
                f"the model has {len(self.inputs)} input(s), but {len(values)} were given: pass a "
                "list with an array for each, or a dict by name"
            )
        return enumerate(values)


def _is_index(key: object) -> bool:
    return type(key) is int or (isinstance(key, int | np.integer) and not isinstance(key, bool))


def _output_of(node: Node, output: int) -> int:
    if not _is_index(output) or not 0 <= output < len(node.outputs):
        count = f"{len(node.outputs)} output" + "s" * (len(node.outputs) != 1)
        raise UsageError(f"{node} has {count}, so there is no output {output!r}", node.index)
    return operator.index(output)


def _index(names: Names, key: Any) -> int:
    if not isinstance(key, str) and not _is_index(key):
        raise UsageError(f"expected an index or a name, not {key!r}")
    return names.index(key if isinstance(key, str) else int(key))


def _end_dropped(*arguments: Any) -> None:
    """The garbage collector may run this on one of the daemon threads that closing waits for."""
    if threading.current_thread().daemon:
        threading.Thread(target=_end, args=arguments, daemon=False).start()
    else:
        _end(*arguments)


def _end(
    owner: int,
    connection: Connection,
    session_id: str,
    watcher: _events.EventWatcher,
    resources: ExitStack,
) -> None:
    if os.getpid() != owner:
        # A forked child leaves its parent's session and server alone, even when it is collected.
        _inherited.append(resources)
        return
    with resources:
        # A server that cannot be reached frees the session itself, after its time-out.
        with suppress(LinkError):
            request = pb.CloseSessionRequest(session_id=session_id)
            connection.call(request, pb.CloseSessionResponse, _CLOSE_TIMEOUT_S)
        watcher.finish()
