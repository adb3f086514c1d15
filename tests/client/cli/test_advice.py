"""Each refusal of an input's file is followed by the remedy that it gives, and that works.

A case has the files, the command line that is refused, the advice, and the line that follows it.
"""

import re
import shlex
from pathlib import Path

import click
import numpy as np
import pytest
from PIL import Image

import nodestep
from nodestep._cli._options import input_options
from nodestep._validate.classes import classes_of
from nodestep._validate.expected import SampleNames
from support.onnx_models import OnnxBuilder
from support.tflite_builder import ModelBuilder

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 5, 3), np.uint8)
STORED = np.int8(PIXELS.astype(int) - 128)[None]
REAL = np.float32([[[0.5, -1.25, 3], [4, 0.75, -6]]])
UNIT = {"scale": 1 / 255, "zero_point": -128}


@click.command()
@input_options
def parse(inputs):
    return inputs


def options_of(line):
    return parse.main(shlex.split(line), standalone_mode=False)


def save(files):
    for name, content in files.items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif isinstance(content, dict):
            np.savez(path, **content)
        elif path.suffix == ".npy":
            np.save(path, content)
        else:
            first, *others = map(Image.fromarray, content)
            first.save(path, **({"save_all": True, "append_images": others} if others else {}))


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """`{}` in the second line stands for the first, and `{advice}` for what the pattern found."""
    monkeypatch.chdir(tmp_path)

    def follow_all(load, cases):
        for files, refused, advice, followed, expected in cases:
            save(files)
            with pytest.raises(nodestep.UsageError, match=advice) as refusal:
                load(refused)
            said = re.search(advice, str(refusal.value))
            found = load(followed.format(refused, advice=said[said.lastindex or 0]))
            np.testing.assert_array_equal(np.squeeze(found), np.squeeze(expected), advice)

    return follow_all


def samples(model):
    return lambda line: [each.inputs[-1] for each in options_of(line).samples(model)]


def lines(values, form="{}", between=" "):
    return "".join(form.format(between.join(map(str, row))) + "\n" for row in values)


def test_tables_and_arrays(model_of, follow):
    table, comma = lines(REAL[0], between=","), lines(REAL.reshape(-1, 1)).replace(".", ",")
    nested = [f"x[{a}][{b}] = {value}" for (a, b), value in np.ndenumerate(REAL[0])]
    turned = [f"x[{a}][{b}] = {value}" for (a, b), value in np.ndenumerate(REAL[0].T)]
    save_as = {"fixed.csv": table, "fixed.npy": REAL, "fixed.log": "\n".join(nested)}
    one_row = lines(REAL.reshape(1, -1), between=",")
    cases = [
        ({"a.csv": lines(REAL[0].T, between=","), **save_as}, "transpose it", "fixed.csv"),
        ({"a.csv": comma, "b.csv": comma.replace(",", ".")}, "Use decimal points", "b.csv"),
        ({"a.csv": comma, "b.csv": comma.replace("\n", ";")}, "or semicolons", "b.csv"),
        ({"a.csv": "0,1,2,3,4,5\n" + one_row, "b.csv": one_row}, "numbers.*remove it", "b.csv"),
        ({"a.csv": lines(enumerate(REAL.flat), between=";")}, "one row of 6, with no", "b.csv"),
        ({"a.log": "\n".join(turned)}, "print it in the input's order", "fixed.log"),
        ({"a.dat": REAL.tobytes(), "a.bin": REAL.tobytes()}, r"Name it \.bin", "a.bin"),
        ({"a.txt": table.encode("utf-16-le"), "b.txt": table}, "save it as UTF-8", "b.txt"),
        ({"a.bin": np.float64(REAL).tobytes(), "a.npy": np.float64(REAL)}, r"as \.npy", "a.npy"),
        ({"a.npy": np.float64(REAL) + 1e-12}, "save them as float32", "fixed.npy"),
        ({"a.npz": {"count": [6], "my x": REAL}}, "as with -i (.*)", "{advice}"),
        ({"a.h": f"int n[] = {{6}};\nfloat x1[] = {{{one_row}}};"}, "as with -i (.*)", "{advice}"),
    ]
    follow(
        samples(model_of(REAL.shape, np.float32)),
        [
            (files, f"-i {next(iter(files))}", advice, f"-i {followed}", REAL)
            for files, advice, followed in cases
        ],
    )


