"""The `nodestep` command. Each public module here is a subcommand."""

import gc
import logging
import os

from nodestep._cli._progress import show_progress_on_terminal
from nodestep_proto.support.command_line import run_program


def main() -> None:
    # gRPC would log its own account of failures that we report in one line.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logging.getLogger("distributed.client").disabled = True  # And so would Dask.
    # Idle BLAS threads spin, which would slow the private server's start and disturb its timings.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    show_progress_on_terminal()
    logging.basicConfig(format="%(message)s")
    run_program("nodestep", __name__, "Step through a neural network on its target.")
