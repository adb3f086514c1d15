"""The gRPC server's life: listening, and stopping cleanly."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc

from nodestep_proto.errors import UsageError
from nodestep_proto.methods import SERVICES
from nodestep_server import limits
from nodestep_server.service.access import Access
from nodestep_server.service.calls import register_handlers
from nodestep_server.service.dispatch import bind_services
from nodestep_server.service.state import ServerState

_SPARE_THREADS = 192
_HANG_UP_GRACE_S = 1
"""A private server's client is hanging up already. If cut off, its gRPC would log that."""

_OPTIONS = [
    # Otherwise a second server on the same port would silently take half of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.enable_channelz", 0),
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    # gRPC waits this long for the answer to a ping, whatever the keepalive timeout says.
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]


def serve(
    state: ServerState,
    address: str,
    access: Access,
    on_listening: Callable[[int], None],
    stop: threading.Event,
    *,
    public: bool = True,
) -> None:
    """Serves until `stop` is set, as SIGTERM and SIGINT do. `on_listening` gets the port."""
    for number in signal.Signals:
        # Windows has SIGBREAK and no SIGHUP. One that nohup has set to be ignored stays so.
        is_hang_up = number.name == "SIGHUP" and signal.getsignal(number) != signal.SIG_IGN
        if is_hang_up or number.name in ("SIGTERM", "SIGINT", "SIGBREAK"):
            signal.signal(number, lambda *_: stop.set())

    register_handlers()
    # Made on demand. A session keeps one for its events and uses one for its calls.
    threads = 2 * limits.current().sessions + _SPARE_THREADS
    calls = ThreadPoolExecutor(threads)
    server = grpc.server(
        calls,
        bind_services(state),
        access.interceptors(),
        _OPTIONS,
        maximum_concurrent_rpcs=threads,
    )
    announce_shutdown = _add_standard_services(server) if public else lambda: None
    try:
        try:
            if access.credentials:
                port = server.add_secure_port(address, access.credentials)
            else:
                port = server.add_insecure_port(address)
        except RuntimeError as error:
            raise UsageError(
                f"cannot listen on {address}: it is in use, or not an address of this machine"
            ) from error
        server.start()
        on_listening(port)
        # A signal may land on another thread, which would not wake an endless wait.
        while not stop.wait(0.2):
            pass
    finally:
        announce_shutdown()
        stopped = server.stop(grace=0 if public else _HANG_UP_GRACE_S)
        state.close_sessions()
        stopped.wait()
        # A cancelled call may still be letting go of a board, and gRPC does not wait for that.
        calls.shutdown()
        state.close()


def _add_standard_services(server: grpc.Server) -> Callable[[], None]:
    """Health and reflection. A private server starts sooner without them."""
    from grpc_health.v1 import health, health_pb2, health_pb2_grpc
    from grpc_reflection.v1alpha import reflection

    healthy = health.HealthServicer()
    for service in SERVICES:
        healthy.set(service, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
    services = (*SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME)
    reflection.enable_server_reflection(services, server)
    return lambda: healthy.enter_graceful_shutdown()
