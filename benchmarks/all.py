"""The ratios of docs/reference/performance.md, each beside its limit."""

import importlib

from rows import show

for module in (
    "microcontrollers",
    "host_kernels",
    "resnet50",
    "engines",
    "tvm_vm",
    "wire",
    "link",
    "lab",
    "attached",
):
    show(importlib.import_module(module).measure())
