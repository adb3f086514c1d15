"""Finds the constants that are damaged on the target."""

from __future__ import annotations

from nodestep_server.backends.native.constant_names import describe_constant
from nodestep_server.backends.native.digests import digests_in
from nodestep_server.backends.native.runner import Runner
from nodestep_server.c_runtime import lib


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
