"""`nodestep.sweep`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nodestep._lab.lab import Lab
from nodestep._open import connect
from nodestep._open_options import FilePath, OpenOptions
from nodestep._rpc.events import each_notice_once, report_progress
from nodestep._rpc.sweeping import NodeSource, Subject
from nodestep._rpc.url_token import hide_token
from nodestep._sweep.in_lab import SharedSweep
from nodestep._sweep.results import Sweep, SweepFailure, SweptKernel
from nodestep._sweep.search import MOST_FAILURES, Search
from nodestep._sweep.trials import Trials
from nodestep_proto.errors import LimitError, UsageError
from nodestep_proto.support.text import counted


def sweep(
    kernels: FilePath | Sequence[FilePath] | None = None,
    target: str | list[str] | tuple[str, ...] = "local",
    *,
    scheduler: str | None = None,
    ops: str | Iterable[str] = (),
    cases: int = 100,
    seed: int = 0,
    cflags: str | Sequence[str] | None = None,
    ldflags: str | Sequence[str] | None = None,
    threads: int = 1,
    wait: float = 0,
    node_timeout: float | None = None,
) -> Sweep:
    """Tests kernels on generated nodes, and shrinks each failure to its smallest case.

    Args:
        kernels: C files of your own kernels. Without any, the target's tuned kernels are swept.
        target: As for `nodestep.open`, like the arguments from `cflags` on. A list of like targets
            shares the cases.
        scheduler: As for `nodestep.open_lab`.
        ops: Only these operators. A kernel that is declared by `.node` alone is swept as these.
        cases: How many random cases each kernel gets, after its simplest ones.
        seed: For the cases, their weights and their inputs.
    """
    if not (isinstance(cases, int) and isinstance(seed, int) and 0 <= cases < 2**32):
        raise UsageError(f"cases and seed are whole numbers from 0, not {cases!r} and {seed!r}")
    if not 0 <= seed < 2**64:
        raise UsageError(f"seed is from 0 to 2^64 - 1, not {seed}")
    options = OpenOptions(
        kernels=kernels,
        cflags=cflags,
        ldflags=ldflags,
        threads=threads,
        wait=wait,
        node_timeout=node_timeout,
    )
    ops = [ops] if isinstance(ops, str) else [*ops]
    if isinstance(target, list | tuple) or scheduler is not None:
        targets = [target] if isinstance(target, str) else target
        with each_notice_once(), Lab(targets, scheduler, None, options) as lab:
            shared, name = SharedSweep(ops, seed), lab.target.name
            subjects = shared.subjects(lab, cases)
            searches = _searches(subjects)
            shared.run(lab, searches)
        for search in searches:
            _require_memory(search)
    else:
        with connect(target) as connection, each_notice_once():
            source, name = NodeSource(connection, options, ops, seed), hide_token(target)
            subjects = source.subjects(cases)
            searches = _searches(subjects)
            _run(searches, Trials(connection, source, options, seed))

    rows = tuple(row for search in searches for row in _rows(search))
    if not rows:
        raise UsageError(
            "there is nothing to sweep: the target has no tuned kernel for these nodes. "
            "Give --kernels reference, or a file of your own"
        )
    return Sweep(
        target=name,
        seed=seed,
        kernels=rows,
        failures=tuple(_failures(searches)),
        not_swept={each.kernel: each.problem for each in subjects if not each.cases},
        notes=tuple(note for search in searches for note in _notes(search)),
    )


def _searches(subjects: Sequence[Subject]) -> list[Search]:
    if not any(each.cases for each in subjects):
        reasons = dict.fromkeys(f"{each.kernel}: {each.problem}" for each in subjects)
        raise UsageError(f"there is nothing to sweep. {'; '.join(reasons)}")
    return [Search(each) for each in subjects if each.cases]


def _run(searches: Sequence[Search], trials: Trials) -> None:
    total, done = sum(len(each.cases) for each in searches), 0

    def on_progress(left: int) -> None:
        report_progress("sweeping", done - left, total)

    for search in searches:
        done += len(search.cases)
        search.run(trials, on_progress)
        _require_memory(search)
    on_progress(0)


def _require_memory(search: Search) -> None:
    if search.too_large() and not (search.passes() or search.failures):
        raise LimitError(f"the target lacks the memory for any {search.subject.op} node")


def _rows(search: Search) -> Iterator[SweptKernel]:
    passes = search.passes()
    failures = Counter(each.result.node.kernel for each in search.failures.values())
    for kernel in sorted({*passes, *failures}):
        yield SweptKernel(kernel, search.subject.op, passes[kernel], failures[kernel])


def _failures(searches: Sequence[Search]) -> Iterator[SweepFailure]:
    counts: Counter[str] = Counter()
    for search in searches:
        for case, evidence in search.failures.items():
            function = evidence.result.node.kernel.rpartition("/")[2]
            counts[function] += 1
            chosen = [(c.name, c.values[at]) for c, at in zip(search.choices, case, strict=True)]
            needs = dict(chosen[at] for at in search.differences(case))
            name = f"{function}-{counts[function]}"
            yield SweepFailure(name, needs, dict(chosen), evidence, search.failed_on)


def _notes(search: Search) -> Iterator[str]:
    name = search.subject.kernel or search.subject.op
    if len(search.failures) == MOST_FAILURES:
        yield f"The sweep of {name} stopped at {MOST_FAILURES} failures."
    if count := search.too_large():
        yield f"The target lacks the memory for {counted(count, 'case')} of {name}."
