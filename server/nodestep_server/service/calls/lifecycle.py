"""Calls that describe things, and that begin and end sessions."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from nodestep_proto import API_REVISION, CHUNK_BYTES, VERSION
from nodestep_proto.errors import UsageError
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.methods import METHODS
from nodestep_proto.model_files.tvm import VM_FORMAT
from nodestep_proto.support.shortages import naming_shortages
from nodestep_server.backends.base import Caller, Cancelled
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import FORMAT_NAMES
from nodestep_server.model.options import ModelOptions
from nodestep_server.service.dispatch import Call, rpc, session_rpc
from nodestep_server.service.importing import (
    import_for_running,
    import_graph,
    require_permitted_options,
    with_needed_engine,
)
from nodestep_server.service.model_info import model_info
from nodestep_server.service.state import OpenSession
from nodestep_server.session import Session

_EVENT_WAIT_S = 0.2


@rpc
def get_server_info(call: Call, request: pb.GetServerInfoRequest) -> pb.GetServerInfoResponse:
    return pb.GetServerInfoResponse(
        server_version=VERSION,
        api_revision=API_REVISION,
        methods=METHODS,
        model_formats=FORMAT_NAMES,
        max_chunk_bytes=CHUNK_BYTES,
        has_model=call.server.own_model is not None,
    )


@rpc
def describe_target(call: Call, request: pb.DescribeTargetRequest) -> pb.DescribeTargetResponse:
    return pb.DescribeTargetResponse(target=call.server.target.describe())


@rpc
def check_limits(call: Call, request: pb.CheckLimitsRequest) -> pb.CheckLimitsResponse:
    ModelOptions.from_wire(request.options)
    call.server.require_room_for_upload(request.model_bytes)
    call.server.require_room_for_session()
    return pb.CheckLimitsResponse()


@rpc
def upload_model(call: Call, requests: Iterator[pb.UploadModelRequest]) -> pb.UploadModelResponse:
    files: dict[str, list[bytes]] = {}
    with call.server.arriving() as account:
        for request in requests:
            if request.file_name in files:
                raise UsageError(f"the upload has two files named {request.file_name!r}")
            if request.file_name:
                pieces = files[request.file_name] = []
            elif not files:
                raise UsageError("the first message of an upload needs a file_name")
            account(len(request.data) + len(request.file_name))
            if request.data:
                pieces.append(request.data)
    if not files:
        raise UsageError("the upload has no files")
    with naming_shortages(next(iter(files)), "the server"):
        bundle = Bundle({name: b"".join(pieces) for name, pieces in files.items()})
    return pb.UploadModelResponse(model_id=call.server.add_upload(bundle))


@rpc
def describe_model(call: Call, request: pb.DescribeModelRequest) -> pb.DescribeModelResponse:
    bundle, options = call.server.model(request.model_id), ModelOptions.from_wire(request.options)
    with call.server.opening():
        graph = import_graph(call, bundle, options)
        options = with_needed_engine(call.server, graph, options)
        target = call.server.target_for(options)
        plan = target.plan(bundle, graph, options, call.caller())
        if graph.format == VM_FORMAT:  # Its nodes are known only once it has run.
            graph = import_for_running(call, bundle, options)
            with closing(target.open(bundle, graph, options, call.caller())) as execution:
                graph, plan = execution.graph, execution.plan
    return pb.DescribeModelResponse(model=model_info(bundle, graph, plan))


@rpc
def open_session(call: Call, request: pb.OpenSessionRequest) -> Iterator[pb.OpenSessionResponse]:
    bundle, caller = call.server.model(request.model_id), call.caller()
    events = caller.events
    # Loading has a thread to itself, so that its progress can be streamed meanwhile.
    with ThreadPoolExecutor(1, "loader") as loader:
        loading = loader.submit(_load, call, request, bundle, caller)
        loading.add_done_callback(lambda _: events.wake())
        while True:
            finished = loading.done()
            for event in events.take(0 if finished else _EVENT_WAIT_S):
                yield pb.OpenSessionResponse(event=event)
            if finished:
                break
    yield loading.result()


def _load(
    call: Call, request: pb.OpenSessionRequest, bundle: Bundle, caller: Caller
) -> pb.OpenSessionResponse:
    server, options = call.server, ModelOptions.from_wire(request.options)
    require_permitted_options(server, options)
    with server.opening(), ExitStack() as undo:
        graph = import_for_running(call, bundle, options)
        options = with_needed_engine(server, graph, options, request.on_server_cpu)
        target = server.target_for(options, request.on_server_cpu)
        execution = target.open(bundle, graph, options, caller)
        undo.callback(execution.close)
        session = Session(bundle.name, execution)
        model = model_info(bundle, execution.graph, execution.plan)
        if call.abandoned():  # Nobody would learn the session's id, or ever close it.
            raise Cancelled
        undo.pop_all()
        client = options.client_name or "a client"
        session_id = server.add_session(session, target, f"{bundle.name} for {client}")
    return pb.OpenSessionResponse(session_id=session_id, model=model, target=execution.info)


@rpc
def close_session(call: Call, request: pb.CloseSessionRequest) -> pb.CloseSessionResponse:
    call.server.close_session(request.session_id, "its client ended it")
    return pb.CloseSessionResponse()


@rpc
def watch_events(call: Call, request: pb.WatchEventsRequest) -> Iterator[pb.WatchEventsResponse]:
    opened = call.server.session(request.session_id)
    events = opened.session.execution.events
    while not call.abandoned():
        opened.last_seen = time.monotonic()
        finished = events.closed
        for event in events.take(_EVENT_WAIT_S):
            yield pb.WatchEventsResponse(event=event)
        if finished:
            return


@session_rpc
def get_session_state(
    opened: OpenSession, request: pb.GetSessionStateRequest
) -> pb.GetSessionStateResponse:
    execution = opened.session.execution
    return pb.GetSessionStateResponse(
        cursor=execution.cursor, nodes_executed=execution.nodes_executed
    )
