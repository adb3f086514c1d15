"""As `tvm.runtime.Module`: a library whose functions make executors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nodestep.compat.tvm._errors import NotFoundError
from nodestep.compat.tvm._executor import Executor
from nodestep.compat.tvm._library import Library


class Module(Library):
    def __repr__(self) -> str:
        return f"<nodestep.compat.tvm module {self.name!r}>"

    def __getitem__(self, name: str) -> Callable[..., Any]:
        functions: dict[str, Callable[..., Any]] = {
            self.compiled().module_name: lambda *devices: Executor(None, self, devices),
            "debug_create": lambda _name, *devices: Executor(None, self, devices),
            "get_graph_json": self.get_graph_json,
            "get_graph_params": self.get_params,
        }
        if name not in functions:
            raise NotFoundError(f"the module has no function {name!r}, only {list(functions)}")
        return functions[name]

    get_function = __getitem__
