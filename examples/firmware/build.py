"""Builds firmware that runs a model as TFLite Micro does, with a planted bug if asked."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from nodestep_server.firmware.boards import emulated_board
from nodestep_server.runtime_files import runtime_folder

FOLDER = Path(__file__).resolve().parent
DIGITS = FOLDER.parent / "digits"
RUNTIME = runtime_folder()
CONVOLUTIONS = 0, 2, 3
BUGS = {
    "wrong_kernel": "uses one scale for all channels",
    "stray_write": "also writes to its first input",
    "unwritten_output": "leaves its last value unwritten",
    "stale_read": "also reads memory that holds no tensor any more",
    "fault": "reads from an address where there is nothing",
    "reset": "resets the board",
}


def build(board_name, elf, model, samples, *, strip=False, **bugs):
    """`samples` holds the bytes of one input or more. Each of `bugs` is the index of a node."""
    board = emulated_board(board_name)
    command = [*board.compiler, *board.flags, *board.link_flags, "-O2", "-s" if strip else "-g"]
    command += [f"-D{bug.upper()}={bugs.get(bug, -1)}" for bug in BUGS]
    command += ["-DARENA_BYTES=65536", "-I", RUNTIME / "kernels", "-Wall", "-Wextra", "-Werror"]
    command += [*board.layout_flags, "-o", Path(elf).resolve()]
    command += [
        *sorted(FOLDER.glob("*.[cS]")),
        RUNTIME / "kernels/reference/fixed_point_functions.c",
    ]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(model, Path(folder, "model.tflite"))
        Path(folder, "samples.bin").write_bytes(samples)
        subprocess.run([*command, "-lm"], cwd=folder, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("elf", help="the file to write")
    parser.add_argument("--board", default="mps2-an386", choices=["mps2-an386", "riscv32-virt"])
    parser.add_argument("--strip", action="store_true", help="leave out the symbols")
    for bug, effect in BUGS.items():
        option = "--" + bug.replace("_", "-")
        nodes = CONVOLUTIONS if bug == "wrong_kernel" else None
        parser.add_argument(
            option, type=int, default=-1, choices=nodes, metavar="NODE", help=f"NODE {effect}"
        )
    options = vars(parser.parse_args())
    board, elf = options.pop("board"), options.pop("elf")
    tools = emulated_board(board)
    if not (shutil.which(tools.compiler[0]) and shutil.which(tools.emulator[0])):
        sys.exit(
            f"The emulated board needs {tools.compiler[0]} and {tools.emulator[0]}. On Debian or "
            f"Ubuntu: sudo apt-get install {tools.compiler_packages} {tools.emulator_package}"
        )
    build(board, elf, DIGITS / "digits.tflite", np.load(DIGITS / "seven.npy").tobytes(), **options)


if __name__ == "__main__":
    main()
