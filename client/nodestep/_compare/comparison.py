"""What `nodestep.compare` returns."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nodestep._compare.records import comparison_as_cell, comparison_as_records
from nodestep._compare.report import comparison_as_json, comparison_as_text
from nodestep._compare.results import Results
from nodestep._model import Node


@dataclass(frozen=True, eq=False)
class Comparison(Results):
    """Made by `nodestep.compare`. `nodes` has an entry for each node, by index."""

    _first_wrong_frames: Mapping[int, int] | None = field(default=None, repr=False)
    """By wrong node, if the samples were a stream."""

    @property
    def first_wrong_frame(self) -> int | None:
        """Of a stream, counted from 0."""
        return min((self._first_wrong_frames or {}).values(), default=None)

    @property
    def first_wrong(self) -> Node | None:
        """In a stream, the first wrong node of the first wrong frame."""
        if not (frames := self._first_wrong_frames):
            return super().first_wrong
        return self.nodes[min(frames, key=lambda node: (frames[node], node))].node

    def table(self) -> str:
        """The report that `nodestep compare` prints."""
        return comparison_as_text(self)

    def as_json(self) -> dict[str, Any]:
        described = comparison_as_json(self)
        if self._first_wrong_frames is not None:
            described["first_wrong_frame"] = self.first_wrong_frame
        return described

    def records(self) -> list[dict[str, Any]]:
        """One for each node, as `pandas.DataFrame` takes them."""
        return comparison_as_records(self)

    def _repr_html_(self) -> str:
        return comparison_as_cell(self)

    def json(self) -> str:
        described = {"format_version": 1, **self.as_json()}
        return json.dumps(described, indent=2, allow_nan=False)
