"""Files as people save them give the clean file's values, or a message that names the cause."""

import io
import os
import struct
import zipfile
import zlib

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from PIL import Image

import nodestep
from nodestep._inputs.conversion import Conversion
from nodestep._inputs.samples import load_inputs, load_samples
from support.servers import run_command

REAL = np.float32([[[0.5, -1.25, 3], [4, 0.1, -6]]])
STORED = np.int8([[[1, -2, 3], [-128, 127, 8]]])


@pytest.fixture
def read(tmp_path):
    def write_and_read(model, name, content, **conversion):
        path = tmp_path / f"mes entrées {name}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_inputs(model, [str(path)], Conversion(**conversion))[0]

    return write_and_read


def test_real_values_in_every_form(model_of, read):
    model, clean = model_of(REAL.shape, np.float32), "0.5,-1.25,3\n4,0.1,-6\n"
    forms = {
        "clean.csv": clean,
        "BOM.CSV": "\ufeff" + clean.replace("\n", "\r\n"),
        "wide.txt": clean.replace(",", "\t").encode("utf-16"),
        "german.csv": "sep=;\r\nMeßwerte;;\r\n;;\r\n0,5;-1,25;3\r\n\r\n4;0,1;-6;\r\n".encode(
            "cp1252"
        ),
        "quoted.csv": 'a,b,c\n"0,5","-1,25",3\n4,"0,1",-6',
        "savetxt.txt": "# saved\n5e-01 -1.25 3.\n4 1e-1 \N{MINUS SIGN}6",
        "column.txt": clean.replace(",", "\n"),
        "list.json": "[[0.5, -1.25, 3],\n [4, 0.1, -6]]",
        "array.h": "const float x[2][3] = { /* { */ {.5f, -1.25F, 3}, // 9\n{4u, 0.1f, -6,}};",
        "braces.cc": "float x[]{0.5, -1.25, 3, 4, 0.1, -6};",
        "std.cc": "std::array<float, 6> x{{0.5, -1.25, 3, 4, 0.1, -6}};",
        "repr.txt": repr(REAL),
        "outputs.txt": repr([REAL]),
        "ipython.txt": f"Out[3]:\n{REAL!r}\n",
        "torch.txt": "tensor([[ 0.5, -1.25, 3.],\n [4., 0.1, -6.]], device='cuda:0',\n fn=<Add0>)",
        "tf.txt": f"<tf.Tensor: shape=(1, 2, 3), dtype=float32, numpy=\n{REAL!r}>",
        "tf_print.txt": f"tf.Tensor(\n{REAL}, shape=(1, 2, 3), dtype=float32)",
        "source.py": "x = np.array([[0.5, -1.25, 3],\n [4, 0.1, -6]], np.float32)",
        "assigned.py": "x = [[0.5, -1.25, 3],\n [4, 0.1, -6]]",
        "shape.txt": "shape = [2, 3]\n[[0.5, -1.25, 3],\n [4, 0.1, -6]]",
        "titles.csv": "Run 3,,\nRate,100,\nNa,Mg,Al\n" + clean,
        "prose.txt": "Taken on 3\n" + clean.replace(",", " "),
        "raw.BIN": REAL.tobytes(),
        "xxd.c": f"unsigned char d[] = {{{', '.join(map(hex, REAL.tobytes()))}}};\nint n = 24;",
        "input_0.pb": onnx.numpy_helper.from_array(REAL, "x").SerializeToString(),
    }
    for name, content in forms.items():
        np.testing.assert_array_equal(read(model, name, content), REAL, name, strict=True)


