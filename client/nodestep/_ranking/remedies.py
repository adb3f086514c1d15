"""The changes that are worth simulating, each in the form that the model's converter takes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodestep._ranking.pairing import Pair
from nodestep._ranking.results import Advice, Range, RankedLayer
from nodestep._ranking.roundings import Quantized, grid_for, range_of
from nodestep._rpc.data_sets import Grid, Roundings

_MAX_LAYERS = 3
_WIDE, _NARROW = 3.0, 0.1
"""A range is suspect if it is so many times what the values need, or they pass it by this share."""

_PER_CHANNEL = {
    "onnx": "per_channel=True",
    "tflite": "converter._experimental_disable_per_channel = False\n"
    "converter._experimental_disable_per_channel_quantization_for_dense_layers = False",
}
_INT16 = {
    "onnx": "activation_type=QuantType.QInt16",
    "tflite": "converter.target_spec.supported_ops = "
    "[tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]",
}


class Remedy(NamedTuple):
    advice: Advice
    """Its gain is not yet known."""
    changes: Roundings


def per_channel(model: Quantized) -> Iterator[Remedy]:
    grids = {
        node: Grid(grid.least, grid.greatest, per_channel=True)
        for node, grid in model.weights.items()
        if not grid.per_channel
    }
    if grids:
        text, code = "Quantize the weights per channel", _PER_CHANNEL.get(_format(model), "")
        yield Remedy(Advice("per_channel", text, math.nan, code), Roundings(weights=grids))


def wider_activations(model: Quantized) -> Iterator[Remedy]:
    grids = {}
    for index, grid in model.tensors.items():
        if grid.greatest - grid.least < 256:
            low, high = range_of(grid)
            if _format(model) == "tflite":  # Its 16-bit activations are symmetric.
                low, high = min(low, -high), max(high, -low)
            grids[index] = grid_for((low, high), -(2**15), 2**15 - 1)
    if grids:
        advice = Advice("int16", "Use 16-bit activations", math.nan, _INT16.get(_format(model), ""))
        yield Remedy(advice, Roundings(grids))


def better_ranges(
    model: Quantized, seen: Mapping[int, Range], fixed: Collection[int]
) -> Iterator[Remedy]:
    """For the most suspect range, then for more of them, and at last for all that are suspect."""
    suspects: dict[int, tuple[float, Range]] = {}
    for index, group in model.sharing.items():
        low, high = range_of(model.tensors[index])
        ends = [0.0, *(end for each in group for end in seen.get(each, ()))]
        least, most = min(ends), max(ends)
        if index not in fixed and most > least:
            ratio = (high - low) / (most - least)
            excess = max(low - least, most - high) / (high - low)
            if ratio > _WIDE or excess > _NARROW:
                suspects[index] = max(ratio / _WIDE, excess / _NARROW), (least, most)
    order = sorted(suspects, key=lambda index: -suspects[index][0])
    for count in range(1, len(order) + 1):
        if count <= _MAX_LAYERS or count == len(order):
            yield _with_ranges(model, {index: suspects[index][1] for index in order[:count]})


def _with_ranges(model: Quantized, spans: Mapping[int, Range]) -> Remedy:
    grids: dict[int, Grid] = {}
    ranges, phrases = {}, []
    for index, (least, most) in spans.items():
        old, span = model.tensors[index], (float(f"{least:.4g}"), float(f"{most:.4g}"))
        grids |= dict.fromkeys(model.sharing[index], grid_for(span, old.least, old.greatest))
        is_onnx = _format(model) == "onnx"
        name = (model.real.session.model.tensors if is_onnx else model.stored)[index].name
        ranges[name], (low, high) = span, range_of(old)
        phrases.append(
            f"{name!r} the range {span[0]:g} to {span[1]:g}, not {low:.4g} to {high:.4g}"
        )
    text, code = f"Give {'; '.join(phrases)}", ""
    if _format(model) == "onnx":
        lines = [
            f"    {name!r}: [{{'rmin': np.float32({low}), 'rmax': np.float32({high})}}],"
            for name, (low, high) in ranges.items()
        ]
        code = "\n".join(["extra_options={'TensorQuantOverrides': {", *lines, "}}"])
    else:
        text += ", by calibrating on samples like these"
    return Remedy(Advice("range", text, math.nan, code, ranges=ranges), Roundings(grids))


def float_layers(model: Quantized, layers: Sequence[RankedLayer]) -> Iterator[Remedy]:
    """The costliest layers, alone and with those that read them. The fewest come first."""
    choices: set[frozenset[Pair]] = set()
    for count in range(1, _MAX_LAYERS + 1):
        worst = [layer.pair for layer in layers[:count]]
        choices.add(frozenset(worst))
        choices.add(frozenset(each for pair in worst for each in model.with_readers(pair)))
    ordered = [[pair for pair in model.pairs if pair in choice] for choice in choices]
    for pairs in sorted(ordered, key=lambda each: (len(each), [p.node.index for p in each])):
        # Beyond that, it would hardly be a quantized model.
        if 2 * len(model.weights_of(pairs)) <= len(model.weights):
            yield _in_float(model, pairs)


def _in_float(model: Quantized, pairs: Sequence[Pair]) -> Remedy:
    if _format(model) == "onnx":
        names = list(dict.fromkeys(n.name for pair in pairs for n in model.float_nodes(pair)))
        code = f"nodes_to_exclude={names!r}"
    else:
        names = list(dict.fromkeys(pair.node.outputs[0].name for pair in pairs))
        code = f"tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes={names!r})"
    nodes = dict.fromkeys(f"{pair.node.index} ({pair.node.op})" for pair in pairs)
    text = f"Keep {'node' if len(nodes) == 1 else 'nodes'} {', '.join(nodes)} in float"
    if not all(names):
        text, code = f"{text}, once the float model's nodes have names for the converter", ""
    return Remedy(Advice("float", text, math.nan, code, tuple(names)), model.excluded(pairs))


def _format(model: Quantized) -> str:
    return model.real.quantized.format
