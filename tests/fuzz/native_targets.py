"""Builds the libFuzzer targets, with ASan and UBSan, and their seeds."""

import itertools
import os
import platform
import struct
import subprocess

import numpy as np
from onnx import TensorProto

from nodestep_server.c_runtime import lib
from nodestep_server.compiler import compile_model
from nodestep_server.compiler.image_reader import read_tables
from nodestep_server.firmware import c_sources
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from nodestep_server.runtime_files import runtime_folder
from support import tflite_stateful_cases as stateful
from support.graphs import chain
from support.onnx_models import OnnxBuilder, ints
from support.onnx_networks import one_node_per_kernel
from support.servers import ROOT
from support.tflite_cases import CASES, RandomModel
from support.tflite_detector import detector
from support.tflite_litert_cases import LITERT_CASES
from support.tflite_more_cases import ALL_CASES, listed_types, random_model
from support.tflite_rare_forms import RARE_FORMS, rare_model

TARGETS = ("image", "commands", "frames")
RUNTIME = runtime_folder()
# The microcontrollers' kernels have plain C twins of their instructions, so they run on any host.
ISAS = ["scalar", "dsp", "helium"]
ISAS += {"x86_64": ["avx2"], "aarch64": ["neon"]}.get(platform.machine(), [])
CLANG = [
    *["clang", "-std=c99", "-O1", "-gline-tables-only", "-DNS_FAST_CRC"],
    *["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    *(f"-I{RUNTIME / folder}" for folder in ("include", "kernels", "link", "core")),
]


def image_of(model, isas=()):
    return compile_model(Bundle({"model": model}), ModelOptions(), Machine(tuple(isas))).image


def build(folder):
    """Leaves each target in `folder`, and its seeds in `folder`/<target>-corpus."""
    image = image_of(chain(3))
    words = ", ".join(map(str, np.frombuffer(image, "<u4")))
    (folder / "tables.c").write_text(
        c_sources.kernel_table("fuzz", c_sources.find_kernels(RUNTIME, ISAS))
        + c_sources.command_table("fuzz", c_sources.find_commands(RUNTIME))
        + f"const uint32_t fuzz_image[] = {{{words}}};\n"
        + "const size_t fuzz_image_bytes = sizeof fuzz_image;\n"
    )
    sources = [folder / "tables.c", *c_sources.kernel_sources(RUNTIME, ISAS)]
    sources += [
        path for part in ("core", "commands", "link") for path in RUNTIME.glob(f"{part}/*.c")
    ]
    objects = [folder / f"{index}.o" for index in range(len(sources))]
    for source, output in zip(sources, objects, strict=True):
        subprocess.run(
            [*CLANG, "-fsanitize=fuzzer-no-link", "-c", source, "-o", output], check=True
        )
    seeds = {"image": _image_seeds(), "commands": _request_seeds(image), "frames": _frame_seeds()}
    for target in TARGETS:
        source = ROOT / "tests" / "fuzz" / f"{target}.c"
        link = [*CLANG, "-fsanitize=fuzzer", source, *objects, "-lm", "-o", folder / target]
        subprocess.run(link, check=True)
        (folder / f"{target}-corpus").mkdir(exist_ok=True)
        for index, seed in enumerate(seeds[target]):
            (folder / f"{target}-corpus" / f"seed-{index}").write_bytes(seed)


def run(folder, target, *options, **environment):
    command = [folder / target, "-seed=1", "-detect_leaks=0", *options, f"{target}-corpus"]
    environment |= {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, errors="replace"
    )


def operator_models():
    """Most have one node."""
    for op in ALL_CASES:
        for dtype in listed_types(op):
            for seed in range(6 if op in CASES else 2):
                yield random_model([op], dtype, 1, seed).build()
    for op, (case, types) in LITERT_CASES.items():
        for seed, dtype in itertools.product(range(2), types.split()):
            case(model := RandomModel(seed, dtype), op)
            yield model.build()
    for form, (_, types) in RARE_FORMS.items():
        yield rare_model([(form, types.split()[0])], 1).build()
    yield from (detector(use_regular_nms=each)[0] for each in (False, True))
    for case in (stateful.lstm, stateful.svdf):
        for dtype in ("int8", "float32"):
            case(model := RandomModel(0, dtype))
            yield model.build()
    for dtype in ("int8", "float32"):
        stateful.lstm_variant(model := RandomModel(0, dtype), stateful.LSTM_PARTS[1:])
        yield model.build()
    yield from (make("float32") for make in (stateful.variables, stateful.branch, stateful.loop))
    yield from (model.build() for model in one_node_per_kernel())
    yield quantized_detector()


def quantized_detector():
    """Scores of 4 bits, and nodes that hand on spare rows."""
    model, scale = OnnxBuilder(opset=21), np.float32(0.1)
    node, boxes = model.node, model.input([1, 5, 4])
    steps = node("QuantizeLinear", model.input([1, 1, 5]), scale, output_dtype=TensorProto.INT4)
    rows = node("NonMaxSuppression", boxes, node("DequantizeLinear", steps, scale), ints(5))
    kept = node("Slice", node("Gather", rows, np.int64(2), axis=1), ints(0), ints(3))
    shape = node("Concat", node("Shape", kept), ints(4), axis=0)
    gathered = node("Reshape", node("Gather", boxes, kept, axis=1), shape)
    node("ReduceMax", node("Transpose", node("Mul", gathered, scale), perm=[1, 0]), ints(0))
    return model.build()


def _image_seeds():
    choices = [[], *([isa] for isa in ISAS)]
    images = {image_of(model, isas): 0 for model in operator_models() for isas in choices}
    return [image for image in images if read_tables(image).header.arena_bytes <= 1 << 17]


def _request(opcode, *args, payload=b""):
    return struct.pack(f"<B{len(args)}i", opcode, *args) + payload


def _pieces(first, pieces):
    return bytes([first]) + b"".join(bytes([len(piece)]) + piece for piece in pieces)


def _session():
    return [
        _request(lib.NS_COMMAND_HELLO),
        _request(lib.NS_COMMAND_OPEN),
        _request(lib.NS_COMMAND_WRITE, lib.NS_SPACE_TENSOR, 0, 0, payload=bytes(16)),
        _request(lib.NS_COMMAND_EXECUTE, 1, 0, 7, 0),
        _request(lib.NS_COMMAND_REPLACE, 3),
        _request(lib.NS_COMMAND_WRITE, lib.NS_SPACE_TENSOR, 3, 0, payload=bytes(16)),
        _request(lib.NS_COMMAND_TIME_BEGIN, 2, 2, 0, 0),
        _request(lib.NS_COMMAND_TIME, 2),
        _request(lib.NS_COMMAND_READ, lib.NS_SPACE_TENSOR, 4, 0, 16),
    ]


def _request_seeds(image):
    upload = [
        _request(lib.NS_COMMAND_UPLOAD, offset, payload=image[offset : offset + 200])
        for offset in range(0, len(image), 200)
    ]
    opcodes = [getattr(lib, name) for name in dir(lib) if name.startswith("NS_COMMAND_")]
    others = [_pieces(0, [*_session()[:3], _request(each, *[1] * 8)]) for each in opcodes]
    return [_pieces(0, _session()), _pieces(1, [*upload, *_session()]), *others]


def _frame_seeds():
    """A whole session, with and without packing, and with and without acknowledgements."""
    seeds = []
    for packing, acknowledges in itertools.product((0, lib.NS_CONNECT_PACKING), (False, True)):
        frames = [struct.pack("<BIB", lib.NS_FRAME_CONNECT, 7, packing), b"noise\0"]
        for exchange, request in enumerate(_session(), 8):
            frames.append(struct.pack("<BI", lib.NS_FRAME_REQUEST, exchange) + request)
            for received in (20, 60) * acknowledges:
                frames.append(struct.pack("<B3IB", lib.NS_FRAME_ACK, exchange, received, 0, 0))
        seeds.append(_pieces(0, frames))
    return seeds
