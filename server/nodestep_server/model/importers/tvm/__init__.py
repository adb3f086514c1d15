"""Models compiled by Apache TVM for its graph executor. Their code is read, never loaded."""

from __future__ import annotations

from dataclasses import replace

from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.model_files import tvm
from nodestep_proto.model_files.tvm.export import Export, read_export
from nodestep_proto.model_files.tvm.graph_json import GraphJson, GraphNode, parse_graph
from nodestep_proto.model_files.tvm.params import read_params
from nodestep_server import limits
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph, Node, Tensor
from nodestep_server.model.importers.tvm.weights import match_weights


def import_tvm(bundle: Bundle) -> Graph:
    source, export = _gather(bundle)
    if source is None:  # Its engine finds the nodes, by running it.
        return Graph(tvm.VM_FORMAT, [], [], [], [], tvm_export=export)
    weights, notes = match_weights(source, export.params)
    nodes: list[Node] = []
    for each in source.nodes:
        outputs = [
            Tensor(_tensor_name(each, entry.output), entry.shape, entry.dtype)
            for entry in each.outputs
        ]
        if each.function is None:
            outputs[0].data = weights.get(each.name)
        inputs: list[Tensor | None] = [nodes[e.node].outputs[e.output] for e in each.inputs]
        op = "null" if each.function is None else each.function
        nodes.append(Node(each.name, op, inputs, outputs, dict(each.attrs)))
    given = [nodes[each.index].outputs[0] for each in source.placeholders]
    return Graph(
        format="tvm",
        tensors=[tensor for node in nodes for tensor in node.outputs],
        nodes=nodes,
        inputs=[tensor for tensor in given if tensor.data is None],
        outputs=[nodes[head.node].outputs[head.output] for head in source.heads],
        notes=notes,
        tvm_export=export,
    )


def _gather(bundle: Bundle) -> tuple[GraphJson | None, Export]:
    library, params = bundle.labelled(tvm.LIB_LABEL), bundle.labelled(tvm.PARAMS_LABEL)
    limit = limits.current().archive_bytes
    if tvm.is_json_object(bundle.main):
        graph = parse_graph(bundle.main, limits.require_graph_size)
        if library is None:
            raise ModelError("a TVM graph needs its operators: give the library as --lib (lib=)")
        try:
            export = read_export(library[1], limit)
        except ModelError as error:
            raise ModelError(f"{library[0]}: {error}") from error
        if export.is_for_vm:
            raise ModelError(f"{library[0]} is for TVM's virtual machine: give it alone, as MODEL")
    elif library is not None:
        raise UsageError(f"--lib goes with a graph.json, and {bundle.name} is not one")
    else:
        export = read_export(bundle.main, limit)
        if export.is_for_vm:
            return None, export
        if export.graph is None:
            raise ModelError(
                "there is no TVM graph in it. If it holds a model's operators, give the graph.json "
                "as the model, with this as --lib and the weights as --params"
            )
        graph = parse_graph(export.graph, limits.require_graph_size)
    if params is not None:
        export = replace(export, params={**export.params, **read_params(params[1], params[0])})
    return graph, export


def _tensor_name(node: GraphNode, output: int) -> str:
    return node.name if len(node.outputs) == 1 else f"{node.name}:{output}"
