"""Options that reach a command together, as one argument."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

_Command = Callable[..., Any]
_Decorator = Callable[[_Command], _Command]


def with_options(*options: _Decorator) -> _Decorator:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def option_group(argument: str, group: Any, *options: _Decorator) -> _Decorator:
    """Adds options named after the fields of the dataclass `group`, and passes an instance."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def gather(**given: Any) -> Any:
            names = [field.name for field in fields(group) if field.name in given]
            values = {name: given.pop(name) for name in names}
            return command(**given, **{argument: group(**values)})

        return with_options(*options)(gather)

    return decorate
