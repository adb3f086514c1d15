"""Tiny libraries for TVM's virtual machine, compiled by TVM itself."""

import tempfile
from pathlib import Path

import numpy as np


def compile_function(parameters, body):
    """`parameters` maps names to shapes and types. `body` takes a builder and the variables."""
    import tvm
    from tvm import relax

    builder, batch = relax.BlockBuilder(), tvm.te.var("n", "int64")
    variables = [
        relax.Var(name, relax.TensorType([batch if n == "n" else n for n in shape], dtype))
        for name, (shape, dtype) in parameters.items()
    ]
    with builder.function("main", variables):
        builder.emit_func_output(body(builder, *variables))
    return tvm.compile(builder.get(), "llvm")


def exported(executable):
    with tempfile.TemporaryDirectory() as folder:
        executable.export_library(f"{folder}/model.so")
        return Path(folder, "model.so").read_bytes()


def toy_library(graph):
    """A ToyGraph, with one kernel for each of its steps."""
    from tvm import relax, topi

    def body(builder, *inputs):
        values = dict(zip(graph.inputs, inputs, strict=True))
        values |= {tensor: relax.const(value) for tensor, value in graph.constants.items()}
        for step in graph.steps:
            operands = [values[each] for each in step.inputs]
            if step.op == "ADD":
                results = [builder.emit_te(topi.add, *operands)]
            elif step.op == "RESHAPE":
                results = [builder.emit_te(topi.reshape, *operands, graph.shape(step.outputs[0]))]
            else:
                axis = len(graph.shape(step.inputs[0])) - 1
                halves = builder.emit_te(topi.split, *operands, 2, axis)
                results = [builder.emit(relax.TupleGetItem(halves, half)) for half in range(2)]
            values.update(zip(step.outputs, results, strict=True))
        return relax.Tuple([values[each] for each in graph.outputs])

    parameters = {f"t{each}": (graph.shape(each), "float32") for each in graph.inputs}
    return exported(compile_function(parameters, body))


def lookup_library():
    """Gives 2 * x[index]. On an index past the end, its second kernel crashes."""
    from tvm import te, topi

    def pick(values, index):
        def element(i):
            return values[
                te.if_then_else(index[i] < 4, index[i].astype("int64"), te.const(1 << 50, "int64"))
            ]

        return te.compute((1,), element)

    def body(builder, x, index):
        return builder.emit_te(pick, builder.emit_te(topi.add, x, x), index)

    return exported(compile_function({"x": ((4,), "float32"), "index": ((1,), "int32")}, body))


WEIGHTS = np.arange(24, dtype=np.float32).reshape(4, 6) / 8 - 1


def dense_executable(floor=0.0):
    """tanh(relu(x @ WEIGHTS)) for any batch, with two reshaped views. A floor spoils the relu."""
    from tvm import relax, te

    def relu(x):
        return te.compute(x.shape, lambda *i: te.max(x[i], te.const(floor, "float32")))

    def body(builder, x):
        with builder.dataflow():
            product = builder.emit(relax.op.matmul(x, relax.const(WEIGHTS)))
            pairs = builder.emit(relax.op.reshape(builder.emit_te(relu, product), (-1, 2)))
            flat = builder.emit(relax.op.reshape(builder.emit(relax.op.tanh(pairs)), (-1,)))
            return builder.emit_output(flat)

    return compile_function({"x": (("n", 4), "float32")}, body)
