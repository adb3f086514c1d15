"""The call that checks the target."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import doctor_pb2 as pb
from nodestep_server.model.options import ModelOptions
from nodestep_server.service.dispatch import Call, rpc
from nodestep_server.service.importing import (
    import_for_running,
    require_permitted_options,
    with_needed_engine,
)


@rpc
def diagnose(call: Call, request: pb.DiagnoseRequest) -> Iterator[pb.DiagnoseResponse]:
    server, options, caller = call.server, ModelOptions.from_wire(request.options), call.caller()
    bundle = server.model(request.model_id) if request.model_id else server.own_model
    require_permitted_options(server, options)
    if not bundle and (options.shapes or options.signature or options.workspace_bytes is not None):
        raise UsageError("shapes, a signature and a workspace apply to a model: give one")
    with server.opening():
        if bundle:
            options = with_needed_engine(server, import_for_running(call, bundle, options), options)
        for check in server.target_for(options).diagnose(bundle, options, caller):
            yield from (pb.DiagnoseResponse(event=event) for event in caller.events.take(0))
            yield pb.DiagnoseResponse(check=check)
        # Such as that an attached program could not be let go.
        yield from (pb.DiagnoseResponse(event=event) for event in caller.events.take(0))
