"""`nodestep.sweep`."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from nodestep._open import connect
from nodestep._open_options import FilePath, OpenOptions
from nodestep._rpc.events import report_progress
from nodestep._rpc.sweeping import NodeSource
from nodestep._rpc.url_token import hide_token
from nodestep._sweep.results import Sweep, SweepFailure, SweptKernel
from nodestep._sweep.search import MOST_FAILURES, Search
from nodestep._sweep.trials import Trials
from nodestep_proto.errors import LimitError, UsageError
from nodestep_proto.support.text import counted


def sweep(
    kernels: FilePath | Sequence[FilePath] | None = None,
    target: str = "local",
    *,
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
        target: As for `nodestep.open`, like the arguments from `cflags` on.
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
    with connect(target) as connection, _each_notice_once():
        source = NodeSource(connection, options, [ops] if isinstance(ops, str) else [*ops], seed)
        subjects = source.subjects(cases)
        not_swept = {each.kernel: each.problem for each in subjects if not each.cases}
        trials = Trials(connection, source, options, seed)
        searches = [Search(each, trials) for each in subjects if each.cases]
        if not searches:
            reasons = "; ".join(f"{kernel}: {why}" for kernel, why in not_swept.items())
            raise UsageError(f"there is nothing to sweep. {reasons}")
        _run(searches)

    rows = tuple(row for search in searches for row in _rows(search))
    if not rows:
        raise UsageError(
            "there is nothing to sweep: the target has no tuned kernel for these nodes. "
            "Give --kernels reference, or a file of your own"
        )
    return Sweep(
        target=hide_token(target),
        seed=seed,
        kernels=rows,
        failures=tuple(_failures(searches)),
        not_swept=not_swept,
        notes=tuple(note for search in searches for note in _notes(search)),
    )


def _run(searches: Sequence[Search]) -> None:
    total, done = sum(len(each.cases) for each in searches), 0

    def on_progress(left: int) -> None:
        report_progress("sweeping", done - left, total)

    for search in searches:
        done += len(search.cases)
        search.run(on_progress)
        if search.too_large() and not (search.passes() or search.failures):
            raise LimitError(f"the target lacks the memory for any {search.subject.op} node")
    on_progress(0)


@contextmanager
def _each_notice_once() -> Iterator[None]:
    """Every model's session would repeat the compiler's warnings."""
    seen: Counter[str] = Counter()

    def is_news(record: logging.LogRecord) -> bool:
        seen[record.getMessage()] += 1
        return seen[record.getMessage()] == 1

    notices = logging.getLogger("nodestep")
    notices.addFilter(is_news)
    try:
        yield
    finally:
        notices.removeFilter(is_news)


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
            yield SweepFailure(f"{function}-{counts[function]}", needs, dict(chosen), evidence)


def _notes(search: Search) -> Iterator[str]:
    name = search.subject.kernel or search.subject.op
    if len(search.failures) == MOST_FAILURES:
        yield f"The sweep of {name} stopped at {MOST_FAILURES} failures."
    if count := search.too_large():
        yield f"The target lacks the memory for {counted(count, 'case')} of {name}."
