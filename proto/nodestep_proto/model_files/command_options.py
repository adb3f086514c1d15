"""The flags for `BuildOptions`, which the client's and the server's commands share."""

from __future__ import annotations

import re

import click

from nodestep_proto.support.file_options import Reads


def _parse_shapes(
    _context: object, _option: object, given: tuple[str, ...]
) -> dict[str, list[int]]:
    shapes = {}
    for text in given:
        name, _, sizes = text.rpartition("=")
        if not name or not re.fullmatch(r"\d+([,x]\d+)*", sizes.replace(" ", "")):
            raise click.BadParameter(f"expected a shape such as NAME=1,3,224,224, not {text!r}")
        if name in shapes:
            raise click.BadParameter(f"{name!r} is given twice")
        shapes[name] = [int(size) for size in re.split("[,x]", sizes)]
    return shapes


params_option = click.option(
    "--params", type=Reads(), metavar="FILE", help="The parameters of a TVM graph.json."
)
lib_option = click.option(
    "--lib", type=Reads(), metavar="FILE", help="The operators of a TVM graph.json."
)

KERNEL_OPTIONS = (
    click.option(
        "--kernels",
        type=Reads(),
        multiple=True,
        metavar="SET|FILE.c",
        help="tuned (the default), reference, or a C file of yours. Repeatable.",
    ),
    click.option("--cflags", metavar="FLAGS", help="Compiler arguments for your kernels."),
    click.option("--ldflags", metavar="FLAGS", help="Linker arguments for your kernels."),
)
BUILD_OPTIONS = (
    *KERNEL_OPTIONS,
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="NAME=1,3,224,224",
        callback=_parse_shapes,
        help="Fix an input's dynamic dimensions.",
    ),
    click.option("--signature", metavar="NAME", help="The TFLite signature to run."),
    params_option,
    lib_option,
    click.option(
        "--workspace-bytes",
        type=click.IntRange(0),
        metavar="N",
        help="Memory for each TVM operator.",
    ),
)
