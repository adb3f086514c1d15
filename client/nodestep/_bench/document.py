"""A benchmark as JSON and as CSV. docs/internals/formats.md specifies the JSON."""

from __future__ import annotations

import math
from dataclasses import asdict
from datetime import datetime, timezone
from typing import Any

from nodestep._bench.results import Change, Check, Job, Report, Result, Samples
from nodestep._reports import cells
from nodestep._reports.groups import spell_nodes
from nodestep._reports.spreadsheet import render_csv
from nodestep._reports.summary import model_as_json
from nodestep._timing import Clock, clock_as_json
from nodestep_proto import VERSION

FORMAT = "nodestep-bench"
FORMAT_VERSION = 1

_NODE_KEYS = ("index", "name", "op", "kernel", "macs", "bytes_moved")
_SAMPLE_KEYS = ("median_seconds", "instructions", "spread", "outliers")
_CHANGE_KEYS = ("baseline_seconds", "growth", "verdict")


def report_as_json(report: Report) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "nodestep_version": VERSION,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "fail_over": report.limit,
        "budgets": asdict(report.budgets),
        "regressed": report.regressed,
        "too_noisy": report.too_noisy,
        "results": [result_as_json(result) for result in report.results],
        "failures": [{**_job(each.job), "error": each.message} for each in report.failures],
        "not_compared": [_job(each) for each in report.not_compared],
    }


def result_as_json(result: Result) -> dict[str, Any]:
    clock, check, costs = result.clock, result.check, result.costs
    return {
        "target": {
            "name": result.job.name,
            "url": result.job.url,
            "kind": result.target.name,
            "facts": dict(result.target.facts),
        },
        "model": {**model_as_json(result.model), "path": result.job.model},
        "clock": clock_as_json(clock),
        "threads": result.threads,
        "cflags": result.cflags,
        "inputs": result.inputs,
        "method": {**asdict(result.method), "attempts": result.attempts},
        "inputs_digest": result.inputs_digest,
        "outputs": [
            {
                "digest": each.digest,
                "values": [value if math.isfinite(value) else str(value) for value in each.values],
                "tensor": cells.tensor_as_json(tensor),
            }
            for tensor, each in zip(result.model.outputs, result.outputs, strict=True)
        ],
        "yardstick": result.yardstick and {**asdict(result.yardstick), "drift": result.drift},
        "over_budget": result.over_budget,
        "too_noisy": result.too_noisy,
        "baseline": check and _check(check),
        "whole": {
            **_samples(result.whole, clock),
            "change": _change(check.whole if check else None),
        },
        "groups": [
            {
                "nodes": group.nodes,
                "kernel": group.kernel,
                "alone": _samples(Samples(group.timing.results, group.timing.number), clock),
            }
            for group in result.groups
        ],
        "operators": costs.operators_as_json(),
        "nodes": [
            {
                **cells.node_as_json(node),
                **costs.as_json(costs.nodes[index]),
                "alone": {
                    **_samples(result.alone[index], clock),
                    "change": _change(check.nodes[index] if check and check.nodes else None),
                },
                "in_sequence": _samples(result.in_sequence[index], clock)
                if result.in_sequence
                else None,
            }
            for index, node in enumerate(result.model.nodes)
        ],
    }


def report_as_csv(report: Report) -> str:
    """A row for each measurement: the whole run, and each node alone and in sequence."""
    rows, has_engines = [], any(result.model.engine for result in report.results)
    for saved in map(result_as_json, report.results):
        measurements: list[tuple[str, Any, Any]] = [("whole", {}, saved["whole"])]
        for kind in ("alone", "in_sequence"):
            measurements += [(kind, node, node[kind]) for node in saved["nodes"] if node[kind]]
        measurements += [
            ("group", {"name": spell_nodes(each["nodes"]), "kernel": each["kernel"]}, each["alone"])
            for each in saved["groups"]
        ]
        rows += [
            [
                *(saved["target"]["name"], saved["model"]["name"], kind),
                *(node.get(key) for key in _NODE_KEYS),
                *(samples[key] for key in _SAMPLE_KEYS),
                *((samples.get("change") or {}).get(key) for key in _CHANGE_KEYS),
                *([saved["model"]["engine"]] if has_engines else []),
            ]
            for kind, node, samples in measurements
        ]
    header = ["target", "model", "measurement", *_NODE_KEYS, *_SAMPLE_KEYS]
    return render_csv([*header, *_CHANGE_KEYS, *(["engine"] if has_engines else [])], rows)


def _job(job: Job) -> dict[str, Any]:
    return {"target": {"name": job.name, "url": job.url}, "model": {"path": job.model}}


def _check(check: Check) -> dict[str, Any]:
    keys = "status", "notes", "slower_nodes", "larger", "changed_outputs"
    return {key: getattr(check, key) for key in keys}


def _samples(samples: Samples, clock: Clock) -> dict[str, Any]:
    return {
        "median_seconds": samples.median,
        "instructions": round(samples.median * clock.hz, 3) if clock.virtual else None,
        "spread": samples.spread,
        "outliers": samples.outliers,
        "number": samples.number,
        "results_seconds": samples.seconds,
    }


def _change(change: Change | None) -> dict[str, Any] | None:
    if change is None:
        return None
    return {
        "baseline_seconds": change.before.median,
        "growth": change.growth,
        "verdict": change.verdict,
    }
