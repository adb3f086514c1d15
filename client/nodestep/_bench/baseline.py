"""Reads what `nodestep bench --save` wrote, finds a result's entry in it, and updates it."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from nodestep._bench.document import FORMAT, FORMAT_VERSION, report_as_json, result_as_json
from nodestep._bench.outputs import Output
from nodestep._bench.results import Failure, Job, Report, Result, Samples
from nodestep._bench.yardstick import Yardstick
from nodestep._timing import Clock
from nodestep_proto.errors import UsageError

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Baseline:
    """As much of a result as the gate looks at."""

    target: str
    url: str
    model: str
    path: str | None
    digest: str
    clock: Clock
    setup: dict[str, Any]
    graph: list[tuple[str, Any]]
    """Each node's operator and output shapes."""
    kernels: list[str]
    whole: Samples
    alone: list[Samples]
    sizes: dict[str, int]
    """The bytes of the arena and of the image. An engine reports neither."""
    inputs_digest: str | None
    """None, with no outputs and no yardstick, if release 0.1.0 saved it."""
    outputs: list[Output]
    yardstick: Yardstick | None
    saved: dict[str, Any]
    """The whole entry, as the file has it."""

    @property
    def job(self) -> Job:
        return Job(self.target, self.url, self.path)


def read_baselines(path: str) -> list[Baseline]:
    return read_benchmark(path)[0]


def read_benchmark(path: str) -> tuple[list[Baseline], list[Failure]]:
    try:
        # Given bytes, json also takes the UTF-16 that PowerShell's > writes.
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read the baseline {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the baseline {path} is not JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise UsageError(f"{path} is not a baseline: make one with `nodestep bench --save`")
    if (version := document.get("format_version")) != FORMAT_VERSION:
        raise UsageError(
            f"the baseline {path} has format version {version!r}, and this nodestep reads "
            f"{FORMAT_VERSION}: upgrade nodestep"
        )
    try:
        return (
            [_baseline(each) for each in _typed(document["results"], list)],
            [_failure(each) for each in _typed(document.get("failures", []), list)],
        )
    except KeyError as error:
        raise UsageError(f"the baseline {path} is damaged: {error} is missing") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"the baseline {path} is damaged: {error}") from error


def baseline_of(result: Result) -> Baseline:
    """The result as it would be read back, so that both sides of a comparison are alike."""
    return _baseline(json.loads(json.dumps(result_as_json(result))))


def find_baseline(result: Result, baselines: Sequence[Baseline]) -> Baseline | str:
    """Matches a model by path, then content, then file name. Without a match, says why."""
    target, name = result.job.name, result.model.name
    on_target = [each for each in baselines if each.target == target]
    if not on_target:
        known = ", ".join(dict.fromkeys(repr(each.target) for each in baselines)) or "none"
        return f"the baseline has no target named {target!r}; it has {known}"
    for key, wanted in ("path", result.job.model), ("digest", result.model.digest), ("model", name):
        matches = [each for each in on_target if wanted and getattr(each, key) == wanted]
        if len(matches) == 1 or (matches and key == "digest"):
            return matches[0]
    if matches:
        return f"the baseline has several models named {name!r}, and none at this path"
    return f"the baseline has no result for {name!r} on {target!r}"


def with_new_names(baselines: Sequence[Baseline], renamed: Mapping[str, str]) -> list[Baseline]:
    """`renamed` gives the new path of a model, by the path or file name that was saved."""
    entries = []
    for each in baselines:
        new = renamed.get(each.path or "") or renamed.get(each.model)
        entries.append(replace(each, path=new, model=Path(new).name) if new else each)
    return entries


def require_saved(baselines: Sequence[Baseline], names: Iterable[str]) -> None:
    for name in names:
        if not any(name in (each.path, each.model) for each in baselines):
            known = ", ".join(dict.fromkeys(repr(each.path or each.model) for each in baselines))
            raise UsageError(f"the baseline has no model {name!r} to rename; it has {known}")


