"""A comparison as text and as JSON."""

from __future__ import annotations

import math
import shutil
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from nodestep._causes import Cause
from nodestep._compare.location import spell_indices
from nodestep._compare.results import Deviation, NodeComparison, OutputComparison, Results
from nodestep._model import Node
from nodestep._reports import cells
from nodestep._reports.table import Column, render_table
from nodestep_proto.names import node_label
from nodestep_proto.support.text import counted, printable

if TYPE_CHECKING:
    from nodestep._reports.page.view import Statement

_COLUMNS = (
    Column("#", right=True),
    *cells.NODE_COLUMNS[2:],
    Column("verdict"),
    Column("differ", right=True),
    Column("own max", right=True),
    Column("own dB", right=True),
    Column("acc max", right=True),
    Column("acc dB", right=True),
    Column("sat", right=True),
)
_MAX_NODES_DETAILED = 8
_MAX_INPUTS_DETAILED = 3
_MAX_NAME = 36
_SEE_THE_PAGE = "See where its values differ, in the page that --html FILE writes."


def share(part: int, whole: int) -> str:
    """Never rounds a few to none, or most to all."""
    if not part:
        return "0"
    percent = 100 * part / whole
    if percent < 0.1:
        return "<0.1%"
    return f"{min(percent, 99.9):.1f}%" if part < whole else "100%"


def headline(comparison: Results) -> str:
    passes = counted(comparison.samples, "sample")
    if comparison.stress_passes:
        passes += f" and {counted(comparison.stress_passes, 'stress pass', 'es')}"
    if comparison.sequence_passes:
        passes += f", then {comparison.sequence_passes:,} in sequence"
    return printable(
        f"{comparison.model} on {comparison.target} against {comparison.against}, {passes}"
    )


def _label(node: Node) -> str:
    """A long name is a path, whose end tells most."""
    name = cells.first_name(node)
    if len(name) > _MAX_NAME:
        name = ".." + name[2 - _MAX_NAME :]
    return printable(node_label(node.index, node.op, name))


def conclusion(comparison: Results, last_resort: str = _SEE_THE_PAGE) -> list[Statement]:
    """`last_resort` is the next step for a wrong node if no better one is known."""
    tally = Counter(each.verdict for each in comparison.nodes)
    verdicts = ("exact", "rounding", "wrong", "unchecked")
    counts = ", ".join(f"{tally[each]:,} {each}" for each in verdicts if tally[each])  # type: ignore[index]
    said = []
    if others := [node.index for node in comparison.other_wrong]:
        nodes = spell_indices("node", others)
        said.append(("", f"The other side, {comparison.against}, is wrong at {nodes}."))
    if first := comparison.first_wrong:
        result, frame = comparison.nodes[first.index], comparison.first_wrong_frame
        when = "" if frame is None else f", in frame {frame}"
        if result.at_least_alignment:
            counts, when = f"{counts}, in the plan that ships", ", at the least alignment"
        if first.kernel.startswith("user/"):
            last_resort = "Debug its kernel in the C test that --reproduce FOLDER writes."
        said += [("Nodes", f"{counts}."), ("First wrong", f"{_label(first)}{when}")]
        said += _advice(result.cause, last_resort)
    elif tally["unchecked"]:
        said.append(("", f"No checked node is wrong: {counts}."))
    else:
        said.append(("", f"No node is wrong: {counts}."))
    return said + wrong_inputs(comparison)


def wrong_inputs(comparison: Results) -> list[Statement]:
    said = []
    for each in comparison.wrong_inputs[:_MAX_INPUTS_DETAILED]:
        what = f"input {each.index} of {each.sample} is not the one that was given."
        said.append(("Wrong input", what))
        said += _advice(each.cause, "Check what fills it, and that -i gives the same sample.")
    return said


def _advice(cause: Cause | None, otherwise: str) -> list[Statement]:
    description = cause.description if cause else "unknown, since no usual mistake is confirmed"
    next_step = cause.next_step if cause else otherwise
    return [("Likely cause", f"{description}."), ("Next step", next_step)]


def sentence(statement: Statement) -> str:
    return printable(": ".join(filter(None, statement)))


def statements_as_text(statements: Sequence[Statement]) -> str:
    """A verdict stays on one line, for scripts that look for it."""
    lines = []
    for each in statements:
        lines += [sentence(each)] if each[0] in ("", "First wrong") else wrapped(sentence(each))
    return "\n".join(lines)


def how_to_check(comparison: Results) -> str:
    """For a comparison that left nodes unchecked."""
    indices = [node.index for node in comparison.unchecked]
    return (
        f"{spell_indices('node', indices)} could not be checked, for the reason in the report. "
        "Compare against a side that has every value (reference, an engine or a whole dump), or "
        f"accept that with --accept-unchecked {indices[0]}, which also takes a name or an operator"
    )


def comparison_as_text(comparison: Results) -> str:
    return f"{body_as_text(comparison)}\n\n{statements_as_text(conclusion(comparison))}"


