"""Instructions per inference and kernel code on the emulated Cortex-M4, Cortex-M55 and RV32.

Run: python benchmarks/microcontrollers.py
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

NAMES = ("kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "ad01_int8")


class Goal(NamedTuple):
    core: str
    yardstick: str
    counts: tuple[int, ...]
    """The yardstick's, for each of NAMES."""
    limit: float
    max_code_bytes: int | None = None


# CMSIS-NN 99f736a6 on the same emulated boards, with gcc 12.2 -O3, kernel calls only: on the M4 its
# DSP path with inline-assembly requantization, which takes 22,548 bytes, and on the M55 its Helium
# path. Counts are deterministic, so they need no run of their own.
GOALS = {
    "mps2-an386": Goal("M4", "CMSIS-NN", (7_415_828, 28_612_129, 23_420_375, 570_208), 0.9, 22_548),
    "mps3-an547": Goal(
        "M55", "CMSIS-NN", (1_781_311, 4_806_502, 6_423_224, 146_869), 0.8, 24 << 10
    ),
    "riscv32-virt": Goal("RV32", "its MACs", (2_656_768, 12_501_632, 7_489_664, 264_192), 4),
}


class Cost(NamedTuple):
    instructions: float
    arena_bytes: int


def kernel_code_bytes(board: str, model: Path) -> int:
    """The size of the kernels' code in the model's Cortex-M firmware, their checks included."""
    with tempfile.TemporaryDirectory() as folder:
        elf = build_firmware(board, Path(folder, "firmware.elf"), "--model", model)
        symbols = subprocess.check_output(["arm-none-eabi-nm", "-S", "-l", elf], text=True)
    sizes = dict(re.findall(r"^(\w+) (\w+) \w \S+\t.*\bkernels/", symbols, re.MULTILINE))
    return sum(int(size, 16) for size in sizes.values())


def cost_of(board: str, model: Path) -> Cost:
    with nodestep.open(model, f"qemu:{board}") as session:
        info = session.inputs[0]
        session.set_input(0, np.random.default_rng(0).integers(-128, 128, info.shape, np.int8))
        return Cost(session.benchmark(number=1, repeat=1).instructions, session.arena_bytes)


def measure() -> Iterator[Row]:
    for board, goal in GOALS.items():
        for name, count in zip(NAMES, goal.counts, strict=True):
            model = MODELS / f"{name}.tflite"
            ours, arena = cost_of(board, model)
            detail = f"{ours:,.0f} instructions, arena {arena:,} B"
            yield Row(f"{goal.core}, {name} / {goal.yardstick}", ours / count, goal.limit, detail)
            if most := goal.max_code_bytes:
                code = kernel_code_bytes(board, model)
                yield Row(f"  kernel code / {most:,} B", code / most, 1, f"{code:,} B")


if __name__ == "__main__":
    show(measure())
