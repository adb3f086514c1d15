"""The checks of `nodestep doctor`, in the order in which a session needs them. None writes."""

from __future__ import annotations

import time
from collections.abc import Iterator

from nodestep_proto.generated import doctor_pb2 as pb
from nodestep_server.backends.attached.connection import Connection
from nodestep_server.backends.attached.execution import AttachedExecution
from nodestep_server.backends.attached.program import Program
from nodestep_server.backends.checks import failed, ok, skipped, warning

_ROUND_TRIPS = 5


def elf(program: Program) -> pb.Check:
    what = f"{program.name} is for {program.cpu.name}"
    if program.has_symbols:
        return ok("elf", f"{what}, and has symbols")
    advice = "Give the file from before it was stripped, for kernels' names and faults' lines"
    return warning("elf", f"{what}, and is stripped", advice)


def link(connection: Connection) -> pb.Check:
    stub, started = connection.stub, time.perf_counter()
    for _ in range(_ROUND_TRIPS):
        stub.registers(0)
    seconds = (time.perf_counter() - started) / _ROUND_TRIPS
    summary = f"a GDB stub for {'a process' if stub.is_process else 'a chip'} answers"
    return ok("link", f"{summary} in {seconds * 1000:.2g} ms", round_trip_seconds=seconds)


def chip(connection: Connection) -> Iterator[pb.Check]:
    has_crc = connection.memory.has_crc
    how = "by its digest" if has_crc and not connection.stub.is_process else "by samples"
    yield ok("build", f"the target runs the code of {connection.program.name}, {how}")
    if has_crc:
        yield ok("digests", "the stub's qCRC is right, so only suspect tensors travel")
    elif not connection.stub.may_use_crc():
        summary = "OpenOCD's qCRC would overwrite the program's RAM, so every tensor travels"
        advice = "Start it with -c '[target current] configure -work-area-backup 1'"
        yield skipped("digests", summary, advice)
    else:
        yield skipped("digests", "the stub has no qCRC that works, so every tensor travels", "")
    if connection.debuggee.chip.has_data_cache_on():
        advice = "If the stub reads past it, put the arena in DTCM, or turn the cache off"
        yield warning("cache", "the data cache is on, so a probe may see old values", advice)


def interpreter(execution: AttachedExecution) -> Iterator[pb.Check]:
    driver = execution.driver
    yield ok("inference", "one arrived, and a breakpoint stopped it")
    summary = f"the nodes and tensors of the interpreter at {driver.interpreter.address:#x}"
    yield ok("layout", f"{summary} agree with the model")
    if damaged := execution.damaged_weights():
        names = ", ".join(each.description for each in damaged)
        advice = "Flash it again, or look for a stray write with compare --check-memory"
        yield failed("weights", f"the target differs from the file in {names}", advice)
    else:
        yield ok("weights", "they are the same on the target as in the file")


def stepping(execution: AttachedExecution) -> Iterator[pb.Check]:
    driver = execution.driver
    packets = driver.connection.stub.packets
    execution.is_diagnosing, before = True, packets.sent
    execution.execute(execution.last_node)
    each = (packets.sent - before) / len(execution.graph.nodes)
    summary = f"the program's own inference ran node by node, at {each:.1f} packets each"
    yield ok("stepping", summary, packets_per_node=each)
    if problem := driver.replay_problem:
        advice = "compare still works, without -i"
        yield warning("replay", f"no input can be set, since {problem}", advice)
    else:
        yield ok("replay", "inputs can be set, and nodes run again")
    counter = driver.counter
    if counter.description and not counter.problem:
        yield ok("clock", f"{counter.description.name} can time each node")
    else:
        yield skipped("clock", f"nodes cannot be timed: {counter.problem}", "")
