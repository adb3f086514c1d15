"""nodestep bench"""

from __future__ import annotations

import math
import os
import re
from typing import TYPE_CHECKING, Any

import click

from nodestep._cli import _configurations, _files, _options
from nodestep._file_kinds import BENCHMARK
from nodestep._open_options import OUR_RUNTIME, OpenOptions
from nodestep._rpc.url_token import hide_token
from nodestep_proto.errors import UsageError
from nodestep_proto.support.command_line import EXIT_FOUND_DIFFERENCE, EXIT_TROUBLE
from nodestep_proto.support.file_options import Reads, Writes
from nodestep_proto.support.help_pages import Subcommand
from nodestep_proto.support.sizes import parse_size
from nodestep_proto.support.text import printable_lines

if TYPE_CHECKING:
    from nodestep._bench.results import Report

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_APPLY_TO_SAVED = (
    *("load", "baseline", "renamed", "fail_over", "max_time", "max_arena", "max_image"),
    *("brief", "csv", "chrome_trace", "html", "as_json"),
)


def _parse_targets(_context: object, _option: object, given: tuple[str, ...]) -> dict[str, str]:
    targets: dict[str, str] = {}
    for text in given:
        # A URL has a colon before any "=" of its own, as in serial:///dev/ttyACM0?baud=9600.
        named = re.fullmatch(r"([^:=]*)=(.*)", text, re.DOTALL)
        name, url = map(hide_token, named.groups() if named else (text, text))
        if not name or not url:
            raise click.BadParameter(f"{hide_token(text)!r} is neither TARGET nor NAME=TARGET")
        if name in targets:
            raise click.BadParameter(f"two targets are named {name!r}: give each as NAME=TARGET")
        targets[name] = url
    return targets


def _parse_limit(_context: object, _option: object, given: str | None) -> float | None:
    if given is None:
        return None
    # Without the sign, 0.05 could mean either 5% or 0.05%.
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", given):
        raise click.BadParameter(f"{given!r} is not a percentage such as 5%")
    return float(given[:-1]) / 100


