"""The inputs that a program produced itself, which stand in for random ones when we attach."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from nodestep._cli._options import InputOptions
from nodestep_proto.support.file_options import Writes, write_result
from nodestep_proto.support.files import FileKind, starting_with

if TYPE_CHECKING:
    from nodestep._inputs.data_set import Sample
    from nodestep._model import Array, Model
    from nodestep._session import Session

# A ZIP file has the name of its first member at byte 30.
_SAVED = FileKind("a saved input", starting_with(rb"\x93NUMPY|PK\x03\x04.{26}input:0\.npy"))

save_option = click.option(
    "--save-input",
    type=Writes(_SAVED),
    metavar="FILE",
    help="Save an attached program's own input.",
)


@dataclass(frozen=True, eq=False)
class OwnInputs(InputOptions):
    values: Mapping[int, Array] = field(default_factory=dict)
    """By the tensor's index, in the order of the inputs."""

    def samples(self, model: Model, count: int | None = None) -> Sequence[Sample]:
        from nodestep._compare.data_sets import recorded_sample

        values = [self.values[each.index] for each in model.inputs]
        return recorded_sample("the program's own input", values)

    def describe(self) -> str:
        return "the program's own"

    def as_json(self) -> dict[str, Any]:
        return {"files": (), "random_seed": None, "own": True}


def for_session(inputs: InputOptions, session: Session, count: int | None = None) -> InputOptions:
    """A program gets random values only if --seed or --samples asks for them.

    Any inputs but its own start from the model's first state, as they do on every other target.
    """
    if not session.target.has_own_inputs:
        return inputs
    if not inputs.are_given and not count:
        held = session.remote.get_inputs()
        return OwnInputs(
            (), 0, values={each.index: held[n] for n, each in enumerate(session.inputs)}
        )
    session.reset_state()
    return inputs


def save(path: str, inputs: InputOptions) -> None:
    import numpy as np

    if not isinstance(inputs, OwnInputs):
        raise click.UsageError(
            "--save-input saves what a program produced itself. It goes with a gdb:// or qemu: "
            "target and --elf, and without -i, --seed or --samples."
        )
    content, is_one = io.BytesIO(), len(inputs.values) == 1
    if path.lower().endswith(".npy") and not is_one:
        raise click.UsageError(f"the model has {len(inputs.values)} inputs: save them as .npz.")
    if is_one and not path.lower().endswith(".npz"):
        np.save(content, next(iter(inputs.values.values())))
    else:
        named: dict[str, Any] = {
            f"input:{n}": each for n, each in enumerate(inputs.values.values())
        }
        np.savez(content, **named)
    write_result(path, content.getvalue())
