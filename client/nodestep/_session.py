"""A model loaded on a target. docs/reference/python.md has the rules that every call follows."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from nodestep._inspection import MemoryCheck, Statistics, WatchHit, Watchpoint
from nodestep._measure.profile import Profile, take_profile
from nodestep._model import Array, Model, Node, TensorInfo
from nodestep._open_options import OpenOptions
from nodestep._reports.tensor_names import (
    NodeKey,
    TensorKey,
    find_node,
    find_node_output,
    find_port,
    find_tensor,
    place_of,
)
from nodestep._rpc.connection import Connection
from nodestep._rpc.messages import statistics_from_wire
from nodestep._rpc.remote_session import RemoteSession
from nodestep._rpc.trace import Step
from nodestep._rpc.transfer import checked
from nodestep._target import TargetInfo
from nodestep._timing import Timing, TimingOptions
from nodestep_proto.errors import UsageError
from nodestep_proto.support.statistics import summarize

Key = int | str
Inputs = Mapping[Any, Any] | Sequence[Any] | Array
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")


def borrows_sessions(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Each session among the arguments is left as it was found, however the function ends."""

    @functools.wraps(function)
    def borrowing(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        sessions = {each for each in (*args, *kwargs.values()) if isinstance(each, Session)}
        work: Callable[[], _Result] = functools.partial(function, *args, **kwargs)
        # In one order, or two threads could each hold the session that the other waits for.
        for session in sorted(sessions, key=id):
            work = functools.partial(session.remote.lend, work)
        return work()

    return borrowing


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
        self.remote = RemoteSession(connection, files, options, on_server_cpu)
        """For nodestep's own modules, as `model` is. Neither is part of the public interface."""
        self.model: Model = self.remote.model
        self.target: TargetInfo = self.remote.target
        self.nodes: tuple[Node, ...] = self.model.nodes
        self.inputs: tuple[TensorInfo, ...] = self.model.inputs
        self.outputs: tuple[TensorInfo, ...] = self.model.outputs
        self.states: tuple[TensorInfo, ...] = self.model.states
        """The tensors that carry over from one pass to the next."""
        self.arena_bytes: int = self.model.arena_bytes
        """All the working memory that the model takes, stack aside."""
        self.image_bytes: int = self.model.image_bytes
        """The size of the model's read-only image."""

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<nodestep.Session of {self.model.name!r}, {len(self.nodes)} nodes>"

    def close(self) -> None:
        """Frees the target, and stops the private server if there is one."""
        self.remote.close()

    @property
    def cursor(self) -> int:
        """The last node executed in this pass, or -1."""
        return self.remote.cursor()

    @property
    def nodes_executed(self) -> int:
        """How many nodes the target has executed, with each repetition counted."""
        return self.remote.nodes_executed()

    def set_input(self, input: Key, value: Any) -> None:
        """Starts a new pass. The value must have the input's shape and type."""
        self.remote.set_inputs(self.checked_inputs({input: value}))

    def reset_state(self) -> None:
        """Starts a new pass from the model's first state, with the same inputs."""
        self.remote.reset_state()

    def get_state(self, *, at_start: bool = False) -> dict[str, Array]:
        """The state by name: at the cursor, or as this pass began. Never executes."""
        values = self.remote.get_state(at_start)
        named = zip(self.model.state_names.keys, self.states, strict=True)
        return {name: values[tensor.index] for name, tensor in named}

    def set_state(self, state: Mapping[Any, Any]) -> None:
        """Starts a new pass from this state, with the same inputs. Keys are names or indices.

        A state tensor that is left out moves on as it does for any new pass.
        """
        if not isinstance(state, Mapping):
            kind = type(state).__name__
            raise UsageError(f"expected a dict of arrays, as get_state() gives, not a {kind}")
        values: dict[int, Array] = {}
        for key, value in state.items():
            index = find_port(self.model, "state", key)
            tensor, label = self.states[index], f"state {self.model.state_names.keys[index]!r}"
            if tensor.index in values:
                raise UsageError(f"{label} was given twice")
            values[tensor.index] = checked(label, tensor, value)
        self.remote.set_state(values)

    def execute_node(self, node: NodeKey) -> None:
        """Executes from after the cursor to `node`, replaying the pass if it lies before."""
        self.remote.execute_node(self._node(node).index)

    def get_node_output(self, node: NodeKey, output: int = 0) -> Array:
        """Never executes: raises StaleTensorError unless the tensor holds its value now."""
        return self.remote.get_node_output(*self._locate(node, output))

    def debug_get_output(self, node: NodeKey, output: int = 0) -> Array:
        """Executes only what is needed, then reads."""
        return self.remote.debug_get_output(*self._locate(node, output))

    def set_node_output(self, node: NodeKey, output: int, value: Any) -> None:
        """Executes to `node` and replaces its output, until the next pass."""
        found, output = find_node_output(self.model, node, output)
        array = checked(f"output {output} of {found}", found.outputs[output], value)
        self.remote.set_node_output(found.index, output, array)

    def find_tensor(self, tensor: TensorKey) -> TensorInfo:
        """By any name that the shell takes, such as "in0", "3:in1" or the model's own."""
        return find_tensor(self.model, tensor)

    def get_tensor(self, tensor: TensorKey) -> Array:
        """An input, a weight, state or a node's output. Never executes."""
        found = self.find_tensor(tensor)
        if found.kind == "input":
            index, inputs = self.inputs.index(found), self.remote.get_inputs()
            if index not in inputs:
                raise UsageError(f"input {index} ({found.name!r}) is not set: call set_input")
            return inputs[index]
        if found.kind == "state":
            return self.remote.get_state()[found.index]
        if found.producer is not None:
            return self.get_node_output(*place_of(self.model, found))
        # The weights are keyed by name, which one that is unused may share with one that is used.
        is_used = found.kind == "weight" and any(found in node.inputs for node in self.nodes)
        weights = self.get_graph_params() if is_used else {}
        for key in (f"{found.name}#{found.index}", found.name):
            if key in weights:
                return weights[key]
        raise UsageError(f"{found.name!r} has no value: no node of the main graph uses it")

    def get_statistics(self, tensor: TensorKey) -> Statistics:
        """Of any tensor that `get_tensor` reads."""
        found = self.find_tensor(tensor)
        if found.producer is None:
            return statistics_of(found, self.get_tensor(found))
        return self.get_node_statistics(*place_of(self.model, found))

    def get_output(self, output: Key = 0) -> Array:
        """An output of the graph. Never executes."""
        return self.remote.get_output(find_port(self.model, "output", output))

    def run(self, inputs: Inputs | None = None) -> list[Array]:
        """The graph's outputs. Inputs start a new pass; without any, this one is finished."""
        return self.remote.run(self.checked_inputs(inputs))

    def trace(
        self, inputs: Inputs | None = None, nodes: Iterable[NodeKey] | None = None
    ) -> Iterator[Step]:
        """Each node with its outputs, streamed from one pass. `nodes` selects which."""
        if isinstance(nodes, int | np.integer | str | Node):
            nodes = [nodes]
        indices = None if nodes is None else [self._node(node).index for node in nodes]
        if indices == []:
            self.run(inputs)
            return iter(())
        return self.remote.trace(self.checked_inputs(inputs), indices or ())

    def dump(self, path: str | os.PathLike[str]) -> None:
        """Finishes or replays the pass, and saves it as an .npz file for `nodestep.load`."""
        from nodestep._dump_writer import write_dump

        write_dump(path, self.remote)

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
        options = TimingOptions(
            number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown
        )
        return self.remote.run_individual_node(self._node(node).index, options)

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
        options = TimingOptions(
            number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown
        )
        return self.remote.run_individual(options)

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
        options = TimingOptions(
            number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown
        )
        return self.remote.benchmark(options)

    def profile(
        self,
        collectors: Sequence[str] | None = None,
        *,
        number: int = 1,
        repeat: int = 10,
        min_repeat_ms: float = 0,
    ) -> Profile:
        """Times each node on its own, and then the whole graph. The session stays as it was."""
        return take_profile(self.remote, collectors, TimingOptions(number, repeat, min_repeat_ms))

    def get_node_statistics(self, node: NodeKey, output: int = 0) -> Statistics:
        """As `get_node_output`, but the target sums the tensor up, and it does not travel."""
        return self.remote.get_node_statistics(*self._locate(node, output))

    def watch(
        self, *watchpoints: Watchpoint, until: NodeKey | None = None, resume: bool = False
    ) -> WatchHit | None:
        """Replays the pass to `until` or its end, but stops at a node that trips a watchpoint.

        Without watchpoints, it looks for a NaN or an infinity. With `resume` it carries on from
        after the cursor.
        """
        points = []
        for point in watchpoints or [Watchpoint(non_finite=True)]:
            if not isinstance(point, Watchpoint):
                raise UsageError(f"expected a nodestep.Watchpoint, not {point!r}")
            points.append((point, None if point.node is None else self._node(point.node).index))
        return self.remote.watch(points, None if until is None else self._node(until).index, resume)

    def check_memory(self) -> MemoryCheck:
        """Replays the pass to its end, looking for kernels that misuse memory."""
        return self.remote.check_memory()

    def get_graph_params(self) -> dict[str, Array]:
        """The weights in the source model's layout. Raises TargetError if the target's differ."""
        return self.remote.get_graph_params()

    def _node(self, node: NodeKey) -> Node:
        return find_node(self.model, node)

    def _locate(self, node: NodeKey, output: int) -> tuple[int, int]:
        found, output = find_node_output(self.model, node, output)
        return found.index, output

    def checked_inputs(self, inputs: Inputs | None) -> dict[int, Array]:
        """By index. For nodestep's own modules."""
        arrays: dict[int, Array] = {}
        for key, value in self._keyed(inputs):
            index = find_port(self.model, "input", key)
            label = f"input {index} ({self.inputs[index].name!r})"
            if index in arrays:
                raise UsageError(f"{label} was given twice")
            arrays[index] = checked(label, self.inputs[index], value)
        return arrays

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


def statistics_of(tensor: TensorInfo, stored: Array) -> Statistics:
    """What a target would say of these values."""
    zero_points = set(tensor.quantization.zero_points if tensor.quantization else ())
    return statistics_from_wire(summarize(stored, min(zero_points) if len(zero_points) == 1 else 0))
