"""With no options, a fault is blamed on its node or its input, and its cause is named."""

import json

import numpy as np
import pytest

import nodestep
from nodestep._recordings.input_mistakes import explain_input
from nodestep._recordings.recording import Digest, digest
from support import faulty_model
from support.graphs import chain
from support.servers import run_command

KERNELS = {
    "int16_overflow": (0, "narrow_accumulator"),
    "lookup_off_by_one": (0, "output_offset"),
    "needs_alignment": (2, "alignment"),
    "per_tensor_scale": (2, "one_scale"),
    "scratch_overrun": (1, "scratch_too_small"),
    "second_run_drifts": (0, "scratch_read_first"),
    "zero_scratch": (1, "scratch_too_small"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNELS)
def test_faults_from_public_bug_reports(name, shared):
    folder, (node, kind) = shared / "cases" / "kernels", KERNELS[name]
    kernels = [folder / "layers.h", folder / f"{name}.c"]
    with nodestep.open(folder / f"{name}.tflite", kernels=kernels) as session:
        found = nodestep.compare(session)
    result = found.nodes[node]
    assert (found.first_wrong, result.cause and result.cause.kind) == (result.node, kind)
    assert {found.nodes[each.index].cause.kind for each in found.wrong} == {kind}
    assert result.verdict == ("exact" if kind == "alignment" else "wrong")
    assert json.loads(found.json())["nodes"][node]["cause"]["kind"] == kind
    assert result.cause.description in result.findings[-1]


def causes_by_node(session, inputs):
    found = nodestep.compare(session, inputs=inputs)
    return {each.index: found.nodes[each.index].cause.kind for each in found.wrong}


@pytest.mark.slow
def test_misuses_of_memory(trusting_server):
    model, node = faulty_model.model(), faulty_model.NODE
    with nodestep.open(model, trusting_server.url, kernels=faulty_model.KERNELS) as session:
        unused = faulty_model.unused_offset(session) - session.nodes[node].outputs[0].arena_offset
        for fault, kind in [
            ("ACCUMULATES", "output_read_first"),
            ("READS_UNUSED", "stray_read"),
            ("KEEPS_COUNT", "drift"),
            ("WRITES_WEIGHT", "stray_write"),
            ("HEALTHY", "damaged_weight"),
        ]:
            assert causes_by_node(session, faulty_model.inputs(fault, unused)) == {node: kind}, (
                fault
            )


@pytest.mark.slow
def test_a_kernel_that_runs_out_of_stack(open_with):
    source = """
        static ns_status hog(const ns_call *call) {
            volatile char frame[1100 << 10];
            for (unsigned i = 0; i < sizeof frame; i++) frame[i] = 1;
            const float *a = ns_input(call, 0).data, *b = ns_input(call, 1).data;
            for (unsigned i = 0; i < 4; i++) {
                ((float *)ns_output(call, 0).data)[i] = a[i] + b[i % ns_input(call, 1).count];
            }
            return NS_OK;
        }
        NS_USER_KERNEL(hog, .node = 1);"""
    inputs = [np.ones((1, 4), np.float32)]
    assert causes_by_node(open_with(chain(3), source), inputs) == {1: "stack_overflow"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["off_by_128", "bgr", "lost_byte"])
def test_a_log_names_the_mistake_in_its_input(kind, shared, server, tmp_path):
    folder = shared / "cases" / "logs"
    lines = (folder / f"input_{kind}.log").read_text().splitlines(keepends=True)
    (digests := tmp_path / "digests.log").write_text("".join(a for a in lines if " T " not in a))
    common = "compare", folder / "image.tflite", "-i", folder / "image.npy", "-t", server.url
    found = run_command(*common, "--log", digests, "--json")
    result = json.loads(found.stdout)
    assert (found.returncode, result["wrong_inputs"][0]["cause"]["kind"]) == (1, kind)
    assert {node["verdict"] for node in result["nodes"]} == {"exact"}
    whole = run_command(*common, "--log", folder / f"input_{kind}.log")
    assert result["wrong_inputs"][0]["cause"]["description"] in whole.stdout


@pytest.mark.slow
def test_one_input_with_several_results_is_a_finding(shared, server):
    folder = shared / "cases" / "logs"
    common = "compare", folder / "image.tflite", "-i", folder / "image.npy", "-t", server.url
    found = run_command(*common, "--log", folder / "drift.log", "--json")
    result = json.loads(found.stdout)
    node = result["nodes"][result["first_wrong"]]
    assert (found.returncode, node["index"], node["cause"]["kind"]) == (1, 2, "drift")
    assert "one input gave 3 different results" in node["findings"][0]
    # Only the run that matched has values, so the error is unknown, not zero.
    assert (node["results"][0]["own"], node["results"][0]["accumulated"]) == (None, None)


@pytest.fixture
def image(shared, open_model):
    """A session whose input is int8 pixels that stand for 0 to 1, and a value for it."""
    folder = shared / "cases" / "logs"
    return open_model(folder / "image.tflite"), np.load(folder / "image.npy")


def test_each_mistake_in_an_input_is_told_from_its_digest(image):
    session, right = image
    tensor, flat = session.inputs[0], right.ravel()
    real = ((right.astype(np.float64) + 128) * tensor.quantization.scales[0]).astype(np.float32)
    for kind, had in {
        "off_by_128": (right.astype(int) + 128).astype(np.uint8).view(np.int8),
        "not_scaled": np.rint(real).astype(np.int8),
        "scaled_twice": tensor.quantization.quantize(real / np.float32(255), np.int8),
        "bgr": right[..., [2, 1, 0]],
        "planar": right.transpose(0, 3, 1, 2),
        "float_bytes": real.ravel().view(np.int8)[: right.size],
        "swapped_bytes": flat.view(np.int16).byteswap().view(np.int8),
        "lost_byte": np.append(np.delete(flat, 77), np.int8(0)),
        "constant": np.full_like(right, 5),
        None: np.roll(flat, 9),
    }.items():
        value = had.reshape(right.shape)
        for seen in (value, Digest(digest(value))):
            explained = explain_input(tensor, [right], seen)
            assert (explained and explained.cause.kind) == kind
            assert not explained or (explained.value == value).all()


def test_a_dump_is_judged_on_the_input_that_it_had(image, tmp_path):
    session, right = image
    session.set_input(0, right[..., ::-1])
    session.dump(tmp_path / "board.npz")
    found = nodestep.compare(session, tmp_path / "board.npz", [right])
    assert [each.cause.kind for each in found.wrong_inputs] == ["bgr"] and not found.wrong
    assert "Likely cause: red and blue are swapped" in found.table()
