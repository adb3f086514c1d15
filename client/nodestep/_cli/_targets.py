"""The options with which a command shares its work among several targets."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

import nodestep
from nodestep._cli import _options
from nodestep._open import is_server
from nodestep._open_options import OpenOptions
from nodestep._rpc.private_server import starting_early
from nodestep._rpc.url_token import hide_token
from nodestep_proto.support.option_groups import option_group

if TYPE_CHECKING:
    from nodestep._lab.lab import Lab
    from nodestep._session import Session


@dataclass(frozen=True)
class Targets:
    target: tuple[str, ...]
    scheduler: str | None

    @property
    def is_lab(self) -> bool:
        return len(self.target) > 1 or self.scheduler is not None

    def require_model(self, model: str | None) -> None:
        if self.is_lab and model is None:
            raise click.UsageError("give a MODEL, which several targets or a scheduler need.")
        _options.require_model(model, self.target[0])

    def refuse_in_lab(self, what: str, is_given: object) -> None:
        if self.is_lab and is_given:
            raise click.UsageError(f"{what} cannot be shared: give one -t, and no --scheduler.")

    def start_server(self, opening: OpenOptions) -> None:
        """Call this before the command's own imports, so that the two overlap."""
        if not self.is_lab and not is_server(self.target[0]):
            elf = os.fspath(opening.elf) if opening.elf else None
            click.get_current_context().with_resource(starting_early(self.target[0], elf))

    def open(self, model: str | None, opening: OpenOptions) -> Session | Lab:
        if self.is_lab and model is not None:
            keywords = opening.keywords()
            return nodestep.open_lab(model, self.target, scheduler=self.scheduler, **keywords)
        return nodestep.open(model, self.target[0], **opening.keywords())


target_options = option_group(
    "targets",
    Targets,
    click.option(
        "-t",
        "--target",
        multiple=True,
        default=["local"],
        callback=lambda _context, _option, given: tuple(map(hide_token, given)),
        metavar="TARGET",
        help=f"{_options.TARGET_HELP} Repeat it to share the work.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster's workers."),
)