def _parse_times(
    _context: object, _option: object, given: tuple[str, ...]
) -> tuple[float | None, int | None]:
    """The seconds for real clocks, and the instructions for emulators."""
    seconds, instructions = [], []
    for text in given:
        if count := re.fullmatch(r"([1-9][\d_]{0,24}) ?instr(uctions)?", text):
            instructions.append(int(count[1].replace("_", "")))
        elif (time := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([mun]?s)", text)) and float(time[1]):
            seconds.append(float(time[1]) * _SECONDS[time[2]])
        else:
            raise click.BadParameter(
                f"{text!r} is not a time with its unit, such as 20ms, 500us or 2000000instr"
            )
    if len(seconds) > 1 or len(instructions) > 1:
        raise click.BadParameter("give at most one time, and one count of instructions")
    return next(iter(seconds), None), next(iter(instructions), None)


def _parse_renamed(_context: object, _option: object, given: tuple[str, ...]) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for text in given:
        old, _, new = text.partition("=")
        if not old or not new:
            raise click.BadParameter(f"expected OLD=NEW, not {text!r}")
        if old in renamed or new in renamed.values():
            raise click.BadParameter(f"{text!r} names a model for the second time")
        renamed[old] = new
    return renamed


def _finite(_context: object, _option: object, given: float | None) -> float | None:
    if given is not None and not 0 <= given < math.inf:
        raise click.BadParameter(f"{given} is not a number of milliseconds")
    return given


@click.command(
    "bench",
    cls=Subcommand,
    example="nodestep bench model.tflite --save baseline.json",
)
@click.argument("models", metavar="[MODEL]...", type=Reads(), nargs=-1)
@click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    default=["local"],
    metavar="[NAME=]TARGET",
    callback=_parse_targets,
    help=f"{_options.TARGET_HELP} Repeatable. Baselines know it by NAME.",
)
@click.option(
    "--engine",
    "engines",
    multiple=True,
    default=[OUR_RUNTIME],
    type=_options.ENGINE_NAMES,
    metavar="NAME",
    help=f"{_options.ENGINE_HELP} Repeatable; --engine-option NAME:KEY=VALUE is then for one.",
)
@_configurations.config_option
@click.option("--in-turn", is_flag=True, help="One target at a time, if they share a CPU.")
@click.option("--prepare", metavar="COMMAND", help="Run this first, for each target and model.")
@click.option(
    "--save",
    type=Writes(BENCHMARK, updates="baseline"),
    help="Write the results as a baseline, in JSON.",
)
@click.option("--baseline", type=Reads(), metavar="FILE", help="Compare with saved results.")
@click.option(
    "--renamed",
    multiple=True,
    metavar="OLD=NEW",
    callback=_parse_renamed,
    help="The baseline's model OLD is now NEW. Repeatable.",
)
@click.option("--load", type=Reads(), metavar="FILE", help="Take saved results; measure nothing.")
@click.option(
    "--fail-over",
    metavar="5%",
    callback=_parse_limit,
    help="Exit 1 if this much worse than the baseline.",
)
@click.option(
    "--max-time",
    multiple=True,
    metavar="20ms",
    callback=_parse_times,
    help="Exit 1 if a whole run takes longer. On an emulator, such as 2000000instr.",
)
@click.option("--max-arena", type=parse_size, metavar="BYTES", help="Exit 1 if an arena is larger.")
@click.option("--max-image", type=parse_size, metavar="BYTES", help="Exit 1 if an image is larger.")
@click.option(
    "--repeat", type=click.IntRange(1), metavar="N", help="Repeats per measurement.  [default: 10]"
)
@click.option(
    "--number", default=1, type=click.IntRange(1), metavar="N", help="The fewest calls per repeat."
)
@click.option(
    "--min-repeat-ms",
    type=float,
    callback=_finite,
    metavar="MS",
    help="The shortest repeat.  [default: 1]",
)
@click.option(
    "--cooldown-ms",
    default=0.0,
    callback=_finite,
    metavar="MS",
    help="The pause after each repeat.",
)
@click.option("--brief", is_flag=True, help="Leave out the tables of nodes.")
@_files.report_file_options
@_options.input_options
@_options.bench_open_options
@_options.json_option
def command(
    models: tuple[str, ...],
    targets: dict[str, str],
    engines: tuple[str, ...],
    configurations: dict[str, dict[str, Any]],
    in_turn: bool,
    prepare: str | None,
    save: str | None,
    baseline: str | None,
    renamed: dict[str, str],
    load: str | None,
    fail_over: float | None,
    max_time: tuple[float | None, int | None],
    max_arena: int | None,
    max_image: int | None,
    repeat: int | None,
    number: int,
    min_repeat_ms: float | None,
    cooldown_ms: float,
    brief: bool,
    reports: _files.ReportFiles,
    inputs: _options.InputOptions,
    opening: OpenOptions,
    as_json: bool,
) -> int:
    """Time models, and check them against a baseline or budgets."""
    if fail_over is not None and baseline is None:
        raise click.UsageError("--fail-over needs a --baseline to compare with.")
    if renamed and baseline is None:
        raise click.UsageError("--renamed needs a --baseline to compare with.")
    if load and (option := _options.other_given_option(*_APPLY_TO_SAVED)):
        raise click.UsageError(f"--load measures nothing, so it takes no {option}.")
    configured = (key for each in configurations.values() for key in each.get("engine_options", ()))
    for key in (*(opening.engine_options or ()), *configured):
        if (engine := key.rpartition(":")[0]) and engine not in set(engines) - {OUR_RUNTIME}:
            raise click.UsageError(f"the option {key} is for no engine that --engine names.")
    paths: list[str | None] = [*dict.fromkeys(models)] or [None]
    for url in () if load else targets.values():
        _options.require_model(paths[0], url)

    from nodestep._bench import document, saved, text
    from nodestep._bench.baseline import (
        earlier_entries,
        read_baselines,
        require_saved,
        with_new_names,
    )
    from nodestep._bench.measuring import Plan, run_jobs
    from nodestep._bench.results import Budgets, Job

    baselines = None
    if baseline is not None:
        require_saved(baselines := read_baselines(baseline), renamed)
        baselines = with_new_names(baselines, renamed)
    if save:  # Now, so that no measurement is made in vain.
        earlier_entries(save)
    plan = Plan(
        inputs=inputs,
        opening=opening,
        number=number,
        repeat=repeat,
        min_repeat_ms=min_repeat_ms,
        cooldown_ms=cooldown_ms,
        prepare=prepare,
        baselines=baselines,
        limit=fail_over,
        budgets=Budgets(*max_time, max_arena, max_image),
        mixes_runtimes=OUR_RUNTIME in engines and len(set(engines)) > 1,
        configurations=configurations,
    )
    jobs = [
        Job("/".join(filter(None, [name, engine, configuration])), url, path, engine, configuration)
        for path in paths
        for name, url in targets.items()
        for engine in (None if each == OUR_RUNTIME else each for each in dict.fromkeys(engines))
        for configuration in [*configurations] or [""]
    ]
    if load:
        report = saved.saved_report(load, baselines, fail_over, plan.budgets)
        described = saved.describe_inputs(report)
    else:
        report, described = run_jobs(jobs, plan, in_turn=in_turn), inputs.describe()

    problems = [f"{each.job}: {each.message}" for each in report.failures]
    if save and baseline and report.is_gated and not report.passed and _is_same(save, baseline):
        problems.append(f"the gate did not pass, so {save} was left as it was")
        save = None
    try:
        # If every benchmark failed, leave the earlier files alone.
        if report.results:
            _write_files(report, save, renamed, reports, described)
    except UsageError as error:
        problems.append(str(error))
    if as_json:
        _options.echo_json(document.report_as_json(report))
    elif report.results:
        click.echo(f"Inputs: {printable_lines(described)}\n")
        click.echo(text.report_as_text(report, brief=brief))
    for problem in problems:
        click.echo(f"nodestep: {printable_lines(problem)}", err=True)
    if report.regressed:
        return EXIT_FOUND_DIFFERENCE
    return EXIT_TROUBLE if problems or not report.passed else 0


def _is_same(path: str, other: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, other)


def _write_files(
    report: Report,
    save: str | None,
    renamed: dict[str, str],
    files: _files.ReportFiles,
    inputs: str,
) -> None:
    from nodestep._bench import document, views
    from nodestep._bench.baseline import updated_baseline

    if save:
        text, kept = updated_baseline(save, report, renamed)
        _files.write_text(save, text)
        for job in kept:
            note = f"{save} keeps its earlier result for {job}"
            click.echo(f"nodestep: {printable_lines(note)}", err=True)
    if files.csv:
        _files.write_csv(files.csv, document.report_as_csv(report))
    if files.chrome_trace:
        _files.write_text(files.chrome_trace, views.report_as_trace(report))
    if files.html:
        _files.write_text(files.html, views.report_as_page(report, inputs))