def body_as_text(comparison: Results) -> str:
    """All that comes before the conclusion."""
    lines = [headline(comparison), "", render_table(_COLUMNS, [*map(_row, comparison.nodes)])]
    lines += wrapped("own, acc: the node's own and accumulated error; dB: SQNR; sat: saturated")
    if comparison.further_passes:
        lines += wrapped(f"Also run: {', '.join(comparison.further_passes)}.")
    wrong = [each for each in comparison.nodes if each.verdict == "wrong"]
    for each in wrong[:_MAX_NODES_DETAILED]:
        lines += ["", f"{_label(each.node)} is wrong:"]
        lines += [line for text in _details(each) for line in wrapped(text, "  ")]
    if wrong[_MAX_NODES_DETAILED:]:
        lines += ["", f"--json has the details of all {len(wrong):,} wrong nodes."]
    misaligned = [there for each in comparison.nodes if (there := each.at_least_alignment)]
    for each in misaligned[:_MAX_NODES_DETAILED]:
        lines += ["", *wrapped(f"{_label(each.node)} is wrong only at the least alignment:")]
        lines += [line for text in _details(each) for line in wrapped(text, "  ")]
    others = [each for each in comparison.nodes if each.other_is_wrong and each.verdict != "wrong"]
    for each in others[:_MAX_NODES_DETAILED]:
        lines += ["", f"{_label(each.node)} is right, and the other side is wrong:"]
        lines += [line for text in each.findings for line in wrapped(text, "  ")]
    if comparison.notes:
        lines += ["", *(line for note in comparison.notes for line in wrapped(f"Note: {note}"))]
    return "\n".join(lines)


def wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        max(shutil.get_terminal_size().columns, 40),
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def verdict_cell(result: NodeComparison) -> str:
    if result.verdict == "wrong":
        return "BOTH WRONG" if result.other_is_wrong else "WRONG"
    return "other wrong" if result.other_is_wrong else result.verdict


def measured_output(result: NodeComparison) -> OutputComparison | None:
    """The output whose figures stand for the node, if there are any."""
    output = result.worst_output
    return output if output and (output.own or output.accumulated or output.differing) else None


def _row(result: NodeComparison) -> list[str]:
    index, _, op, kernel = cells.identity(result.node)
    verdict = verdict_cell(result)
    output = measured_output(result)
    if output is None:
        return [index, op, kernel, verdict, *[""] * 6]
    return [
        *(index, op, kernel, verdict),
        share(output.differing, output.compared),
        *_brief(output.own),
        *_brief(output.accumulated),
        share(output.saturated, output.compared) if output.tensor.quantization else "",
    ]


def _brief(deviation: Deviation | None) -> tuple[str, str]:
    if deviation is None:
        return "", ""
    return number(deviation.max), f"{deviation.sqnr_db:.1f}" if deviation.max else "-"


def number(value: float) -> str:
    return f"{value:.0f}" if value.is_integer() and value < 1e6 else f"{value:.3g}"


def spell_deviation(deviation: Deviation) -> str:
    return (
        f"max {number(deviation.max)}, mean {deviation.mean:.3g}, "
        f"cosine {deviation.cosine:.6f}, SQNR {deviation.sqnr_db:.1f} dB"
    )


def relative_error(deviation: Deviation) -> float:
    """RMS error over RMS value."""
    return float(10 ** min(-deviation.sqnr_db / 20, 300))


def _details(result: NodeComparison) -> list[str]:
    lines = list(result.findings)
    for index, output in enumerate(result.outputs):
        if not output.differing:
            continue
        label = f"output {index} " if len(result.outputs) > 1 else ""
        finite = " of the finite values" if output.nans or output.infinities else ""
        lines.append(f"{label}where: {output.where}")
        for name, each in (("own", output.own), ("accumulated", output.accumulated)):
            if each:
                lines.append(f"{label}{name} error{finite}: {spell_deviation(each)}")
        lines.append(
            f"{label}values: {output.saturated:,} saturated, {output.nans:,} NaN, "
            f"{output.infinities:,} infinite, of {output.compared:,}"
        )
    return lines


def comparison_as_json(comparison: Results) -> dict[str, Any]:
    first = comparison.first_wrong
    return {
        "model": comparison.model,
        "target": comparison.target,
        "against": comparison.against,
        "samples": comparison.samples,
        "stress_passes": comparison.stress_passes,
        "sequence_passes": comparison.sequence_passes,
        "further_passes": comparison.further_passes,
        "exact": comparison.exact,
        "wrong_inputs": [asdict(each) for each in comparison.wrong_inputs],
        "first_wrong": first and first.index,
        "other_wrong": [node.index for node in comparison.other_wrong],
        "unchecked": [node.index for node in comparison.unchecked],
        "notes": comparison.notes,
        "nodes": [
            {
                **cells.node_as_json(each.node),
                "verdict": each.verdict,
                "other_is_wrong": each.other_is_wrong,
                "at_least_alignment": each.at_least_alignment is not None,
                "findings": each.findings,
                "cause": each.cause and asdict(each.cause),
                "sample": each.sample,
                "wrong_samples": each.wrong_samples,
                "stack_bytes": each.stack_bytes,
                "results": [_output_as_json(output) for output in each.outputs],
            }
            for each in comparison.nodes
        ],
    }


def _output_as_json(output: OutputComparison) -> dict[str, Any]:
    counts = ("compared", "differing", "wrong", "saturated", "nans", "infinities", "channels")
    return {
        "own": deviation_as_json(output.own),
        "accumulated": deviation_as_json(output.accumulated),
        **{name: getattr(output, name) for name in counts},
        "where": output.where,
        "constant_channels": output.constant_channels,
    }


def deviation_as_json(deviation: Deviation | None) -> dict[str, float | str] | None:
    if deviation is None:
        return None
    return {
        key: each if math.isfinite(each) else str(each) for key, each in asdict(deviation).items()
    }
