"""nodestep validate"""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import click

from nodestep._cli import _comparing, _dumps, _files, _options, _own_inputs, _streaming, _targets
from nodestep._open_options import OpenOptions
from nodestep_proto.support.command_line import EXIT_FOUND_DIFFERENCE
from nodestep_proto.support.file_options import Reads
from nodestep_proto.support.help_pages import Subcommand
from nodestep_proto.support.text import counted, printable

_FILE = Reads(Path)


@click.command(
    "validate",
    cls=Subcommand,
    example="nodestep validate model.tflite -i samples.npz --labels labels.npy",
)
@_options.model_argument
@_options.input_options
@_comparing.samples_option
@_streaming.stream_options
@click.option("--expected", type=_FILE, metavar="FILE", help="The right outputs, as .npy or .npz.")
@click.option("--labels", type=_FILE, metavar="FILE", help="The right classes, as .npy or text.")
@click.option(
    "--order",
    type=click.Choice(["numeric", "text"]),
    help="The order of a folder's files, for unnamed labels or outputs: 1, 2, 10 or 1, 10, 2.",
)
@click.option("--clip-expected", is_flag=True, help="Let expected real values saturate.")
@click.option(
    "--against",
    type=_files.AGAINST,
    callback=_options.without_token,
    metavar="WHAT",
    help=f"{_comparing.AGAINST_HELP} or the float model.",
)
@_targets.target_options
@_options.open_options
@_comparing.tolerance_option
@click.option(
    "--steps",
    type=click.IntRange(0),
    metavar="N",
    help="How far integers may differ.  [default: 0]",
)
@click.option(
    "--min-accuracy",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Exit 1 below this top-1 accuracy, from 0 to 1.",
)
@click.option(
    "--worst",
    default=5,
    type=click.IntRange(0),
    metavar="N",
    help="How many failed samples to list.  [default: 5]",
)
@_files.html_option
@_options.json_option
def command(
    model: str | None,
    inputs: _options.InputOptions,
    samples: int | None,
    streaming: _streaming.StreamOptions,
    expected: Path | None,
    labels: Path | None,
    order: str | None,
    clip_expected: bool,
    against: str | None,
    targets: _targets.Targets,
    opening: OpenOptions,
    tolerance: float | None,
    steps: int | None,
    min_accuracy: float | None,
    worst: int,
    html: str | None,
    as_json: bool,
) -> int:
    """Check a model's final outputs over a data set.

    Without --expected or --against, they are compared with the reference kernels'.
    """
    targets.require_model(model)
    targets.refuse_in_lab("a stream", streaming.is_on)
    if expected and against:
        raise click.UsageError("give --expected or --against, not both.")
    if (expected or labels) and not inputs.files:
        raise click.UsageError("--expected and --labels belong to a data set: give it with -i.")
    if min_accuracy is not None and not min_accuracy >= 0:
        raise click.UsageError("--min-accuracy is a share from 0 to 1.")
    if clip_expected and not expected:
        raise click.UsageError("--clip-expected needs --expected.")
    if html and streaming.is_on:
        raise click.UsageError("a stream keeps no frames, so it has no page: leave out --html.")

    from nodestep._cli._validate_frames import echo_frames
    from nodestep._compare import data_sets
    from nodestep._compare.against import agree_on_start, is_recording, open_other
    from nodestep._inputs.data_set import DataSet
    from nodestep._lab.lab import host_of
    from nodestep._ranking.float_model import is_model_file, open_float_model
    from nodestep._reports.summary import title
    from nodestep._session import Session
    from nodestep._validate import expectation, report, validation
    from nodestep._validate import expected as answers
    from nodestep._validate.checking import Checker
    from nodestep._validate.classes import classes_of
    from nodestep._validate.labels import has_class_scores
    from nodestep._validate.stream import StreamValidation
    from nodestep_proto.support.rounding import Rules

    rules = Rules(tolerance=tolerance, steps=steps)
    is_float = is_model_file(against)
    with targets.open(model, opening) as session, ExitStack() as resources:
        if isinstance(session, Session) and (is_float or not (against and is_recording(against))):
            inputs = _own_inputs.for_session(inputs, session, samples)
        described, source = session.model, inputs.describe()
        classes: list[int] | None = None
        wanted: expectation.Expectation | None = None
        carry = streaming.carried(described)
        data = inputs.samples(carry.fed_model, samples)
        streaming.require_choice(described, inputs, data)
        if isinstance(data, DataSet) and (expected or labels or data.origin.labels):
            names = answers.SampleNames.of(data, order)
            # Beside other answers, the data set's own need not be classes.
            is_classifier = is_float and has_class_scores(described)
            if labels or min_accuracy is not None or is_classifier or not (expected or against):
                classes = classes_of(described, data.origin, labels, names)
            if expected:
                outputs = answers.read_expected(
                    described, expected, names, len(data), clip_expected
                )
                wanted = expectation.of_values(expected.name, outputs)
        elif order:
            raise click.UsageError("--order needs --expected or --labels.")
        if min_accuracy is not None and classes is None:
            raise click.UsageError("--min-accuracy needs --labels, or a data set that has labels.")
        start, other = _dumps.start_in(inputs, described, streaming.is_on), None
        followed = carry if streaming.is_on else None
        if against and is_float:
            real = resources.enter_context(open_float_model(host_of(session), against))
            wanted = expectation.of_float_model(real, followed)
        elif against or not expected:
            other = resources.enter_context(
                open_other(session, against or "reference", intermediates=False)
            )
            if against:
                expectation.require_own_kernels(session, against, other)
            if not against and classes is not None and any(node.problem for node in other.nodes):
                click.echo(
                    "Only labels are checked: some nodes have no reference kernel.", err=True
                )
                other = None
        if other is not None:
            start = agree_on_start(other, start)
            wanted = expectation.of_side(other, followed)
            if other.own_inputs and not inputs.are_given and not samples:
                data = data_sets.recorded_sample(other.name, other.own_inputs)
                source = f"those of {against}"
        header = {
            "model": described.name,
            "target": session.target.name,
            "engine": described.engine or None,
            "inputs": inputs.as_json(),
        }
        count = counted(len(data), "frame" if streaming.is_on else "sample")
        target = session.target.name if targets.is_lab else targets.target[0]
        headline = f"{printable(title(described, target))}, {count}\nInputs: {printable(source)}"
        checker = Checker(described, wanted, classes, rules)
        if streaming.is_on and isinstance(session, Session):
            stream = StreamValidation(session, carry, checker)
            echo_frames(stream, data, headline, header if as_json else None)
            accuracy, differs = stream.top1_accuracy or 0, stream.first_wrong is not None
        else:
            result = validation.validate_samples(session, data, checker, start)
            if as_json:
                _options.echo_json(header | report.validation_as_json(result, worst))
            else:
                click.echo(f"{headline}\n\n{result.table(worst)}")
            if html:
                heading = headline.splitlines()[0]
                page = report.validation_as_page(result, heading, source, min_accuracy)
                _files.write_text(html, page)
            accuracy = result.top1_accuracy or 0
            differs = result.agreeing not in (None, len(data))

    inaccurate = min_accuracy is not None and accuracy < min_accuracy
    if inaccurate:
        click.echo(f"The accuracy is below {min_accuracy}.", err=True)
    return EXIT_FOUND_DIFFERENCE if inaccurate or (differs and not is_float) else 0