def test_hexadecimal(model_of, follow):
    def logged(cells, between=" "):
        return lines([cells], "I (1) main: {}", between)

    digits, words = [f"{k:02}" for k in range(8, 24)], ["8a89", "0001"] * 8
    files = {
        "digits.log": logged(digits),
        "digits.csv": ",".join(digits),
        "prefixed.log": logged(f"0x{each}" for each in digits),
        "words.log": logged(words),
        "values.log": logged(f"0x{each}" for each in words),
        "bytes.log": logged(["89", "8a", "01", "00"] * 8),
        "cut.log": "00000000  01 00 02 00  |....|\n*\n",
        "whole.log": "00000000  01 00 02 00  |....|\n*\n00000020\n",
        "dump.log": logged(["00000000:", *digits]),
    }
    values = np.uint16([0x8A89, 1] * 8).view(np.int16)
    in_bytes = [int(each, 16) for each in digits]
    follow(
        samples(model_of((1, 16), np.int16)),
        [
            (files, "-i digits.log", "Write 0x before each", "-i prefixed.log", in_bytes),
            ({}, "-i digits.log", r"alone in a \.csv file", "-i digits.csv", range(8, 24)),
            ({}, "-i words.log", "one byte at a time", "-i bytes.log", values),
            ({}, "-i words.log", "write 0x before each value", "-i values.log", values),
            ({}, "-i cut.log", "Add the line with its length", "-i whole.log", [1, 2] * 8),
        ],
    )
    # With 0x before them, a float's digits could still be its value or its bits.
    floats = np.frombuffer(bytes(in_bytes), "<f4")
    files = {"a.h": f"unsigned char x[] = {{{', '.join(map(hex, in_bytes))}}};"}
    follow(
        samples(model_of((1, 4), np.float32)),
        [
            ({}, "-i digits.log", r"Start the line with an address", "-i dump.log", floats),
            ({}, "-i words.log", "one byte at a time$", "-i dump.log", floats),
            (files, "-i values.log", "an array of unsigned char", "-i a.h", floats),
        ],
    )


def test_quantized_inputs(model_of, follow):
    real, unsigned = np.float32(PIXELS / 255), STORED.view(np.uint8).reshape(1, -1)
    bright, limited = real.copy(), STORED.copy()
    bright[0, 0], limited[0, 0, 0] = 2, 127
    files = {"real.npy": real, "stored.npy": STORED, "signed.csv": lines(STORED.reshape(1, -1))}
    half = PIXELS // 2
    follow(
        samples(model_of(STORED.shape, np.int8, **UNIT)),
        [
            (files, "-i stored.npy --quantize", "leave out --quantize", "-i stored.npy", STORED),
            ({"a.npy": bright}, "-i a.npy", "add (--quantize --clip),", "{} {advice}", limited),
            ({}, "-i a.npy --quantize", "or add (--clip) if", "{} {advice}", limited),
            ({"a.npy": half}, "-i a.npy", "or (--stored) if", "{} {advice}", half),
            ({}, "-i a.npy", r"Add (--pixels \S+) if", "{} {advice}", half.astype(int) - 128),
            ({"a.csv": lines(unsigned)}, "-i a.csv", "print them with %d", "-i signed.csv", STORED),
            ({"a.npy": real - 9}, "-i a.npy", "Scale them", "-i real.npy --quantize", STORED),
            (
                {},
                "-i real.npy --quantize --pixels 0..1",
                "Leave out --pixels",
                "-i real.npy --quantize",
                STORED,
            ),
            (
                {"a.png": [PIXELS]},
                "-i a.png --pixels -1..1",
                r"give (--pixels \S+),",
                "-i a.png {advice}",
                STORED,
            ),
        ],
    )


def test_images_and_frames(model_of, follow):
    planes, square, bytes_ = (
        PIXELS.transpose(2, 0, 1),
        PIXELS[:1, :3].repeat(3, 0),
        "--pixels 0..255",
    )
    doubled, grey = PIXELS.repeat(2, 0).repeat(2, 1), PIXELS[..., 0]
    smaller = "--resize stretch --no-antialias"
    pages = {"a.tiff": [PIXELS, ~PIXELS], "pages/1.png": [PIXELS], "pages/2.png": [~PIXELS]}
    follow(
        samples(model_of((1, *planes.shape), np.uint8)),
        [
            (pages, "-i a.tiff", "each as a file of a folder", "-i pages", [planes, ~planes]),
            (
                {"a.png": [doubled]},
                "-i a.png --no-antialias",
                r"add (--resize \w+)",
                "{} {advice}",
                planes,
            ),
            (
                {"a.bin": PIXELS.tobytes()},
                f"-i a.bin {bytes_}",
                r"Add (--resolution \S+)",
                "{} {advice}",
                planes,
            ),
            (
                {"a.npy": planes},
                f"-i a.bin {bytes_}",
                "with their shape",
                f"-i a.npy {bytes_}",
                planes,
            ),
            (
                {"a.npy": PIXELS.ravel(), "b.npy": PIXELS},
                f"-i a.npy {bytes_}",
                "height x width x channels",
                f"-i b.npy {bytes_}",
                planes,
            ),
            (
                {"a.bin": b"\xff" * 80},
                "-i a.bin",
                "--resolution and --rgb565",
                f"{{}} --resolution 10x4 --rgb565 big {smaller}",
                planes | 255,
            ),
        ],
    )
    deep = {"a.tiff": [grey * np.uint16(257)], "a.png": [grey * np.uint16(257)]}
    two = np.int8([grey, ~grey])
    follow(
        samples(model_of((1, 2, 5, 1), np.float32)),
        [(deep, f"-i a.tiff {bytes_}", "save it as PNG", f"-i a.png {bytes_}", grey)],
    )
    follow(
        samples(model_of((1, 2, 5, 1), np.int8)),
        [({"a.bin": two.tobytes()}, "-i a.bin", "int8, add (--stored)", "{} {advice}", two)],
    )
    follow(
        samples(model_of((1, 3, 3, 3), np.int32)),
        [
            (
                {"a.png": [square]},
                f"-i a.png {bytes_}",
                r"add (--layout \w+)",
                "{} {advice}",
                square,
            ),
            ({}, "-i a.png --layout nhwc", r"add (--pixels \S+)$", "{} {advice}", square),
        ],
    )


