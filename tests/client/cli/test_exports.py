"""Exporting again loses no edit, and an export holds all that a kernel needs."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

from support.servers import ROOT, run_command

MANIFEST = "nodestep-export.json"
COPY = "native/0/k.c"
HEADERS = {
    "gain.h": '#include "detail/a.h"\n',
    "detail/a.h": '#include "b.inc"\n#include "../gain2.h"\n',
    "detail/b.inc": "#define GAIN 1\n",
    "gain2.h": '#pragma once\n#include "gain2.h"\n',
}


def export(*arguments):
    return run_command("export", *arguments, "-o", "out", module="nodestep_server")


def export_model():
    return export("--cpu", "cortex-m4", "--model", "m.tflite", "--kernels", "src/k.c")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def append(path, text="/* my fix */\n"):
    path.write_text(path.read_text() + text)


@pytest.fixture(scope="module")
def first_export(tmp_path_factory, digits):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(digits, folder / "m.tflite")
    (folder / "src" / "detail").mkdir(parents=True)
    for name, text in {**HEADERS, "secret.h": ""}.items():
        (folder / "src" / name).write_text(text)
    start = '\ufeff#include "gain.h"\n/*\n#include "secret.h"\n*/\nint gain = GAIN;\n'
    kernel = (ROOT / "examples" / "buggy_conv.c").read_text()
    (folder / "src" / "k.c").write_text(start + kernel, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert export_model().returncode == 0
    return folder


@pytest.fixture
def out(first_export, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first_export, tmp_path / "project"))
    return tmp_path / "project" / "out"


def test_an_export_has_the_headers_that_its_kernel_includes(out):
    own = out / "native" / "0"
    assert {path.relative_to(own).as_posix() for path in contents(own)} == {"k.c", *HEADERS}
    subprocess.run(["cc", "-fsyntax-only", f"-I{out / 'include'}", out / COPY], check=True)


@pytest.mark.slow
def test_a_session_gets_those_headers_too(out):
    result = run_command("run", "m.tflite", "--kernels", "src/k.c", "--repeat", 1)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_an_edit_is_never_replaced_or_removed(out):
    append(out / COPY)
    before = contents(out)
    for result in (export_model(), export("--cpu", "cortex-m4", "--model", "m.tflite")):
        assert (result.returncode, f"edited or added there: {COPY}." in result.stderr) == (2, True)
        assert contents(out) == before

    append(out.parent / "src" / "k.c")
    assert export_model().returncode == 0


def test_a_file_that_the_user_added_is_not_replaced(out):
    (out / "native/0/secret.h").write_text("mine")
    append(out.parent / "src" / "gain.h", '#include "secret.h"\n')
    assert "native/0/secret.h" in export_model().stderr
    assert (out / "native/0/secret.h").read_text() == "mine"


def test_what_was_not_edited_is_replaced(out):
    (out / COPY).write_bytes((out / COPY).read_bytes().replace(b"\n", b"\r\n"))
    (out / COPY).chmod(0o600)
    (out / "core" / ".crc32.c.77.tmp").write_text("half")
    os.utime(out / "core" / "crc32.c", (0, 0))
    append(out.parent / "src" / "k.c")
    assert export_model().returncode == 0
    assert (out / COPY).read_bytes() == (out.parent / "src" / "k.c").read_bytes()
    assert (out / COPY).stat().st_mode & 0o777 == 0o600
    assert (out / "core" / "crc32.c").stat().st_mtime == 0
    assert not list(out.rglob("*.tmp"))


def test_the_tap_and_the_runtime_do_not_replace_each_other(out):
    before = contents(out)
    assert "holds an export of the runtime, not the tap" in export("--tap").stderr
    assert contents(out) == before
    shutil.rmtree(out)
    assert [export("--tap").returncode for _ in range(2)] == [0, 0]
    assert "holds the tap" in export_model().stderr


def test_an_export_without_digests_loses_no_edit(out):
    names = list(json.loads((out / MANIFEST).read_text())["files"])
    (out / MANIFEST).write_text(json.dumps({"format_version": 1, "files": names}))
    for name in (COPY, "core/crc32.c"):
        append(out / name)
    before = contents(out)
    assert f"may have been edited or added there: {COPY}." in export_model().stderr
    assert "not the tap" in export("--tap").stderr
    assert contents(out) == before

    (out / COPY).unlink()
    result = export_model()
    assert (result.returncode, "earlier-export-1.zip" in result.stderr) == (0, True)
    with zipfile.ZipFile(out / "earlier-export-1.zip") as kept:
        assert kept.namelist() == ["core/crc32.c"]
        assert kept.read("core/crc32.c") == before[out / "core/crc32.c"]


def test_an_interrupted_export_can_be_repeated(tmp_path):
    from nodestep_proto.errors import UsageError
    from nodestep_proto.support.folders import TAP_EXPORT

    TAP_EXPORT.write(tmp_path, {"a": b"1", "c": b"1", "d": b"1"})
    (tmp_path / "b").write_text("in the way of a folder")
    with pytest.raises(UsageError, match="cannot write"):
        TAP_EXPORT.write(tmp_path, {"a": b"2", "b/b": b"2", "c": b"2"})
    (tmp_path / "b").unlink()
    assert [(tmp_path / name).read_text() for name in "acd"] == ["2", "1", "1"]
    TAP_EXPORT.write(tmp_path, {"a": b"3", "c": b"3"})
    assert sorted(os.listdir(tmp_path)) == ["a", "c", MANIFEST]
