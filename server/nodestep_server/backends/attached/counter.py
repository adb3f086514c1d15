"""Times with the target's own cycle counter, less what each halt adds to it."""

from __future__ import annotations

import time
from collections.abc import Callable

from nodestep_proto.errors import TargetError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.attached.debuggee import Debuggee

_VIRTUAL_HZ = 10**9
_PLAUSIBLE_HZ = range(10**4, 4 * 10**9)
_NEARLY = 0.9


class Counter:
    def __init__(self, debuggee: Debuggee, hz: int | None) -> None:
        """Steps one instruction, to see what that costs. `hz` is the user's word for the clock."""
        self._chip, self._stub = debuggee.chip, debuggee.stub
        self._bits = debuggee.chip.counter_bits
        self.description: types.Counter | None = None
        self.problem = ""
        """Why nothing can be timed."""
        self._halt_ticks, self._ticks_per_count = 0, 1
        name, first = self._chip.counter_name, self._chip.count()
        if first is None:
            self.problem = _advice(name) if name else "it has no counter that a stub can read"
        elif self._chip.count() != first:
            self.problem = f"{name} counts on while the CPU is halted, so it would time the host"
        else:
            debuggee.step()
            if not (ticks := self._since(first)):
                self.problem = _advice(name)
            elif self._stub.is_qemu():
                # It stood still, so QEMU counts instructions, each as a power of two.
                self._ticks_per_count, kind = ticks, types.COUNTER_KIND_INSTRUCTIONS
                self.description = types.Counter(
                    name=name, kind=kind, frequency_hz=_VIRTUAL_HZ, bits=self._bits
                )
            else:
                self._halt_ticks, hz = ticks - 1, hz or self._clock_in_program()
                self.description = types.Counter(
                    name=name, kind=types.COUNTER_KIND_CYCLES, frequency_hz=hz, bits=self._bits
                )
                if not hz:
                    self.problem = "its clock rate is unknown. Add ?hz=RATE to the target"

    def measure(self, run: Callable[[], None]) -> int:
        assert self.description
        first, resumes, started = self._chip.count(), self._stub.resumes, time.perf_counter()
        if first is None:
            raise TargetError(f"{self.description.name} can no longer be read")
        run()
        ticks, elapsed_s = self._since(first), time.perf_counter() - started
        hz = self.description.frequency_hz
        is_real = self.description.kind == types.COUNTER_KIND_CYCLES
        if is_real and hz and (elapsed_s * hz - ticks) >= _NEARLY * 2**self._bits:
            raise TargetError(
                f"its time is ambiguous: it took about {elapsed_s:.3g} s, and "
                f"{self.description.name} wraps every {2**self._bits / hz:.3g} s"
            )
        net = ticks - self._halt_ticks * (self._stub.resumes - resumes)
        if net <= 0:
            raise TargetError(f"{self.description.name} has stopped counting")
        return net // self._ticks_per_count

    def _since(self, first: int) -> int:
        now = self._chip.count()
        return 0 if now is None else (now - first) % 2**self._bits

    def _clock_in_program(self) -> int:
        """CMSIS keeps it in this variable."""
        address = self._chip.program.variable("SystemCoreClock")
        hz = self._chip.memory.words(address, 1)[0] if address else 0
        return hz if hz in _PLAUSIBLE_HZ else 0


def _advice(name: str) -> str:
    if name != "DWT":
        return f"its counter {name} does not run"
    return (
        "DWT's cycle counter does not run. A Cortex-M3 or later starts it with DEMCR.TRCENA and "
        "DWT_CTRL.CYCCNTENA; QEMU has none"
    )
