"""Plants faults in ONNX Runtime's optimizer. An engine's process loads this as `sitecustomize`.

A fault is set off by the names of two nodes, where the second alone reads the first's output, and
only with optimization on. That is when a real optimizer would fuse them.
"""

import os
import sys
import time


def fused_pairs(graph):
    outputs = {each.name for each in graph.output}
    producers = {node.output[0]: node for node in graph.node if node.output[0] not in outputs}
    return {
        node.name: producers[node.input[0]] for node in graph.node if node.input[0] in producers
    }


def plant():
    import onnx
    import onnxruntime
    from onnx import numpy_helper

    class FaultySession(onnxruntime.InferenceSession):
        def __init__(self, path, options, **keywords):
            model, pairs = onnx.load(path), {}
            if options.graph_optimization_level != type(options.graph_optimization_level)(0):
                pairs = fused_pairs(model.graph)
            if "misfused" in pairs:
                name = pairs["misfused"].input[-1]
                weight = next(each for each in model.graph.initializer if each.name == name)
                weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) + 1, name))
            self._pairs = pairs
            super().__init__(model.SerializeToString(), options, **keywords)

        def run(self, *arguments):
            if "crashes" in self._pairs:
                os._exit(7)
            if "hangs" in self._pairs:
                time.sleep(600)
            return super().run(*arguments)

    onnxruntime.InferenceSession = FaultySession


if sys.orig_argv[-1].endswith("drivers.onnxruntime"):
    plant()
