"""A profile in the forms of TVM's `Report`."""

from __future__ import annotations

import json
import locale
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nodestep._reports.spreadsheet import inert
from nodestep.compat.tvm._device import Device
from nodestep.compat.tvm._driver import Driver
from nodestep.compat.tvm._errors import CallError
from nodestep_proto.model_files.tvm import VM_FORMAT
from nodestep_proto.model_files.tvm.graph_json import GraphJson
from nodestep_proto.support.text import printable

_DURATION = "Duration (us)"
_LEADING = ("Name", _DURATION, "Percent", "Device", "Count", "Argument Shapes")
_DEVICE = "cpu0"
_REPEATS = 3


class Duration(float):
    microseconds = property(float)


class Percent(float):
    percent = property(float)


class Ratio(float):
    ratio = property(float)


class Count(int):
    value = property(int)


Metric = str | float
Row = Mapping[str, Metric]

_KINDS: dict[str, type] = {
    "string": str,
    "count": Count,
    "microseconds": Duration,
    "percent": Percent,
    "ratio": Ratio,
}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}


class Report:
    def __init__(
        self, calls: Sequence[Row], device_metrics: Mapping[str, Row], configuration: Row
    ) -> None:
        self.calls, self.device_metrics, self.configuration = calls, device_metrics, configuration

    def __str__(self) -> str:
        return self.table()

    __repr__ = __str__

    def json(self) -> str:
        def tagged(row: Row) -> dict[str, Any]:
            return {name: {_KIND_NAMES[type(value)]: value} for name, value in row.items()}

        return json.dumps(
            {
                "calls": [tagged(call) for call in self.calls],
                "device_metrics": {name: tagged(row) for name, row in self.device_metrics.items()},
                "configuration": tagged(self.configuration),
            }
        )

    @classmethod
    def from_json(cls, s: str) -> Report:
        def typed(row: Mapping[str, Any]) -> Row:
            return {
                name: _KINDS[kind](value)
                for name, metric in row.items()
                for kind, value in metric.items()
            }

        try:
            given = json.loads(s)
            devices = {name: typed(row) for name, row in given["device_metrics"].items()}
            return cls(list(map(typed, given["calls"])), devices, typed(given["configuration"]))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise CallError(f"this is not the JSON of a Report: {error!r}") from None

    def csv(self) -> str:
        names = _metric_names(self.calls)
        headings = [
            name if name.isidentifier() or name in _LEADING else _csv_cell(name) for name in names
        ]
        rows = [[_csv_cell(call.get(name)) for name in names] for call in self.calls]
        return "".join(",".join(cells) + "\n" for cells in (headings, *rows))

    def table(self, sort: bool = True, aggregate: bool = True, col_sums: bool = True) -> str:
        rows = _aggregated(self.calls) if aggregate else list(self.calls)
        if sort:
            rows.sort(key=lambda row: -float(row.get(_DURATION, 0)))
        if col_sums:
            numbers = {key: v for key, v in _merged(rows).items() if not isinstance(v, str)}
            rows += [{"Name": "-" * 10}, {**numbers, "Name": "Sum"}]
        rows += self.device_metrics.values()
        names = [*_LEADING, *(name for name in _metric_names(rows) if name not in _LEADING)]
        cells = [list(map(printable, names))]
        cells += [[_table_cell(row.get(name, "")) for name in names] for row in rows]
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, others, widths), ""])
            for name, *others in cells
        ]
        lines += ["", "Configuration", "-" * 13]
        lines += [f"{printable(key)}: {_table_cell(v)}" for key, v in self.configuration.items()]
        return "\n".join(lines) + "\n"


def take_report(
    driver: Driver, device: Device, graph: GraphJson | None, executor: str, collectors: Any
) -> Report:
    """Each node is timed on its own, and then the whole graph: the median of three each."""
    if collectors:
        raise CallError("TVM's collectors need TVM: use Session.profile(collectors=...) instead")
    session = driver.ready_for_timing()
    timings = session.run_individual(number=1, repeat=_REPEATS)
    total = driver.benchmark(1, _REPEATS, 0, 0, 1).median
    calls: list[Row] = []
    for node, timing in zip(session.nodes, timings, strict=True):
        if session.model.format == "tvm" and node.op == "null":
            continue
        attrs = graph.nodes[node.index].attrs if graph else {}
        calls.append(
            {
                "Name": node.op,
                _DURATION: Duration(timing.median * 1e6),
                "Percent": Percent(100 * timing.median / total if total else 0),
                "Device": _DEVICE,
                "Count": Count(1),
                "Argument Shapes": ", ".join(str(t) for t in (*node.inputs, *node.outputs) if t),
                **({"Hash": attrs["hash"]} if "hash" in attrs else {}),
                **{key: value for key, value in attrs.items() if "layout" in key},
            }
        )
    whole: Row = {
        "Name": "Total",
        _DURATION: Duration(total * 1e6),
        "Device": _DEVICE,
        "Count": Count(1),
    }
    threads = Count(device.options.get("threads", 1))
    totals = {_DEVICE: whole}
    if session.model.format == VM_FORMAT:
        overhead = total - sum(timing.median for timing in timings)
        totals["vm"] = {"Name": "VM overhead", _DURATION: Duration(overhead * 1e6)}
    return Report(calls, totals, {"Number of threads": threads, "Executor": executor})


def _metric_names(rows: Iterable[Row]) -> list[str]:
    return sorted({name for row in rows for name in row})


def _aggregated(calls: Sequence[Row]) -> list[Row]:
    groups: dict[tuple[Metric | None, ...], list[Row]] = {}
    for call in calls:
        key = call.get("Hash", call.get("Name")), call.get("Argument Shapes"), call.get("Device")
        groups.setdefault(key, []).append(call)
    return list(map(_merged, groups.values()))


def _merged(rows: Sequence[Row]) -> Row:
    merged: dict[str, Metric] = {}
    for name in _metric_names(rows):
        values: list[Any] = [row[name] for row in rows if name in row]
        kind = type(values[0])
        if kind is str:
            merged[name] = values[0] if len(set(values)) == 1 else ""
        else:
            merged[name] = kind(statistics.fmean(values) if kind is Ratio else sum(values))
    return merged


def _csv_cell(value: Metric | None) -> str:
    if isinstance(value, str):
        return '"' + str(inert(value)).replace('"', '""') + '"'
    return "" if value is None else f"{value:d}" if isinstance(value, int) else f"{value:.6g}"


def _table_cell(value: Metric) -> str:
    if isinstance(value, str):
        return printable(value)
    return locale.format_string("%d" if isinstance(value, int) else "%.2f", value, grouping=True)
