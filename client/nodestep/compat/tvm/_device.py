"""Where a model runs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from nodestep._open_options import OpenOptions
from nodestep._rpc.url_token import hide_token
from nodestep.compat.tvm._errors import CallError


@dataclass(frozen=True)
class Device:
    target: str = "local"
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    device_type = 1
    device_id = 0
    exist = True

    def __str__(self) -> str:
        return "cpu(0)" if self.target == "local" else "remote[0]:cpu(0)"

    def sync(self) -> None:
        """Every call has finished by the time it returns."""


def cpu(dev_id: int = 0, *, target: str = "local", **options: Any) -> Device:
    """`target` and `options`, such as `threads`, are those of `nodestep.open`."""
    if dev_id != 0:
        raise CallError(f"a target has one device, cpu(0), and no cpu({dev_id!r})")
    if unknown := options.keys() - {each.name for each in fields(OpenOptions)}:
        raise CallError(f"nodestep.open has no option {min(unknown)!r}")
    threads = os.environ.get("TVM_NUM_THREADS", "")
    if target == "local" and threads.isdecimal() and int(threads) > 0:
        options.setdefault("threads", int(threads))
    return Device(hide_token(target), options)


def only_device(device: Device | Sequence[Device]) -> Device:
    devices = device if isinstance(device, list | tuple) else [device]
    if len(devices) != 1 or not isinstance(devices[0], Device):
        raise CallError(
            f"expected one device, from nodestep.compat.tvm's cpu() or remote.cpu(), not {device!r}"
        )
    return devices[0]
