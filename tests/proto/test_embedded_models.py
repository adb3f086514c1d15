"""A model inside an ELF file or a C source opens as MODEL."""

import subprocess
import tracemalloc

import numpy as np
import pytest

import nodestep
from nodestep_proto.model_files.bundles import read_model_files
from nodestep_proto.model_files.embedded.elf import models_in_elf
from nodestep_proto.model_files.embedded.extent import Verifier
from nodestep_proto.model_files.embedded.source import MAX_SOURCE_BYTES
from support.c_arrays import as_c_array, as_numbers
from support.servers import ROOT
from support.tflite_builder import ModelBuilder

DIGITS = (ROOT / "examples" / "digits" / "digits.tflite").read_bytes()
NUMBERS = as_numbers(DIGITS)
DECOY = 'const char decoy[64] = "\\x08\\0\\0\\0TFL3";\n'
MAIN = "int main(void) { return 0; }\n"


def doubling():
    builder = ModelBuilder()
    x, y = builder.input("x", (4,)), builder.tensor("y", (4,))
    builder.node("ADD", [x, x], [y])
    return builder.build([y])


def read(path):
    (data,) = read_model_files(path, None, None, lambda size: None).values()
    return data


def written(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def compiled(folder, source, *flags):
    source = written(folder / "program.c", source + MAIN)
    subprocess.run(["cc", *flags, source, "-o", folder / "program.elf"], check=True)
    return folder / "program.elf"


SOURCES = {
    "xxd": as_c_array(DIGITS, "m"),
    "xxd from a pipe": NUMBERS,
    "tflite-micro": '#include "a//b.h"\nalignas(16) const unsigned char g[] = {'
    + ",".join(map(hex, DIGITS))
    + "};\n",
    "arduino": "#define ALIGN __attribute__((aligned(4)))\n"
    f"const unsigned char model[] ALIGN = {{\n{NUMBERS},\n}};",
    "decimal and signed": "std::array<int8_t, 5> m{"
    + as_numbers(DIGITS, lambda byte: str(byte - 256 * (byte > 127)))
    + "};",
    "octal": "char m[] = {" + as_numbers(DIGITS, "0{:o}u".format) + "};",
    "comments": f"/* old: {{{as_numbers(doubling())}}} */ char m[] = {{ // é }}\n"
    + NUMBERS.replace("\n", " /* 0x00, */\r\n")
    + "};",
    "beside other arrays": "int a[] = {1, 2, 3, 4, 5, 6, 7, 800, 9};" + as_c_array(DIGITS, "m"),
    "the same model twice": as_c_array(DIGITS, "a") + as_c_array(DIGITS, "b"),
}


@pytest.mark.parametrize("form", SOURCES)
def test_a_source_gives_the_bytes_of_its_model(tmp_path, form):
    assert read(written(tmp_path / "model.cc", SOURCES[form])) == DIGITS


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_a_source_saved_on_windows(tmp_path, encoding):
    assert read(written(tmp_path / "MODEL.H", SOURCES["comments"], encoding)) == DIGITS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extern const unsigned char g_model[];", "give the source file that defines it"),
        (SOURCES["xxd"][:2000], "the array m has no closing brace"),
        (SOURCES["xxd"].replace(",\n", "\n", 1), "near line 2 it has '0x"),
        (SOURCES["xxd"].replace(",\n", ",\n#if A\n", 1), "near line 3 it has '#if A"),
        (SOURCES["xxd"].replace(",\n", ", 256,\n", 1), "has '256'"),
        (SOURCES["xxd"].replace(",\n", ",,\n", 1), "has ''"),
    ],
    ids=["declaration", "cut short", "lost comma", "directive", "not a byte", "extra comma"],
)
def test_a_bad_source_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(nodestep.ModelError, match=message):
        read(written(tmp_path / "model.h", text))


def test_a_source_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.cc").open("wb") as file:
        file.truncate(MAX_SOURCE_BYTES + 1)
    with pytest.raises(nodestep.LimitError, match="a C source may have 268,435,456"):
        read_model_files(file.name, None, None, lambda size: pytest.fail("it was to be read"))


def test_a_source_takes_under_ten_times_its_size(tmp_path):
    path = written(tmp_path / "model.c", "// 🙂\n" + as_c_array(DIGITS * 20, "m"))
    tracemalloc.start()
    try:
        assert read(path) == DIGITS * 20
        assert tracemalloc.get_traced_memory()[1] < 10 * path.stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("flags", ["-g", "-s", "-c", "-shared", "-no-pie"])
def test_an_elf_file_gives_the_bytes_of_its_model(tmp_path, flags):
    assert read(compiled(tmp_path, DECOY + as_c_array(DIGITS, "m"), flags)) == DIGITS


def test_the_address_is_the_one_that_the_program_sees(tmp_path):
    elf = compiled(tmp_path, as_c_array(DIGITS, "m"), "-no-pie")
    (model,) = models_in_elf(elf.read_bytes(), "program.elf")
    assert f"{model.address:016x} D m\n" in subprocess.check_output(["nm", elf], text=True)


@pytest.mark.parametrize("flags", [None, "-g", "-s"])
def test_several_models_are_listed_and_each_line_opens_one(tmp_path, flags):
    source = as_c_array(DIGITS, "first") + as_c_array(doubling(), "second")
    path = compiled(tmp_path, source, flags) if flags else written(tmp_path / "two.c", source)
    with pytest.raises(nodestep.UsageError, match="holds 2 TFLite models") as listing:
        read(path)
    choices = [line.split()[0] for line in str(listing.value).splitlines()[1:]]
    assert {read(each) for each in choices} == {DIGITS, doubling()}
    with pytest.raises(nodestep.UsageError, match="none is called 'third'"):
        read(f"{path}:third")


def test_one_name_in_two_branches(tmp_path):
    source = f"#if A\n{as_c_array(doubling(), 'm')}#else\n{as_c_array(DIGITS, 'm')}#endif\n"
    path = written(tmp_path / "two.c", source)
    with pytest.raises(nodestep.UsageError) as listing:
        read(path)
    assert read(str(listing.value).splitlines()[-1].split()[0]) == DIGITS


def test_an_elf_file_without_a_whole_model_says_so(tmp_path):
    with pytest.raises(nodestep.ModelError, match="an ELF file with no TFLite model"):
        read(compiled(tmp_path, DECOY))
    elf = compiled(tmp_path, as_c_array(DIGITS, "m"))
    elf.write_bytes(elf.read_bytes()[:-4000])
    with pytest.raises(nodestep.ModelError, match="truncated"):
        read(elf)


def test_the_end_of_each_public_model_is_found(shared):
    for path in (shared / "models").glob("*.tflite"):
        model = path.read_bytes()
        length = Verifier(len(model)).model_bytes(memoryview(model + b"\xff" * 64))
        assert length <= len(model), path.name
        assert not any(model[length:]), path.name


def test_both_kinds_open_as_the_model_itself(tmp_path, open_model):
    elf = compiled(tmp_path, as_c_array(doubling(), "m"), "-s")
    for path in (elf, tmp_path / "program.c"):
        session = open_model(path)
        assert session.run([np.float32([1, 2, 3, 4])])[0].tolist() == [2, 4, 6, 8]
        assert session.model.digest == open_model(doubling()).model.digest
