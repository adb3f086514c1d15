"""Runs the target's kernels against the server's reference ones, and measures their stack."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from nodestep_proto.errors import LimitError, ModelError, TargetError
from nodestep_proto.generated import doctor_pb2 as pb
from nodestep_server.backends.base import Caller, TargetSettings
from nodestep_server.backends.checks import failed, ok, skipped, warning
from nodestep_server.backends.native.execution import NativeExecution
from nodestep_server.backends.native.runner import Runner
from nodestep_server.backends.native.targets.base import Hold
from nodestep_server.backends.native.targets.board import BoardHold
from nodestep_server.backends.native.targets.local import LocalPlatform
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.model.graph import Tensor
from nodestep_server.model.options import ModelOptions
from nodestep_server.referee.judging import Case, Referee

_LITTLE_HEADROOM_BYTES = 512
_SUSPECTS = (
    "Suspect a kernel of your own, -ffast-math, the stack, or the CPU's flags. `nodestep compare "
    "MODEL --against reference` shows the values"
)

_Stack = tuple[int, int, int]


def self_test(
    hold: Hold, pairs: Sequence[tuple[Program, Program]], caller: Caller
) -> Iterator[pb.Check]:
    """Each pair is a program for the target, and the same with the reference kernels."""
    tested: set[str] = set()
    stacks: list[_Stack] = []
    local, quiet = LocalPlatform(TargetSettings()), Caller(abandoned=caller.abandoned)
    try:
        for program, reference in pairs:
            runner = _open(hold, program, caller)
            if hold.damage:
                yield failed("weights", hold.damage, "No results are given until they are sound")
            agent = runner.agent
            _read_stack(runner, paint=True)
            found = _trace(runner)
            own_cpu = local.acquire(ModelOptions(), quiet.events, quiet.abandoned)
            try:
                _judge(runner.program, found, _open(own_cpu, reference, quiet))
            finally:
                own_cpu.release()
            # A reset would have taken the paint.
            stacks += _read_stack(runner, paint=False) if runner.agent is agent else []
            tested.update(runner.program.tables.kernels)
    except LimitError as error:
        yield skipped("kernels", str(error), "Give a smaller MODEL to test them with")
    except ModelError as error:
        yield failed("kernels", str(error), "Give the model and the options that it was built with")
    except TargetError as error:
        yield failed("kernels", str(error), _SUSPECTS)
    else:
        total = len({*hold.info.kernels, *tested})
        summary = f"{len(tested)} of its {total} were run, and match the reference on the server"
        yield ok("kernels", summary, tested_kernels=len(tested), kernels=total)
    if isinstance(hold, BoardHold):
        yield _stack_check(stacks)


def _open(hold: Hold, program: Program, caller: Caller) -> Runner:
    execution = NativeExecution(hold, program, caller)
    execution.is_diagnosing = True
    return execution


def _begin(runner: Runner) -> dict[Tensor, bytes]:
    """Every runner gets the same inputs."""
    random = np.random.default_rng(0)
    inputs = {tensor: _sample(tensor, random) for tensor in runner.graph.inputs}
    runner.begin_pass(inputs)
    return inputs


def _trace(runner: Runner) -> list[list[bytes]]:
    _begin(runner)
    traced = runner.trace(0, len(runner.graph.nodes) - 1)
    return [[bytes(output) for output in node.outputs] for node in traced]


def _sample(tensor: Tensor, random: np.random.Generator) -> bytes:
    if tensor.dtype.kind == "f":
        return random.uniform(-1, 1, tensor.size).astype(tensor.dtype).tobytes()
    # Other integers may be indices, and zero is the one that is always valid.
    return random.bytes(tensor.nbytes) if tensor.quantization else bytes(tensor.nbytes)


def _judge(program: Program, found: list[list[bytes]], reference: Runner) -> None:
    """As in `compare`, the reference carries on from the target's outputs."""
    graph, referee = reference.graph, Referee(reference.graph)
    values = {tensor: tensor.array(data) for tensor, data in _begin(reference).items()}
    for index, node in enumerate(graph.nodes):
        reference.execute(index)
        theirs = [reference.read(tensor, 0, tensor.nbytes) for tensor in node.outputs]
        ours, expected = (
            list(map(Tensor.array, node.outputs, each)) for each in (found[index], theirs)
        )
        inputs = {each: values[each] for each in node.inputs if each and each in values}
        ruling = referee.judge(Case(node, inputs, ours, expected))
        if ruling.undecided or any(each.wrong.any() for each in ruling.outputs):
            raise TargetError(
                f"{program.tables.kernel_of(index)} differs from the reference at "
                f"{program.graph.label(index)} of {program.name}"
            )
        values.update(zip(node.outputs, ours, strict=True))
        for tensor, data, wanted in zip(node.outputs, found[index], theirs, strict=True):
            if data != wanted:
                reference.replace(tensor, data)


def _read_stack(runner: Runner, paint: bool) -> list[_Stack]:
    if not runner.has_command("headroom"):
        return []
    for attempt in runner.attempts():
        with attempt:
            records = runner.call(lib.NS_COMMAND_HEADROOM, paint)
            if paint:
                runner.call(lib.NS_COMMAND_OPEN)  # The kernels' checks take stack too.
    return [struct.unpack_from("<3I", body) for _, body in records]


def _stack_check(stacks: list[_Stack]) -> pb.Check:
    if not stacks:
        advice = "It takes kernels that run, and a port that states its stack"
        return skipped("stack", "it was not measured", advice)
    size, free, is_right = min(stacks)
    if not is_right:
        advice = "State the stack of the task that polls the link. It may also have overflowed"
        return failed("stack", "requests run outside the stack that the port states", advice)
    summary = f"{free:,} of {size:,} bytes were never used"
    figures = {"size_bytes": size, "headroom_bytes": free}
    if free >= _LITTLE_HEADROOM_BYTES:
        return ok("stack", summary, **figures)
    advice = "Enlarge the stack: interrupts and other kernels need room too"
    return (warning if free else failed)("stack", summary, advice, **figures)
