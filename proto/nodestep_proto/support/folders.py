"""Results that are folders of sources. A manifest tells our files from the user's, and their edits.

docs/internals/formats.md specifies the manifest.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from nodestep_proto import VERSION
from nodestep_proto.errors import UsageError
from nodestep_proto.support import files
from nodestep_proto.support.text import printable

MANIFEST = "nodestep-export.json"
_FORMAT_VERSION = 2
_MAX_NAMES_SHOWN = 5
_DESCRIPTIONS = {
    "runtime": "an export of the runtime",
    "tap": "the tap",
    "test": "a node's test",
    "sweep": "a sweep's failures",
}

# The manifest has vouched for these files, so their content need not be recognized.
_LISTED = files.FileKind("a file of this export", lambda _: True)

_Digests = Mapping[str, Sequence[str]]
"""By relative path, what we may have written there. Version 1 recorded no digests."""


@dataclass(frozen=True)
class FolderKind:
    key: str

    def require_writable(self, path: files.FilePath) -> None:
        self._earlier_files(Path(path))

    def write(self, folder: Path, contents: Mapping[str, bytes]) -> Path | None:
        """Replaces an earlier result of this kind, and leaves all else alone.

        Returns the archive in which it kept files that may have been edited, if there were any.
        """
        if strange := [name for name in contents if not stays_inside(name)]:
            raise UsageError(f"{strange[0]!r} cannot be the name of a source file")
        earlier = self._earlier_files(folder)
        digests = {name: [_digest(data)] for name, data in contents.items()}
        with files.writing(folder):
            found = {
                name: _digest((folder / name).read_bytes())
                for name in sorted({*earlier, *contents})
                if (folder / name).exists()
            }
            # A file that is unchanged keeps its date, so that the user's build does not redo it.
            outdated = [name for name in found if [found[name]] != digests.get(name)]
            unknown = [name for name in outdated if found[name] not in earlier.get(name, ())]
            _require_unedited(folder, unknown, earlier)
            for name in outdated:
                _LISTED.require_writable(folder / name)

            archive = _archive(folder, unknown) if unknown else None
            # First the old and the new digests, so that a run that is interrupted can be repeated.
            both = {name: [*digests.get(name, ()), found[name]] for name in outdated}
            self._write_manifest(folder, digests | both)
            for name, data in contents.items():
                if name in outdated or name not in found:
                    _write(folder / name, data)
            for name in {*earlier, *contents}:
                files.clear_drafts(folder / name)
                if name not in contents:
                    (folder / name).unlink(missing_ok=True)
            self._write_manifest(folder, digests)
        return archive

    def _earlier_files(self, folder: Path) -> _Digests:
        shown, remedy = printable(str(folder)), "give a new or an empty folder"
        with files.writing(folder):
            entries = folder.iterdir() if folder.exists() else ()
            if all(files.DRAFT_NAME.fullmatch(entry.name) for entry in entries):
                return {}
            try:
                key, digests = _read_manifest(folder / MANIFEST)
            except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
                raise UsageError(
                    f"{shown} is not empty, and its files are no earlier export: {remedy}"
                ) from None
        if key != self.key:
            held = _DESCRIPTIONS.get(key, "another kind of export")
            raise UsageError(f"{shown} holds {held}, not {_DESCRIPTIONS[self.key]}: {remedy}")
        return {name: each for name, each in digests.items() if stays_inside(name)}

    def _write_manifest(self, folder: Path, digests: _Digests) -> None:
        fields = {
            "format_version": _FORMAT_VERSION,
            "nodestep": VERSION,
            "kind": self.key,
            "files": dict(sorted(digests.items())),
        }
        path, data = folder / MANIFEST, json.dumps(fields, indent=2).encode() + b"\n"
        files.clear_drafts(path)
        if not path.exists() or path.read_bytes() != data:
            _write(path, data)


RUNTIME_EXPORT, TAP_EXPORT, NODE_TEST = FolderKind("runtime"), FolderKind("tap"), FolderKind("test")
SWEEP_FAILURES = FolderKind("sweep")


def stays_inside(name: str) -> bool:
    """Windows' rules see every way out of a folder that POSIX's do, and more."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and name.isprintable()


def _read_manifest(path: Path) -> tuple[str, _Digests]:
    manifest = json.loads(path.read_bytes())
    version, listed = manifest["format_version"], manifest["files"]
    if version > _FORMAT_VERSION:
        raise UsageError(
            f"{printable(str(path))} has version {version}, and this nodestep reads up to "
            f"{_FORMAT_VERSION}: upgrade nodestep, or give a new folder"
        )
    if version == 1:
        return "runtime" if "CMakeLists.txt" in listed else "tap", {str(n): [] for n in listed}
    return str(manifest["kind"]), {str(name): list(listed[name]) for name in dict(listed)}


def _require_unedited(folder: Path, unknown: Sequence[str], earlier: _Digests) -> None:
    """Under version 1, a file that differs is most likely of an older runtime, and is archived.

    A copy of the user's own kernel is not, as their fix would silently drop out of the build.
    """
    edited = [name for name in unknown if earlier.get(name) != [] or name.startswith("native/")]
    if not edited:
        return
    listing = ", ".join(edited[:_MAX_NAMES_SHOWN])
    if len(edited) > _MAX_NAMES_SHOWN:
        listing += f" and {len(edited) - _MAX_NAMES_SHOWN:,} more"
    was = "may have been" if any(earlier.get(name) == [] for name in edited) else "was"
    raise UsageError(
        f"writing {printable(str(folder))} would replace what {was} edited or added there: "
        f"{listing}. Move your changes to the original, or delete the copy; or give a new folder"
    )


def _archive(folder: Path, names: Sequence[str]) -> Path:
    """A ZIP file, so that no build that collects *.c finds them."""
    paths = (folder / f"earlier-export-{number}.zip" for number in itertools.count(1))
    path = next(each for each in paths if not each.exists())
    with (
        files.replacing(path, _LISTED) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        # It must be no easier to read than the files in it.
        Path(file.name).chmod(0o600)
        for name in names:
            archive.write(folder / name, name)
    return path


def _digest(data: bytes) -> str:
    """A checkout that changes the line endings is no edit."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_file(path, _LISTED, data)
