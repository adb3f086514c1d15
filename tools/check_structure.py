"""Checks the two rules of the layout that import-linter's contracts cannot state."""

import graphlib
import re
import sys
from pathlib import Path

import grimp

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {"client": "nodestep", "server": "nodestep_server", "proto": "nodestep_proto"}
NATIVE_BACKEND = ROOT / "server" / "nodestep_server" / "backends" / "native"
OPCODE = re.compile(r"NS_(COMMAND|RECORD)_")


def stray_opcodes() -> list[str]:
    files = [file for each in PACKAGES.items() for file in ROOT.joinpath(*each).rglob("*.py")]
    return [
        f"{file.relative_to(ROOT)} names an opcode, which only the native backend may know"
        for file in files
        if NATIVE_BACKEND not in file.parents and OPCODE.search(file.read_text("utf-8"))
    ]


def cycle_between_files() -> list[str]:
    """The contract for siblings misses a cycle through their own package's __init__.py."""
    graph = grimp.build_graph(*PACKAGES.values(), cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as cycle:
        return [f"these files import each other: {' -> '.join(reversed(cycle.args[1]))}"]
    return []


if __name__ == "__main__":
    sys.exit("\n".join(stray_opcodes() + cycle_between_files()) or 0)