def test_what_could_be_misread_is_refused(model_of, read):
    model = model_of(REAL.shape, np.float32)
    for name, content, message in [
        ("gap.csv", "1,,3\n4,5,6", "line 1, column 2: the cell is empty"),
        ("typo.csv", "1,2,3\n4,5,O", "line 2, column 3: 'O' is not a number"),
        ("error.csv", "#DIV/0!,2,3,4,5,6\n1,2,3,4,5,6", "line 1, column 1: '#DIV/0!'"),
        ("r.csv", "NA,NA,0.3\n1,2,3\n4,5,6", "line 1, column 1: 'NA' is not a number"),
        ("absent.csv", "a,b,c\nN/A,N/A,N/A\n1,2,3\n4,5,6", "line 2, column 1: 'N/A'"),
        ("absent.txt", "None\n" + "1\n" * 6, "line 1, column 1: 'None'"),
        ("null.json", "[[null, null, 3],\n[1, 2, 3],\n[4, 5, 6]]", "line 1, column 1: 'null'"),
        ("words.csv", "err;err;0,3\n1;2;3\n4;5;6", "line 1, column 1: 'err'"),
        ("call.txt", "f([[1, 2, 3],\n[1, 2, 3],\n[4, 5, 6]]", "line 1, column 1: 'f"),
        ("scaled.py", "np.array([1, 2, 3, 4, 5, 6]) / 255", "'/' is not a number"),
        ("long.txt", repr(np.zeros(2000)), "values left out"),
        ("text.txt", "zeros(6)", "line 1: .* only text, such as 'zeros"),
        ("short.csv", "1,2,3\n4,5", "has 5 values where it takes 6"),
        ("indexed.csv", "7;1\n" * 6, "no index column"),
        ("turned.csv", "1,4\n2,5\n3,6", "transpose it"),
        ("thousands.csv", "1,234;2;3\n4;5;6", "thousands separator"),
        ("column.csv", "0,5\n" * 6, "one with decimal commas"),
        ("pandas.csv", "0,1,2,3,4,5\n" + "1,2,3,4,5,6\n", "column numbers"),
        ("printed.txt", "[1 2 ... 4 5 6]", "values left out"),
        ("huge.csv", "1e39,2,3,4,5,6", "too large"),
        ("cut.c", "float x[] = {1, 2, 3, 4, 5, 6", "no closing brace"),
        ("macro.c", "float x[] = {1, 2, 3, 4, 5, SIX};", "'SIX' in the array"),
        ("short.bin", b"\0" * 23, "23 bytes where it takes 24"),
        ("double.bin", np.float64(REAL).tobytes(), "could be 2 samples of float32 or 1 of float64"),
        ("two.bin", REAL.tobytes() * 2, "holds 2 samples"),
        ("unmarked.txt", "1,2,3,4,5,6".encode("utf-16-le"), "save it as UTF-8"),
        ("binary.dat", REAL.tobytes(), "Name it .bin"),
        ("junk.pb", b"\xff\xff", "not an ONNX tensor"),
    ]:
        with pytest.raises(nodestep.UsageError, match=message):
            read(model, name, content)


def test_quantized_inputs(model_of, read):
    model = model_of(STORED.shape, np.int8, scale=0.5, zero_point=2)
    pasted = "const int8_t g[] = {1, 0xfe, (int8_t)3, 0x80, 127, 010};"
    np.testing.assert_array_equal(read(model, "g.cc", pasted), STORED, strict=True)
    real = "-0.5 -1.75 0.25 -900 900 3"
    with pytest.raises(nodestep.UsageError, match=r"2 of 6 .* -65 to 62\.5.* add --clip"):
        read(model, "r.txt", real, quantize=True)
    clipped = read(model, "r.txt", real, quantize=True, clip=True)
    np.testing.assert_array_equal(clipped, STORED, strict=True)
    for content in (real, "1 2 3 4 5 200"):
        with pytest.raises(nodestep.UsageError, match="add --quantize"):
            read(model, "r.txt", content)


