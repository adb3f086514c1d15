"""Runs the jobs: targets side by side, and each target's models in turn."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from nodestep._bench import outputs
from nodestep._bench.baseline import Baseline, with_gaps
from nodestep._bench.gate import assess, looks_slow
from nodestep._bench.results import Budgets, Failure, Job, Method, Report, Result, Samples
from nodestep._bench.yardstick import YardstickReader
from nodestep._measure.collectors import count_in_sequence
from nodestep._model import Array, Model
from nodestep._open import open as open_session
from nodestep._open_options import OpenOptions
from nodestep._rpc.events import notice
from nodestep._rpc.listeners import subject
from nodestep._timing import Clock, TimingOptions
from nodestep_proto.errors import Error, TargetError
from nodestep_proto.support.shortages import out_of_memory

_REPEAT = 10
_MIN_REPEAT_MS = 1
_PAUSES_BEFORE_RETRIES_S = (0.5, 2)


class Inputs(Protocol):
    def load(self, model: Model) -> list[Array]: ...

    def as_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    opening: OpenOptions
    number: int
    repeat: int | None
    min_repeat_ms: float | None
    cooldown_ms: float
    prepare: str | None
    baselines: Sequence[Baseline] | None
    limit: float | None
    budgets: Budgets
    mixes_runtimes: bool = False
    """Whether both our runtime and an engine are measured."""
    configurations: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By name, the fields of `opening` that each replaces."""

    def opening_for(self, job: Job) -> OpenOptions:
        """Of several engines, each gets only the options that are meant for it."""
        chosen = self.configurations.get(job.configuration, {})
        opening = replace(self.opening, **chosen, engine=job.engine)
        given, options = opening.engine_options or {}, {}
        for key, value in given.items():
            engine, _, own_key = key.rpartition(":")
            if engine == job.engine or (not engine and (job.engine or not self.mixes_runtimes)):
                options[own_key] = value
        if job.engine and self.mixes_runtimes:
            opening = replace(opening, kernels=None, cflags=None, ldflags=None)
        return replace(opening, engine_options=options)

    def method(self, clock: Clock) -> Method:
        """An emulator counts the same instructions every time, so once is enough."""
        repeat, least_ms = (1, 0) if clock.virtual else (_REPEAT, _MIN_REPEAT_MS)
        return Method(
            self.number,
            self.repeat or repeat,
            least_ms if self.min_repeat_ms is None else self.min_repeat_ms,
            self.cooldown_ms,
        )


def run_jobs(jobs: Sequence[Job], plan: Plan, *, in_turn: bool) -> Report:
    queues: dict[str, list[Job]] = {}
    for job in jobs:
        queues.setdefault("" if in_turn else job.url, []).append(job)
    outcomes: dict[Job, Result | Failure] = {}

    def work(queue: list[Job]) -> None:
        for job in queue:
            subject.name = job.name
            try:
                outcomes[job] = _run(job, plan)
            except Error as error:
                outcomes[job] = Failure(job, str(error))
            except MemoryError:
                read = [job.model or "the server's model", *plan.inputs.as_json()["files"]]
                outcomes[job] = Failure(job, str(out_of_memory(", ".join(read))))
            except Exception as error:  # Even a bug must not cost the other targets' results.
                outcomes[job] = Failure(job, f"a bug in nodestep; please report it: {error!r}")

    # Daemons, so that Ctrl-C need not wait for a slow board.
    threads = [threading.Thread(target=work, args=(each,), daemon=True) for each in queues.values()]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            thread.join(0.2)  # On Windows, a wait without a limit cannot be interrupted.
    ordered = [outcomes[job] for job in jobs]
    report = Report(
        plan.limit,
        [each for each in ordered if isinstance(each, Result)],
        [each for each in ordered if isinstance(each, Failure)],
        plan.budgets,
    )
    return with_gaps(report, plan.baselines)


def _run(job: Job, plan: Plan) -> Result:
    if plan.prepare:
        _prepare(job, plan.prepare)
    attempts = [_measure(job, plan)]
    result = assess(attempts, plan.baselines, plan.limit, plan.budgets)
    # A busy moment passes, and a new session gets other pages and perhaps another core.
    for pause_s in () if result.clock.virtual else _PAUSES_BEFORE_RETRIES_S:
        if looks_slow(result, plan.budgets):
            notice(f"{job} looks slower than allowed; measuring again")
            time.sleep(pause_s)
            attempts.append(_measure(job, plan))
            result = assess(attempts, plan.baselines, plan.limit, plan.budgets)
    return result


def _prepare(job: Job, command: str) -> None:
    """The job goes in the environment, never into the command's text."""
    described = {
        "NODESTEP_BENCH_NAME": job.name,
        "NODESTEP_BENCH_TARGET": job.url,
        "NODESTEP_BENCH_MODEL": job.model or "",
    }
    with subprocess.Popen(
        command,
        shell=True,
        env=os.environ | described,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        # Read on a thread, since something that the command leaves running may keep the pipe open.
        assert process.stdout is not None
        reader = threading.Thread(
            target=_relay, args=(job.name, os.dup(process.stdout.fileno())), daemon=True
        )
        reader.start()
    reader.join(1)
    if process.returncode:
        raise TargetError(f"the --prepare command ended with status {process.returncode}")


def _relay(name: str, descriptor: int) -> None:
    with open(descriptor, errors="replace") as lines:
        for line in lines:
            notice(f"[{name}] {line.rstrip()}")


def _measure(job: Job, plan: Plan) -> Result:
    opening = plan.opening_for(job)
    with open_session(job.model, job.url, **opening.keywords()) as session:
        clock = session.target.clock
        if clock is None:
            raise TargetError("the target has no clock, so nothing can be timed on it")
        if session.target.has_own_inputs and not plan.inputs.as_json()["files"]:
            raise TargetError(
                "a running program is not fed random values. Give -i FILE, such as one from "
                "compare --save-input"
            )
        inputs = plan.inputs.load(session.model)
        for index, value in enumerate(inputs):
            session.set_input(index, value)
        recorded = tuple(map(outputs.record, session.run()))
        method = plan.method(clock)
        counts = method.number, method.repeat, method.min_repeat_ms
        yardstick = YardstickReader(session.remote, opening.threads)
        yardstick.read()
        whole = session.benchmark(*counts, cooldown_interval_ms=method.cooldown_ms)
        yardstick.read()
        in_sequence, groups = [], []
        if session.model.engine:
            groups = session.remote.time_groups(TimingOptions(*counts, method.cooldown_ms))
        elif "count_nodes" in session.target.capabilities:
            in_sequence = count_in_sequence(
                session.remote, clock.name, method.repeat, method.cooldown_ms
            )
        alone = session.run_individual(*counts, cooldown_interval_ms=method.cooldown_ms)
        yardstick.read()
    return Result(
        job=job,
        model=session.model,
        target=session.target,
        clock=clock,
        threads=opening.threads,
        cflags=session.remote.options.cflags,
        inputs=plan.inputs.as_json(),
        method=method,
        whole=Samples(whole.results, whole.number),
        alone=tuple(Samples(each.results, each.number) for each in alone),
        in_sequence=tuple(
            Samples(tuple(ticks / clock.hz for ticks in each)) for each in in_sequence
        ),
        inputs_digest=outputs.digest_of(inputs),
        outputs=recorded,
        yardstick=yardstick.result(),
        groups=tuple(groups),
    )
