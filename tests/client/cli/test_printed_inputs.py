"""Tensors as firmware and its tools print them, pixels and sounds, and advice that works."""

import io
import re
import shlex
import subprocess
import wave

import numpy as np
import pytest
import soundfile
from PIL import Image

import nodestep
from nodestep._inputs.conversion import Conversion
from nodestep._inputs.samples import load_inputs, load_samples

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
PIXELS[2:5] = 0  # Dumps and gdb shorten what repeats.
STORED = np.int8(PIXELS.astype(int) - 128)[None]
VALUES, BYTES = STORED.ravel().tolist(), STORED.tobytes()


@pytest.fixture
def model(model_of):
    return model_of(STORED.shape, np.int8, scale=1 / 255, zero_point=-128)


@pytest.fixture
def read(tmp_path):
    def write_and_read(model, content, name="my capture.log", **conversion):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_inputs(model, [str(path)], Conversion(**conversion))[0]

    return write_and_read


def rows(line, values=VALUES, width=16, cell="{}", between=" "):
    return "".join(
        line.format(between.join(map(cell.format, values[at : at + width])), at=at) + "\r\n"
        for at in range(0, len(values), width)
    )


def hex_rows(line, **options):
    return rows(line, BYTES, **{"cell": "{:02x}"} | options)


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_monitors_and_debuggers(model, read, caplog):
    boot, end = "rst:0x1 (POWERON_RESET),boot:0x13\nArena: 704\n", "Took 3 ms\nOutput: -4 7 1\n"
    idf = hex_rows("\x1b[0;32mI (3{at}) main: {} \x1b[0m").splitlines(keepends=True)
    words = np.frombuffer(BYTES, "<u4").tolist()
    forms = {
        "Arduino": rows("10:15:00.007 -> {}", width=1),
        "Arduino's HEX": rows("{}", [v & 0xFFFFFFFF for v in VALUES], cell="{:X}"),
        "plotter": rows("{}", width=3, between=",").replace(",", ",c:").replace("\n", "\nc:"),
        "PuTTY": "=~=~=~= PuTTY log 2026.01.02 10:15:00 =~=~=~=\n" + boot + "In:\n" + rows("{}"),
        "plain": "Input:\n" + rows("{},", width=20, between=", ") + end,
        "minicom": rows("[2026-01-02 10:15:00] input[{at}] = {}", width=1) + end,
        "elements": ", ".join(f"in[{i}]={v}" for i, v in enumerate(VALUES)),
        "nested": "".join(f"x[{a}][{b}][{c}]: {v}\n" for (a, b, c), v in np.ndenumerate(STORED[0])),
        "offsets": rows("{at}: {}"),
        "rows": rows("Row {at}: {}", width=24),
        "labelled": boot + rows("Features (4 ms.): {}", width=144) + end,
        "ESP-IDF": "".join([*idf[:3], "W (350) wifi: no beacon\n", *idf[3:]]),
        "ESP-IDF's dump": hex_rows("I (30) main: 0x3ffb40{at:02x}   {}  |................|"),
        "Zephyr": "[00:00:01.234,567] <inf> app: input\n" + hex_rows("      {} |........ ....."),
        "x/db": "(gdb) x/144db in\n" + rows("0x20{at:06x} <in+{at}>:\t{}", width=8, between="\t"),
        "x/xb": hex_rows("0x20{at:06x}:\t{}", width=8, cell="{:#04x}", between="\t"),
        "x/xw": "".join(f"{0x2000 + 4 * i:#x} <in>:\t{w:#010x}\n" for i, w in enumerate(words)),
        "mdw": "".join(f"{0x2000 + 4 * i:#010x}: {w:08x} \n" for i, w in enumerate(words)),
        "J-Link": hex_rows("20{at:06X} = {}"),
        "p/d": "(gdb) p/d in\n$1 = {"
        + rows("  {},", VALUES[:48], between=", ")
        + f"-128 <repeats 72 times>, {str(VALUES[120:])[1:-1]}}}\n(gdb) ",
        "p/x": "$2 = {" + ", ".join(map(hex, BYTES)) + "}",
    }
    forms["plotter"] = "c:" + forms["plotter"].removesuffix("c:")
    for name, content in forms.items():
        np.testing.assert_array_equal(read(model, content), STORED, name, strict=True)
    assert re.search("read 'Features' from line 3, and left out .*'Arena', 'Output'", caplog.text)


