"""nodestep-server serve"""

from __future__ import annotations

import logging
import os
import stat
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import click

from nodestep_proto.errors import Error, UsageError
from nodestep_proto.model_files.command_options import lib_option, params_option
from nodestep_proto.support.file_options import Reads
from nodestep_proto.support.help_pages import Subcommand
from nodestep_proto.support.sizes import parse_size

_PATH = Reads(Path)
_SECONDS = click.FloatRange(0, min_open=True)


def _parse_limits(_context: object, _option: object, given: tuple[str, ...]) -> dict[str, int]:
    limits = {}
    for name, _, value in (each.partition("=") for each in given):
        if name in limits:
            raise click.BadParameter(f"{name!r} is given twice")
        limits[name] = parse_size(value)
    return limits


@click.command("serve", cls=Subcommand, example="nodestep-server serve model.tflite")
@click.argument("model", required=False, type=_PATH)
@params_option
@lib_option
@click.option(
    "--listen",
    default="127.0.0.1:50151",
    show_default=True,
    metavar="HOST:PORT",
    help="The address. Port 0 picks a free one.",
)
@click.option(
    "-t",
    "--target",
    default="local",
    metavar="TARGET",
    help="Where models run: local (the default), or a board as for `nodestep run`.",
)
@click.option("--arena", type=parse_size, metavar="BYTES", help="The most memory for a model.")
@click.option(
    "--node-timeout",
    default=60.0,
    type=_SECONDS,
    metavar="SECONDS",
    help="A node's time limit.  [default: 60]",
)
@click.option(
    "--session-timeout",
    default=60.0,
    type=_SECONDS,
    metavar="SECONDS",
    help="How long to keep an unused session.  [default: 60]",
)
@click.option("--elf", metavar="FILE", help="The board's firmware. gdb:// and qemu: attach to it.")
@click.option("--allow-native-code", is_flag=True, help="Run clients' kernels and libraries.")
@click.option(
    "--limit",
    multiple=True,
    metavar="NAME=N",
    callback=_parse_limits,
    help="Change a limit, such as sessions=4. Repeatable.",
)
@click.option("--tls-cert", metavar="FILE", help="The server's certificate chain, as PEM.")
@click.option("--tls-key", metavar="FILE", help="Its private key, as PEM.")
@click.option("--client-ca", metavar="FILE", help="Require client certificates signed by this CA.")
@click.option("--token-file", metavar="FILE", help="The token for clients. Or set NODESTEP_TOKEN.")
@click.option("--no-token", is_flag=True, help="Let in every user of this machine.")
@click.option("--insecure", is_flag=True, help="Listen beyond loopback without TLS and a token.")
def command(
    model: Path | None,
    params: str | None,
    lib: str | None,
    listen: str,
    target: str,
    arena: int | None,
    node_timeout: float,
    session_timeout: float,
    elf: str | None,
    allow_native_code: bool,
    limit: dict[str, int],
    tls_cert: str | None,
    tls_key: str | None,
    client_ca: str | None,
    token_file: str | None,
    no_token: bool,
    insecure: bool,
) -> None:
    """Serve a target over gRPC. The first line printed is its address.

    Clients bring their own model, or use MODEL. Only your own clients get in: they find the
    server's token by themselves, or through an SSH tunnel take the second URL printed.
    """
    from nodestep_server import limits
    from nodestep_server.backends import attaches
    from nodestep_server.backends.base import Caller, TargetSettings
    from nodestep_server.limits import require_room
    from nodestep_server.model.bundle import Bundle
    from nodestep_server.model.importers import import_model
    from nodestep_server.model.options import ModelOptions
    from nodestep_server.service.access import configure_access
    from nodestep_server.service.importing import with_needed_engine
    from nodestep_server.service.server import serve
    from nodestep_server.service.state import ServerState

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    host = _host_of(listen)
    access = configure_access(host, tls_cert, tls_key, client_ca, token_file, insecure, no_token)
    if access.made_token and host == "localhost":
        # The name stands for two addresses, and another user could be listening on one of them.
        listen = listen.replace(host, "127.0.0.1")
    limits.configure(limit)

    if (params or lib) and not model:
        raise click.UsageError("--params and --lib go with a MODEL.")
    bundle = Bundle.read(model, params, lib) if model else None
    settings = TargetSettings(arena, node_timeout, elf)
    is_attached = attaches(target, settings)
    if is_attached and elf and not bundle:
        with suppress(Error):  # The file holds several models or none, so clients bring theirs.
            embedded = Bundle.read(Path(elf))
            bundle = embedded if embedded.main[4:8] == b"TFL3" else None
    state = ServerState(target, settings, bundle, session_timeout, allow_native_code)
    if bundle and not is_attached:
        # On the server's CPU, since a board may not be there yet.
        options = ModelOptions(partial=True)
        graph = import_model(bundle, options)
        if not graph.tvm_export:
            options = replace(options, kernel_set="reference")
        options = with_needed_engine(state, graph, options, on_server_cpu=True)
        plan = state.target_for(options, on_server_cpu=True).plan(bundle, graph, options, Caller())
        require_room(plan.arena_bytes or 0, arena)
    with ExitStack() as while_serving:

        def announce(port: int) -> None:
            url = f"{access.scheme}://{host}:{port}"
            lines = [url]
            if access.made_token:
                while_serving.enter_context(access.keeping_token(_host_of(listen), port))
                if _is_output_logged():
                    lines.append(access.where_the_token_is())
                else:
                    lines.append(f"Through an SSH tunnel: {url}?token={access.token}")
            click.echo("\n".join(lines))

        serve(state, listen, access, announce, threading.Event())


def _is_output_logged() -> bool:
    """A file or a service's journal is a log, which other users may be able to read."""
    return not (sys.stdout.isatty() or stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode))


def _host_of(listen: str) -> str:
    host, _, port = listen.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"--listen takes HOST:PORT, such as 127.0.0.1:50151, not {listen!r}")
    return host
