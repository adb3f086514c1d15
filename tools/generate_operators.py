"""Writes the tables in docs/reference/operators.md from what the lowerings state."""

from collections import defaultdict
from pathlib import Path

from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import SUPPORT, Support
from nodestep_server.model.graph import COPY

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/operators.md"
FORMATS = {"tflite": "TFLite", "onnx": "ONNX"}
HEADER = "| operators | types | notes |\n|---|---|---|\n"


def sentence(note: str) -> str:
    return note and f"{note[0].upper()}{note[1:].removesuffix('.')}."


def rows(model_format: str) -> list[str]:
    """Operators with the same types and note share a row."""
    load_lowerings(model_format)
    groups: dict[Support, list[str]] = defaultdict(list)
    for (owner, op), support in sorted(SUPPORT.items()):
        if owner == model_format and op != COPY:
            groups[support].append(f"`{op}`")
    return [
        f"| {', '.join(ops)} | {', '.join(support.types)} | {sentence(support.note)} |\n"
        for support, ops in groups.items()
    ]


def current_page() -> str:
    """The page's own text, then a table for each format."""
    text, _, _ = PAGE.read_text().partition("\n## ")
    tables = (f"\n## {title}\n\n{HEADER}{''.join(rows(name))}" for name, title in FORMATS.items())
    return text + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(current_page())
