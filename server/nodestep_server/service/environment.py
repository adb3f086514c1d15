"""Settings that libraries read when they are imported, so they come before all else."""

import os

from nodestep_proto import CHUNK_BYTES


def prepare_environment() -> None:
    # We only ever fork to exec, and gRPC's fork handlers would stall every session for it.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Idle BLAS threads spin, which would disturb timings.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # glibc keeps freed memory up to twice the largest block that it has freed. Without this block,
    # it would give each chunk's pages back to the system, and fault them in again for the next.
    bytes(4 * CHUNK_BYTES)
