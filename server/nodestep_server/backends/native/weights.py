"""Finds and names the constants that are damaged on the target."""

from __future__ import annotations

from nodestep_server.backends.native.digests import digests_in
from nodestep_server.backends.native.runner import Runner
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program


def damaged_constants(runner: Runner) -> list[int]:
    """Their ids in the image. Once some are known, the session serves only to diagnose."""
    with runner.diagnosing():
        damaged = _check_constants(runner)
    if damaged and not runner.hold.damage:
        names = ", ".join(describe_constant(runner.program, constant) for constant in damaged)
        runner.hold.damage = f"the target's digests show damage to {names}. Open a new session"
    return damaged


def _check_constants(runner: Runner) -> list[int]:
    checks_itself = runner.has_command("check_constants")
    opcode = lib.NS_COMMAND_CHECK_CONSTANTS if checks_itself else lib.NS_COMMAND_DIGEST_CONSTANTS
    for attempt in runner.attempts():
        with attempt:
            digests = dict(digests_in(runner.call(opcode)))
    if checks_itself:
        return sorted(digests)
    return [
        index
        for index, record in enumerate(runner.program.tables.tensors)
        if record.role == lib.NS_ROLE_CONSTANT and digests.get(index) != record.crc
    ]


def describe_constant(program: Program, constant: int) -> str:
    what, node = name_constant(program, constant), _first_reader(program, constant)
    return what if node is None else f"{what} of {program.node_label(node)}"


def name_constant(program: Program, constant: int) -> str:
    tensors = program.graph.tensors
    source = constant if constant < len(tensors) else program.tables.tensors[constant].origin
    return "a table" if source == lib.NS_NONE else f"the weight {tensors[source].name!r}"


def readers(program: Program, constant: int) -> list[int]:
    nodes = range(len(program.graph.nodes))
    return [node for node in nodes if constant in program.tables.operands_of(node)]


def _first_reader(program: Program, constant: int) -> int | None:
    return next(iter(readers(program, constant)), None)
