"""`run` and `validate` with --stream and --carry."""

import json

import numpy as np
import pytest

import nodestep
from support.tools import M4

FRAMES = "-i", "ones.npy"


def first_values(result):
    return [outputs[0][0][0] for outputs in json.loads(result.stdout)["frames"]]


@pytest.mark.parametrize(("option", "last"), [("--stream", 3), ("--no-stream", 1)])
def test_run_prints_each_frame(total, command, option, last):
    printed = command("run", total, *FRAMES, "--samples", 3, option).stdout
    assert printed.endswith(f" 2: [{last} {last} {last} {last}]\n")


@pytest.mark.slow
def test_an_output_is_carried_to_an_input(handing_on, command):
    options = *FRAMES, "--carry", "after=before"
    assert first_values(command("run", handing_on, *options, "--json")) == [*range(1, 101)]
    assert "reference: 100 of 100" in command("validate", handing_on, *options).stdout


def test_validate_shows_each_frame_and_the_first_wrong_one(total, command, tmp_path):
    device = np.cumsum(np.ones((100, 4), np.float32), axis=0)
    device[40:] += 1
    np.save(tmp_path / "device.npy", device)
    options = *FRAMES, "--expected", "device.npy"
    assert "Add --stream" in command("validate", total, *options, status=2).stderr
    result = json.loads(command("validate", total, *options, "--stream", "--json", status=1).stdout)
    assert [frame["agrees"] for frame in result["frames"]] == [True] * 40 + [False] * 60
    assert result["first_wrong_frame"] == 40


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", ["local", pytest.param("qemu:mps2-an386", marks=pytest.mark.needs(M4))]
)
@pytest.mark.parametrize("name", ["trained_lstm_int8", "keyword_scrambled_8bit"])
def test_a_hundred_frames_equal_tflite_micro(shared, command, tmp_path, name, target):
    from tflite_micro.python.tflite_micro import runtime

    model, config = shared / "models" / f"{name}.tflite", runtime.InterpreterConfig
    micro = runtime.Interpreter.from_file(
        str(model), arena_size=1 << 20, intrepreter_config=config.kPreserveAllTensors
    )
    details = micro.get_input_details(0)
    limits = np.iinfo(details["dtype"])
    shape = 100, *details["shape"]
    frames = np.random.default_rng(0).integers(limits.min, limits.max, shape, details["dtype"])
    np.save(tmp_path / "frames.npy", frames)
    expected = []
    for frame in frames:
        micro.set_input(frame, 0)
        micro.invoke()
        expected.append([micro.get_output(0).tolist()])
    options = "-i", "frames.npy", "--stream", "--json"
    result = command("run", model, *options, "--dump", "last.npz", target=target)
    assert json.loads(result.stdout)["frames"] == expected
    # The keyword model's output is saturated, so only its other tensors show the state.
    last = nodestep.load(tmp_path / "last.npz")
    for node in last.nodes:
        theirs = micro.GetTensor(node.outputs[0].index, 0)["tensor_data"]
        np.testing.assert_array_equal(last.get_node_output(node), theirs)
    exact = "--against", "tflite-micro", "--exact"
    compared = json.loads(command("compare", model, *options, *exact, target=target).stdout)
    assert {node["verdict"] for node in compared["nodes"]} == {"exact"}
