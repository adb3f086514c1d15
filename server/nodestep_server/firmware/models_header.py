"""nodestep/models.h: what an application needs to know of each model in its firmware."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from nodestep_server.compiler import Program
from nodestep_server.model.graph import Tensor

_FRAME = """\
/* Written by nodestep-server. A quantized tensor's real value is SCALE * (stored - ZERO_POINT). */
#ifndef NODESTEP_MODELS_H
#define NODESTEP_MODELS_H

#include "nodestep/firmware.h"

#ifdef __cplusplus
extern "C" {{
#endif

{models}

#ifdef __cplusplus
}}
#endif

#endif
"""
# C has no type of its own for the other floats, so those are given as their bits.
_C_TYPES = {"float32": "float", "float64": "double", "bool": "bool"}


def is_prefix(text: str) -> bool:
    """Names that start with ns_ are the runtime's."""
    return bool(re.fullmatch(r"(?!ns(_|$))[a-z][a-z0-9_]*", text, re.IGNORECASE | re.ASCII))


def default_prefix(path: Path) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", path.stem.lower()).strip("_")
    return name if is_prefix(name) else f"model_{name}".rstrip("_")


def numbered(name: str, position: int) -> str:
    """The C name of something that each model has. The first model's has no number."""
    return f"{name}_{position}" if position else name


def models_header(programs: Mapping[str, Program]) -> str:
    models = ("\n".join(_model(k, *named)) for k, named in enumerate(programs.items()))
    return _FRAME.format(models="\n\n".join(models))


def _model(position: int, prefix: str, program: Program) -> Iterator[str]:
    config, macro = f"{numbered('ns_firmware', position)}_config", prefix.upper()
    yield f"/* {_comment(program.name)} */"
    if position:
        yield f"ns_config {config}(void);"
    yield f"static inline ns_config {prefix}_config(void) {{\n    return {config}();\n}}"
    yield f"#define {macro}_ARENA_BYTES {program.tables.header.arena_bytes}"
    yield f"#define {macro}_INPUT_COUNT {len(program.graph.inputs)}"
    yield f"#define {macro}_OUTPUT_COUNT {len(program.graph.outputs)}"
    for role, tensors in ("input", program.graph.inputs), ("output", program.graph.outputs):
        for index, tensor in enumerate(tensors):
            yield from _tensor(f"{prefix}_{role}{index}", tensor)


def _tensor(name: str, tensor: Tensor) -> Iterator[str]:
    dtype, given = tensor.dtype, tensor.quantization
    integer = f"{'int' if dtype.kind == 'i' else 'uint'}{8 * dtype.itemsize}_t"
    yield f"\n/* {_comment(tensor.name)}: {tensor} */"
    yield f"typedef {_C_TYPES.get(dtype.name, integer)} {name}_t;"
    values: dict[str, object] = {
        "DTYPE": f"NS_DTYPE_{dtype.name.upper()}",
        "ELEMENTS": tensor.size,
        "BYTES": tensor.nbytes,
        "RANK": len(tensor.shape),
        **{f"DIM{axis}": size for axis, size in enumerate(tensor.shape)},
    }
    if given:
        # Nine digits give back every float32.
        scales = ", ".join(f"{scale:.8e}f" for scale in given.scales.tolist())
        zero_points = ", ".join(map(str, given.zero_points.tolist()))
        if given.per_channel:
            values |= {"SCALES": f"{{{scales}}}", "ZERO_POINTS": f"{{{zero_points}}}"}
            values["QUANTIZED_AXIS"] = given.axis
        else:
            values |= {"SCALE": scales, "ZERO_POINT": f"({zero_points})"}
    yield from (f"#define {name.upper()}_{key} {value}" for key, value in values.items())


def _comment(text: str) -> str:
    """Without any character that could end the comment, or begin a trigraph."""
    return re.sub(r"[^\w .,:;/()-]", "_", text, flags=re.ASCII)
