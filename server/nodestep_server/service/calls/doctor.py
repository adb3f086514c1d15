"""The call that checks the target."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import doctor_pb2 as pb
from nodestep_server.compiler import Program, compile_model
from nodestep_server.events import Events
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.options import ModelOptions
from nodestep_server.service.dispatch import Call, rpc


@rpc
def diagnose(call: Call, request: pb.DiagnoseRequest) -> Iterator[pb.DiagnoseResponse]:
    from nodestep_server.backends.native import doctor

    server, options, events = call.server, ModelOptions.from_wire(request.options), Events()
    bundle = server.model(request.model_id) if request.model_id else server.own_model
    if options.kernel_files or options.cflags or options.ldflags:
        server.require_native_code_allowed()
    if not bundle and (options.shapes or options.signature or options.workspace_bytes is not None):
        raise UsageError("shapes, a signature and a workspace apply to a model: give one")

    def compile_for(machine: Machine, reference: bool) -> Program:
        assert bundle is not None
        chosen = options
        if reference:
            chosen = dataclasses.replace(
                options, kernel_set="reference", kernel_files={}, cflags=(), ldflags=()
            )
        with server.cpu.turn(call.abandoned):
            program = compile_model(bundle, chosen, machine)
        if program.graph.native and bundle is not server.own_model:
            server.require_native_code_allowed()
        return program

    model = compile_for if bundle else None
    with server.opening():
        checks = doctor.diagnose(
            server.target, server.local, options, model, events, call.abandoned
        )
        for check in checks:
            yield from (pb.DiagnoseResponse(event=event) for event in events.take(0))
            yield pb.DiagnoseResponse(check=check)
