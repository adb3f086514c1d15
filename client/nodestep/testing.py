"""Assertions for a project's own tests, under pytest or any other runner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nodestep._open_options import FilePath
from nodestep._sweep.results import Sweep
from nodestep._sweep.sweep import sweep

__all__ = ["assert_kernels_pass"]


def assert_kernels_pass(
    kernels: FilePath | Sequence[FilePath] | None = None,
    target: str | list[str] = "local",
    *,
    save: FilePath | None = None,
    **options: Any,
) -> Sweep:
    """Runs `nodestep.sweep`, and fails with its report if a kernel fails or could not be swept.

    Args:
        save: A folder for each failure's model and C test.
        options: Those of `nodestep.sweep`.
    """
    __tracebackhide__ = True
    result = sweep(kernels, target, **options)
    if result.failures and save is not None:
        result.save(save)
    if result.failures or result.not_swept:
        raise AssertionError(result.table())
    return result
