"""Reads and changes any tensor of a session: an input, a weight, state or a node's output."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nodestep._inspection import Statistics
from nodestep._model import Array, TensorInfo
from nodestep._reports.tensor_names import place_of
from nodestep._session import Session
from nodestep._shell.parsing import Selection
from nodestep_proto.errors import StaleTensorError, UsageError


class Tensors:
    def __init__(self, session: Session) -> None:
        self._session = session

    def read(self, tensor: TensorInfo) -> Array:
        """Never executes."""
        with _saying_where(tensor):
            return self._session.get_tensor(tensor)

    def statistics(self, tensor: TensorInfo) -> Statistics:
        with _saying_where(tensor):
            return self._session.get_statistics(tensor)

    def write(self, selection: Selection, value: Array) -> None:
        tensor, session = selection.tensor, self._session
        # Checked before anything executes, so that a mistake does not move the cursor.
        _assigned(selection, np.empty(tensor.shape, tensor.dtype), value)
        if tensor.kind == "input":
            changed = _assigned(selection, self.read(tensor), value)
            session.set_input(session.inputs.index(tensor), changed)
            return
        if tensor.kind == "state":
            session.set_state({})  # The new pass comes first, so that a slice is set in its state.
            session.remote.set_state({tensor.index: _assigned(selection, self.read(tensor), value)})
            return
        if tensor.producer is None:
            raise UsageError(
                f"this needs a node's output, but {tensor.name!r} is the model's {tensor.kind}"
            )
        node, output = place_of(session.model, tensor)
        changed = _assigned(selection, session.debug_get_output(node, output), value)
        session.set_node_output(node, output, changed)


@contextmanager
def _saying_where(tensor: TensorInfo) -> Iterator[None]:
    """Gives the shell's advice for a stale tensor, in place of Python's."""
    try:
        yield
    except StaleTensorError as error:
        if tensor.producer is None:
            raise
        message = f"{error.reason}. `until {tensor.producer}` goes there"
        raise StaleTensorError(message, tensor.producer, reason=error.reason) from error


def _assigned(selection: Selection, array: Array, value: Array) -> Array:
    part, changed = selection.of(array), array.copy()
    # Broadcasting more than one number would hide a mistake in the shape.
    if value.ndim and np.squeeze(value).shape != np.squeeze(part).shape:
        raise UsageError(f"expected one number or the shape {part.shape}, not {value.shape}")
    where = ... if selection.index is None else selection.index
    changed[where] = value.reshape(part.shape) if value.ndim else value
    return changed
