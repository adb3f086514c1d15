"""From what the user names to compare against, to that side."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from nodestep._compare.hosting import Hosting
from nodestep._compare.live import Live
from nodestep._compare.recorded import Recorded
from nodestep._compare.sides import Side, shares_user_kernel
from nodestep._lab.lab import Lab, host_of
from nodestep._open import connect
from nodestep._open_options import OpenOptions
from nodestep._recordings.dump_reader import read_dump
from nodestep._recordings.pass_start import PassStart
from nodestep._recordings.structure import description_of, mismatch, require_correspondence
from nodestep._rpc.diagnosing import diagnosing
from nodestep._rpc.events import each_notice_once
from nodestep._rpc.url_token import hide_token
from nodestep._session import Session
from nodestep_proto import ENGINES
from nodestep_proto.errors import Error, UsageError
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.model_files.tvm import VM_FORMAT

Against = str | os.PathLike[str] | Session

_TARGET = re.compile(r"local|qemu:.*|[a-z]+://.*")


@dataclass(frozen=True)
class _TrustedEngineOptions(OpenOptions):
    role: types.EngineRole = types.ENGINE_ROLE_TRUSTED_NODES

    def _message(self) -> types.ModelOptions:
        message = super()._message()
        message.engine_role = self.role
        return message


@contextmanager
def open_other(
    session: Session | Lab, against: Against, *, intermediates: bool = True
) -> Iterator[Side]:
    """A name wins over a file of that name, which can be given as ./NAME."""
    if isinstance(against, str):
        against = hide_token(against)
        if isinstance(session, Lab) and _TARGET.fullmatch(against):
            raise UsageError(
                "a run against a target cannot be shared: leave that out, or give one target"
            )
    session = host_of(session)
    with ExitStack() as resources:
        if isinstance(against, Session):
            name = against.model.engine or against.target.name
            yield _stepped(_other_session(session, against, name), intermediates, resources)
        elif not isinstance(against, str | os.PathLike):
            raise UsageError(f"against is a name, a target, a path or a session, not {against!r}")
        elif against == "reference":
            yield _reference(session, resources)
        elif isinstance(against, str) and against in ENGINES:
            yield _engine(session, against, intermediates, resources)
        elif isinstance(against, str) and _TARGET.fullmatch(against):
            yield _stepped(_other_target(session, against, resources), intermediates, resources)
        elif os.path.exists(against):
            yield Recorded(session.model, read_dump(session.model, Path(against)))
        else:
            raise UsageError(
                f"cannot compare against {os.fspath(against)!r}: there is no such file, and it is "
                f"not a target or one of reference, {', '.join(ENGINES)}"
            )


def shares_user_kernels(session: Session | Lab, other: Side) -> bool:
    pairs = zip(session.nodes, other.nodes, strict=True)
    return other.own_inputs is None and any(shares_user_kernel(*pair) for pair in pairs)


def agree_on_start(other: Side, start: PassStart) -> PassStart:
    """What the subject must begin with. A dump has its own start, and a session takes `start`."""
    if not isinstance(other, Recorded) or other.recording.start is None:
        other.start = start
    elif start:
        require_same_start(start.name, start, other)
    return other.start


def require_same_start(name: str, start: PassStart, other: Side) -> None:
    if not start.is_like(other.start):
        raise UsageError(
            f"{name} and {other.name} began with different state or replacements, so their nodes "
            f"cannot be compared. `nodestep run MODEL -i {other.name}` repeats its pass"
        )


def is_recording(against: str) -> bool:
    return against not in ("reference", *ENGINES) and not _TARGET.fullmatch(against)


def _files(session: Session, name: str) -> dict[str, bytes]:
    if not session.remote.files:
        raise UsageError(f"{name} needs the model's file, which only the server has: give it too")
    return dict(session.remote.files)


@contextmanager
def opening(session: Session, name: str) -> Iterator[None]:
    try:
        with each_notice_once(session.model.notes):
            yield
    except Error as error:
        message = f"cannot open the other side, {name}: {error}"
        raise type(error)(message, error.node, reason=error.reason) from error


def _reference(session: Session, resources: ExitStack) -> Side:
    options = session.remote.options.for_reference()
    with opening(session, "reference"):
        reference = Session(
            session.remote.connection, session.remote.files, options, on_server_cpu=True
        )
    resources.enter_context(reference)
    return Hosting(reference, "reference")


def _engine(session: Session, name: str, intermediates: bool, resources: ExitStack) -> Side:
    """On this machine. Without `intermediates`, it keeps its delegates and optimizations."""
    files, given = _files(session, name), session.remote.options
    options = _TrustedEngineOptions(
        engine=name,
        role=types.ENGINE_ROLE_TRUSTED_NODES
        if intermediates
        else types.ENGINE_ROLE_TRUSTED_OUTPUTS,
        shapes=given.shapes,
        signature=given.signature,
    )
    connection = session.remote.connection
    with opening(session, name):
        if not connection.is_private:
            connection = resources.enter_context(connect("local"))
        engine = resources.enter_context(Session(connection, files, options, on_server_cpu=True))
    return Hosting(engine, name)


def _stepped(other: Live, intermediates: bool, resources: ExitStack) -> Side:
    """An engine's last nodes must be read from the same run as their inputs."""
    if intermediates and other.model.engine:
        resources.enter_context(diagnosing(other.session.remote))
    return other


def _other_target(session: Session, target: str, resources: ExitStack) -> Live:
    """With the same kernels, since the question is what the target changes."""
    files = _files(session, target)
    options = replace(session.remote.options, elf=None, threads=1)
    with opening(session, target):
        other = Session(resources.enter_context(connect(target)), files, options)
    side = _other_session(session, resources.enter_context(other), target)
    if other.target == session.target:
        advice = "Yours were also held against the referee. Compare against reference for the rest."
        if session.model.format in ("tvm", VM_FORMAT):
            advice = "TVM compiled them, so compare against a dump of another build."
        side.notes = (
            "Both sides run the same kernels on the same kind of target, so they share any fault. "
            + advice,
        )
    return side


def _other_session(session: Session, other: Session, name: str) -> Live:
    if other is session:
        raise UsageError("a session cannot be compared with itself: open a second one")
    model = session.model
    require_correspondence(model, description_of(other.model), name)
    if list(map(str, other.inputs)) != list(map(str, model.inputs)):
        raise mismatch(model, name, "it has other inputs")
    if list(map(str, other.outputs)) != list(map(str, model.outputs)):
        raise mismatch(model, name, "it has other outputs")
    ours, theirs = (
        [*each.inputs, *(tensor for node in each.nodes for tensor in node.outputs)]
        for each in (session, other)
    )
    for our, their in zip(ours, theirs, strict=True):
        if our.quantization != their.quantization:
            raise mismatch(
                model, name, f"its {their.name!r} has another scale: compare with a dump"
            )
    side = Live(other, name)
    side.is_another_model = other.model.digest != model.digest
    return side
