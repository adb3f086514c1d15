"""The backends that tests/server/backends/test_conformance.py holds to the session rules."""

import platform
import sys
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field

import pytest

from support.boards import EMULATED, build_firmware, running_board
from support.link_proxy import LinkProxy
from support.micro_process import running_micro

HAS_TFLITE_MICRO_WHEEL = sys.platform == "linux" and platform.machine() == "x86_64"
OPTIONAL = frozenset(
    {
        "replace",
        "state",
        "time_node",
        "time_pass",
        "count_nodes",
        "check_memory",
        "damaged_weights",
        "export_node",
    }
)


@dataclass(frozen=True)
class Backend:
    name: str
    capabilities: frozenset = OPTIONAL
    """The optional ones that it has."""
    options: dict = field(default_factory=dict)
    """For nodestep.open."""
    model_format: str = "tflite"
    target: Callable | None = None
    """Given a folder, a context manager that gives the server's target. The default is local."""
    program: Callable | None = None
    """In place of `target`: a context manager that gives a program with its own inputs, to which
    the server attaches. It has a `url` and an `elf`, and can `load` a model."""
    is_ours: bool = True
    """Our runtime executes exactly the nodes asked for, and a reshape shares its input's bytes."""
    walks: int = 6
    slow: bool = False


def _emulated(board):
    return lambda folder: nullcontext(f"qemu:{board}")


def _posix_board(*arguments, pty=False, error_rate=0, cflags=""):
    @contextmanager
    def target(folder):
        with pytest.MonkeyPatch.context() as patch:
            if cflags:
                patch.setenv("CC", f"cc {cflags}")
            elf = build_firmware("posix", folder / "firmware", *arguments)
        with ExitStack() as stack:
            url = stack.enter_context(running_board("posix", elf, pty=pty)).url
            if error_rate:
                url = stack.enter_context(LinkProxy(url, error_rate=error_rate)).url
            yield url

    return target


def _engine(name, model_format="tflite"):
    return Backend(
        name,
        frozenset({"time_node", "time_pass"}),
        {"engine": name},
        model_format,
        is_ours=False,
        walks=3,
        slow=True,
    )


_ATTACHED = Backend(
    "attached",
    frozenset({"replace", "state", "check_memory", "damaged_weights"}),
    program=running_micro,
    is_ours=False,
    walks=3,
    slow=True,
)

BACKENDS = [
    Backend("local", walks=40),
    _engine("litert"),
    _engine("onnxruntime", "onnx"),
    _engine("tvm", "tvm-vm"),
    *([_engine("tflite-micro")] if HAS_TFLITE_MICRO_WHEEL else []),
    *([_ATTACHED] if HAS_TFLITE_MICRO_WHEEL else []),
    Backend("tcp", target=_posix_board(), slow=True),
    Backend("serial", target=_posix_board("--frame-bytes", 64, pty=True), slow=True),
    Backend("noisy", target=_posix_board("--frame-bytes", 64, error_rate=1 / 2000), slow=True),
    # This one leaves statistics, watchpoints and digests to the host.
    Backend(
        "minimal",
        OPTIONAL - {"check_memory"},
        target=_posix_board(cflags="-DNS_NO_OPTIONAL_COMMANDS"),
        walks=1,
        slow=True,
    ),
    *(Backend(board, target=_emulated(board), walks=3, slow=True) for board in EMULATED),
]
