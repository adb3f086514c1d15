"""One rule for every file that is written: it replaces only an earlier result of its kind."""

import ast
import os
import re
import shutil
import stat
import subprocess
import sys

import click
import numpy as np
import pytest

from support.servers import ROOT, run_command
from support.tools import M4

PROGRAMS = {"nodestep": "nodestep._cli", "nodestep_server": "nodestep_server.cli"}
DIRECT_WRITE = r"(?!_files\.)\S+\.(write_text|write_bytes|tofile)\(|\S*\bopen\(.*'[wax]b?'\)"
WRITE_ONLY_TEMPORARY_FILES = {"numpy_files.py"}
KERNEL = ROOT / "examples" / "buggy_conv.c"


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch, digits):
    monkeypatch.chdir(tmp_path)
    shutil.copy(digits, "m.tflite")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refusal(folder, *arguments, **options):
    before = contents(folder)
    result = run_command(*arguments, **options)
    assert contents(folder) == before
    assert result.returncode == 2
    return result.stderr


def commands():
    from nodestep_proto.support.command_line import Subcommands

    for program, package in PROGRAMS.items():
        group = Subcommands(program)
        group.package = package
        for name in group.list_commands(None):
            yield group, group.get_command(None, name)


def test_every_option_that_names_a_file_declares_what_it_does_with_it():
    from nodestep_proto.support.file_options import Reads, Writes

    for _, command in commands():
        writes = any(isinstance(each.type, Writes) for each in command.params)
        for each in command.params:
            said = "" if getattr(each, "is_flag", False) else getattr(each, "help", None) or ""
            if re.match(r"(Also )?(write|save)", said, re.IGNORECASE) or "--output" in each.opts:
                assert isinstance(each.type, Writes), (command.name, each.name)
            is_file = re.search("FILE|FOLDER|MODEL", each.metavar or each.name.upper())
            if writes and (is_file or isinstance(each.type, click.Path | click.File)):
                assert isinstance(each.type, Reads | Writes), (command.name, each.name)


def test_every_option_that_writes_keeps_the_rule(tmp_path, monkeypatch):
    from nodestep_proto.errors import UsageError
    from nodestep_proto.support import files
    from nodestep_proto.support.file_options import Reads, Writes

    def expect_refusal(group, command, given, reason):
        monkeypatch.setattr(files, "_sources", [])
        for each in command.params:
            if each.required and each not in given:
                given[each] = getattr(each.type, "choices", ["m.tflite"])[0]
        arguments = [
            value if isinstance(each, click.Argument) else f"{each.opts[-1]}={value}"
            for each, value in given.items()
        ]
        with pytest.raises(UsageError, match=reason):
            group.main([command.name, *arguments], standalone_mode=False)

    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "notes").write_text("mine")
    (tmp_path / "empty").touch()  # Any kind may replace it, so only its being read protects it.
    os.link("empty", "alias")
    before, walked = contents(tmp_path), set()
    for group, command in commands():
        for option in (each for each in command.params if isinstance(each.type, Writes)):
            walked.add(f"{command.name} {option.opts[-1]}")
            for victim in ("m.tflite", "folder", "folder/notes"):
                reason = "that is not|a folder|no earlier export|Not a directory"
                expect_refusal(group, command, {option: victim}, reason)
            if not isinstance(option.type.kind, files.FileKind):
                continue
            for source in command.params:
                if isinstance(source.type, Reads) and source.name != option.type.updates:
                    expect_refusal(group, command, {source: "empty", option: "alias"}, "reads")
    assert contents(tmp_path) == before
    assert walked >= {"run --dump", "bench --save", "compare --reproduce", "export --output"}


def test_the_client_and_the_commands_write_in_no_other_way():
    for folder in ("client/nodestep", "server/nodestep_server/cli"):
        for path in (ROOT / folder).rglob("*.py"):
            if path.name in WRITE_ONLY_TEMPORARY_FILES:
                continue
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                call = ast.unparse(node) if isinstance(node, ast.Call) else ""
                assert not re.match(DIRECT_WRITE, call), f"{path}: use files.py for {call}"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("bench --csv other.tflite m.tflite", "not a table of node times"),
        ("run m.tflite -i 0=x.csv --csv x.csv", "which this command reads"),
        ("run m.tflite -i data --csv data/x.csv", "a file in data, which this command reads"),
        ("run m.tflite --csv x.csv", "not a table of node times"),
        ("run m.tflite --dump x.npz", "not a dump"),
        ("bench m.tflite --baseline base.json --chrome-trace base.json", "this command reads"),
        ("info m.tflite --html ./m.tflite", "which this command reads"),
        ("run m.tflite --csv new --html ./new", "--html and --csv would both write"),
        ("run m.tflite --threads 1 --threads=2", "--threads takes one value, but was given 2"),
        ("run m.tflite -t local --target local", "--target takes one value"),
        ("run m.tflite --shape x=1 --shape x=2", "'x' is given twice"),
    ],
)
def test_nothing_is_lost(tmp_path, command, reason):
    shutil.copy("m.tflite", "other.tflite")
    shutil.copy(ROOT / "tests/formats/version_1/bench.json", "base.json")
    np.savez("x.npz", mine=np.zeros(3))
    os.mkdir("data")
    for name in ("x.csv", "data/x.csv"):
        (tmp_path / name).write_text("0," * 63 + "0")
    assert reason in refusal(tmp_path, *command.split())


