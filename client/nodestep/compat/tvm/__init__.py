"""The Python interface of TVM's graph executor and debugger. docs/reference/tvm.md is the guide.

from nodestep.compat import tvm
from nodestep.compat.tvm import debug_executor
"""

from nodestep.compat.tvm import contrib, debug_executor, graph_executor, nd, relax, rpc, runtime
from nodestep.compat.tvm._device import cpu
from nodestep.compat.tvm.vm import VirtualMachine

__all__ = [
    "VirtualMachine",
    "contrib",
    "cpu",
    "debug_executor",
    "graph_executor",
    "nd",
    "relax",
    "rpc",
    "runtime",
]
