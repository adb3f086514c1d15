"""The shell on a dump, whose tensors can all be read and none changed."""

from __future__ import annotations

import click

from nodestep._recordings.loading import Dump
from nodestep._shell.parsing import Selection
from nodestep._shell.reader import Reader
from nodestep_proto.errors import UsageError


class DumpShell(Reader):
    def __init__(self, dump: Dump) -> None:
        super().__init__(dump.model, dump)
        self._name = dump.name

    def show_position(self) -> None:
        click.echo("At the end of a saved pass: every tensor can be read.")

    def _cursor(self) -> int:
        return len(self._model.nodes) - 1

    def _select(self, text: str) -> Selection:
        selection = super()._select(text)
        if selection.tensor.kind == "state":
            click.echo("A dump has the state that its pass began with:")
        return selection

    def _unknown(self, word: str) -> UsageError:
        return UsageError(
            f"on a dump there is no command {word!r}: try help. To execute or change its pass, "
            f"start `nodestep shell MODEL -i {self._name}`"
        )
