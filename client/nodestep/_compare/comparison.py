"""What `nodestep.compare` returns."""

from __future__ import annotations

import json
from dataclasses import dataclass

from nodestep._compare.report import comparison_as_json, comparison_as_text
from nodestep._compare.results import Results


@dataclass(frozen=True, eq=False)
class Comparison(Results):
    """Made by `nodestep.compare`. `nodes` has an entry for each node, by index."""

    def table(self) -> str:
        """The report that `nodestep compare` prints."""
        return comparison_as_text(self)

    def json(self) -> str:
        described = {"format_version": 1, **comparison_as_json(self)}
        return json.dumps(described, indent=2, allow_nan=False)
