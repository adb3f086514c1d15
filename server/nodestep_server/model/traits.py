"""What is true of an operator whichever kernel runs it. Clients learn it from NodeInfo.

An operator that is not declared here computes something unknown: it may round, it has no
multiply-accumulates, and its family is its own name.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from nodestep_server.model.graph import Node

_RECURRENT_STEPS = 128

_Shape = tuple[int, ...]
_Count = Callable[[list[_Shape], _Shape], int]
"""Multiply-accumulates, from the shapes of the inputs and of the first output."""


@dataclass(frozen=True)
class Traits:
    """The public fields are explained where they travel, in the message Traits."""

    family: str = ""
    moves_values: bool = False
    sums_values: bool = False
    weighs_values: bool = False
    recurrent: bool = False
    quantizes: bool = False
    fusable: bool = False
    reads_only_what_it_writes: bool = False
    count: _Count | None = None


def _per_output(operand: int, axes: slice) -> _Count:
    """Each output element sums over these axes of an operand."""
    return lambda inputs, output: math.prod(output) * math.prod(inputs[operand][axes])


def _per_input(data: int, weights: int, axes: slice) -> _Count:
    """Each input element is spread over these axes of the weights."""
    return lambda inputs, _: math.prod(inputs[data]) * math.prod(inputs[weights][axes])


def _matrices(inputs: list[_Shape], output: _Shape) -> int:
    """The left matrix may be transposed, but either way it holds rows times depth elements."""
    return math.prod(output[:-2]) * output[-1] * math.prod(inputs[0][-2:])


def _recurrent(weights: slice) -> Traits:
    """Each step of each sequence goes once through every weight matrix."""

    def count(inputs: list[_Shape], _: _Shape) -> int:
        matrices = [shape for shape in inputs[weights] if len(shape) > 1]
        return math.prod(inputs[0][:-1]) * sum(map(math.prod, matrices))

    return Traits(recurrent=True, count=count)


def _weighing(family: str, count: _Count, quantizes: bool = False) -> Traits:
    return Traits(family, weighs_values=True, quantizes=quantizes, count=count)


_LAST, _AFTER_FIRST, _BEFORE_LAST = slice(-1, None), slice(1, None), slice(-1)
_MOVING = Traits(moves_values=True)
_PICKING = Traits(moves_values=True, reads_only_what_it_writes=True)

_TFLITE = {
    "CONV_2D": _weighing("convolution", _per_output(1, _AFTER_FIRST)),
    "CONV_3D": _weighing("convolution", _per_output(1, _BEFORE_LAST)),
    "DEPTHWISE_CONV_2D": _weighing("convolution", _per_output(1, slice(1, 3))),
    "TRANSPOSE_CONV CONV_3D_TRANSPOSE": _weighing(
        "transposed_convolution", _per_input(2, 1, _BEFORE_LAST)
    ),
    "FULLY_CONNECTED": _weighing("matrix_product", _per_output(1, _LAST)),
    "BATCH_MATMUL": _weighing("matrix_product", _matrices),
    "SVDF RNN UNIDIRECTIONAL_SEQUENCE_RNN": _recurrent(slice(1, 3)),
    "BIDIRECTIONAL_SEQUENCE_RNN": Traits(recurrent=True),
    "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(slice(1, 17)),
    "BIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(slice(1, 35)),
    "AVERAGE_POOL_2D MEAN": Traits("average", sums_values=True),
    "SUM CUMSUM SEGMENT_SUM UNSORTED_SEGMENT_SUM": Traits(sums_values=True),
    "QUANTIZE": Traits("quantize", quantizes=True),
    "DEQUANTIZE": Traits("dequantize"),
    "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1": Traits(fusable=True),
    "LOGISTIC": Traits("sigmoid"),
    "RESHAPE SQUEEZE EXPAND_DIMS": Traits("reshape", moves_values=True),
    "CONCATENATION": Traits("concatenation", moves_values=True),
    "MAX_POOL_2D": Traits("max_pool", moves_values=True),
    "EMBEDDING_LOOKUP GATHER GATHER_ND SLICE STRIDED_SLICE": _PICKING,
    """
    BATCH_TO_SPACE_ND BROADCAST_TO DENSIFY DEPTH_TO_SPACE DILATE DYNAMIC_UPDATE_SLICE FILL
    MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MINIMUM MIRROR_PAD ONE_HOT PACK PAD PADV2 READ_VARIABLE
    REDUCE_MAX REDUCE_MIN RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 SELECT SELECT_V2
    SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V TILE TOPK_V2 TRANSPOSE UNIQUE
    UNPACK
    """: _MOVING,
}

_ONNX = {
    "Conv ConvInteger": _weighing("convolution", _per_output(1, _AFTER_FIRST)),
    "QLinearConv": _weighing("convolution", _per_output(3, _AFTER_FIRST), quantizes=True),
    "ConvTranspose": _weighing("transposed_convolution", _per_input(0, 1, _AFTER_FIRST)),
    "Gemm": _weighing("matrix_product", _matrices),
    "MatMul MatMulInteger": _weighing("matrix_product", _per_output(0, _LAST)),
    "QLinearMatMul": _weighing("matrix_product", _per_output(0, _LAST), quantizes=True),
    "com.microsoft.QGemm": _weighing("matrix_product", _matrices, quantizes=True),
    "com.microsoft.MatMulNBits": _weighing("matrix_product", _per_output(0, _LAST)),
    "GRU LSTM RNN com.microsoft.DynamicQuantizeLSTM": _recurrent(slice(1, 3)),
    "AveragePool GlobalAveragePool ReduceMean": Traits("average", sums_values=True),
    "CumSum ReduceSum": Traits(sums_values=True),
    "QuantizeLinear": Traits("quantize", quantizes=True),
    "DequantizeLinear": Traits("dequantize"),
    """
    DynamicQuantizeLinear com.microsoft.QLinearAdd com.microsoft.QLinearWhere
    com.microsoft.QLinearAveragePool com.microsoft.QLinearConcat
    com.microsoft.QLinearGlobalAveragePool com.microsoft.QLinearLeakyRelu com.microsoft.QLinearMul
    com.microsoft.QLinearSigmoid com.microsoft.QLinearSoftmax com.microsoft.QuantizeLinear
    """: Traits(quantizes=True),
    "Clip Relu": Traits(fusable=True),
    "BatchNormalization": Traits("batch_normalization", fusable=True),
    "Flatten Reshape Squeeze Unsqueeze": Traits("reshape", moves_values=True),
    "Concat": Traits("concatenation", moves_values=True),
    "MaxPool": Traits("max_pool", moves_values=True),
    "Gather GatherElements GatherND Slice": _PICKING,
    """
    CenterCropPad Compress DepthToSpace Expand GlobalMaxPool Identity Max MaxUnpool Min OneHot Pad
    ReduceMax ReduceMin ReverseSequence SpaceToDepth Split Tile TopK Transpose Trilu Unique Where
    """: _MOVING,
}

_TRAITS = {
    (model_format, op): traits
    for model_format, table in (("tflite", _TFLITE), ("onnx", _ONNX))
    for ops, traits in table.items()
    for op in ops.split()
}


def traits_of(model_format: str, node: Node) -> Traits:
    traits = _TRAITS.get((model_format, node.op), Traits())
    # A lookup in a quantized table that gives floats also multiplies.
    input_types = [tensor.dtype for tensor in node.inputs if tensor and tensor.is_known]
    keeps_type = node.unknown_operand is not None or all(
        tensor.dtype in input_types for tensor in node.outputs[:1]
    )
    return replace(
        traits,
        # Spelled like this, ADD and Add are one family, and so are LEAKY_RELU and LeakyRelu.
        family=traits.family or node.op.replace("_", "").lower(),
        moves_values=traits.moves_values and keeps_type,
    )


def multiply_accumulates(traits: Traits, node: Node) -> int | None:
    """Padding counts. None unless the node is a convolution, a matrix product or recurrent."""
    if traits.count is None or not node.outputs or node.unknown_operand:
        return None
    try:
        inputs = [tensor.shape if tensor else () for tensor in node.inputs]
        return traits.count(inputs, node.outputs[0].shape)
    except IndexError:  # A custom operator that only shares the name.
        return None


def memory_passes(traits: Traits, node: Node) -> int:
    """How many passes it takes for all of the node's state to have been written and then read."""
    states = [each.known_shape or () for each in node.inputs if each and each.is_state]
    if not states or node.unknown_operand:
        return 0
    if node.op == "SVDF" and (taps := node.input(2)):
        return taps.shape[-1] + 1
    if traits.recurrent and (x := node.input(0)):
        # Its memory fades and never ends, so this is a number of steps that shows a slow leak.
        steps = x.shape[0 if node.attrs.get("time_major") else 1] if len(x.shape) == 3 else 1
        return math.ceil(_RECURRENT_STEPS / max(steps, 1))
    # A variable often holds past frames, along an axis other than the channels'.
    return max(max(shape[:-1] if len(shape) > 2 else shape, default=1) for shape in states) + 1


def bytes_moved(traits: Traits, node: Node) -> int | None:
    """The least traffic that computing the node causes: each operand, weights included, once."""
    if node.unknown_operand:
        return None
    written = sum(tensor.nbytes for tensor in node.outputs)
    if traits.reads_only_what_it_writes:
        return 2 * written
    return written + sum(tensor.nbytes for tensor in set(node.inputs) if tensor)
