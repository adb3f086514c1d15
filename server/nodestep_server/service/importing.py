"""Imports a client's model, and keeps its native code from running unless that is allowed."""

from __future__ import annotations

from dataclasses import replace

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.tvm import VM_FORMAT
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions
from nodestep_server.service.dispatch import Call
from nodestep_server.service.state import ServerState


def require_permitted_options(server: ServerState, options: ModelOptions) -> None:
    if options.kernel_files or options.cflags or options.ldflags:
        server.require_native_code_allowed()
    if options.engine_options and server.target_for(options).loads_native_code(options):
        server.require_native_code_allowed()


def with_needed_engine(
    server: ServerState, graph: Graph, options: ModelOptions, on_server_cpu: bool = False
) -> ModelOptions:
    """A library for TVM's virtual machine runs nowhere else, so its engine need not be named."""
    if graph.format != VM_FORMAT or options.engine:
        return options
    if options.kernel_set == "reference":
        raise UsageError(
            "a library for TVM's virtual machine has no reference kernels: compare it against "
            "another target, or a dump of another build"
        )
    if not on_server_cpu and not server.target.uses_server_cpu:
        raise UsageError(
            "TVM's virtual machine cannot run on this target: use local, or a server on Linux"
        )
    return replace(options, engine="tvm")


def import_graph(call: Call, bundle: Bundle, options: ModelOptions) -> Graph:
    with call.server.cpu.turn(call.abandoned):
        return import_model(bundle, options)


def import_for_running(call: Call, bundle: Bundle, options: ModelOptions) -> Graph:
    graph = import_graph(call, bundle, options)
    if graph.tvm_export and bundle is not call.server.own_model:
        call.server.require_native_code_allowed()
    return graph
