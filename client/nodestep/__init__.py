"""gdb for neural networks: step through a model on its target, read tensors and time nodes.

with nodestep.open("kws.tflite") as session:
    session.set_input(0, x)
    session.debug_get_output(3)
"""

import importlib
from typing import TYPE_CHECKING, Any

from nodestep._open import open
from nodestep_proto import VERSION as __version__  # noqa: N811
from nodestep_proto.errors import (
    AccessError,
    Error,
    ExpiredError,
    LimitError,
    LinkError,
    ModelError,
    StaleTensorError,
    TargetError,
    UsageError,
)

if TYPE_CHECKING:
    from nodestep._causes import Cause, WrongInput
    from nodestep._compare.compare import compare
    from nodestep._compare.comparison import Comparison
    from nodestep._compare.results import Deviation, NodeComparison, OutputComparison
    from nodestep._inspection import Finding, MemoryCheck, Statistics, WatchHit, Watchpoint
    from nodestep._lab.lab import Lab, open_lab
    from nodestep._measure.profile import Profile
    from nodestep._model import Node, Quantization, TensorInfo
    from nodestep._ranking.ranking import Ranking, rank
    from nodestep._ranking.results import Advice, RankedLayer
    from nodestep._recordings.loading import Dump, load
    from nodestep._session import Session
    from nodestep._sweep.results import Sweep, SweepFailure, SweptKernel
    from nodestep._sweep.sweep import sweep
    from nodestep._target import TargetInfo
    from nodestep._timing import Clock, Timing
    from nodestep._validate.results import Outcome
    from nodestep._validate.validation import Validation, validate

# numpy and grpc take a while to import, and a private server can be starting meanwhile.
_LATE = {
    "Advice": "_ranking.results",
    "Cause": "_causes",
    "Clock": "_timing",
    "Comparison": "_compare.comparison",
    "Deviation": "_compare.results",
    "Dump": "_recordings.loading",
    "Finding": "_inspection",
    "Lab": "_lab.lab",
    "MemoryCheck": "_inspection",
    "Node": "_model",
    "NodeComparison": "_compare.results",
    "Outcome": "_validate.results",
    "OutputComparison": "_compare.results",
    "Profile": "_measure.profile",
    "Quantization": "_model",
    "RankedLayer": "_ranking.results",
    "Ranking": "_ranking.ranking",
    "Session": "_session",
    "Statistics": "_inspection",
    "Sweep": "_sweep.results",
    "SweepFailure": "_sweep.results",
    "SweptKernel": "_sweep.results",
    "TargetInfo": "_target",
    "TensorInfo": "_model",
    "Timing": "_timing",
    "Validation": "_validate.validation",
    "WatchHit": "_inspection",
    "Watchpoint": "_inspection",
    "WrongInput": "_causes",
    "compare": "_compare.compare",
    "load": "_recordings.loading",
    "open_lab": "_lab.lab",
    "rank": "_ranking.ranking",
    "sweep": "_sweep.sweep",
    "validate": "_validate.validation",
}

__all__ = [
    "AccessError",
    "Advice",
    "Cause",
    "Clock",
    "Comparison",
    "Deviation",
    "Dump",
    "Error",
    "ExpiredError",
    "Finding",
    "Lab",
    "LimitError",
    "LinkError",
    "MemoryCheck",
    "ModelError",
    "Node",
    "NodeComparison",
    "Outcome",
    "OutputComparison",
    "Profile",
    "Quantization",
    "RankedLayer",
    "Ranking",
    "Session",
    "StaleTensorError",
    "Statistics",
    "Sweep",
    "SweepFailure",
    "SweptKernel",
    "TargetError",
    "TargetInfo",
    "TensorInfo",
    "Timing",
    "UsageError",
    "Validation",
    "WatchHit",
    "Watchpoint",
    "WrongInput",
    "__version__",
    "compare",
    "load",
    "open",
    "open_lab",
    "rank",
    "sweep",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'nodestep' has no attribute {name!r}")
    return getattr(importlib.import_module(f"nodestep.{_LATE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