def test_images(model_of, tmp_path, caplog):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.PNG")

    def load(model, **conversion):
        return load_inputs(model, [str(tmp_path / "a.PNG")], Conversion(**conversion))[0][0]

    planar = model_of((1, 3, 5, 6), np.float32)
    expected = np.float32(pixels[..., ::-1].transpose(2, 0, 1) / 255)
    np.testing.assert_array_equal(load(planar, pixels="0..1", bgr=True), expected)
    assert "BGR as NCHW; pixels 0..1" in caplog.text
    quantized = model_of((1, 5, 6, 3), np.int8, scale=1 / 255, zero_point=-128)
    np.testing.assert_array_equal(load(quantized, pixels="0..1"), pixels.astype(int) - 128)

    small = model_of((1, 2, 2, 1), np.float32)
    grey = Image.fromarray(pixels).convert("L").resize((2, 2), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(load(small, pixels="0..255", resize="stretch")[..., 0], grey)
    for model, message in [(planar, "add --pixels"), (small, "is 6x5: add --resize")]:
        with pytest.raises(nodestep.UsageError, match=message):
            load(model)


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def test_whole_numbers_that_could_be_real_values(model_of, read):
    model = model_of((1, 4), np.int8, scale=1 / 255, zero_point=-128)
    bits = np.array([[0, 1, 1, 0]])
    forms = {f"{kind}.npy": saved(np.save, bits.astype(kind)) for kind in ("f4", "f8", "u1", "?")}
    forms |= {"a.csv": "0.0,1.0,1.0,0.0", "b.csv": "0,1,1,0", "c.h": "float x[] = {0, 1, 1, 0};"}
    for name, content in forms.items():
        with pytest.raises(nodestep.UsageError, match=r"Add --quantize .* or --stored"):
            read(model, name, content)
        assert read(model, name, content, quantize=True).tolist() == [[-128, 127, 127, -128]]
        assert read(model, name, content, stored=True).tolist() == bits.tolist()
    assert read(model, "typed.h", "int8_t x[] = {0, 1, 1, 0};").tolist() == bits.tolist()
    only_stored = np.float32([[-128, 0, 1, 90]])
    assert read(model, "s.npy", saved(np.save, only_stored)).tolist() == only_stored.tolist()


def test_raw_floats_are_not_taken_for_more_samples(model_of, tmp_path):
    model, path = model_of((1, 64), np.int8, scale=1 / 255, zero_point=-128), tmp_path / "x.bin"
    stored = np.random.default_rng(0).integers(-128, 128, (4, 1, 64), np.int8)

    def load(**conversion):
        return [
            each.inputs[0] for each in load_samples(model, [str(path)], Conversion(**conversion))
        ]

    stored.tofile(path)
    np.testing.assert_array_equal(load(), stored)
    np.float32((stored[0] + 128.0) / 255).tofile(path)
    with pytest.raises(nodestep.UsageError, match=r"4 samples of int8 or 1 of float32.*--stored"):
        load()
    np.testing.assert_array_equal(load(quantize=True), stored[:1])
    assert np.array(load(stored=True)).tobytes() == path.read_bytes()


def test_clipping_is_judged_over_the_data_set(model_of, tmp_path, caplog):
    model, path = model_of((1, 4), np.int8, scale=1 / 256, zero_point=-128), tmp_path / "x.npy"

    def load():
        return [each.inputs for each in load_samples(model, [str(path)], Conversion(quantize=True))]

    real = np.full((100, 4), 0.5)
    real[0, 0], real[50:, 1] = 7, 1  # An outlier, and values that are one step past the range.
    np.save(path, real)
    assert len(load()) == 100 and "51 of 400 values" in caplog.text
    real[60:] *= 255
    np.save(path, real)
    with pytest.raises(nodestep.UsageError, match="add --clip"):
        load()


def png_of_16_bits(values):
    """Written from the specification, since Pillow cannot."""
    height, width, planes = values.shape
    header = struct.pack(">IIBB3x", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[planes])
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in chunks
    )


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bit_images_keep_their_low_bytes(channels, model_of, read):
    values = 21 * np.arange(30 * channels).reshape(5, 6, channels)
    model = model_of((1, 5, 6, channels), np.float32)
    found = read(model, "deep.png", png_of_16_bits(values), pixels="0..1")
    np.testing.assert_array_equal(found[0], np.float32(values / 65535))