@pytest.mark.parametrize(
    "command", ["xxd", "xxd -g1", "xxd -g4", "xxd -e", "xxd -p", "xxd -a", "hexdump -C", "hexdump"]
)
def test_hex_dumps(command, model, model_of, read):
    real = np.float32([[0.5, -1.25, 0, 3, 1e-3]])
    for wanted, values in [(model, STORED), (model_of(real.shape, np.float32), real)]:
        dump = subprocess.run(command.split(), input=values.tobytes(), capture_output=True).stdout
        np.testing.assert_array_equal(read(wanted, dump), values, strict=True)


def test_damaged_and_ambiguous_captures(model, read):
    def without_line_3(text):
        return "".join(line for at, line in enumerate(text.splitlines(True)) if at != 2)

    for content, message in [
        (without_line_3(rows("x[{at}] = {}", width=1)), "expected index 2 on line 3"),
        (without_line_3(hex_rows("{at:08x}: {}")), "expected address 0x20 on line 3"),
        (without_line_3(rows("0x20{at:06x}:\t{}")), "expected address 0x20000020"),
        (without_line_3(rows("10:15:00.007 -> {}")), "128 values where it takes 144"),
        (rows("in: {}", width=144) + "Again\nin: 1 2 3\n", "line 3: .* 3 values"),
        (rows("00> {}", width=144) + "00> 1 2?3\n" + rows("00> {}"), "line 2: expected numbers"),
        (rows("I (1) main: {}", [80] * 144), "decimal or hexadecimal"),
        (rows("10:15:00.007 -> {at} {}", width=1), "no index column"),
        (rows("{}", ["8a89"] * 72), "bytes in either order"),
        ("$1 = {1, 2, 3...}", "set print elements unlimited"),
        ('$1 = "\\211\\212W"', "p/d or p/x"),
        ("$1 = {0 <repeats 999999999 times>}", "larger than"),
    ]:
        with pytest.raises(nodestep.Error, match=message):
            read(model, content)


def test_a_capture_of_several_samples(model, tmp_path):
    text = "".join(
        f"Sample {n}\n" + rows("in[{at}] = {}", [n - 9] * 144, 1) + "out[0] = 5\n" for n in range(3)
    )
    (tmp_path / "a.log").write_text(text)
    samples = load_samples(model, [str(tmp_path / "a.log")])
    assert [set(each.inputs[0].flat) for each in samples] == [{-9}, {-8}, {-7}]


def following_advice(model, path):
    """Adds the first option that each refusal names, until the file is read."""
    argument, options = str(path), {}
    for _ in range(3):
        try:
            return load_inputs(model, [argument], Conversion(**options))[0]
        except nodestep.UsageError as error:
            if pick := re.search(r"as with -i (.*)", str(error)):
                (argument,) = shlex.split(pick[1])
            else:
                option, value = re.search(
                    r"(?:[Aa]dd|give) --(\w+) ?([^ ,;]*)", str(error)
                ).groups()
                options[option] = value or True
    pytest.fail(f"the advice for {path.name} led to {options}, which does not work")


