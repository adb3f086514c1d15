"""Seeded mutation of models and input files. Anything but a nodestep.Error is a finding."""

import contextlib
import io
import json
import random
import subprocess
import warnings
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from PIL import Image

import nodestep
from fuzz.native_targets import operator_models, quantized_detector
from nodestep._inputs.content import Wanted
from nodestep._inputs.conversion import Conversion
from nodestep._inputs.files import read_file
from nodestep._inputs.pixel_arrays import read_pixel_array
from nodestep._inputs.source import Source
from nodestep._model import Quantization, TensorInfo
from nodestep_proto.model_files.embedded.unwrap import unwrap
from nodestep_server.backends.native.plan import plan_of
from nodestep_server.compiler import compile_model
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from nodestep_server.service.model_info import model_info
from support.c_arrays import as_c_array

_WORDS = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\xc0\x7f"]
_TEXT = [b",", b";", b'"', b"\n", b"{", b"}", b"[", b"0x", b"-", b"e999", b"9" * 25, b"/*", b"="]
_JSON_VALUES = [None, -1, 0, 1e999, 2**70, 0.5, "", "x", [], [[]], [-1], {}, True]


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at, kind = chance.randrange(len(data) + 1), chance.random()
        if kind < 0.45:
            data[at : at + 1] = [chance.choice([chance.randrange(256), chance.randrange(10)])]
        elif kind < 0.55:
            data[at : at + 1] = chance.choice(b"0123456789").to_bytes(1, "little")
        elif kind < 0.8:
            data[at & ~3 : (at & ~3) + 4] = chance.choice(_WORDS)
        elif kind < 0.9:
            data[at:at] = chance.choice(_TEXT)
        else:
            del data[at : at + chance.choice([1, 8, len(data)])]
    return bytes(data)


def mutated_json(data, chance):
    """Most changes to its bytes would only break the syntax."""
    parent = whole = json.loads(data)
    while True:
        key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key]) or chance.random() < 0.15:
            parent[key] = chance.choice(_JSON_VALUES)
            return json.dumps(whole).encode()
        parent = parent[key]


def fuzz(seeds, consume, seed, keep_going):
    """Returns how many inputs were tried. A finding carries the input that caused it."""
    chance, count = random.Random(seed), 0
    while keep_going(count):
        name, data = chance.choice(seeds)
        mutate = mutated_json if name.endswith(".json") and chance.random() < 0.7 else mutated
        data, count = mutate(data, chance), count + 1
        try:
            with warnings.catch_warnings(), contextlib.suppress(nodestep.Error):
                warnings.simplefilter("ignore")
                consume(name, data)
        except Exception as error:
            raise FindingError(name, data) from error
    return count


class FindingError(Exception):
    def __str__(self):
        return f"{self.args[0]}, mutated to {self.args[1][:2000].hex()}"


def import_model(name, data):
    machine = Machine(("avx2",) if len(data) % 2 else ("dsp",))
    bundle = Bundle({name: data})
    program = compile_model(bundle, ModelOptions(partial=True), machine)
    model_info(bundle, program.graph, plan_of(program)).SerializeToString()


def model_seeds(shared):
    seeds = [("model.tflite", model) for model in list(operator_models())[::5]]
    seeds += [("model.onnx", _onnx_model())] * (len(seeds) // 2)
    seeds += [("model.onnx", quantized_detector())] * (len(seeds) // 6)
    for name in ("models/trained_lstm_int8.tflite", "tvm/reshaped/network-x86_64.so"):
        seeds += [(Path(name).name, (shared / name).read_bytes())] * 2
    return [*seeds, ("micro.tar", (shared / "tvm/branchy/micro.tar").read_bytes())]


def unwrap_model(name, data):
    unwrap(name, data, None)


def embedded_seeds(folder):
    """A small model as C source, and in the object file and the library that are made from it."""
    source = folder / "model.c"
    source.write_text(as_c_array(min(operator_models(), key=len), "model"))
    for output, option in (("model.o", "-c"), ("model.so", "-shared")):
        command = ["cc", option, "-nostdlib", "-Wl,-n", source, "-o", folder / output]
        subprocess.run(command, check=True, capture_output=True)
    return [(each.name, each.read_bytes()) for each in sorted(folder.glob("model.*"))]


def _onnx_model():
    constants = {
        "w": np.ones((2, 2, 1, 1), "f"),
        "shape": np.int64([1, -1]),
        "m": np.ones((8, 2), "f"),
    }
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"], strides=[1, 1], pads=[0, 0, 0, 0]),
        helper.make_node("MaxPool", ["c"], ["p"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Transpose", ["p"], ["t"], perm=[0, 2, 3, 1]),
        helper.make_node("Reshape", ["t", "shape"], ["r"]),
        helper.make_node("Gemm", ["r", "m"], ["g"], alpha=1.0),
        helper.make_node("Softmax", ["g"], ["y"], axis=1),
    ]
    graph = helper.make_graph(
        nodes,
        "seed",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 2, 4, 4])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 2])],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()