def test_transparent_pixels_need_a_background(model_of, read):
    model, canvas = model_of((1, 2, 2, 1), np.float32), np.zeros((2, 2, 4), np.uint8)
    canvas[0, :, 3] = 255, 51
    plain = saved(Image.fromarray(canvas).save, "png")
    for content in (plain, png_of_16_bits(canvas.astype(int) * 257)):
        with pytest.raises(nodestep.UsageError, match="add --background white or black"):
            read(model, "c.png", content, pixels="0..255")
        found = read(model, "c.png", content, pixels="0..255", background="white")
        assert found.ravel().tolist() == [0, 204, 255, 255]
        assert not read(model, "c.png", content, pixels="0..255", background="black").any()
    opaque = saved(Image.new("RGBA", (2, 2), (9, 9, 9, 255)).save, "png")
    assert (read(model, "c.png", opaque, pixels="0..255") == 9).all()


def test_images_that_would_be_read_in_part_are_refused(model_of, read):
    model = model_of((1, 2, 2, 3), np.float32)
    first, second = (Image.new("RGB", (2, 2), colour) for colour in ("red", "blue"))
    forms = [
        (f"a.{kind}", saved(first.save, kind, save_all=True, append_images=[second]), "2 pages")
        for kind in ("tiff", "gif", "png")
    ]
    tiff = saved(first.save, "tiff").replace(b"\x08\0" * 3, b"\x10\0" * 3) + bytes(12)
    forms += [
        ("deep.tiff", tiff, "more than 8 bits"),
        ("deep.ppm", b"P6 2 2 65535\n" + bytes(range(24)), "more than 8 bits"),
        ("keyed.gif", saved(first.convert("P").save, "png", transparency=15), "--background"),
        ("cut.png", png_of_16_bits(np.ones((2, 2, 3)))[:-20], "not an image that can be read"),
    ]
    for name, content, message in forms:
        with pytest.raises(nodestep.UsageError, match=message):
            read(model, name, content, pixels="0..1")


def test_resizing_without_antialiasing_equals_onnx_runtime(model_of, read, caplog):
    def oracle(pixels, height, width):
        sizes = onnx.numpy_helper.from_array(np.int64([1, height, width, 3]), "sizes")
        node = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], mode="linear")
        x, y = ([helper.make_tensor_value_info(name, 1, None)] for name in "xy")
        graph = helper.make_graph([node], "resize", x, y, [sizes])
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
        engine = onnxruntime.InferenceSession(model.SerializeToString())
        return engine.run(None, {"x": np.float32(pixels[None])})[0]

    pixels = np.random.default_rng(0).integers(0, 256, (20, 32, 3), np.uint8)
    image = saved(Image.fromarray(pixels).save, "png")
    for resize, part, size in [
        ("stretch", pixels, (7, 5)),
        ("stretch", pixels, (33, 50)),
        ("crop", pixels[:, 6:26], (6, 6)),
    ]:
        model = model_of((1, *size, 3), np.float32)
        found = read(model, "a.png", image, pixels="0..255", resize=resize, no_antialias=True)
        np.testing.assert_allclose(found, oracle(part, *size), atol=1e-3)
    assert "without antialiasing" in caplog.text and "with antialiasing" not in caplog.text
    read(model, "a.png", image, pixels="0..255", resize="crop")
    assert "with antialiasing" in caplog.text


