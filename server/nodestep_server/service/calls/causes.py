"""The calls that experiment with a node's formula."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import UsageError
from nodestep_proto.generated import causes_pb2 as pb
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession
from nodestep_server.service.values import received_array


@session_rpc
def explain_node(opened: OpenSession, request: pb.ExplainNodeRequest) -> pb.ExplainNodeResponse:
    from nodestep_server.referee.causes.explaining import Execution, explain

    session = opened.session
    node = session.graph.nodes[session.node_names.index(request.node)]
    if len(node.outputs) != 1 or not request.executions:
        raise UsageError("explaining takes a node with one output, and at least one execution")
    inputs = [(k, tensor) for k, tensor in enumerate(node.inputs) if tensor]
    executions = [
        Execution(
            {
                tensor: received_array(opened, tensor, each.inputs[k])
                for k, tensor in inputs
                if k in each.inputs
            },
            received_array(opened, node.outputs[0], each.found),
        )
        for each in request.executions
    ]
    mistakes = [
        pb.Mistake(kind=mistake.kind, description=description, next_step=mistake.next_step)
        for mistake, description in explain(session.graph, node, executions)
    ]
    return pb.ExplainNodeResponse(mistakes=mistakes)


@session_rpc
def list_weight_signs(
    opened: OpenSession, request: pb.ListWeightSignsRequest
) -> Iterator[pb.ListWeightSignsResponse]:
    from nodestep_server.referee.causes.weight_signs import positive_weights

    session = opened.session
    for node in session.graph.nodes:
        tile, x = positive_weights(session.graph, node), node.input(0)
        if x and tile is not None and 0 < tile.size <= CHUNK_BYTES:
            yield pb.ListWeightSignsResponse(
                tensor=session.ids[x], shape=tile.shape, is_positive=tile.tobytes()
            )
