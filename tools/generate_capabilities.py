"""Writes the README's table of what works where, from what the backends declare."""

from collections.abc import Collection
from pathlib import Path

from nodestep_server.backends import open_target
from nodestep_server.backends.attached.execution import capabilities_of
from nodestep_server.backends.base import CAPABILITIES, TargetSettings
from nodestep_server.backends.engines.catalog import ENGINES
from nodestep_server.backends.engines.target import ENGINE_CAPABILITIES

PAGE = Path(__file__).resolve().parents[1] / "README.md"
HEADER = (
    "| a target can | nodestep's runtime | your TFLite Micro "
    "| an [engine](docs/reference/engines.md) |\n|---|---|---|---|\n"
)


def yes_or_no(capability: str, declared: Collection[str]) -> str:
    return "yes" if capability in declared else "no"


def when_attached(capability: str) -> str:
    if capability in capabilities_of(finds_state=False, can_replay=False, has_arena=False):
        return "yes"
    if capability in capabilities_of():
        return r"yes\*"
    if capability in capabilities_of(counter_hz=1):
        return r"with a cycle counter\*"
    return "no"


def rows() -> list[list[str]]:
    native = open_target("local", TargetSettings()).describe().capabilities
    return [
        [
            "be chosen with",
            "`-t local`, or [a board](docs/reference/boards.md#targets)",
            "`-t gdb://HOST:PORT --elf FILE`",
            "`--engine` " + ", ".join(f"`{name}`" for name in ENGINES),
        ],
        ["step, read, watch, `compare` and `validate`", "yes", "yes", "yes"],
        *(
            [
                action,
                yes_or_no(name, native),
                when_attached(name),
                yes_or_no(name, ENGINE_CAPABILITIES),
            ]
            for name, action in CAPABILITIES.items()
        ),
    ]


def current_page() -> str:
    before, rest = PAGE.read_text().split(HEADER)
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows())
    _, after = rest.split("\n\n", 1)
    return f"{before}{HEADER}{table}\n{after}"


if __name__ == "__main__":
    PAGE.write_text(current_page())
