"""The changes that are worth simulating, each in the form that the model's converter takes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nodestep._ranking.pairing import Pair
from nodestep._ranking.results import Advice, Extremes, Range, RankedLayer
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
_RECALIBRATE = (
    "# Each of `samples` is a list of the float model's inputs.\n"
    "converter.representative_dataset = lambda: samples"
)
_DENY_LIST = """\
options = tf.lite.experimental.QuantizationDebugOptions(
    denylisted_nodes={names!r},
    fully_quantize={integer_ends})
debugger = tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)
tflite_model = debugger.get_nondebug_quantized_model()"""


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
        lines = [_INT16.get(_format(model), "")]
        if _format(model) == "tflite":  # Its converter refuses 8-bit ends beside them.
            lines += [f"converter.inference_{end}_type = tf.int16" for end in _integer_ends(model)]
        advice = Advice("int16", "Use 16-bit activations", math.nan, "\n".join(lines))
        yield Remedy(advice, Roundings(grids))


def better_ranges(
    model: Quantized, seen: Mapping[int, Extremes], fixed: Collection[int]
) -> Iterator[Remedy]:
    """For the most suspect range, then for more of them, and at last for all that are suspect."""
    needed: dict[int, Extremes] = {}
    suspicion: dict[int, float] = {}
    for index, group in model.sharing.items():
        found = [seen.get(each, Extremes()) for each in group]
        extremes = Extremes(*(_hull(spans) for spans in zip(*found, strict=True)))
        (low, high), (least, most) = range_of(model.tensors[index]), extremes.outer
        if index not in fixed and most > least:
            ratio = (high - low) / (most - least)
            excess = max(low - least, most - high) / (high - low)
            needed[index], suspicion[index] = extremes, max(ratio / _WIDE, excess / _NARROW)
    order = sorted((k for k in needed if suspicion[k] > 1), key=lambda k: -suspicion[k])
    if _format(model) == "onnx":
        for count in range(1, len(order) + 1):
            if count <= _MAX_LAYERS or count == len(order):
                chosen = {index: needed[index] for index in order[:count]}
                yield Remedy(_overrides(model, chosen), _with_ranges(model, chosen))
    elif order:
        # TFLite's converter takes no range, and a new calibration changes all of them.
        suspects = {index: needed[index] for index in order}
        yield Remedy(_recalibration(model, suspects), _with_ranges(model, needed))


def _hull(spans: Sequence[Range]) -> Range:
    return min(low for low, _ in spans), max(high for _, high in spans)


def _with_ranges(model: Quantized, needed: Mapping[int, Extremes]) -> Roundings:
    """A range never clips the samples that it came from, but it will clip new ones.

    So it is simulated with its own steps, but clips where it would without its extreme samples.
    """
    grids: dict[int, Grid] = {}
    for index, (outer, (low, high)) in needed.items():
        grid = grid_for(outer, model.tensors[index].least, model.tensors[index].greatest)
        if high > low:
            (scale,), (zero,) = grid.scales, grid.zero_points
            least, greatest = math.floor(low / scale) + zero, math.ceil(high / scale) + zero
            grid = replace(
                grid, least=max(least, grid.least), greatest=min(greatest, grid.greatest)
            )
        grids |= dict.fromkeys(model.sharing[index], grid)
    return Roundings(grids)


def _overrides(model: Quantized, needed: Mapping[int, Extremes]) -> Advice:
    tensors = model.real.session.model.tensors
    ranges = {tensors[index].name: _in_print(each.outer) for index, each in needed.items()}
    phrases = [
        f"{name!r} the range {_change(model, index, span)}"
        for index, (name, span) in zip(needed, ranges.items(), strict=True)
    ]
    lines = [
        f"    {name!r}: [{{'rmin': np.float32({low}), 'rmax': np.float32({high})}}],"
        for name, (low, high) in ranges.items()
    ]
    code = "\n".join(["extra_options={'TensorQuantOverrides': {", *lines, "}}"])
    return Advice("range", f"Give {'; '.join(phrases)}", math.nan, code, ranges=ranges)


def _recalibration(model: Quantized, suspects: Mapping[int, Extremes]) -> Advice:
    """The most suspect range comes first."""
    ranges = {model.stored[index].name: _in_print(each.outer) for index, each in suspects.items()}
    index = next(iter(suspects))
    tensor, where = model.stored[index], f"input {model.stored[index].name!r}"
    if tensor.producer is not None:
        node = model.real.quantized.nodes[tensor.producer]
        where = f"node {node.index} ({node.op})"
    change = _change(model, index, ranges[tensor.name])
    text = f"Calibrate on these samples, or on more like them: {where} needs the range {change}"
    if others := len(suspects) - 1:
        text += f", and {others} more {'is' if others == 1 else 'are'} off too"
    return Advice("range", text, math.nan, _RECALIBRATE, ranges=ranges)


def _in_print(span: Range) -> Range:
    return float(f"{span[0]:.4g}"), float(f"{span[1]:.4g}")


def _change(model: Quantized, index: int, span: Range) -> str:
    low, high = range_of(model.tensors[index])
    return f"{span[0]:g} to {span[1]:g}, not {low:.4g} to {high:.4g}"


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
        code = _DENY_LIST.format(names=names, integer_ends=bool(_integer_ends(model)))
    nodes = dict.fromkeys(f"{pair.node.index} ({pair.node.op})" for pair in pairs)
    text = f"Keep {'node' if len(nodes) == 1 else 'nodes'} {', '.join(nodes)} in float"
    if not all(names):
        text, code = f"{text}, once the float model's nodes have names for the converter", ""
    return Remedy(Advice("float", text, math.nan, code, tuple(names)), model.excluded(pairs))


def _integer_ends(model: Quantized) -> list[str]:
    """Those of "input" and "output" at which the quantized model has integers, not floats."""
    ends = {"input": model.real.quantized.inputs, "output": model.real.quantized.outputs}
    return [end for end, tensors in ends.items() if any(each.quantization for each in tensors)]


def _format(model: Quantized) -> str:
    return model.real.quantized.format