@pytest.mark.needs(M4)
def test_firmware_replaces_only_firmware(tmp_path):
    shutil.copy(KERNEL, "k.c")
    shutil.copy(shutil.which("ls"), "program.elf")
    build = "firmware", "--board", "mps2-an386", "--model", "m.tflite", "--kernels", "k.c"
    for more, reason in (
        (["-o", "k.c"], "which this command reads"),
        (["-o", "program.elf"], "not firmware that nodestep built"),
        (["-o", "f.elf", "--model", "m.tflite"], "two models have the prefix 'm'"),
        (["-o", "f.elf", "--board", "posix"], "--board takes one value"),
    ):
        assert reason in refusal(tmp_path, *build, *more, module="nodestep_server")
    released = ROOT / "tests/formats/version_1/firmware.elf"
    shutil.copy(released, "f.elf")
    for _ in range(2):
        os.chmod("f.elf", 0o600)
        assert run_command(*build, "-o", "f.elf", module="nodestep_server").returncode == 0
        assert stat.S_IMODE(os.stat("f.elf").st_mode) == 0o600
    assert (tmp_path / "f.elf").read_bytes() != released.read_bytes()


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("save x.npy in0", "which this command reads"),
        ("set in0 = y.npy\nsave y.npy in0", "which this command reads"),
        ("save z.npz", "not a dump"),
    ],
)
def test_the_shell_saves_over_no_input(tmp_path, server, open_model, script, reason):
    tensor = open_model("m.tflite").inputs[0]
    for name in ("x.npy", "y.npy"):
        np.save(name, np.ones(tensor.shape, tensor.dtype))
    np.savez("z.npz", mine=np.zeros(3))
    shell = "shell", "m.tflite", "-t", server.url, "-i", "x.npy"
    assert reason in refusal(tmp_path, *shell, input=script)


@pytest.mark.parametrize("command", ["run --dump d", "bench --brief --save d"])
@pytest.mark.slow
def test_an_earlier_result_is_replaced_and_keeps_its_permissions(tmp_path, server, command):
    options = "m.tflite", "-t", server.url, "--repeat", 1
    arguments = *command.split(), *options, "--csv", "c", "--html", "h", "--chrome-trace", "t"
    assert run_command(*arguments).returncode == 0
    modes = {"d": 0o600, "c": 0o640, "h": 0o666, "t": 0o700}
    for name, mode in modes.items():
        os.chmod(name, mode)
        os.utime(name, (0, 0))
    again = run_command(*arguments)
    assert again.returncode == 0, again.stderr
    assert {name: stat.S_IMODE(os.stat(name).st_mode) for name in modes} == modes
    assert all(os.stat(name).st_mtime for name in modes)


def test_what_the_release_wrote_is_recognized():
    from nodestep._file_kinds import BENCHMARK, DUMP

    for kind, name in ((DUMP, "dump.npz"), (BENCHMARK, "bench.json")):
        kind.require_writable(shutil.copy(ROOT / "tests/formats/version_1" / name, name))


def test_a_pipe_is_written_to(server):
    result = run_command("info", "m.tflite", "-t", server.url, "--html", "/dev/stdout")
    assert (result.returncode, result.stdout[:15]) == (0, "<!DOCTYPE html>")


def test_the_draft_of_a_killed_write_is_cleared_but_not_one_in_use(tmp_path):
    from nodestep_proto.support.files import FileKind, replacing, write_file

    program = """
import sys
from nodestep_proto.support.files import FileKind, replacing
with replacing("result", FileKind("text", bool)):
    print("writing", flush=True)
    sys.stdin.read()
"""
    kind, result = FileKind("text", bool), tmp_path / "result"
    result.write_bytes(b"old")
    result.chmod(0o600)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as writer:
        assert writer.stdout.readline() == b"writing\n"
        write_file(result, kind, b"second")
        (draft,) = tmp_path.glob(".result.*")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
        writer.kill()
    with pytest.raises(KeyboardInterrupt), replacing(result, kind) as file:
        file.write(b"half of the third")
        raise KeyboardInterrupt
    assert (result.read_bytes(), list(tmp_path.glob(".*"))) == (b"second", [])


def test_a_draft_that_the_release_left_is_cleared(tmp_path, server):
    (tmp_path / ".page.html.4242.tmp").write_text("half")
    assert run_command("info", "m.tflite", "-t", server.url, "--html", "page.html").returncode == 0
    assert sorted(os.listdir()) == ["m.tflite", "page.html"]


def test_a_limit_given_twice_is_refused(tmp_path):
    arguments = "serve", "--listen", "127.0.0.1:0", "--limit", "nodes=1", "--limit", "nodes=2"
    assert "given twice" in refusal(tmp_path, *arguments, module="nodestep_server", timeout=60)
