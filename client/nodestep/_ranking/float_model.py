"""The float model that a quantized one was made from."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from nodestep._bundle import read_bundle
from nodestep._model import Array, Model, TensorInfo
from nodestep._open_options import FilePath, OpenOptions
from nodestep._ranking.pairing import Pairing, Partners
from nodestep._session import Session
from nodestep_proto.errors import UsageError

Weights = Mapping[int, Array]
"""By the tensor's index."""


def is_model_file(against: object) -> bool:
    is_path = isinstance(against, str | os.PathLike)
    return is_path and Path(str(against)).suffix.lower() in (".tflite", ".onnx")


def is_quantized(model: Model) -> bool:
    return any(tensor.quantization for tensor in model.tensors if tensor.kind == "activation")


def real_values(tensor: TensorInfo, value: Array) -> Array:
    """An integer without a scale stays as it is."""
    return tensor.quantization.dequantize(value) if tensor.quantization else value


def read_weights(session: Session) -> Weights:
    by_name = session.get_graph_params()
    return {
        tensor.index: by_name[key]
        for tensor in session.model.tensors
        for key in (tensor.name, f"{tensor.name}#{tensor.index}")
        if tensor.kind == "weight" and key in by_name
    }


class FloatModel:
    def __init__(self, quantized: Model, session: Session) -> None:
        if is_quantized(session.model):
            remedy = "For two versions of a model, use the command compare --against MODEL"
            if not is_quantized(quantized):
                remedy = "Swap them: give the quantized model first"
            raise UsageError(
                f"{session.model.name} is quantized, so it cannot be the float model. {remedy}"
            )
        self.quantized, self.session = quantized, session
        self.pairing = Pairing(quantized, session.model)
        self.outputs = self._pair_outputs()
        """For each of the quantized model's outputs. Empty if the two models' do not match."""

    def inputs_for(self, stored: Sequence[Array], unrounded: Mapping[int, Array]) -> list[Array]:
        """Rounding an input is part of what quantization loses, so the float model is spared it."""
        real = {}
        for k, (each, value) in enumerate(zip(self.pairing.inputs, stored, strict=True)):
            given = unrounded[k] if k in unrounded else real_values(each.stored, value)
            real[each.real.index] = each.to_theirs(given)
        return [real[tensor.index] for tensor in self.session.inputs]

    def as_our_outputs(self, outputs: Sequence[Array]) -> list[Array]:
        """The float model's outputs, in the quantized model's order and layout."""
        values = dict(zip((each.index for each in self.session.outputs), outputs, strict=True))
        return [each.to_ours(values[each.real.index]) for each in self.outputs]

    def _pair_outputs(self) -> list[Partners]:
        """By the layers that write them, or else by name, or else in order."""
        ours, theirs = self.quantized.outputs, self.session.outputs
        if len(ours) != len(theirs):
            return []
        layers = {self.pairing.ours.source(each.stored).index: each for each in self.pairing.pairs}
        by_name = {tensor.name: tensor for tensor in theirs}
        named = len(by_name) == len(ours) and all(tensor.name in by_name for tensor in ours)
        outputs = []
        for tensor, at_place in zip(ours, theirs, strict=True):
            real = by_name[tensor.name] if named else at_place
            pair = layers.get(self.pairing.ours.source(tensor).index)
            if pair and pair.real in theirs:
                outputs.append(Partners(tensor, pair.real, pair.order))
            elif math.prod(tensor.shape) == math.prod(real.shape):
                outputs.append(self.pairing.align(tensor, real))
            else:
                return []
        return outputs


@contextmanager
def open_float_model(session: Session, against: FilePath | Session) -> Iterator[FloatModel]:
    """A file is opened on the CPU of the session's server."""
    if isinstance(against, Session):
        yield FloatModel(session.model, against)
        return
    if not isinstance(against, str | os.PathLike):
        raise UsageError(f"the float model is a path or a session, not a {type(against).__name__}")
    with open_beside(session, against) as real:
        yield FloatModel(session.model, real)


def open_beside(session: Session, model: FilePath) -> Session:
    """Opens another model on the CPU of the session's server, with the built-in kernels."""
    given, connection = session.remote.options, session.remote.connection
    options = OpenOptions(threads=given.threads)
    if Path(model).suffix.lower() == ".onnx":
        options = replace(options, shapes=given.shapes)
    elif session.model.format == "tflite":
        options = replace(options, shapes=given.shapes, signature=given.signature)
    files = read_bundle(model, options, connection)
    return Session(connection, files, options, on_server_cpu=True)


def stored_values(tensor: TensorInfo, real: Array) -> Array:
    if not tensor.quantization:
        return real.astype(tensor.dtype)
    return tensor.quantization.quantize(np.nan_to_num(real), tensor.dtype)
