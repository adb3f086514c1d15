"""Imports a client's model, and keeps its native code from running unless that is allowed."""

from __future__ import annotations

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


def import_graph(call: Call, bundle: Bundle, options: ModelOptions) -> Graph:
    with call.server.cpu.turn(call.abandoned):
        return import_model(bundle, options)


def import_for_running(call: Call, bundle: Bundle, options: ModelOptions) -> Graph:
    graph = import_graph(call, bundle, options)
    if graph.tvm_export and bundle is not call.server.own_model:
        call.server.require_native_code_allowed()
    return graph