def test_following_the_advice_gives_the_right_values(model, tmp_path):
    packed = [f"{r << 16 | g << 8 | b:#x}" for r, g, b in PIXELS.reshape(-1, 3).tolist()]
    files = {
        "pixels.npy": saved(PIXELS),
        "wide pixels.npy": saved(np.float32(PIXELS)),
        "real.npy": saved(PIXELS / 255),
        "pixels.csv": rows("{}", PIXELS.ravel(), 24, between=","),
        "real.log": rows("Features (4 ms.): {}", PIXELS.ravel() / 255, 144, "{:.6f}"),
        "packed.h": f"static const float features[] = {{{', '.join(packed)}}};",
        "packed.txt": ", ".join(packed),
        "packed.log": rows("10:15:00.007 -> {}", packed),
        "two arrays.h": f"int8_t yes[] = {{{str(VALUES)[1:-1]}}};\nint8_t no[] = {{1}};",
        "two arrays.log": rows("yes: {}", width=144) + rows("no: {}", VALUES[::-1], 144),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        np.testing.assert_array_equal(following_advice(model, tmp_path / name), STORED, name)


def test_advice_that_would_fail_is_not_given(model, read):
    with pytest.raises(nodestep.UsageError, match=r"add --pixels 0\.\.1$") as refusal:
        read(model, saved(PIXELS), "a.npy")
    assert "--quantize" not in str(refusal.value)
    with pytest.raises(nodestep.UsageError, match=r"For pixels, give --pixels 0\.\.1,"):
        read(model, saved(PIXELS), "a.npy", quantize=True)
    with pytest.raises(nodestep.UsageError, match=r"pixels or stored values"):
        read(model, saved(PIXELS // 2), "a.npy")
    with pytest.raises(nodestep.UsageError, match=r"real range is 0 to 1\. Scale them"):
        read(model, saved(PIXELS - 300.5), "a.npy")
    with pytest.raises(nodestep.UsageError, match="Leave out --pixels"):
        read(model, saved(PIXELS / 255), "a.npy", pixels="0..1")


def test_arrays_of_pixels_are_read_as_images_are(model_of, read):
    Image.fromarray(PIXELS).save(png := io.BytesIO(), "png")
    options = {"pixels": "-1..1", "resize": "crop"}
    for shape in [(1, 3, 5, 5), (1, 6, 8, 1), (1, 6, 8, 3)]:
        model = model_of(shape, np.float32)
        expected = read(model, png.getvalue(), "a.png", **options)
        np.testing.assert_array_equal(read(model, saved(PIXELS), "a.npy", **options), expected)
    flat = read(model_of((1, 144), np.float32), saved(PIXELS.ravel()), "a.npy", pixels="0..1")
    np.testing.assert_array_equal(flat[0], np.float32(PIXELS.ravel() / 255))


def test_rgb565_frames(model_of, read):
    model = model_of((1, 2, 2, 3), np.uint8)
    words = np.array([0xF800, 0x07E0, 0x001F, 0x8410])
    colours = [255, 0, 0, 0, 255, 0, 0, 0, 255, 132, 130, 132]
    little, big = words.astype("<u2").tobytes(), words.astype(">u2").tobytes()
    with pytest.raises(nodestep.UsageError, match="add --rgb565 little or big"):
        read(model, little, "a.raw")
    for name, content, order in [
        ("a.raw", little, "little"),
        ("a.bin", big, "big"),
        ("a.log", f"00000000: {big.hex(' ')}", "big"),
        ("a.h", f"uint16_t frame[] = {{{', '.join(map(hex, words))}}};", "little"),
    ]:
        assert read(model, content, name, rgb565=order).ravel().tolist() == colours
    larger = words.reshape(2, 2).repeat(2, 0).repeat(2, 1).astype("<u2").tobytes()
    with pytest.raises(nodestep.UsageError, match="--resolution WIDTHxHEIGHT"):
        read(model, larger, "a.raw", rgb565="little")
    options = {"rgb565": "little", "resolution": (4, 4), "resize": "stretch", "no_antialias": True}
    assert read(model, larger, "a.raw", **options).ravel().tolist() == colours


def test_wav_files(model_of, read):
    pcm = np.int16([[0, 1, -32768, 32767, 500, -7]])

    def wav(channels):
        with wave.open(file := io.BytesIO(), "wb") as sound:
            sound.setparams((channels, 2, 16000, 0, "NONE", ""))
            sound.writeframes(pcm.tobytes())
        return file.getvalue()

    np.testing.assert_array_equal(read(model_of((1, 6), np.int16), wav(1)), pcm, strict=True)
    model = model_of((1, 6), np.float32)
    np.testing.assert_array_equal(read(model, wav(1), audio="int16"), pcm)
    soundfile.write(floats := io.BytesIO(), pcm[0] / 32768, 16000, "FLOAT", format="WAV")
    for content in (wav(1), floats.getvalue()):
        np.testing.assert_array_equal(read(model, content, audio="-1..1"), pcm / 32768)
    planar = read(model_of((1, 2, 3), np.int16), wav(2))
    np.testing.assert_array_equal(planar[0], pcm.reshape(3, 2).T)
    for content, message in [
        (wav(1), r"add --audio -1\.\.1"),
        (wav(2), "one channel of 6 samples"),
        (wav(1)[:-2], "5 samples at 16,000 Hz"),
        (wav(1)[:20], "not a WAV file"),
    ]:
        with pytest.raises(nodestep.UsageError, match=message):
            read(model, content)


def test_the_shared_cases(open_model, shared):
    session = open_model((shared / "cases/logs/image.tflite").read_bytes())
    for argument, options in [
        ("{}/timestamps.txt", {}),
        ("{}/indexed.txt", {}),
        ("{}/hex_dump.txt", {}),
        ("{}/labelled_floats.txt", {"quantize": True}),
        ("{}/packed_rgb.h", {"pixels": "0..1"}),
        ("{}/pixels_uint8.npy", {"pixels": "0..1"}),
        ("g_yes={}/two_arrays.h", {}),
    ]:
        arguments = [argument.format(shared / "cases/inputs")]
        (output,) = session.run(load_inputs(session.model, arguments, Conversion(**options)))
        assert output.tolist() == [[-46, -72, -10]], argument
