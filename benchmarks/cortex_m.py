"""Instructions per inference and kernel code on the emulated Cortex-M4, against CMSIS-NN.

Run: python benchmarks/cortex_m.py
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rows import MODELS, Row, show

import nodestep
from support.boards import build_firmware

BOARD = "mps2-an386"

# CMSIS-NN 99f736a6 on the same emulated board: gcc 12.2 -O3, its DSP path with inline-assembly
# requantization, kernel calls only. Counts are deterministic, so they need no run of their own.
CMSIS_NN_INSTRUCTIONS = {
    "kws_ref_model": 7_415_828,
    "pretrainedResnet_quant": 28_612_129,
    "vww_96_int8": 23_420_375,
    "ad01_int8": 570_208,
}
CMSIS_NN_CODE_BYTES = 22_548


class Cost(NamedTuple):
    instructions: float
    arena_bytes: int
    code_bytes: int


def kernel_code_bytes(model: Path) -> int:
    """The size of the kernels' code in the model's firmware, their checks included."""
    with tempfile.TemporaryDirectory() as folder:
        elf = build_firmware(BOARD, Path(folder, "firmware.elf"), "--model", model)
        symbols = subprocess.check_output(["arm-none-eabi-nm", "-S", "-l", elf], text=True)
    sizes = dict(re.findall(r"^(\w+) (\w+) \w \S+\t.*\bkernels/", symbols, re.MULTILINE))
    return sum(int(size, 16) for size in sizes.values())


def cost_of(model: Path) -> Cost:
    with nodestep.open(model, f"qemu:{BOARD}") as session:
        info = session.inputs[0]
        session.set_input(0, np.random.default_rng(0).integers(-128, 128, info.shape, np.int8))
        instructions = session.benchmark(number=1, repeat=1).instructions
        return Cost(instructions, session.arena_bytes, kernel_code_bytes(model))


def measure() -> Iterator[Row]:
    for name, theirs in CMSIS_NN_INSTRUCTIONS.items():
        ours, arena, code = cost_of(MODELS / f"{name}.tflite")
        detail = f"{ours:,.0f} instructions, arena {arena:,} B"
        yield Row(f"M4, {name} / CMSIS-NN", ours / theirs, 0.9, detail)
        yield Row("  kernel code / its 22.5 KB", code / CMSIS_NN_CODE_BYTES, 1, f"{code:,} B")


if __name__ == "__main__":
    show(measure())
