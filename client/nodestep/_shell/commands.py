"""The shell's commands. Each `do_` method is one, and its docstring is its help."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import click
import numpy as np

from nodestep._file_kinds import ARRAY
from nodestep._inspection import Watchpoint
from nodestep._model import Array
from nodestep._recordings.dump import write_dump
from nodestep._reports import summary
from nodestep._reports.table import paragraph
from nodestep._session import Session
from nodestep._shell import parsing, views
from nodestep._shell.tensors import Tensors
from nodestep_proto.errors import UsageError
from nodestep_proto.support.files import replacing

_ALIASES = {"b": "break", "c": "continue", "n": "step", "next": "step", "s": "step"}
_REPEATABLE = ("step", "back", "continue")
_FORMATS = {"print": ("f", "x")}
_INFO_TABLES = {
    "nodes": summary.node_table,
    "weights": summary.weight_table,
    "plan": summary.plan_table,
}
_WORDS = {"info": ["break", "node", *_INFO_TABLES], "watch": ["nan", "range", "saturation"]}
_TENSOR_HELP = (
    "A NODE is an index or a name. A TENSOR is NODE, NODE:1 (its second output), NODE:in1 (its "
    "second input, perhaps a weight), in0 or out0, and may end in a slice such as [0, :, 2:5]. "
    "Without a NODE, the one at the cursor is meant. A FILE may be in quotes."
)


class Quit(Exception):  # noqa: N818 - not an error
    pass


@dataclass(frozen=True)
class _Stop:
    text: str
    nodes: frozenset[int] = frozenset()
    watchpoint: Watchpoint | None = None


class Shell:
    def __init__(self, session: Session, inputs: list[Array]) -> None:
        self._session, self._model = session, session.model
        self._tensors = Tensors(session, inputs)
        self._last = len(session.nodes) - 1
        self._stops: dict[int, _Stop] = {}
        self._numbers = itertools.count(1)
        self._commands = {
            name.removeprefix("do_"): getattr(self, name)
            for name in vars(Shell)
            if name.startswith("do_")
        }
        self.repeatable = ""
        """What an empty line does at the prompt."""

    def execute(self, line: str) -> None:
        line = line.strip()
        if not line or line.startswith("#"):
            return
        self.repeatable = ""
        first, *rest = line.split(maxsplit=1)
        word, slash, letter = first.partition("/")
        name = self._command(word)
        if slash and letter not in _FORMATS.get(name, ()):
            raise UsageError(f"{name} has no format /{letter}: see `help {name}`")
        self._commands[name]("".join(rest), *filter(None, [letter]))
        self.repeatable = line if name in _REPEATABLE else ""

    def completions(self, before: str, word: str) -> list[str]:
        words = before.split()
        names = self._matching(words[0].partition("/")[0]) if words else []
        if not words or names == ["help"]:
            choices = list(self._commands)
        elif len(words) == len(names) == 1 and names[0] in _WORDS:
            choices = _WORDS[names[0]]
        else:
            ops = {node.op for node in self._model.nodes if names == ["break"]}
            choices = [*self._model.node_names.keys, *ops]
        return sorted(each for each in choices if each.startswith(word) and each.isprintable())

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
        node = parsing.parse_node(self._model, _required(argument, "until NODE"), -1).index
        cursor = self._session.cursor
        if node > cursor:
            self._go(cursor + 1, node)
        else:
            self._go_back(node)

    def do_continue(self, argument: str) -> None:
        """continue: Execute to the next breakpoint or watchpoint, or to the end."""
        _no_argument(argument)
        self._go(self._next(), self._last)

    def do_run(self, argument: str) -> None:
        """run: As continue, but from the first node."""
        _no_argument(argument)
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
            node = parsing.parse_node(model, argument, self._session.cursor)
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

    def do_print(self, argument: str, letter: str = "") -> None:
        """print[/f|/x] [TENSOR]: Show stored values; with /f real ones, and with /x their bits."""
        selection = self._select(argument)
        click.echo(views.values(selection, self._tensors.read(selection.tensor), letter))

    def do_stats(self, argument: str) -> None:
        """stats [TENSOR]: Sum up a node's whole output on the target, without moving it."""
        selection = self._select(argument)
        if selection.index is not None:
            raise UsageError("stats takes a whole tensor, not a slice")
        click.echo(views.statistics(selection.tensor, self._tensors.statistics(selection.tensor)))

    def do_set(self, argument: str) -> None:
        """set TENSOR = VALUE: Replace a node's output until the next pass, or set an input, which
        starts one. VALUE is a stored number, a list or FILE.npy."""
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
            write_dump(file[0], self._session, self._tensors.inputs)
            self.show_position()
        else:
            raise UsageError(
                f"expected `save FILE.npy [TENSOR]` or `save FILE.npz`, not {argument!r}"
            )

    def do_time(self, argument: str) -> None:
        """time [NODE|all]: Time a node on its real inputs, or the whole graph, and stay there."""
        session, cursor = self._session, self._session.cursor
        # An emulator counts the same instructions every time.
        count = 1 if session.target.clock and session.target.clock.virtual else 5
        if argument == "all":
            label, timing = "The whole graph", session.benchmark(count, count)
        else:
            node = parsing.parse_node(self._model, argument, cursor)
            label, timing = str(node), session.run_individual_node(node, count, count)
        click.echo(paragraph(f"{label}: {views.cost(timing)}"))
        if session.cursor != cursor:
            self.show_position()

    def do_check(self, argument: str) -> None:
        """check: Replay the whole pass, looking for kernels that misuse memory."""
        _no_argument(argument)
        click.echo(self._session.check_memory())
        self.show_position()

    def do_info(self, argument: str) -> None:
        """info [break|nodes|weights|plan|node [NODE]]: Show the cursor, or one of these."""
        topic, _, rest = argument.partition(" ")
        if not argument:
            self.show_position()
        elif argument in _INFO_TABLES:
            click.echo(_INFO_TABLES[argument](self._model))
        elif argument in ("b", "break", "breakpoints", "watch", "watchpoints"):
            click.echo("\n".join(map(self._describe, self._stops)) or "Nothing is set.")
        elif topic == "node":
            node = parsing.parse_node(self._model, rest.strip(), self._session.cursor)
            click.echo(views.node(self._model, node))
        else:
            raise UsageError(f"info knows {', '.join(_WORDS['info'])}, not {argument!r}")

    def do_help(self, argument: str) -> None:
        """help [COMMAND]: Explain the commands. Any unambiguous start of one will do."""
        for name in [self._command(argument)] if argument else self._commands:
            click.echo(paragraph(" ".join((self._commands[name].__doc__ or name).split())))
        if not argument:
            click.echo("\n" + paragraph(_TENSOR_HELP))

    def do_quit(self, argument: str) -> None:
        """quit: Leave."""
        _no_argument(argument)
        raise Quit

    def _matching(self, word: str) -> list[str]:
        word = _ALIASES.get(word, word)
        return [name for name in self._commands if name.startswith(word)]

    def _command(self, word: str) -> str:
        names = self._matching(word)
        if len(names) > 1:
            raise UsageError(f"{word!r} could be {' or '.join(names)}")
        if not names:
            raise UsageError(f"there is no command {word!r}: try help")
        return names[0]

    def _select(self, text: str) -> parsing.Selection:
        return parsing.parse_selection(self._model, text, self._session.cursor)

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


def _no_argument(argument: str) -> None:
    if argument:
        raise UsageError(f"this command takes no argument, but was given {argument!r}")