def test_large_data_sets_in_every_form(model_of, tmp_path):
    """Large enough to be read from disk piece by piece, here also out of order."""
    model = model_of((1, 8, 128), np.float32)
    batch = np.random.default_rng(0).integers(-999, 999, (300, 8, 128)).astype(np.float32) / 4
    np.save(tmp_path / "c.npy", batch)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(batch.astype(">f4")))
    np.savez_compressed(tmp_path / "packed.npz", x=batch)
    batch.tofile(tmp_path / "raw.bin")
    text = saved(np.savetxt, batch.reshape(-1, 128), "%g", ";").decode().replace(".", ",")
    (tmp_path / "rows.csv").write_text("Messwerte\n" + text, "utf-16", newline="\r\n")
    for path in sorted(tmp_path.iterdir()):
        samples = load_samples(model, [str(path)])
        assert len(samples) == 300
        for index in (0, 299, 40, 41, 1):
            np.testing.assert_array_equal(samples[index].inputs[0][0], batch[index], path.name)


@pytest.mark.slow
def test_only_the_samples_that_are_used_are_read(digits, server, tmp_path):
    rows = np.load(digits.with_name("samples.npz"))["image"][:5].reshape(5, -1)
    (tmp_path / "a.csv").write_bytes(saved(np.savetxt, rows, "%d", ",") + b"1,2,oops\n")
    for command in ("compare", "validate"):
        arguments = command, digits, "-t", server.url, "-i", tmp_path / "a.csv"
        assert run_command(*arguments, "--samples", 5).returncode == 0
    assert "line 6, column 3: 'oops'" in run_command(*arguments).stderr


@pytest.mark.slow
def test_a_table_is_checked_to_its_end(model_of, tmp_path):
    model, path = model_of((1, 3), np.float32), tmp_path / "long.csv"
    for last, message in [
        (";1;2", "line 9001 has 2 values and line 1 has 3"),
        (";1;2;3,5", "line 9001: the comma in '3,5'"),
        ("0;1;2;", "line 9001: a column that was empty"),
    ]:
        path.write_text(";0.5;1;2\n" * 9000 + last)
        with pytest.raises(nodestep.UsageError, match=message):
            load_samples(model, [str(path)])[-1].read()


def test_a_pipe_is_read_once(model_of):
    model, (reader, writer) = model_of(REAL.shape, np.float32), os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as file:
            file.write(saved(np.save, REAL))
        np.testing.assert_array_equal(load_inputs(model, [f"/dev/fd/{reader}"])[0], REAL)


def test_files_past_a_limit_are_refused_unread(model_of, tmp_path):
    model = model_of(REAL.shape, np.float32)
    for name, mebibytes in [("a.png", 1024), ("a.pb", 1024), ("a.h", 64)]:
        with open(tmp_path / name, "wb") as file:
            file.truncate((mebibytes << 20) + 1)
        with pytest.raises(nodestep.LimitError, match=f"larger than {mebibytes:,} MiB"):
            load_inputs(model, [str(tmp_path / name)])
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", saved(np.save, REAL))
        archive.getinfo("x.npy").file_size = (4 << 30) + 1
    with pytest.raises(nodestep.LimitError, match="larger than 4,096 MiB"):
        load_inputs(model, [str(tmp_path / "a.npz")])


def test_data_sets(model_of, tmp_path):
    model, batch = model_of(REAL.shape, np.float32), np.concatenate([REAL + n for n in range(11)])
    np.savez(tmp_path / "set.npz", images=batch)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / ".DS_Store").write_bytes(b"\0")
    for index, sample in enumerate(batch):
        np.save(tmp_path / "folder" / f"s{index}.npy", sample)
    for name in ("set.npz", "folder"):
        samples = load_samples(model, [str(tmp_path / name)])
        np.testing.assert_array_equal(np.concatenate([each.inputs[0] for each in samples]), batch)


def test_the_command_says_what_it_applied(digits, server, tmp_path):
    with nodestep.open(digits, server.url) as session:
        real = session.inputs[0].quantization.dequantize(np.load(digits.with_name("three.npy")))
    np.savetxt(tmp_path / "three.csv", real.squeeze(), delimiter=",")
    result = run_command(
        "run", digits, "-t", server.url, "-i", tmp_path / "three.csv", "--quantize"
    )
    assert "largest at index 3" in result.stdout
    assert "quantized real values to int8" in result.stderr
