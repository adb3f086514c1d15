"""A model as it is uploaded: named files, the main one first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nodestep_proto.model_files.bundles import read_model_files
from nodestep_proto.model_files.digests import model_digest
from nodestep_server import limits


@dataclass(frozen=True, eq=False)
class Bundle:
    files: Mapping[str, bytes]
    """Names are the client's labels. They are never used as paths."""

    @classmethod
    def read(cls, path: Path, params: object = None, lib: object = None) -> Bundle:
        return cls(read_model_files(path, params, lib, limits.require_model_bytes))

    def labelled(self, label: str) -> tuple[str, bytes] | None:
        """The name and content of the file that was given as an option, such as params=."""
        for name, data in list(self.files.items())[1:]:
            if name.startswith(label):
                return name.removeprefix(label), data
        return None

    @property
    def name(self) -> str:
        return next(iter(self.files))

    @property
    def main(self) -> bytes:
        return self.files[self.name]

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))

    @cached_property
    def digest(self) -> bytes:
        return model_digest(list(self.files.values()))
