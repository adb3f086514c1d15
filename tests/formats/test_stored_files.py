"""What users stored in each version of the formats still opens. Never remake these files: when a
format changes, add a folder.

Each firmware is `nodestep-server firmware --board mps2-an386`, stripped: with `--model` and the
model of the same prefix, or with `--arena 128K` for the loader. It speaks the link and the command
set of its day. The manifest is that of `export --cpu cortex-m4 --model model.tflite`. Version 2
has a manifest, one of the files that it lists, and a dump of frame 40 of stateful_model.tflite.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.boards import running_board
from support.servers import run_command
from support.tflite_micro_oracle import Oracle
from support.tools import M4

MODELS = {"": "model.tflite", "onnx_": "onnx_model.onnx", "stateful_": "stateful_model.tflite"}


@pytest.fixture
def stored():
    return Path(__file__).with_name("version_1")


def expect_dump(session, file):
    dump = np.load(file)
    inputs = [dump[f"input:{index}"] for index in range(len(session.inputs))]
    for node, (output,) in session.trace(inputs):
        np.testing.assert_array_equal(output, dump[f"{node.index}:0"], strict=True)


@pytest.mark.parametrize("prefix", MODELS)
@pytest.mark.slow
def test_flashed_firmware_gives_the_dumps_tensors(stored, prefix):
    with (
        running_board("mps2-an386", stored / f"{prefix}firmware.elf") as board,
        nodestep.open(stored / MODELS[prefix], board.url) as session,
    ):
        expect_dump(session, stored / f"{prefix}dump.npz")
        assert session.run_individual_node(0).instructions > 0
        assert not nodestep.compare(session, check_memory=True).wrong


@pytest.mark.slow
def test_flashed_firmware_carries_state_from_pass_to_pass(stored):
    model, dump = stored / MODELS["stateful_"], np.load(stored / "stateful_dump.npz")
    oracle = Oracle(model.read_bytes())
    with (
        running_board("mps2-an386", stored / "stateful_firmware.elf") as board,
        nodestep.open(model, board.url) as session,
    ):
        for _ in range(4):
            oracle.check(session, [dump["input:0"], dump["input:1"]])


@pytest.mark.slow
def test_firmware_without_a_model_takes_each(stored):
    with running_board("mps2-an386", stored / "loader_firmware.elf") as board:
        for prefix, model in MODELS.items():
            with nodestep.open(stored / model, board.url) as session:
                expect_dump(session, stored / f"{prefix}dump.npz")


def test_an_export_is_replaced_by_the_next(stored, tmp_path):
    shutil.copy(stored / "nodestep-export.json", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    options = "--cpu", "cortex-m4", "--model", stored / "model.tflite", "-o", tmp_path
    result = run_command("export", *options, module="nodestep_server")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "generated" / "model.c").is_file()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_manifest_of_version_2_tells_an_edit_from_what_was_exported(stored, tmp_path):
    shutil.copytree(stored.with_name("version_2"), tmp_path, dirs_exist_ok=True)
    listed = tmp_path / "CMakeLists.txt"
    exported = listed.read_bytes()
    export = "export", "--cpu", "rv32", "--model", stored / "model.tflite", "-o", tmp_path

    listed.write_bytes(exported + b"# Mine\n")
    refused = run_command(*export, module="nodestep_server")
    assert "was edited or added there: CMakeLists.txt" in refused.stderr

    listed.write_bytes(exported)
    assert run_command(*export, module="nodestep_server").returncode == 0
    assert listed.read_bytes() != exported
    assert not list(tmp_path.glob("*.zip"))


@pytest.mark.parametrize(("option", "name"), [("--against", "dump.npz"), ("--log", "tap.txt")])
def test_a_dump_and_a_log_are_judged_whole(stored, server, option, name):
    result = run_command(
        "compare", "model.tflite", "-t", server.url, option, name, "--json", cwd=stored
    )
    assert [node["verdict"] for node in json.loads(result.stdout)["nodes"]] == ["exact"] * 9


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_a_dump_with_state_repeats_its_pass(stored, server, version):
    path = stored.with_name(version) / "stateful_dump.npz"
    with nodestep.open(stored / MODELS["stateful_"], server.url) as session:
        assert [each.verdict for each in nodestep.compare(session, path).nodes] == ["exact"] * 2
        dump = nodestep.load(path)
        dump.restore(session)
        np.testing.assert_array_equal(session.run()[0], dump.get_output(0))
    assert len(dump.get_state()) == {"version_1": 0, "version_2": 3}[version]


@pytest.mark.needs(M4)
def test_a_saved_benchmark_is_a_baseline(stored):
    options = "-t", "board=qemu:mps2-an386", "--kernels", "reference", "-i", "dump.npz"
    gate = "--baseline", "bench.json", "--fail-over", "5%"
    result = run_command("bench", "model.tflite", *options, *gate, "--json", cwd=stored)
    assert (result.returncode, json.loads(result.stdout)["regressed"]) == (1, True), result.stderr
