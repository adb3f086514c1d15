"""Bring-up checks. Each says what it found and, unless all is well, what to try."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from nodestep_proto.errors import LinkError, TargetError
from nodestep_proto.generated import doctor_pb2 as pb
from nodestep_server.backends.base import Caller
from nodestep_server.backends.checks import failed, skipped
from nodestep_server.backends.native.agent import Agent, Greeting, Refused, TargetCrash, TargetReset
from nodestep_server.backends.native.doctor import hardware, link
from nodestep_server.backends.native.doctor.graphs import built_in_programs
from nodestep_server.backends.native.doctor.self_test import self_test
from nodestep_server.backends.native.link.channel import LinkChannel
from nodestep_server.backends.native.link.handshake import NoBoard
from nodestep_server.backends.native.targets.base import Hold, Platform
from nodestep_server.backends.native.targets.board import BoardHold
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.options import ModelOptions

Compile = Callable[[Machine, bool], Program]
"""Compiles the user's model for a machine. True asks for the reference kernels only."""


def diagnose(
    platform: Platform, options: ModelOptions, model: Compile | None, caller: Caller
) -> Iterator[pb.Check]:
    try:
        hold = platform.acquire(options, caller.events, caller.abandoned)
    except LinkError as error:
        yield _link_failure(error)
        return
    try:
        machine = hold.machine(options)
        if model:
            pairs = [(model(machine, False), model(Machine(), True))]
        else:
            pairs = built_in_programs(machine, options)
        agent, greeting = _greet(hold, pairs[0][0], is_users=model is not None)
        yield from _check_platform(hold, agent, greeting)
        if isinstance(hold, BoardHold) and greeting.image_is_linked and not model:
            advice = "Give the flashed model: nodestep doctor MODEL"
            yield skipped("kernels", "the firmware runs only the model in its flash", advice)
            yield skipped("stack", "no kernel was run", advice)
        else:
            yield from self_test(hold, pairs, caller)
    except LinkError as error:
        yield _link_failure(error)
    except (TargetReset, TargetCrash, Refused, TargetError) as trouble:
        advice = "Check the power supply, any watchdog, and that the arena and the stack lie in RAM"
        yield failed("target", f"the checks were cut short: {trouble}", advice)
    finally:
        hold.release()


def _greet(hold: Hold, program: Program, is_users: bool) -> tuple[Agent, Greeting]:
    if isinstance(hold, BoardHold):
        return hold.greet(program if is_users else None)
    agent, _ = hold.load(program)
    return agent, agent.greet()


def _check_platform(hold: Hold, agent: Agent, greeting: Greeting) -> Iterator[pb.Check]:
    channel = agent.channel
    if isinstance(channel, LinkChannel):
        yield link.connection(channel)
    yield hardware.build(hold.info)
    if lib.NS_COMMAND_PING not in greeting.opcodes:
        advice = "Build it without NS_NO_OPTIONAL_COMMANDS"
        for name in ("clock", "memory", "round trip", "throughput", "errors"):
            yield skipped(name, "the firmware lacks the commands for this", advice)
        return
    yield hardware.clock(agent, greeting)
    yield hardware.memory(agent, greeting)
    if isinstance(channel, LinkChannel):
        yield link.round_trip(agent)
        yield link.throughput(agent, channel, greeting)
        yield link.errors(channel)


def _link_failure(error: LinkError) -> pb.Check:
    if isinstance(error, NoBoard):
        return failed("link", error.finding, error.advice)
    return failed("link", str(error), "Check the cable, and that nothing else uses the port")
