"""Reads the files that make up a model, to be uploaded."""

from __future__ import annotations

import os

from nodestep._open_options import OpenOptions
from nodestep._rpc.connection import Connection
from nodestep._rpc.server_calls import check_limits
from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.bundles import read_model_files

ModelSource = str | os.PathLike[str] | bytes | None


def read_bundle(
    model: ModelSource, options: OpenOptions, connection: Connection
) -> dict[str, bytes]:
    """Contents by name, the main file first. Nothing, for the server's own model."""
    if model is None:
        if options.params is not None or options.lib is not None:
            raise UsageError("params and lib go with a model of yours, not with the server's own")
        return {}

    def ask_server(size: int) -> None:
        # A model that fits one message is sent as quickly as the question.
        if size > CHUNK_BYTES:
            check_limits(connection, size, options)

    return read_model_files(model, options.params, options.lib, ask_server)
