"""The shell's commands that need a session. reader.py has the others."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import click
import numpy as np

from nodestep._file_kinds import ARRAY
from nodestep._inspection import Watchpoint
from nodestep._recordings.loading import load
from nodestep._reports.table import paragraph
from nodestep._reports.tensor_names import named_node
from nodestep._session import Session
from nodestep._shell import parsing, views
from nodestep._shell.reader import Reader, no_argument
from nodestep._shell.tensors import Tensors
from nodestep_proto.errors import UsageError
from nodestep_proto.support.files import replacing


@dataclass(frozen=True)
class _Stop:
    text: str
    nodes: frozenset[int] = frozenset()
    watchpoint: Watchpoint | None = None


class Shell(Reader):
    def __init__(self, session: Session) -> None:
        """The session's inputs are set."""
        self._session, self._tensors = session, Tensors(session)
        super().__init__(session.model, self._tensors)
        self._last = len(session.nodes) - 1
        self._stops: dict[int, _Stop] = {}
        self._numbers = itertools.count(1)

    def show_position(self) -> None:
        cursor = self._session.cursor
        if cursor < 0:
            click.echo("At the start: no node has run.")
            return
        node = self._model.nodes[cursor]
        outputs = ", ".join(map(str, node.outputs)) or "no output"
        remark = " (the last node)" if cursor == self._last else ""
        click.echo(paragraph(f"At {node}: {outputs}{remark}"))

    def do_step(self, argument: str) -> None:
        """step [COUNT]: Execute the next node, or so many."""
        count, first = parsing.parse_count(argument), self._next()
        self._go(first, min(first + count - 1, self._last))

    def do_until(self, argument: str) -> None:
        """until NODE: Execute to this node, or go back to it."""
        node = named_node(self._model, _required(argument, "until NODE"), -1).index
        cursor = self._session.cursor
        if node > cursor:
            self._go(cursor + 1, node)
        else:
            self._go_back(node)

    def do_continue(self, argument: str) -> None:
        """continue: Execute to the next breakpoint or watchpoint, or to the end."""
        no_argument(argument)
        self._go(self._next(), self._last)

    def do_run(self, argument: str) -> None:
        """run: As continue, but from the first node."""
        no_argument(argument)
        self._go(0, self._last)

    def do_back(self, argument: str) -> None:
        """back [COUNT]: Go back a node, or so many, by replaying the pass."""
        count, cursor = parsing.parse_count(argument), self._session.cursor
        if cursor <= 0:
            raise UsageError("there is no earlier node")
        self._go_back(max(cursor - count, 0))

    def do_break(self, argument: str) -> None:
        """break [NODE|OPERATOR]: Stop once this node, or any with this operator, has run."""
        model = self._model
        if argument not in model.node_names.keys and (
            op := parsing.parse_operator(model, argument)
        ):
            nodes = {node.index for node in model.nodes if node.op == op}
            text = f"{op}, {len(nodes):,} of the nodes"
        else:
            node = named_node(model, argument, self._session.cursor)
            text, nodes = str(node), {node.index}
        self._add(_Stop(text, frozenset(nodes)))

    def do_watch(self, argument: str) -> None:
        """watch nan|range LOW HIGH|saturation N% [NODE]: Stop at an output with a NaN or an
        infinity, a real value outside the range, or a greater share of saturated values."""
        self._add(_Stop(argument, watchpoint=parsing.parse_watchpoint(self._model, argument)))

    def do_delete(self, argument: str) -> None:
        """delete [NUMBER]: Remove a breakpoint or watchpoint, or all of them."""
        if not argument:
            self._stops.clear()
        elif not self._stops.pop(parsing.parse_count(argument), None):
            raise UsageError(f"there is no breakpoint or watchpoint {argument}")

    def do_set(self, argument: str) -> None:
        """set TENSOR = VALUE: Replace a node's output until the next pass, or set an input or
        state, which starts one. VALUE is a stored number, a list or FILE.npy."""
        target, equals, text = argument.partition("=")
        _required(equals, "set TENSOR = VALUE")
        selection = self._select(target.strip())
        self._tensors.write(selection, parsing.parse_value(text.strip(), selection.tensor.dtype))
        self.show_position()

    def do_save(self, argument: str) -> None:
        """save FILE.npy [TENSOR]: Save a tensor. With FILE.npz, run the whole pass and save every
        tensor, as `run --dump` does."""
        if file := parsing.parse_file(argument, ".npy"):
            selection = self._select(file[1])
            array = selection.of(self._tensors.read(selection.tensor))
            with replacing(file[0], ARRAY) as stream:
                np.save(stream, array)
        elif (file := parsing.parse_file(argument, ".npz")) and not file[1]:
            self._session.dump(file[0])
            self.show_position()
        else:
            raise UsageError(
                f"expected `save FILE.npy [TENSOR]` or `save FILE.npz`, not {argument!r}"
            )

    def do_restore(self, argument: str) -> None:
        """restore FILE.npz: Start the saved pass again, with its inputs, state and replacements."""
        file = parsing.parse_file(argument, ".npz")
        if not file or file[1]:
            raise UsageError(f"expected `restore FILE.npz`, not {argument!r}")
        load(file[0]).restore(self._session)
        self.show_position()

    def do_reset(self, argument: str) -> None:
        """reset: Start a new pass from the model's first state, with the same inputs."""
        no_argument(argument)
        self._session.reset_state()
        self.show_position()

    def do_time(self, argument: str) -> None:
        """time [NODE|all]: Time a node on its real inputs, or the whole graph, and stay there."""
        session, cursor = self._session, self._session.cursor
        # An emulator counts the same instructions every time.
        count = 1 if session.target.clock and session.target.clock.virtual else 5
        if argument == "all":
            label, timing = "The whole graph", session.benchmark(count, count)
        else:
            node = named_node(self._model, argument, cursor)
            label, timing = str(node), session.run_individual_node(node, count, count)
        click.echo(paragraph(f"{label}: {views.cost(timing)}"))
        if session.cursor != cursor:
            self.show_position()

    def do_check(self, argument: str) -> None:
        """check: Replay the whole pass, looking for kernels that misuse memory."""
        no_argument(argument)
        memory = self._session.check_memory()
        self.has_findings |= bool(memory.findings)
        click.echo(memory)
        self.show_position()

    def _cursor(self) -> int:
        return self._session.cursor

    def _stop_lines(self) -> list[str]:
        return [self._describe(number) for number in self._stops]

    def _next(self) -> int:
        cursor = self._session.cursor
        if cursor == self._last:
            raise UsageError("the pass is at its end: `run` replays it, and `back` goes back")
        return cursor + 1

    def _go(self, first: int, last: int) -> None:
        """Executes `first` to `last`, unless something stops it. `first` is 0 or the next node."""
        ahead = [
            (node, number)
            for number, stop in self._stops.items()
            for node in stop.nodes
            if first <= node <= last
        ]
        last, breakpoint_number = min(ahead, default=(last, 0))
        watched = {stop.watchpoint: n for n, stop in self._stops.items() if stop.watchpoint}
        hit = None
        if watched:
            hit = self._session.watch(*watched, until=last, resume=first > 0)
        else:
            self._session.execute_node(last)
        if hit:
            click.echo(paragraph(f"Watchpoint {watched[hit.watchpoint]}: {hit.message}."))
        if breakpoint_number and (not hit or hit.node == last):
            click.echo(f"Breakpoint {breakpoint_number}.")
        self.show_position()

    def _go_back(self, node: int) -> None:
        self._session.execute_node(node)
        self.show_position()

    def _add(self, stop: _Stop) -> None:
        number = next(self._numbers)
        self._stops[number] = stop
        click.echo(self._describe(number))

    def _describe(self, number: int) -> str:
        stop = self._stops[number]
        return paragraph(f"{'Watch' if stop.watchpoint else 'Break'}point {number}: {stop.text}")


def _required(argument: str, form: str) -> str:
    if not argument:
        raise UsageError(f"expected `{form}`")
    return argument
