"""The shell's commands that only read. Each `do_` method is one, and its docstring is its help."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Protocol

import click

from nodestep._inspection import Statistics
from nodestep._model import Array, Model, TensorInfo
from nodestep._reports import summary
from nodestep._reports.table import paragraph
from nodestep._reports.tensor_names import named_node
from nodestep._shell import parsing, views
from nodestep_proto.errors import UsageError

_ALIASES = {"b": "break", "c": "continue", "n": "step", "next": "step", "r": "run", "s": "step"}
_REPEATABLE = ("step", "back", "continue")
_FORMATS = {"print": ("f", "x")}
_INFO_TABLES = {
    "nodes": summary.node_table,
    "weights": summary.weight_table,
    "plan": summary.plan_table,
}
_WORDS = {
    "info": ["break", "node", "state", *_INFO_TABLES],
    "watch": ["nan", "range", "saturation"],
}
_TENSOR_HELP = (
    "A NODE is an index or a name. A TENSOR is NODE, NODE:1 (its second output), NODE:in1 (its "
    "second input, perhaps a weight), in0, out0, state0 or its name in the model, and may end in a "
    "slice such as [0, :, 2:5]. Without a NODE, the one at the cursor is meant. A FILE may be "
    "in quotes."
)


class Quit(Exception):  # noqa: N818 - not an error
    pass


class Readable(Protocol):
    def read(self, tensor: TensorInfo) -> Array: ...
    def statistics(self, tensor: TensorInfo) -> Statistics: ...


class Reader(ABC):
    """What the shell can do on a session and on a dump alike."""

    def __init__(self, model: Model, tensors: Readable) -> None:
        self._model, self._readable = model, tensors
        self._commands = {
            name.removeprefix("do_"): getattr(self, name)
            for name in (*vars(type(self)), *vars(Reader))
            if name.startswith("do_")
        }
        self.repeatable = ""
        """What an empty line does at the prompt."""
        self.has_findings = False
        """Whether a check has found a fault, which a script's exit status must show."""

    @abstractmethod
    def show_position(self) -> None: ...

    @abstractmethod
    def _cursor(self) -> int: ...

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
            takes_tensor = names in (["print"], ["stats"], ["set"])
            tensors = {each.name for each in self._model.tensors if takes_tensor and each.name}
            choices = [*{*self._model.node_names.keys, *ops, *tensors}]
        return sorted(each for each in choices if each.startswith(word) and each.isprintable())

    def do_print(self, argument: str, letter: str = "") -> None:
        """print[/f|/x] [TENSOR]: Show stored values; with /f real ones, and with /x their bits."""
        selection = self._select(argument)
        click.echo(views.values(selection, self._readable.read(selection.tensor), letter))

    def do_stats(self, argument: str) -> None:
        """stats [TENSOR]: Sum up a whole tensor. A node's output does not leave the target."""
        selection = self._select(argument)
        if selection.index is not None:
            raise UsageError("stats takes a whole tensor, not a slice")
        click.echo(views.statistics(selection.tensor, self._readable.statistics(selection.tensor)))

    def do_info(self, argument: str) -> None:
        """info [break|nodes|weights|plan|state|node [NODE]]: Show the cursor, or one of these."""
        topic, _, rest = argument.partition(" ")
        if not argument:
            self.show_position()
        elif argument in _INFO_TABLES:
            click.echo(_INFO_TABLES[argument](self._model))
        elif argument in ("b", "break", "breakpoints", "watch", "watchpoints"):
            click.echo("\n".join(self._stop_lines()) or "Nothing is set.")
        elif argument == "state":
            click.echo(views.state(self._model))
        elif topic == "node":
            node = named_node(self._model, rest.strip(), self._cursor())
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
        no_argument(argument)
        raise Quit

    def _matching(self, word: str) -> list[str]:
        word = _ALIASES.get(word, word)
        return [name for name in self._commands if name.startswith(word)]

    def _command(self, word: str) -> str:
        names = self._matching(word)
        if len(names) > 1:
            raise UsageError(f"{word!r} could be {' or '.join(names)}")
        if not names:
            raise self._unknown(word)
        return names[0]

    def _select(self, text: str) -> parsing.Selection:
        return parsing.parse_selection(self._model, text, self._cursor())

    def _stop_lines(self) -> list[str]:
        return []

    def _unknown(self, word: str) -> UsageError:
        return UsageError(f"there is no command {word!r}: try help")


def no_argument(argument: str) -> None:
    if argument:
        raise UsageError(f"this command takes no argument, but was given {argument!r}")
