"""Models with state or control flow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from support.tflite_builder import ModelBuilder
from support.tflite_cases import RandomModel, random_values

STATEFUL_OPS = (
    *("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF"),
    *("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE", "IF", "WHILE"),
)


def _weights(model: RandomModel, shape: Sequence[int], dtype=np.int8) -> tuple[int, float]:
    """Real values of about a half, and their scale if they are quantized."""
    if model.dtype == np.float32:
        return model.builder.constant("w", random_values(model.rng, shape, "f4") / 4), 1.0
    scale = model.rng.uniform(0.5, 1) / np.iinfo(dtype).max
    return model.builder.constant("w", random_values(model.rng, shape, dtype), scale=scale), scale


def _bias(model: RandomModel, size: int, scale: float) -> int:
    real = model.rng.normal(0, 0.5, size)
    if model.dtype == np.float32:
        return model.builder.constant("b", np.float32(real))
    dtype = np.int32 if model.dtype == np.int8 else np.int64
    return model.builder.constant("b", (real / scale).astype(dtype), scale=scale)


def _state(model: RandomModel, shape: Sequence[int], encoding: dict) -> int:
    return model.builder.tensor(
        "state", shape, **{"dtype": model.dtype, **encoding}, is_variable=True
    )


def lstm(model: RandomModel, shape: Sequence[int] = ()) -> None:
    batches, steps, depth, units = shape or model.shape(4)
    time_major, is_float = model.pick(True, False), model.dtype == np.float32
    leading = [steps, batches] if time_major else [batches, steps]
    encoding, hidden = model.encoding(model.rng.uniform(0.01, 0.03)), model.encoding(1 / 110)
    cell = {} if is_float else {"dtype": np.int16, "scale": 2.0 ** model.between(-14, -10)}
    forward = [_weights(model, (units, depth)) for _ in range(4)]
    inputs = [
        model.input([*leading, depth], encoding),
        *(weights for weights, _ in forward),
        *(_weights(model, (units, units))[0] for _ in range(4)),
        *[None] * 3,
        *(_bias(model, units, scale * encoding.get("scale", 1)) for _, scale in forward),
        *[None] * 2,
        _state(model, (batches, units), hidden),
        _state(model, (batches, units), cell),
        *[None] * 4,
    ]
    options = {"time_major": time_major, "cell_clip": model.pick(0.0, 10.0, 0.7)}
    options["fused_activation_function"] = "TANH"
    model.node("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [*leading, units], hidden, **options)


LSTM_PARTS = ("coupled", "peepholes", "normalized", "projected")


def lstm_variant(model: RandomModel, parts: Sequence[str], resizes: bool = True) -> None:
    """`parts` are among LSTM_PARTS or, for floats, "diagonal" and an activation's name."""
    builder, is_float = model.builder, model.dtype == np.float32
    batches, steps, depth, cells = *model.shape(3), model.pick(3, 4, 8, 11)
    width = model.between(1, 12) if "projected" in parts and resizes else cells
    time_major = model.pick(True, False)
    leading = [steps, batches] if time_major else [batches, steps]
    encoding, hidden = model.encoding(model.rng.uniform(0.01, 0.03)), model.encoding(1 / 110)
    shown = hidden
    if "projected" in parts and not is_float:
        hidden["zero_point"] = model.between(-20, 20)
        shown = {"scale": 1 / 127.5, "zero_point": model.pick(0, -1, 9)}
    cell = {} if is_float else {"dtype": np.int16, "scale": 2.0 ** model.between(-15, -9)}

    inputs: list[int | None] = [model.input([*leading, depth], encoding), *[None] * 23]
    for gate in range("coupled" in parts, 4):
        inputs[1 + gate], scale = _weights(model, (cells, depth))
        inputs[5 + gate] = _weights(model, (cells,) if "diagonal" in parts else (cells, width))[0]
        scale *= encoding.get("scale", 1)
        if "peepholes" in parts and gate != 2:
            inputs[9 + min(gate, 2)] = _weights(model, (cells,), np.int16)[0]
        if "normalized" in parts:
            inputs[20 + gate], scale = _weights(model, (cells,), np.int16)
            scale /= 1024
        inputs[12 + gate] = _bias(model, cells, scale)
    if "projected" in parts:
        inputs[16], scale = _weights(model, (width, cells))
        inputs[17] = model.pick(None, _bias(model, width, scale * shown.get("scale", 1)))
    inputs[18:20] = _state(model, (batches, width), hidden), _state(model, (batches, cells), cell)
    options = {
        "time_major": time_major,
        "cell_clip": model.pick(0.0, 10.0, 0.7),
        "proj_clip": model.pick(0.0, 0.6),
        "fused_activation_function": next(filter(str.isupper, parts), "TANH"),
    }
    model.node("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [*leading, width], hidden, **options)
    if not is_float:
        scales = model.rng.uniform(2**-13, 2**-11, 4)
        sums = [builder.tensor("sum", [0], np.int16, scale=scale) for scale in scales]
        builder.nodes[-1].intermediates = [*sums, builder.tensor("shown", [0], np.int8, **shown)]


def svdf(model: RandomModel) -> None:
    batches, depth, units, memory = model.shape(4)
    rank, encoding, state = model.between(1, 3), model.encoding(0.02), model.encoding(0.025)
    if state and model.pick(True, False):
        state = {"dtype": np.int16, "scale": 0.0004}
    time_weights, scale = _weights(model, (units * rank, memory), state.get("dtype", np.int8))
    inputs = [
        model.input((batches, depth), encoding),
        _weights(model, (units * rank, depth))[0],
        time_weights,
        _bias(model, units, scale * state.get("scale", 1)),
        _state(model, (batches, memory * units * rank), state),
    ]
    options = {"rank": rank, "fused_activation_function": model.pick("NONE", "RELU")}
    model.node("SVDF", inputs, (batches, units), model.encoding(0.05), **options)


class Code(ModelBuilder):
    """Writes a subgraph whose data all has one type and one encoding."""

    def __init__(self, dtype: str) -> None:
        super().__init__()
        self.dtype = dtype
        self.encoding = {"scale": 0.5} if dtype in ("int8", "int16") else {}

    def argument(self, shape: Sequence[int] = (2, 3)) -> int:
        return self.input(f"x{len(self.inputs)}", shape, self.dtype, **self.encoding)

    def number(self, value: float, shape: Sequence[int] = ()) -> int:
        return self.constant("number", np.full(shape, value, self.dtype), **self.encoding)

    def result(self, shape: Sequence[int] = (2, 3)) -> int:
        return self.tensor(f"t{len(self.tensors)}", shape, self.dtype, **self.encoding)

    def like(self, index: int) -> int:
        self.tensors.append(self.tensors[index])
        return len(self.tensors) - 1

    def apply(self, op: str, *inputs: int, shape: Sequence[int] | None = None, **options) -> int:
        output = self.like(inputs[0]) if shape is None else self.result(shape)
        self.node(op, inputs, [output], **options)
        return output

    def handle(self, name: str) -> int:
        handle = self.tensor(name, (), "RESOURCE")
        self.node("VAR_HANDLE", [], [handle], shared_name=name, container="")
        return handle

    def read(self, name: str) -> int:
        return self.apply("READ_VARIABLE", self.handle(name), shape=(2, 3))

    def assign(self, name: str, value: int) -> None:
        self.node("ASSIGN_VARIABLE", [self.handle(name), value], [])

    def counter(self) -> int:
        return self.input("count", (), np.int32)

    def is_positive(self, count: int) -> int:
        condition = self.tensor("condition", (), np.bool_)
        self.node("GREATER", [count, self.constant("zero", np.int32(0))], [condition])
        return condition


def _with_initializer(main: Code) -> None:
    first = Code(main.dtype)
    first.assign("total", first.number(3, (2, 3)))
    first.assign("last", first.number(-5, (2, 3)))
    main.node("CALL_ONCE", [], [], init_subgraph_index=main.subgraph(first, []))


def variables(dtype: str) -> bytes:
    """Reads and writes two variables, one of them twice in a pass."""
    main = Code(dtype)
    x = main.argument()
    _with_initializer(main)
    main.assign("total", main.apply("SUB", x, main.read("total")))
    y = main.apply("ADD", main.read("total"), main.read("last"))
    main.assign("last", x)
    main.assign("total", main.apply("MAXIMUM", main.read("total"), y))
    return main.build([y, main.read("total")])


def _branch(main: Code, code: Code, count: int, x: int) -> int:
    """Adds an IF to `code`. One branch updates a variable, and the other does not."""
    taken, other = Code(main.dtype), Code(main.dtype)
    value = taken.apply("SUB", taken.argument(), taken.read("total"))
    taken.assign("total", value)
    flat = taken.apply("RESHAPE", value, shape=(6,), new_shape=[6])
    folded = taken.apply(
        "RESHAPE", taken.apply("ADD", flat, taken.number(1)), shape=(2, 3), new_shape=[2, 3]
    )
    output = code.result()
    code.node(
        "IF",
        [code.is_positive(count), x],
        [output],
        then_subgraph_index=main.subgraph(taken, [folded]),
        else_subgraph_index=main.subgraph(
            other, [other.apply("MAXIMUM", other.argument(), other.number(2))]
        ),
    )
    return output


def branch(dtype: str) -> bytes:
    main = Code(dtype)
    count, x = main.counter(), main.argument()
    _with_initializer(main)
    y = main.apply("ADD", _branch(main, main, count, x), x)
    return main.build([y, main.read("total")])


def loop(dtype: str) -> bytes:
    """Counts down, with an IF in the body and two loop variables that change places."""
    main, test, body = Code(dtype), Code(dtype), Code(dtype)
    count, a, b = main.counter(), main.argument(), main.argument()
    _with_initializer(main)
    condition = test.is_positive(test.counter())
    test.argument()
    test.argument()
    left, first, second = body.counter(), body.argument(), body.argument()
    fewer = body.apply("SUB", left, body.constant("one", np.int32(1)))
    results = [fewer, body.apply("SUB", _branch(main, body, fewer, second), first), first]
    outputs = [main.like(count), main.result(), main.result()]
    main.node(
        "WHILE",
        [count, a, b],
        outputs,
        cond_subgraph_index=main.subgraph(test, [condition]),
        body_subgraph_index=main.subgraph(body, results),
    )
    return main.build([main.apply("ADD", outputs[1], a), outputs[2], main.read("total")])
