"""Holds a model against LiteRT's reference kernels, and the referee against both."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nodestep_server.model.importers.tflite import import_tflite
from nodestep_server.referee.judging import Case, Referee
from support.tflite_micro_oracle import Oracle


def litert_passes(data, input_sets, resolver=OpResolverType.BUILTIN_REF):
    """The outputs of each pass. State carries over from one to the next."""
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    passes = []
    for inputs in input_sets:
        for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        passes.append(
            [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]
        )
    return passes


def by_node(nodes, outputs):
    """For a model whose outputs are those of all its nodes."""
    values = iter(outputs)
    return [[next(values) for _ in node.outputs] for node in nodes]


def assert_passes_match(session, input_sets, expected):
    """Integers exactly, and floats within rounding. Returns the session's own outputs."""
    found = [session.run(list(inputs)) for inputs in input_sets]
    for ours, theirs in zip(found, expected, strict=True):
        nodes = session.nodes
        Oracle.expect(zip(nodes, by_node(nodes, ours), strict=True), by_node(nodes, theirs))
    return found


def called_wrong(data, input_sets, passes):
    """The nodes that the referee, with no other side to go by, finds wrong in some pass."""
    graph = import_tflite(data)
    referee, wrong = Referee(graph), set()
    for inputs, outputs in zip(input_sets, passes, strict=True):
        values = dict(zip([*graph.inputs, *graph.outputs], [*inputs, *outputs], strict=True))
        for index, node in enumerate(graph.nodes):
            ruling = referee.judge(Case(node, values, [values[each] for each in node.outputs]))
            assert not ruling.undecided, f"{node.op} {node.name}: {ruling.undecided}"
            if any(np.any(each.wrong) for each in ruling.outputs):
                wrong.add(index)
    return sorted(wrong)
