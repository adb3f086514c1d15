"""The gate's statistics, on made-up times."""

import random
from dataclasses import replace

import numpy as np
import pytest

from nodestep import Quantization
from nodestep._bench.baseline import baseline_of
from nodestep._bench.gate import assess, confirmed, judge
from nodestep._bench.measuring import Plan, run_jobs
from nodestep._bench.outputs import difference, record
from nodestep._bench.results import Budgets, Check, Job, Samples
from nodestep._bench.text import findings_of
from nodestep._bench.yardstick import Yardstick
from nodestep._cli._options import InputOptions
from nodestep._open_options import OpenOptions
from nodestep._timing import Clock
from support.graphs import chain

NANOSECONDS = Clock("monotonic", 10**9, virtual=False)


def noisy(source, seconds):
    """Jitter of 1%, and a third of the repeats disturbed for as long again, on average."""
    return Samples(
        tuple(
            seconds * (source.gauss(1, 0.01) + (source.random() < 1 / 3) * source.expovariate(1))
            for _ in range(10)
        )
    )


def test_noise_is_not_a_regression():
    source = random.Random(0)
    changes = [
        judge(noisy(source, 1e-3), noisy(source, 1e-3), NANOSECONDS, 0.05) for _ in range(500)
    ]
    assert {change.verdict for change in changes} == {"fine", "noise"}


def test_a_slowdown_shows_through_noise():
    source = random.Random(0)
    quiet = Samples((1e-3,) * 9 + (5e-3,))
    changes = [judge(quiet, noisy(source, 1.1e-3), NANOSECONDS, 0.05) for _ in range(500)]
    assert {change.verdict for change in changes} == {"slower"}


def test_what_the_clock_cannot_resolve_is_noise():
    systick = Clock("systick", 1000, virtual=False)
    assert judge(Samples((0.016,)), Samples((0.017,)), systick, 0.05).verdict == "noise"
    assert judge(Samples((0.016,)), Samples((0.020,)), systick, 0.05).verdict == "slower"
    assert judge(Samples((2e-7,)), Samples((4e-7,)), NANOSECONDS, 0.05).verdict == "noise"


def test_only_a_node_that_is_slower_each_time_counts():
    def check(*seconds):
        changes = [judge(Samples((1.0,)), Samples((each,)), NANOSECONDS, 0.05) for each in seconds]
        return Check("compared", (), changes[0], tuple(changes[1:]))

    assert confirmed(check(1, 2, 2, 1), check(1, 1, 2, 2)).slower_nodes == [1]
    assert not confirmed(check(2, 2, 1), check(1, 1, 2)).has("slower")


def test_spread_and_outliers():
    samples = Samples((10, 11, 12, 13, 90))
    assert (samples.median, samples.spread, samples.outliers) == (12, 2 / 12, 1)
    assert Samples((10,)).spread is None


@pytest.fixture(scope="module")
def measured(tmp_path_factory, server):
    path = tmp_path_factory.mktemp("gate") / "chain.tflite"
    path.write_bytes(chain(1))
    plan = Plan(InputOptions((), 0), OpenOptions(), 1, 1, 0, 0, None, None, None, Budgets())
    (result,) = run_jobs([Job("lab", server.url, str(path))], plan, in_turn=False).results
    return result


def taking(result, seconds, yardstick=(1, 1), name="work"):
    """`yardstick` is its median and its mean."""
    median, mean = yardstick
    return replace(result, whole=Samples((seconds,)), yardstick=Yardstick(name, (median,), (mean,)))


@pytest.mark.parametrize(
    ("seconds", "yardsticks", "verdict"),
    [
        (1.2, [(1, 1.01)] * 3, "slower"),
        (1.2, [(1, 1.08)] * 3, "slower"),
        (1.2, [(1, 1), (1, 1), (1, 2)], "slower"),
        (1.2, [(1, 2), (1, 2), (1, 1)], "too noisy"),
        (1.1, [(1, 1.08)] * 3, "too noisy"),
        (1.2, [(1.2, 1.2)] * 3, "too noisy"),
        (3.0, [(1, 1.5)] * 3, "too noisy"),
        (1.0, [(1, 2)] * 3, "fine"),
    ],
)
def test_a_slowdown_counts_only_if_the_yardstick_stood_still(
    measured, seconds, yardsticks, verdict
):
    attempts = [taking(measured, seconds, each) for each in yardsticks]
    result = assess(attempts, [baseline_of(taking(measured, 1))], 0.05, Budgets())
    assert (result.check.whole.verdict, result.too_noisy) == (verdict, verdict == "too noisy")
    result = assess(attempts, [baseline_of(taking(measured, 1))], None, Budgets(seconds=1.05))
    assert bool(result.over_budget) == (verdict == "slower")
    assert result.too_noisy == (verdict == "too noisy")


@pytest.mark.parametrize(
    ("medians", "means", "drift"),
    [
        ((1, 1, 1), (1.01, 3, 1.02), 0.02),
        ((1, 1, 1), (1.01, 3, 2), 1),
        ((1, 1.3, 1), (1, 1.3, 1), 0.3),
    ],
)
def test_one_interrupted_reading_is_no_drift_but_a_slower_cpu_is(medians, means, drift):
    assert Yardstick("work", medians, means).drift(None) == pytest.approx(drift)


def test_a_faster_machine_does_not_hide_a_slowdown(measured):
    baselines = [baseline_of(taking(measured, 1.2, (1.2, 1.2)))]
    assert not assess([taking(measured, 1)], baselines, 0.05, Budgets()).too_noisy
    result = assess([taking(measured, 1.2)], baselines, 0.05, Budgets())
    assert result.too_noisy
    assert "20% faster than for the baseline" in next(findings_of(result))


def test_outputs_that_changed_in_any_attempt_count(measured):
    (output,) = measured.outputs
    spoiled = replace(measured, outputs=(record(np.array(output.values) + 1),))
    result = assess([spoiled, measured, measured], [baseline_of(measured)], 0.05, Budgets())
    assert result.check.changed_outputs


def test_without_a_matching_yardstick_other_processes_are_still_seen(measured):
    baselines = [baseline_of(taking(measured, 1, name="other work"))]
    assert assess([taking(measured, 2, (5, 10))], baselines, 0.05, Budgets()).too_noisy
    assert not assess([taking(measured, 2, (5, 5))], baselines, 0.05, Budgets()).too_noisy


def test_times_from_a_busy_machine_are_marked(measured):
    def findings(yardstick):
        return list(findings_of(assess([taking(measured, 1, yardstick)], None, None, Budgets())))

    assert findings((1, 1.02)) == []
    assert "yardstick ran 100% slower" in findings((1, 2))[0]


@pytest.mark.parametrize("size", [10, 100_000])
def test_outputs_may_differ_by_rounding_only(measured, size):
    def differs(before, after, quantization=None):
        tensor = replace(
            measured.model.outputs[0], known_dtype=before.dtype, quantization=quantization
        )
        return difference(tensor, record(before), record(after)) is not None

    def with_last(values, last):
        return np.append(values[:-1], values.dtype.type(last))

    floats = np.linspace(-1, 1, size, dtype=np.float32)
    assert not differs(floats, floats * np.float32(1 + 1e-6))
    assert differs(floats, with_last(floats, 0))
    assert differs(floats, with_last(floats, np.nan))
    integers, scale = np.zeros(size, np.int8), Quantization((0.1,), (0,))
    assert not differs(integers, with_last(integers, 1), scale)
    assert differs(integers, with_last(integers, 2), scale)
    assert differs(integers, with_last(integers, 1))
