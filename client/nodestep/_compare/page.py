"""The parts of a page that show a comparison."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nodestep._compare import report
from nodestep._compare.comparison import Comparison
from nodestep._compare.results import Deviation, NodeComparison, OutputComparison
from nodestep._measure.page import add_profile
from nodestep._model import Array
from nodestep._reports.page import render_page
from nodestep._reports.page.values import histogram
from nodestep._reports.page.view import Bars, HeatMap, Histogram, Series, View, model_view
from nodestep._session import Session
from nodestep_proto.errors import Error

_MAX_CELLS_ACROSS = 64
_MAX_DECADES = 8


def comparison_page(
    comparison: Comparison, session: Session, inputs: list[Array] | None, described: str
) -> str:
    """Also times the nodes, on `inputs` or else on those of the recording that was compared."""
    view = model_view("", session.model)
    view.add_target(session.target.name, session.target.facts, session.remote.options.elf)
    view.setup["inputs"] = described
    if session.target.has_own_inputs and not (inputs or comparison._own_inputs):
        view.notes.append("The nodes were not timed, which would have rewound the program.")
    else:
        _add_times(view, session, inputs or list(comparison._own_inputs or ()))
    add_comparison(view, comparison)
    return render_page("compare", [view])


def _add_times(view: View, session: Session, inputs: list[Array]) -> None:
    try:
        session.run(inputs)
        clock = session.target.clock
        add_profile(view, session.profile(repeat=1 if clock and clock.virtual else 3))
    except Error as error:  # Such as the very fault that the comparison found.
        view.notes.append(f"The nodes could not be timed: {error}")


def add_comparison(view: View, comparison: Comparison) -> None:
    view.title = report.headline(comparison)
    _add_verdict(view, comparison)
    if comparison.further_passes:
        view.notes.append(f"Also run: {', '.join(comparison.further_passes)}.")
    view.notes += comparison.notes

    outputs = [*map(report.measured_output, comparison.nodes)]
    own = [each.own if each else None for each in outputs]
    accumulated = [each.accumulated if each else None for each in outputs]
    quantized = [each if each and each.tensor.quantization else None for each in outputs]
    view.charts.insert(0, error_chart({"own": own, "accumulated": accumulated}))
    view.columns[:0] = [
        Series("verdict", None, [_verdict_cell(each) for each in comparison.nodes]),
        _share("differ", outputs, lambda output: output.differing),
        *_deviation_columns("own", own),
        *_deviation_columns("acc.", accumulated),
        _share("saturated", quantized, lambda output: output.saturated),
    ]
    for each in comparison.nodes:
        index, shown = each.node.index, each.at_least_alignment or each
        view.findings[index] = list(each.findings)
        if each.cause:
            view.findings[index].append(f"next step: {each.cause.next_step}")
        for position, output in enumerate(shown.outputs):
            suffix = f" of output {position}" if len(shown.outputs) > 1 else ""
            view.panels.setdefault(index, []).extend(_panels(output, suffix, shown.sample))


def _add_verdict(view: View, comparison: Comparison) -> None:
    view.verdict = report.conclusion(
        comparison, "See where its values differ, in its details below."
    )
    if first := comparison.first_wrong:
        others = [node.index for node in comparison.wrong if node != first]
        view.flag([first.index, *others], "first wrong")
    if comparison.wrong or comparison.wrong_inputs:
        view.tone = "bad"
    elif comparison.unchecked:
        view.verdict.append(("Not judged", f"{report.how_to_check(comparison)}."))
        view.tone = "unsure"
    else:
        view.tone = "unsure" if comparison.other_wrong else "good"


def _verdict_cell(result: NodeComparison) -> str:
    if result.at_least_alignment:
        return "wrong at the least alignment"
    return report.verdict_cell(result).lower()


def error_chart(deviations: dict[str, list[Deviation | None]]) -> Bars:
    """Errors in steps or units cannot share an axis. Relative to the signal, they can."""
    exponents = {
        label: [-each.sqnr_db / 20 if each and each.max else None for each in nodes]
        for label, nodes in deviations.items()
    }
    finite = [x for each in exponents.values() for x in each if x is not None and math.isfinite(x)]
    top = math.ceil(max(finite, default=0))
    bottom = max(min(math.floor(min(finite, default=0) - 0.3), top - 3), top - _MAX_DECADES)

    def height(deviation: Deviation | None, exponent: float | None) -> float | None:
        if exponent is None:
            return bottom if deviation else None  # No error gets no bar, but it was measured.
        return None if math.isnan(exponent) else min(max(exponent, bottom + 0.1), top)

    series = [
        Series(label, [*map(height, nodes, exponents[label])], [*map(_spell_relative, nodes)])
        for label, nodes in deviations.items()
    ]
    step = 1 if top - bottom <= 5 else 2
    powers = [*range(bottom, top - step + 1, step), top]
    return Bars(
        "Error per node",
        "RMS error over RMS value. Own: what the node adds, given the same inputs on both sides.",
        series,
        [(power, f"{10.0**power * 100:g}%") for power in powers],
    )


def _spell_relative(deviation: Deviation | None) -> str:
    if deviation is None:
        return "no figure"
    if not deviation.max:
        return "0"
    return f"{100 * report.relative_error(deviation):.3g}%"


def _share(
    label: str, outputs: Sequence[OutputComparison | None], count: Callable[[OutputComparison], int]
) -> Series:
    pairs = [(count(each), each.compared) if each and each.compared else None for each in outputs]
    return Series(
        label,
        [pair and pair[0] / pair[1] for pair in pairs],
        [report.share(*pair) if pair else "" for pair in pairs],
    )


def _deviation_columns(label: str, deviations: Sequence[Deviation | None]) -> list[Series]:
    largest = [each.max if each else None for each in deviations]
    ratios = [each.sqnr_db if each and each.max else None for each in deviations]
    return [
        Series(
            f"{label} {title}",
            [None if x is None or math.isnan(x) else min(max(x, -1e300), 1e300) for x in values],
            ["" if x is None else f"{x:{style}}" for x in values],
        )
        for title, values, style in (("max", largest, ".4g"), ("SQNR dB", ratios, ".1f"))
    ]


def _panels(
    output: OutputComparison, suffix: str, sample: str | None
) -> Iterator[Histogram | HeatMap]:
    if output.mismatches is not None:
        plane = output._layout.plane(output.mismatches)
        channels = output._layout.by_channel(output.mismatches).sum(axis=0)
        caption = f"{output.where}; {plane.shape[0]:,} rows by {plane.shape[1]:,} columns"
        yield HeatMap(f"Mismatches{suffix}", caption, _shrunk(plane).tolist())
        if plane.shape != (1, len(channels)):
            caption = f"channels 0 to {len(channels) - 1:,}"
            yield HeatMap("Mismatches by channel", caption, _shrunk(channels[None]).tolist())
    if output.found is not None and output.expected is not None:
        remarks = [f"Sample: {sample}."] if sample else []
        if output.own and output.differing:
            remarks.append(f"Own error over all samples: {report.spell_deviation(output.own)}.")
        if output.nans or output.infinities:
            remarks.append(f"{output.nans:,} NaN, {output.infinities:,} infinite.")
        both = {"target": output.found, "expected": output.expected}
        yield histogram(f"Values{suffix}", " ".join(remarks), both)


def _shrunk(plane: Array) -> Array:
    """Neighbours are added up, so that even one mismatch in a huge tensor stays visible."""
    for axis, size in enumerate(plane.shape):
        starts = np.arange(0, size, math.ceil(size / _MAX_CELLS_ACROSS))
        plane = np.add.reduceat(plane.astype(np.int64), starts, axis)
    return plane
