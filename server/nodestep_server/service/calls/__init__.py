"""The handlers of the gRPC calls. Importing a module here registers its handlers."""

import importlib
import pkgutil


def register_handlers() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
