"""Small float graphs whose every value plain numpy can work out."""

from dataclasses import dataclass, field

import numpy as np

from support.relax_models import toy_library
from support.tflite_builder import ModelBuilder


@dataclass
class Step:
    op: str
    inputs: list[int]
    outputs: list[int]


@dataclass
class ToyGraph:
    """Tensors are indices, as in the file. Values stay small integers, so sums are exact."""

    builder: ModelBuilder = field(default_factory=ModelBuilder)
    steps: list[Step] = field(default_factory=list)
    constants: dict[int, np.ndarray] = field(default_factory=dict)
    outputs: list[int] = field(default_factory=list)

    @property
    def inputs(self):
        return self.builder.inputs

    def shape(self, tensor):
        return tuple(self.builder.tensors[tensor].shape)

    def input(self, name, shape):
        return self.builder.input(name, shape)

    def constant(self, name, value):
        tensor = self.builder.constant(name, np.float32(value))
        self.constants[tensor] = np.float32(value)
        return tensor

    def add(self, name, a, b):
        shape = np.broadcast_shapes(self.shape(a), self.shape(b))
        return self._step("ADD", name, [a, b], [a, b], [shape])[0]

    def reshape(self, name, x, shape):
        operands = [x, self.builder.constant(f"{name}/shape", np.int32(shape))]
        return self._step("RESHAPE", name, [x], operands, [shape])[0]

    def split(self, name, x):
        *rest, last = self.shape(x)
        operands = [self.builder.constant(f"{name}/axis", np.int32(len(rest))), x]
        return self._step("SPLIT", name, [x], operands, [(*rest, last // 2)] * 2, num_splits=2)

    def build(self, *outputs):
        self.outputs = list(outputs)
        return self.builder.build(outputs)

    def encode(self, model_format):
        """The graph that was last built, as a file of that format."""
        if model_format == "tvm-vm":
            return toy_library(self)
        return self._onnx() if model_format == "onnx" else self.builder.build(self.outputs)

    def _onnx(self):
        from onnx import TensorProto, helper, numpy_helper

        def names(tensors):
            return [f"t{tensor}" for tensor in tensors]

        def ports(tensors):
            return [
                helper.make_tensor_value_info(f"t{each}", TensorProto.FLOAT, self.shape(each))
                for each in tensors
            ]

        nodes, weights = [], {f"t{tensor}": value for tensor, value in self.constants.items()}
        for index, step in enumerate(self.steps):
            inputs, attributes = names(step.inputs), {"axis": -1} if step.op == "SPLIT" else {}
            if step.op == "RESHAPE":
                inputs.append(f"shape{index}")
                weights[inputs[-1]] = np.int64(self.shape(step.outputs[0]))
            outputs = names(step.outputs)
            nodes.append(
                helper.make_node(step.op.title(), inputs, outputs, f"n{index}", **attributes)
            )
        stored = [numpy_helper.from_array(value, name) for name, value in weights.items()]
        graph = helper.make_graph(nodes, "toy", ports(self.inputs), ports(self.outputs), stored)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return model.SerializeToString()

    def evaluate(self, inputs, replacements=None):
        values = {**self.constants, **inputs}
        for step in self.steps:
            operands = [values[tensor] for tensor in step.inputs]
            if step.op == "ADD":
                results = [operands[0] + operands[1]]
            elif step.op == "SPLIT":
                results = np.split(operands[0], 2, axis=-1)
            else:
                results = [operands[0].reshape(self.shape(step.outputs[0]))]
            for tensor, result in zip(step.outputs, results, strict=True):
                values[tensor] = (replacements or {}).get(tensor, result)
        return values

    def _step(self, op, name, inputs, operands, shapes, **options):
        outputs = [self.builder.tensor(name, shape) for shape in shapes]
        self.builder.node(op, operands, outputs, **options)
        self.steps.append(Step(op, inputs, outputs))
        return outputs


def chain(length, size=4):
    """Node n gives x + n + 1."""
    graph = ToyGraph()
    x, one = graph.input("x", (1, size)), graph.constant("one", [1])
    for index in range(length):
        x = graph.add(f"add{index}", x, one)
    return graph.build(x)


def random_graph(random):
    """Branches, two-output nodes, aliases of aliases and of inputs, and names that repeat."""
    graph = ToyGraph()
    pool = [graph.input(f"x{index}", (1, 16)) for index in range(random.randint(1, 2))]
    for _ in range(random.randint(1, 12)):
        name, x = random.choice(["a", "b", "", f"n{len(graph.steps)}"]), random.choice(pool[-4:])
        shape, kind = graph.shape(x), random.random()
        if kind < 0.2 and shape[-1] > 1:
            pool += graph.split(name, x)
        elif kind < 0.45:
            size = int(np.prod(shape))
            pool.append(graph.reshape(name, x, random.choice([(1, size), (size,)])))
        else:
            others = [tensor for tensor in pool if graph.shape(tensor)[-1] == shape[-1]]
            others.append(graph.constant("bias", [random.randint(-9, 9)]))
            pool.append(graph.add(name, x, random.choice(others)))
    data = graph.build(*dict.fromkeys([pool[-1], *random.sample(pool, random.randint(0, 2))]))
    return graph, data