def left_out(baselines: Sequence[Baseline], report: Report) -> list[Baseline]:
    """The entries without a result, including those of models that failed."""
    found = [find_baseline(result, baselines) for result in report.results]
    failed = {(each.job.name, each.job.model) for each in report.failures}
    return [
        each
        for each in baselines
        if (each.target, each.path) in failed or not any(each is other for other in found)
    ]


def with_gaps(report: Report, baselines: Sequence[Baseline] | None) -> Report:
    """Notes the entries for the report's targets that it has nothing to compare with."""
    targets = {each.job.name for each in report.results}
    targets |= {each.job.name for each in report.failures}
    expected = [each for each in baselines or () if each.target in targets]
    return replace(report, not_compared=tuple(each.job for each in left_out(expected, report)))


def earlier_entries(path: str) -> list[Baseline]:
    """Those of the file that is about to be saved. They must not get lost for being unreadable."""
    if not (Path(path).is_file() and Path(path).stat().st_size):
        return []
    try:
        return read_baselines(path)
    except UsageError as error:
        message = f"{error}. Saving would lose its entries: delete it, or give another name"
        raise UsageError(message) from error


def updated_baseline(
    path: str, report: Report, renamed: Mapping[str, str]
) -> tuple[str, list[Job]]:
    """The text to save at `path`, and the entries of the file there that it keeps."""
    kept = left_out(with_new_names(earlier_entries(path), renamed), report)
    document = report_as_json(report)
    document["results"] += [each.saved for each in kept]
    return json.dumps(document, indent=1) + "\n", [each.job for each in kept]


def _baseline(saved: Any) -> Baseline:
    model, clock, nodes = saved["model"], saved["clock"], _typed(saved["nodes"], list)
    sizes = {part: model[f"{part}_bytes"] for part in ("arena", "image")}
    return Baseline(
        target=_typed(saved["target"]["name"], str),
        url=_typed(saved["target"]["url"], str),
        model=_typed(model["name"], str),
        path=None if model["path"] is None else _typed(model["path"], str),
        digest=_typed(model["digest"], str),
        clock=Clock(
            _typed(clock["name"], str), _typed(clock["hz"], int), _typed(clock["virtual"], bool)
        ),
        setup={
            **saved["target"]["facts"],
            **{key: saved[key] for key in ("threads", "cflags", "inputs")},
        },
        graph=[(node["op"], node["shapes"]) for node in nodes],
        kernels=[node["kernel"] for node in nodes],
        whole=read_samples(saved["whole"]),
        alone=[read_samples(node["alone"]) for node in nodes],
        sizes={part: _typed(size, int) for part, size in sizes.items() if size is not None},
        inputs_digest=saved.get("inputs_digest"),
        outputs=[
            Output(_typed(each["digest"], str), tuple(map(float, _typed(each["values"], list))))
            for each in _typed(saved.get("outputs", []), list)
        ],
        yardstick=_yardstick(saved["yardstick"]) if saved.get("yardstick") else None,
        saved=saved,
    )


def _failure(saved: Any) -> Failure:
    name, url = (_typed(saved["target"][key], str) for key in ("name", "url"))
    path = saved["model"]["path"]
    return Failure(Job(name, url, path and _typed(path, str)), _typed(saved["error"], str))


def _yardstick(saved: Any) -> Yardstick:
    medians, means = (_typed(saved[key], list) for key in ("median_seconds", "mean_seconds"))
    if not (medians and means and all(0 < each < math.inf for each in medians + means)):
        raise ValueError(f"the yardstick's {medians + means!r:.60} are not times")
    return Yardstick(_typed(saved["name"], str), tuple(medians), tuple(means))


def read_samples(saved: Any) -> Samples:
    seconds, number = _typed(saved["results_seconds"], list), _typed(saved["number"], int)
    are_times = all(isinstance(each, int | float) and 0 <= each < math.inf for each in seconds)
    if not seconds or not are_times or number < 1:
        raise ValueError(f"{seconds!r:.60} of {number} calls each are not times")
    return Samples(tuple(map(float, seconds)), number)


def _typed(value: Any, kind: type[_Value]) -> _Value:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {value!r:.60}")
    return value
