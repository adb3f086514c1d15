"""`nodestep run` over several samples: a line of outputs for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import click
import numpy as np

from nodestep._cli import _own_inputs
from nodestep._cli._dumps import start_in
from nodestep._cli._options import InputOptions
from nodestep._cli._streaming import StreamOptions, echo_json_frames
from nodestep._inputs.carrying import Carry
from nodestep._inputs.data_set import Sample
from nodestep._model import Array
from nodestep._reports import cells, summary
from nodestep._reports.table import paragraph
from nodestep._reports.values import real_outputs, values_as_json
from nodestep._session import Session
from nodestep._validate.running import Runner, batches

_MAX_SHOWN = 16


def run_frames(
    session: Session,
    target: str,
    inputs: InputOptions,
    count: int | None,
    streaming: StreamOptions,
    dequantize: bool,
    as_json: bool,
) -> None:
    """Leaves the session in the pass of the last frame."""
    model, carry = session.model, streaming.carried(session.model)
    inputs = _own_inputs.for_session(inputs, session, count)
    samples = inputs.samples(carry.fed_model, count)
    start_in(inputs, model, is_stream=True)
    frames = _outputs(session, samples, carry, streaming.is_on, dequantize)
    if as_json:
        rest = {
            "model": summary.model_as_json(model),
            "inputs": inputs.as_json(),
            "stream": streaming.is_on,
            "dequantized": dequantize,
            "outputs": [cells.tensor_as_json(info) for info in model.outputs],
        }
        echo_json_frames(([*map(values_as_json, each)] for each in frames), lambda: rest)
        return
    click.echo(summary.headline(model, target))
    click.echo(paragraph(f"Inputs: {inputs.describe()}"))
    for index, info in enumerate(model.outputs):
        click.echo(summary.tensor_line("Output", index, info, dequantize))
    click.echo()
    word, digits = "frame" if streaming.is_on else "sample", len(str(len(samples) - 1))
    for index, outputs in enumerate(frames):
        click.echo(f"{word} {index:{digits}}: {'  '.join(map(_in_brief, outputs))}")


def _outputs(
    session: Session, samples: Sequence[Sample], carry: Carry, is_stream: bool, dequantize: bool
) -> Iterator[list[Array]]:
    run = Runner(session, carry=carry if is_stream else None)
    for outputs, _ in (each for batch in batches(session.model, samples) for each in run(batch)):
        yield real_outputs(session.model, outputs) if dequantize else outputs


def _in_brief(array: Array) -> str:
    flat = array.ravel()
    shown = flat if flat.size <= _MAX_SHOWN else np.concatenate([flat[:3], flat[-3:]])
    words = [f"{each:.6g}" if array.dtype.kind == "f" else str(each) for each in shown.tolist()]
    if shown.size < flat.size:
        words.insert(3, "...")
    return f"[{' '.join(words)}]"
