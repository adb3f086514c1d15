"""Reads the shell's commands, from a person or from a pipe."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import click
import platformdirs

from nodestep._shell.reader import Quit, Reader
from nodestep_proto.errors import Error, UsageError
from nodestep_proto.support.text import printable_lines

_PROMPT = "(nodestep) "
_HISTORY_LINES = 1000


def run_script(shell: Reader, lines: Iterable[bytes]) -> None:
    """Stops at the first error, since later commands would act on the wrong state."""
    for number, line in enumerate(lines, 1):
        try:
            if b"\0" in line:
                raise UsageError("the commands must be UTF-8 text")
            shell.execute(line.decode("utf-8-sig", errors="replace"))
        except Quit:
            return
        except Error as error:
            raise type(error)(f"line {number}: {error}", error.node) from error
        sys.stdout.flush()


def converse(shell: Reader) -> None:
    click.echo("Type help for the commands.")
    interrupted = False
    with _line_editing(shell):
        while True:
            try:
                if interrupted:
                    interrupted = False
                    click.echo("\nInterrupted.")
                    shell.show_position()
                try:
                    line = input(_PROMPT)
                except KeyboardInterrupt:
                    click.echo()
                    continue
                shell.execute(line.strip() or shell.repeatable)
            except KeyboardInterrupt:
                interrupted = True
            except (Error, UnicodeError) as error:
                click.echo(printable_lines(str(error)), err=True)
            except EOFError:
                click.echo()
                return
            except Quit:
                return


@contextmanager
def _line_editing(shell: Reader) -> Iterator[None]:
    try:
        import readline
    except ImportError:  # On Windows, whose console edits lines itself.
        yield
        return

    def complete(word: str, position: int) -> str | None:
        if position == 0:
            before = readline.get_line_buffer()[: readline.get_begidx()]
            choices[:] = shell.completions(before, word)
        return choices[position] if position < len(choices) else None

    choices: list[str] = []
    readline.set_completer(complete)
    readline.set_completer_delims(" ")
    is_libedit = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
    readline.set_history_length(_HISTORY_LINES)
    history = platformdirs.user_state_path("nodestep", appauthor=False) / "history"
    # A board's home folder may well be read-only.
    with suppress(OSError):
        readline.read_history_file(history)
    try:
        yield
    finally:
        with suppress(OSError):
            history.parent.mkdir(parents=True, exist_ok=True)
            readline.write_history_file(history)