class _Quiet(Conversion):
    def say(self, where, what):
        pass


def read_input(name, data):
    for dtype, scale in (("float32", None), ("int8", Quantization((0.5,), (1,))), ("int64", None)):
        info = TensorInfo("x", (1, 2, 2, 3), np.dtype(dtype), scale, 0, "input", None, 0, 0)
        if name == "a.wav":
            info = replace(info, known_shape=(1, 12))
        conversion = _Quiet(
            quantize=len(data) % 2 == 0, resize="crop", pixels="0..1", audio="-1..1"
        )
        frames = replace(conversion, rgb565="big" if len(data) % 3 else None)
        for content in read_file(Source(Path(name), data)).values():
            readers = [(type(content).batch, conversion)]
            readers += [] if content.is_image or name == "a.wav" else [(read_pixel_array, frames)]
            for reader, options in readers:
                with contextlib.suppress(nodestep.Error):
                    batch = reader(content, Wanted(0, info, name, options))
                    for index in range(min(batch.count(None), 50)):
                        values = batch.read(index).values
                        assert (values.shape, values.dtype.name) == (info.shape, dtype)


def input_seeds():
    values = np.arange(12, dtype=np.float32).reshape(1, 2, 2, 3)
    image = Image.fromarray(np.uint8(values[0]))

    def saved(save):
        save(file := io.BytesIO())
        return file.getvalue()

    def save_sound(file):
        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, 16000, 0, "NONE", ""))
            sound.writeframes(np.int16(values).tobytes())

    captures = [
        "10:15:00.000 -> Input: 1, -2, 3\r\n" * 4 + "10:15:00.100 -> done\r\n",
        "".join(f"x[{i // 3}][{i % 3}] = {i}\n" for i in range(12)),
        "".join(f"{i * 3}: 1 2 3\n" for i in range(4)),
        "\x1b[0;32mI (30) main: 89 8a 57 b1 80 40\x1b[0m\n" * 2,
        "00000000  61 62 63 64  |abcd|\n*\n0000000c\n",
        "00000000: 6162 6364 6566  abcdef\n00000006: 0001 0203 0405  ......\n",
        "0x2000 <x>:\t1\t2\t3\t4\t5\t6\n0x2006 <x+6>:\t1\t2\t3\t4\t5\t6\n",
        "0x2000 <x>:\t0x01020304\t0x01020304\n0x2008 <x+8>:\t0x01020304\n",
        "(gdb) p x\n$1 = {-1 '\\377', 0 <repeats 10 times>,\n 3}\n",
        "0x90ad7, 0x3100c0, 0x4c12b8, 0x6011b2",
    ]
    return [
        *(("a.log", text.encode()) for text in captures),
        ("a.wav", saved(save_sound)),
        ("a.npy", saved(lambda file: np.save(file, values))),
        ("a.npz", saved(lambda file: np.savez_compressed(file, x=values))),
        ("a.pb", onnx.numpy_helper.from_array(values, "x").SerializeToString()),
        ("a.bin", values.tobytes()),
        ("a.csv", b'a;b;c\r\n1,5;"2";3\r\n' + b"4;5;-6\n" * 3),
        ("a.txt", ("1, 2, 3.5e1\n" * 4).encode("utf-16")),
        ("a.json", str(values.tolist()).encode()),
        ("a.h", b"const int8_t x[12] = { /* x */ 0x80, 010, 1.f," + b" (int)-3," * 9 + b"};"),
        *(
            (f"a.{kind}", saved(lambda f, kind=kind: image.save(f, kind)))
            for kind in ("png", "bmp")
        ),
    ]
