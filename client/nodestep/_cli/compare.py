"""nodestep compare"""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path

import click

import nodestep
from nodestep._cli import (
    _comparing,
    _dumps,
    _files,
    _options,
    _other_comparisons,
    _own_inputs,
    _streaming,
    _targets,
    _two_models,
)
from nodestep._open import is_server
from nodestep._open_options import OpenOptions
from nodestep_proto.support.command_line import EXIT_FOUND_DIFFERENCE
from nodestep_proto.support.file_options import Reads, Writes
from nodestep_proto.support.folders import NODE_TEST
from nodestep_proto.support.help_pages import Subcommand
from nodestep_proto.support.text import printable


@click.command(
    "compare",
    cls=Subcommand,
    example="nodestep compare model.tflite -i input.npy --kernels my_conv.c",
)
@_options.model_argument
@click.option(
    "--against",
    callback=_options.without_token,
    type=_files.AGAINST,
    default="reference",
    metavar="WHAT",
    help=f"{_comparing.AGAINST_HELP}, the float model or another version.",
)
@click.option(
    "--log", type=Reads(), metavar="SOURCE", help="Judge a tap's log: a file or serial://DEVICE."
)
@_options.input_options
@_comparing.samples_option
@_streaming.stream_options
@_targets.target_options
@_options.open_options
@click.option("--quick", is_flag=True, help="Run each sample once, with no further passes.")
@click.option("--thorough", is_flag=True, help="Make the further passes even on a slow link.")
@click.option("--stress", is_flag=True, help="Also feed each node random and extreme values.")
@click.option("--first", is_flag=True, help="Stop at the first wrong node.")
@click.option("--exact", is_flag=True, help="Count rounding as wrong.")
@_comparing.tolerance_option
@click.option(
    "--steps",
    type=click.IntRange(0),
    metavar="N",
    help="How far integers may differ in operators with no tie rule.  [default: 1; recurrent, 3]",
)
@click.option(
    "--accept-unchecked",
    multiple=True,
    metavar="NODE",
    help="A node or operator that may stay unchecked. Repeatable.",
)
@click.option("--check-memory", is_flag=True, help="Check memory in every sample, not just one.")
@click.option(
    "--reproduce",
    type=Writes(NODE_TEST, Path),
    metavar="FOLDER",
    help="Write the first wrong node as a C test.",
)
@_own_inputs.save_option
@_files.html_option
@_options.json_option
def command(
    model: str | None,
    against: str,
    log: str | None,
    inputs: _options.InputOptions,
    samples: int | None,
    streaming: _streaming.StreamOptions,
    targets: _targets.Targets,
    opening: OpenOptions,
    quick: bool,
    thorough: bool,
    stress: bool,
    first: bool,
    exact: bool,
    tolerance: float | None,
    steps: int | None,
    accept_unchecked: tuple[str, ...],
    check_memory: bool,
    reproduce: Path | None,
    save_input: str | None,
    html: str | None,
    as_json: bool,
) -> int:
    """Find the first wrong node, and say why it is wrong.

    The exit status is 1 if a node is wrong. MODEL may be a dump.
    """
    targets.require_model(model)
    targets.refuse_in_lab("a stream", streaming.is_on)
    targets.refuse_in_lab("a log", log is not None)
    targets.refuse_in_lab("a comparison of two models", _other_comparisons.is_model(against))
    target = targets.target[0]
    judging = "against", "quick", "first", "exact", "tolerance", "steps", "accept_unchecked"
    dump = _dumps.in_place_of_model(model, *judging, "html", "as_json")
    if not dump:
        targets.start_server(opening)

    from nodestep._compare.against import is_recording
    from nodestep._compare.compare import Plan, compare_session, effort_of
    from nodestep._compare.report import how_to_check
    from nodestep._lab.lab import on_one
    from nodestep._session import Session
    from nodestep_proto.support.rounding import Rules

    plan = Plan(
        Rules(exact, tolerance, steps), stress, first, check_memory, inputs.seed, accept_unchecked
    )
    plan = replace(plan, effort=effort_of(quick, thorough))
    of_sessions = {
        "thorough": thorough,
        "stress": stress,
        "first": first,
        "check_memory": check_memory,
        "reproduce": reproduce,
        "save_input": save_input,
        "stream": streaming.is_on,
    }
    if dump:
        return _dumps.compare(dump, Path(str(model)), against, plan, html, as_json)
    if log is not None:
        _options.refuse(
            "to a log", **of_sessions, kernels=opening.kernels or None, engine=opening.engine
        )
        if not is_server(target):
            _options.refuse("to a log", target=target != "local")
        # The firmware ran the model, so it does not matter which operators we lack.
        keywords = replace(opening, partial=True).keywords()
        with nodestep.open(model, target, **keywords) as session:
            differs = _other_comparisons.compare_log(
                session, log, against, inputs, samples, plan, html, as_json
            )
        return EXIT_FOUND_DIFFERENCE if differs else 0
    if _other_comparisons.is_model(against):
        _options.refuse(
            "to two models",
            **of_sessions,
            accept_unchecked=accept_unchecked or None,
            **vars(plan.rules),
        )
        with nodestep.open(model, target, **opening.keywords()) as session:
            differs = _two_models.compare(session, against, inputs, samples, html, as_json)
        return EXIT_FOUND_DIFFERENCE if differs else 0

    recorded = is_recording(against) and not inputs.are_given and not samples
    with targets.open(model, opening) as subject:
        if reproduce and subject.model.engine:
            _options.refuse("to an engine, whose kernels are not ours", reproduce=reproduce)
        if reproduce and "export_node" not in subject.target.capabilities:
            _options.refuse("to a program's own kernels", reproduce=reproduce)
        if not recorded and isinstance(subject, Session):
            inputs = _own_inputs.for_session(inputs, subject, samples)
        if save_input:  # First, since the input matters most if the comparison fails.
            _own_inputs.save(save_input, inputs)
        is_own = isinstance(inputs, _own_inputs.OwnInputs)
        carry = streaming.carried(subject.model)
        data = [] if recorded or is_own else inputs.samples(carry.fed_model, samples)
        streaming.require_choice(subject.model, inputs, data)
        start = _dumps.start_in(inputs, subject.model, streaming.is_on)
        plan = replace(plan, stream=carry if streaming.is_on else None, start=start)
        comparison = compare_session(subject, against, data, plan)

        described = f"those of {against}" if recorded else inputs.describe()
        if as_json:
            _options.echo_json(
                {**comparison.as_json(), "inputs": None if recorded else inputs.as_json()}
            )
        else:
            headline, _, rest = comparison.table().partition("\n")
            click.echo(f"{headline}\nInputs: {printable(described)}\n{rest}")
        if html:
            from nodestep._compare.page import comparison_page

            timed_on = carry.inputs(data[0].inputs, None) if data else None
            draw = functools.partial(
                comparison_page, comparison, inputs=timed_on, described=described
            )
            _files.write_text(html, on_one(subject, draw))

        if reproduce:
            from nodestep._compare.reproduce import reproduce_first_wrong

            for said in reproduce_first_wrong(reproduce, subject, comparison, data, plan):
                click.echo(printable(said), err=True)
    if comparison.wrong or comparison.wrong_inputs:
        return EXIT_FOUND_DIFFERENCE
    if comparison.unchecked:
        raise nodestep.UsageError(how_to_check(comparison))
    return 0
