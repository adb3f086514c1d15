"""The weights, vouched for by the target."""

from __future__ import annotations

from nodestep_proto.errors import TargetError
from nodestep_proto.names import Names
from nodestep_server.backends.native.digests import digests_in, has_command
from nodestep_server.backends.native.runner import Runner
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.model.graph import Tensor


def verified_weights(runner: Runner) -> dict[str, Tensor]:
    """The source model's constants, once every constant on the target has the right digest."""
    if damaged := damaged_constants(runner):
        program = runner.program
        names = ", ".join(describe_constant(program, constant) for constant in damaged)
        raise TargetError(
            f"the target's digests show damage to {names}", _first_reader(program, damaged[0])
        )
    graph = runner.program.graph
    used = {tensor for node in graph.nodes for tensor in node.inputs}
    keys = Names("weight", [tensor.name if tensor in used else "" for tensor in graph.tensors]).keys
    return {
        key: tensor
        for key, tensor in zip(keys, graph.tensors, strict=True)
        if tensor.is_constant and tensor in used
    }


def damaged_constants(runner: Runner) -> list[int]:
    """Their ids in the image. Once some are known, the session serves only to diagnose."""
    with runner.diagnosing():
        damaged = _check_constants(runner)
    if damaged and not runner.hold.damage:
        names = ", ".join(describe_constant(runner.program, constant) for constant in damaged)
        runner.hold.damage = f"the target's digests show damage to {names}. Open a new session"
    return damaged


def _check_constants(runner: Runner) -> list[int]:
    checks_itself = has_command(runner, "check_constants")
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
