"""`compare --stream`, and comparing with a dump from the middle of a stream."""

import json
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.servers import run_command

FRAMES = "-i", "ones.npy"
STORED = Path(__file__).parents[2] / "formats"

SATURATING_ADD = """
#include "nodestep/user_kernel.h"
static ns_status add(const ns_call *call) {
    const float *a = ns_input(call, 0).data, *b = ns_input(call, 1).data;
    float *sum = ns_output(call, 0).data;
    for (int i = 0; i < 4; i++) sum[i] = a[i] + b[i] > 40 ? 40 : a[i] + b[i];
    return NS_OK;
}
NS_USER_KERNEL(add, .op = "ADD");
"""


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "add.c").write_text(SATURATING_ADD)
    return "--kernels", "add.c"


def verdicts(result):
    return [node["verdict"] for node in json.loads(result.stdout)["nodes"]]


@pytest.mark.slow
def test_a_fault_that_first_shows_at_frame_40_is_found_there(total, command, faulty):
    result = command("compare", total, *FRAMES, "--stream", *faulty, status=1, target="local")
    assert "First wrong: node 3 (ADD 'after'), in frame 40\n" in result.stdout


@pytest.mark.slow
def test_a_fault_is_found_in_state_that_is_carried_outside(handing_on, command, faulty):
    options = *FRAMES, "--carry", "0=0", *faulty, "--json"
    result = json.loads(command("compare", handing_on, *options, status=1, target="local").stdout)
    assert (result["first_wrong_frame"], result["first_wrong"]) == (40, 0)


def test_state_is_carried_outside_from_python_too(handing_on, open_with):
    session, frames = open_with(handing_on, SATURATING_ADD), np.full((6, 1, 4), 10, np.float32)
    result = nodestep.compare(session, samples=frames, carry={"after": "before"})
    assert (result.first_wrong_frame, result.first_wrong.index) == (4, 0)
    assert nodestep.compare(session, samples=2, carry={0: 0}).samples == 2
    for whole in ([frames[0]] * 2, {"before": frames[0], "x": frames[0]}):
        with pytest.raises(nodestep.UsageError, match=r"needs each input once: 'x'$"):
            nodestep.compare(session, samples=[whole], carry={0: 0})
    with pytest.raises(nodestep.UsageError, match="needs the frames"):
        nodestep.compare(session, carry={0: 0})


def test_a_data_set_for_a_model_with_state_is_ambiguous(total, command):
    assert "--no-stream" in command("compare", total, *FRAMES, status=2).stderr


def test_a_healthy_stream_from_python(total, server):
    with nodestep.open(total, server.url) as session:
        result = nodestep.compare(session, samples=5, stream=True)
    assert (result.samples, result.first_wrong_frame, result.wrong) == (5, None, ())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trained_lstm_int8", "keyword_scrambled_8bit"])
def test_a_dump_of_frame_40_is_repeated_in_another_process(shared, command, tmp_path, name):
    model = shared / "models" / f"{name}.tflite"
    stream = command("run", model, "--stream", "--samples", 41, "--dump", "40.npz", "--json")
    assert any(each.any() for each in nodestep.load(tmp_path / "40.npz").get_state().values())
    assert set(verdicts(command("compare", model, "--against", "40.npz", "--json"))) == {"exact"}

    again = command("run", model, "-i", "40.npz", "--dump", "again.npz", "--json")
    last_frame = json.loads(stream.stdout)["frames"][40]
    assert [each["values"] for each in json.loads(again.stdout)["outputs"]] == last_frame
    two = run_command("compare", "again.npz", "--against", "40.npz", "--json", cwd=tmp_path)
    assert set(verdicts(two)) == {"exact"}


def test_two_dumps_are_compared_without_the_model(tmp_path):
    stored = STORED / "version_1" / "dump.npz"
    arrays = dict(np.load(stored))
    arrays["2:0"] = ~arrays["2:0"]
    np.savez(tmp_path / "changed.npz", **arrays)
    result = run_command("compare", tmp_path / "changed.npz", "--against", stored, "--json")
    assert (result.returncode, json.loads(result.stdout)["first_wrong"]) == (1, 2)


def test_a_dump_opens_in_info_and_the_shell(tmp_path):
    stored = STORED / "version_1" / "dump.npz"
    info = run_command("info", stored, "--html", tmp_path / "page.html")
    assert "DEPTHWISE" in info.stdout
    assert '"histogram"' in (tmp_path / "page.html").read_text()

    value = np.load(stored)["2:0"]
    shell = run_command("shell", stored, input="print 2[0, 1, 1, 3]\nstats 2\nstep\n")
    assert f"\n{value[0, 1, 1, 3]}\n" in shell.stdout
    assert f"{value.mean():.6g}" in shell.stdout
    assert "on a dump there is no command 'step'" in shell.stderr


def test_the_referee_starts_from_a_dumps_state(server, tmp_path):
    arrays = dict(np.load(STORED / "version_2" / "stateful_dump.npz"))
    arrays["0:0"] = ~arrays["0:0"]
    np.savez(tmp_path / "changed.npz", **arrays)
    with nodestep.open(STORED / "version_1" / "stateful_model.tflite", server.url) as session:
        result = nodestep.compare(session, tmp_path / "changed.npz")
        assert (result.wrong, result.other_wrong) == ((), session.nodes[:1])
