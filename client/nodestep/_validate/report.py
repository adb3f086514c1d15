"""A validation as text, as JSON, as a page and in a notebook."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from nodestep._compare.report import deviation_as_json, number, share, spell_deviation, wrapped
from nodestep._compare.results import Deviation
from nodestep._reports.notebook import Table, render_cell
from nodestep._reports.page import render_page
from nodestep._reports.page.view import View
from nodestep._reports.table import Column, render_table
from nodestep._timing import clock_as_json, cost_title, format_cost
from nodestep._validate.results import Outcome, Results
from nodestep_proto.support.text import counted, printable

_PAIRS_SHOWN = 3
_CLASSES_IN_TEXT, _CLASSES_ON_PAGE = 12, 40
_SAMPLES_ON_PAGE = 200


def validation_as_text(results: Results, worst: int) -> str:
    parts = ["\n".join(part for line in _summary(results) for part in wrapped(printable(line)))]
    for table in _tables(results, worst, _CLASSES_IN_TEXT):
        first, *others = table.header
        columns = [Column(first, min_width=12 if first == "sample" else 5, keep_end=True)]
        columns += [Column(title, right=True) for title in others]
        parts.append(f"{table.title}:\n{render_table(columns, table.rows)}")
    return "\n\n".join(parts)


def validation_as_page(
    results: Results, title: str, inputs: str, min_accuracy: float | None
) -> str:
    view = View(
        title, setup={"inputs": inputs}, notes=[*_first_labels(results), *_details(results)]
    )
    total = len(results.outcomes)
    for name, count in _counts(results).items():
        view.figures[f"{name}: {count:,} of {total:,}"] = share(count, total) if count else "0%"
    if not results.against_float and results.agreeing is not None:
        if differing := total - results.agreeing:
            said = f"The outputs differ from {results.against} in {counted(differing, 'sample')}."
            step = "Run nodestep compare on these inputs, to see whether a node is wrong."
            view.verdict, view.tone = [("", said), ("Next step", step)], "bad"
        else:
            said = f"The outputs agree with {results.against} in every sample."
            view.verdict, view.tone = [("", said)], "good"
    if min_accuracy is not None and (results.top1_accuracy or 0) < min_accuracy:
        view.verdict.insert(0, ("", f"The accuracy is below {min_accuracy}."))
        view.tone = "bad"
    for table in _tables(results, _SAMPLES_ON_PAGE, _CLASSES_ON_PAGE):
        view.add_table(table.title, table.header, table.rows)
    return render_page("validate", [view])


def validation_as_cell(results: Results) -> str:
    title = f"{results.model}, {counted(len(results.outcomes), 'sample')}"
    return render_cell(title, _summary(results), _tables(results, 10, _CLASSES_ON_PAGE))


def _counts(results: Results) -> dict[str, int]:
    counts = {f"Agree with {results.against}": results.agreeing, "Same top class": results.same_top}
    if results.against_float:
        counts = {f"Same top class as {results.against}": results.same_top}
    counts["Top-1 accuracy"] = results.correct
    if results.against_float:
        counts[f"Top-1 accuracy of {results.against}"] = results.other_correct
    return {title: count for title, count in counts.items() if count is not None}


def _summary(results: Results) -> list[str]:
    total = len(results.outcomes)
    counts = [count_line(title, count, total) for title, count in _counts(results).items()]
    return [*_first_labels(results), *counts, *_details(results)]


def _first_labels(results: Results) -> list[str]:
    if results.correct is None:
        return []
    pairs = ", ".join(f"{each.name} is {each.label}" for each in results.outcomes[:_PAIRS_SHOWN])
    return [f"First labels: {pairs}"]


def _details(results: Results) -> list[str]:
    lines, clock = error_lines(results.errors), results.clock
    if results.against_float and results.correct is not None and (flipped := results.flipped):
        lost = sum(each.expected_top == each.label for each in flipped)
        won = sum(each.top == each.label for each in flipped)
        lines.insert(0, f"Flipped: {len(flipped):,} ({lost:,} were right, {won:,} became right)")
    lines += _target_lines(results)
    times = [each.seconds for each in results.outcomes if each.seconds is not None]
    if clock and times:
        low, median, high = (format_cost(f(times), clock) for f in (min, statistics.median, max))
        lines.append(
            f"{cost_title(clock).capitalize()} per inference: median {median} ({low} to {high}), "
            f"on the {clock} clock"
        )
    return lines


def _target_lines(results: Results) -> list[str]:
    """So that one faulty board shows as such."""
    ran = Counter(each.target for each in results.outcomes if each.target)
    differing = Counter(each.target for each in results.outcomes if each.agrees is False)
    shows_faults = bool(differing) and not results.against_float
    return [
        f"On {target}: {counted(count, 'sample')}"
        + (f", {differing[target]:,} differing" if shows_faults else "")
        for target, count in sorted(ran.items())
    ]


def _tables(results: Results, samples: int, classes: int) -> list[Table]:
    tables = []
    if results.correct is not None:
        tables += [_class_table(results, classes), *_confusion_tables(results, classes)]
    if shown := results.worst(samples):
        failed, kind = sum(each.has_failed for each in results.outcomes), "failed sample"
        if results.against_float and (flipped := len(results.flipped)):
            shown, failed, kind = shown[:flipped], flipped, "flipped sample"
        tables.append(_sample_table(f"The worst of {counted(failed, kind)}", shown))
    return tables


def _class_table(results: Results, most: int) -> Table:
    classes, title = results.classes, "Accuracy per class"
    if len(classes) > most:
        title = f"The {most} least accurate of {len(classes):,} classes"
        classes = sorted(classes, key=lambda each: each.correct / each.samples)[:most]
    header = ["class", "samples", "accuracy"]
    rows = [[str(c.label), f"{c.samples:,}", f"{c.correct / c.samples:.1%}"] for c in classes]
    if results.against_float:
        header.insert(2, "in float")
        for row, each in zip(rows, classes, strict=True):
            row.insert(2, f"{(each.other_correct or 0) / each.samples:.1%}")
    return Table(title, header, rows, bars=[each.correct / each.samples for each in classes])


def _confusion_tables(results: Results, most: int) -> list[Table]:
    """A matrix of many classes is unreadable, so its largest entries are listed in its place."""
    counts = results.confusion
    classes = sorted({each for pair in counts for each in pair})
    if len(classes) <= most:
        rows = [
            [str(label), *(str(counts[label, top] or ".") for top in classes)]
            for label in sorted({label for label, _ in counts})
        ]
        title = "Confusion matrix, with a column for each top class"
        return [Table(title, ["label", *map(_cell, classes)], rows)]
    rows = [[str(a), _cell(b), f"{count:,}"] for (a, b), count in counts.most_common() if a != b]
    header = ["label", "top", "samples"]
    return [Table("The commonest confusions", header, rows[:most])] if rows else []


def _sample_table(title: str, outcomes: Sequence[Outcome]) -> Table:
    fields = ("max_error", "top", "expected_top", "label", "target")
    names = [name for name in fields if getattr(outcomes[0], name) is not None]
    rows = [[each.name, *(_cell(getattr(each, name)) for name in names)] for each in outcomes]
    return Table(title, ["sample", *(name.replace("_", " ") for name in names)], rows)


def _cell(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return "NaN" if value == -1 else number(float(value))  # As `Outcome.top` gives it.


def count_line(title: str, count: int, total: int) -> str:
    return f"{title}: {count:,} of {total:,} ({share(count, total) if count else '0%'})"


def error_lines(deviations: Sequence[Deviation | None]) -> list[str]:
    return [
        f"Error of output {index}: {spell_deviation(each)}"
        for index, each in enumerate(deviations)
        if each and each.max
    ]


def validation_as_json(results: Results, worst: int) -> dict[str, Any]:
    return {
        "against": results.against,
        "agreement": results.agreement,
        "top1_agreement": results.top1_agreement,
        "top1_accuracy": results.top1_accuracy,
        "other_top1_accuracy": results.other_top1_accuracy,
        "errors": [deviation_as_json(each) for each in results.errors],
        "clock": results.clock and clock_as_json(results.clock),
        "worst": [each.name for each in results.worst(worst)],
        "flipped": [each.name for each in results.flipped],
        "classes": [each._asdict() for each in results.classes],
        "confusion": [
            {"label": label, "top": top, "samples": count}
            for (label, top), count in sorted(results.confusion.items())
        ],
        "samples": [outcome_as_json(each) for each in results.outcomes],
    }


def outcome_as_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "name": outcome.name,
        "seconds": outcome.seconds,
        "agrees": outcome.agrees,
        "max_error": "inf" if outcome.max_error == math.inf else outcome.max_error,
        "top": outcome.top,
        "expected_top": outcome.expected_top,
        "label": outcome.label,
        **({"target": outcome.target} if outcome.target else {}),
    }
