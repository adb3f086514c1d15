"""As `tvm.relax`, for running what was compiled."""

from nodestep.compat.tvm.vm import VirtualMachine

__all__ = ["VirtualMachine"]