def test_several_inputs(open_model, follow):
    """--pixels is for an image's file if there is one, and otherwise for inputs shaped like one."""
    builder, outputs = ModelBuilder(), []
    for name, shape in (("image", STORED.shape), ("flat", (1, 30))):
        outputs.append(builder.tensor(f"{name} out", shape, np.int8, **UNIT))
        x = builder.input(name, shape, np.int8, **UNIT)
        builder.node("RESHAPE", [x, builder.constant("shape", np.int32(shape))], outputs[-1:])
    flat, first = PIXELS.reshape(1, 30), "-i a.png --pixels 0..1"
    files = {"a.png": [PIXELS], "a.npy": flat, "real.npy": flat / 255, "b.npy": STORED.ravel()}
    follow(
        samples(open_model(builder.build(outputs)).model),
        [
            (files, first, "'flat'.* add -i NAME=FILE", "{} -i flat=b.npy", STORED.ravel()),
            (
                {},
                f"{first} -i a.npy",
                "Scale them as in training, and then add --quantize",
                f"{first} -i real.npy --quantize",
                STORED.ravel(),
            ),
        ],
    )


@pytest.mark.slow
def test_data_sets_and_their_labels(open_model, follow, tmp_path):
    builder, (cat, dog) = OnnxBuilder(), np.eye(2, dtype=np.float32)
    builder.node("Neg", builder.input([1, 2]))
    model = open_model(builder.build()).model

    def labels(line):
        line, _, path = line.partition(" --labels ")
        line, _, order = line.partition(" --order ")
        data = options_of(line).data_set(model, None)
        names = SampleNames.of(data, order or None)
        return classes_of(model, data.origin, Path(path) if path else None, names)

    files = {"all/test/cat/1.npy": cat, "all/test/cat/2.npy": cat, "all/test/dog/1.npy": dog}
    files |= {"all/test/dog/2.npy": dog, "loose/2.npy": cat, "loose/10.npy": dog}
    listed = "cat/1.npy,cat\ndog/1.npy,dog\n"
    whole = "".join(f"{tmp_path}/all/test/{line}\n" for line in listed.split())
    wide = "loose/2.npy,7,0\nloose/10.npy,7,1\n"
    follow(
        labels,
        [
            (files, "-i all", "such as (.*)", "-i {advice}", [0, 1, 0, 1]),
            (
                {"a.csv": listed, "all/test/a.csv": listed},
                "-i a.csv",
                "move the list",
                "-i all/test/a.csv",
                [0, 1],
            ),
            ({"b.csv": whole}, "-i a.csv", "write whole paths", "-i b.csv", [0, 1]),
            (
                {"a.csv": wide, "b.csv": "file,size,label\n" + wide},
                "-i a.csv",
                "titles just one",
                "-i b.csv",
                [0, 1],
            ),
            (
                {"a.csv": "loose/2.npy,1\nloose/10.npy,2", "names": "1\n2"},
                "-i a.csv",
                "Add --labels FILE",
                "{} --labels names",
                [0, 1],
            ),
            (
                {"a.csv": "loose/2.npy,7\nloose/10.npy,up", "names": "up\n7"},
                "-i a.csv",
                "--labels FILE must then list",
                "{} --labels names",
                [1, 0],
            ),
            (
                {"some": "up\ndown"},
                "-i a.csv --labels some",
                "'7': add it to --labels",
                "-i a.csv --labels names",
                [1, 0],
            ),
            (
                {"a.txt": "0\n1"},
                "-i loose --labels a.txt",
                r"or (--order \w+)",
                "-i loose {advice} --labels a.txt",
                [0, 1],
            ),
            (
                {"b.txt": "10.npy,1\n2.npy,0"},
                "-i loose --labels a.txt",
                "NAME,LABEL",
                "-i loose --labels b.txt",
                [0, 1],
            ),
        ],
    )
