"""What both calling styles need of a Session: it opens late, and inputs wait until it has."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from nodestep._inputs.random_values import random_inputs
from nodestep._model import Array
from nodestep._rpc.events import notice
from nodestep._session import Session
from nodestep.compat.tvm._errors import CallError
from nodestep.compat.tvm._timing import BenchmarkResult
from nodestep_proto.errors import StaleTensorError


class Driver:
    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open_session = open_session
        self._session: Session | None = None
        self.inputs: dict[str, Array] = {}
        """What the script gave, by name."""
        self._sent: set[str] = set()
        self._has_run = False
        """Whether the script has had the whole graph run on these inputs."""

    @property
    def session(self) -> Session:
        if self._session is None:
            self._session = self._open_session()
        return self._session

    def close(self) -> None:
        """The next use opens a new session."""
        if self._session:
            self._session.close()
        self._session, self._has_run = None, False
        self._sent.clear()

    def set_input(self, name: str, value: Array) -> None:
        self.inputs[name] = value
        self._sent.discard(name)
        self._has_run = False

    def ready(self) -> Session:
        """The session, holding the script's own value for every input."""
        session = self.session
        if unset := [name for name in self._names() if name not in self.inputs]:
            raise CallError(f"the input {', '.join(map(repr, unset))} is not set: use set_input")
        for name in self._names():
            self._send(name, self.inputs[name])
        return session

    def ready_for_timing(self) -> Session:
        """Unset inputs get random values, from which no tensor is ever handed out."""
        names = self._names()
        values = self.inputs
        if unset := [name for name in names if name not in values and name not in self._sent]:
            notice(f"timing with random values for the unset input {', '.join(map(repr, unset))}")
            values = dict(zip(names, random_inputs(self.session.model, 0), strict=True)) | values
        for name in values.keys() & names:
            self._send(name, values[name])
        return self.session

    def run(self) -> None:
        """One inference, also when the inputs have not changed."""
        names = self._names()
        unchanged = self._sent.issuperset(names)
        session = self.ready()
        if unchanged and names and session.model.has_state:
            session.set_input(0, self.inputs[names[0]])
        elif unchanged:
            session.reset_state()
        self._has_run = False
        session.execute_node(len(session.nodes) - 1)
        self._has_run = True

    def note_run(self) -> None:
        self._has_run = True

    def output(self, index: int) -> Array:
        session = self.ready()
        with suppress(StaleTensorError):
            return session.get_output(index)
        if not self._has_run:
            raise StaleTensorError("the model has not run on the current inputs: run it first")
        # Stepping or timing a node has moved the cursor back since.
        session.execute_node(len(session.nodes) - 1)
        return session.get_output(index)

    def benchmark(
        self,
        number: int,
        repeat: int,
        min_repeat_ms: float | None,
        cooldown_interval_ms: float,
        repeats_to_cooldown: int,
        end_to_end: bool = False,
    ) -> BenchmarkResult:
        if end_to_end:
            notice("end_to_end adds nothing: inputs and outputs are used where they lie, uncopied")
        timing = self.ready_for_timing().benchmark(
            number,
            repeat,
            min_repeat_ms or 0,
            cooldown_interval_ms=cooldown_interval_ms,
            repeats_to_cooldown=repeats_to_cooldown,
        )
        self.note_run()
        return BenchmarkResult(timing.results)

    def _names(self) -> list[str]:
        return self.session.model.input_names.keys

    def _send(self, name: str, value: Array) -> None:
        if name not in self._sent:
            self.session.set_input(name, value)
            self._sent.add(name)
