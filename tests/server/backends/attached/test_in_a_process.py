"""Real TFLite Micro, from its wheel, in a process under gdbserver."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nodestep
from support import tflite_stateful_cases
from support.micro_firmware import SEVEN
from support.micro_process import running_micro
from support.servers import running_server
from support.tflite_builder import ModelBuilder

pytestmark = pytest.mark.slow

MODELS = [
    *("ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"),
    "trained_lstm_int8",
]


@pytest.fixture(scope="module")
def process():
    with running_micro() as running:
        yield running


@pytest.fixture(scope="module")
def attach(process):
    with running_server("--target", process.url, "--elf", process.elf) as server:
        yield lambda model, **options: nodestep.open(model, server.url, **options)


def noise(session, seed):
    generator = np.random.default_rng(seed)
    return [generator.integers(-100, 100, each.shape).astype(each.dtype) for each in session.inputs]


def verdicts(comparison):
    return {each.verdict for each in comparison.nodes}


def assert_undisturbed(process, reference, samples):
    """Every result since the model was loaded is the one that it would have had, state and all."""
    process.next_result()
    reference.reset_state()
    for result in process.results():
        expected = reference.run(samples[result.sample])
        for found, wanted in zip(result.outputs, expected, strict=True):
            assert_array_equal(found, wanted)


@pytest.mark.parametrize("name", MODELS)
def test_every_node_is_exact_and_the_process_carries_on(process, attach, open_model, shared, name):
    path = shared / "models" / f"{name}.tflite"
    reference = open_model(path)
    samples = [noise(reference, seed) for seed in range(2)]
    process.load(path, samples)
    with attach(path) as session:
        own = session.remote.get_inputs()[0]
        assert any(np.array_equal(own, sample[0]) for sample in samples)
        assert verdicts(nodestep.compare(session)) == {"exact"}
        given = noise(session, 2)
        session.reset_state()
        assert_array_equal(session.run(given)[0], reference.run(given)[0])
        session.execute_node(1)
    assert_undisturbed(process, reference, samples)


@pytest.mark.parametrize("case", [tflite_stateful_cases.variables, tflite_stateful_cases.loop])
def test_variables_and_control_flow(process, attach, open_model, case):
    model = case("float32")
    reference = open_model(model)
    samples = [[np.full(each.shape, n, each.dtype) for each in reference.inputs] for n in (1, 3)]
    process.load(model, samples)
    process.next_result()
    with attach(model) as session:
        assert verdicts(nodestep.compare(session)) == {"exact"}
        session.reset_state()
        for sample in samples:
            for found, wanted in zip(session.run(sample), reference.run(sample), strict=True):
                assert_array_equal(found, wanted)
    assert_undisturbed(process, reference, samples)


def test_a_wrong_kernel_is_blamed(process, attach, digits):
    process.load(digits, [[SEVEN]], wrong_kernel=2)
    with attach(digits) as session:
        assert [node.index for node in nodestep.compare(session).wrong] == [2]


def test_a_programs_wrong_input_is_named(process, attach, digits):
    process.load(digits, [[SEVEN ^ np.int8(-128)]])
    with attach(digits) as session:
        found = nodestep.compare(session, inputs=[SEVEN])
    assert [each.cause.kind for each in found.wrong_inputs] == ["off_by_128"]
    assert verdicts(found) == {"exact"} and not found.further_passes


def test_a_stray_write_is_blamed_on_the_writer_and_not_on_the_reader(
    process, attach, open_model, digits
):
    skipped = open_model(digits).nodes[1].outputs[0]
    assert skipped.last_use == 4
    process.load(digits, [[SEVEN]], stray_write=(3, skipped.index))
    with attach(digits) as session:
        assert [node.index for node in nodestep.compare(session).wrong] == [3]
        assert [node.index for node in nodestep.compare(session, inputs=[SEVEN]).wrong] == [3]
        (finding,) = session.check_memory().findings
        assert (finding.node, finding.kind, finding.tensor.index) == (
            3,
            "stray_write",
            skipped.index,
        )


def test_scratch_memory_is_no_stray_write(process, attach, shared, caplog):
    path = shared / "models" / "keyword_scrambled_8bit.tflite"
    process.load(path)
    with attach(path) as session:
        assert not session.check_memory().findings
    assert "scratch memory was not found" not in caplog.text


def test_a_model_of_one_node_is_rewound(process, attach):
    builder = ModelBuilder()
    x, y = builder.input("x", (2,)), builder.tensor("y", (2,))
    builder.node("ADD", [x, x], [y])
    model = builder.build([y])
    process.load(model, [[np.float32([1, 2])]])
    with attach(model) as session:
        assert_array_equal(session.run()[0], [2, 4])
        assert_array_equal(session.run([np.float32([5, 6])])[0], [10, 12])
    process.next_result()
    assert {tuple(each.outputs[0]) for each in process.results()} == {(2, 4)}


def test_weights_are_held_against_the_file(process, attach, open_model, digits):
    name, weight = max(open_model(digits).get_graph_params().items(), key=lambda each: each[1].size)
    right = digits.read_bytes()
    process.load(right.replace(weight.tobytes(), (~weight).tobytes()))
    with attach(digits) as session:
        with pytest.raises(nodestep.TargetError, match="differs from the model") as error:
            session.run()
        assert repr(name) in str(error.value)
        assert nodestep.compare(session).first_wrong.index == error.value.node


def test_no_inference_is_a_refusal_and_the_process_goes_on(process, attach, digits, shared):
    process.load(digits, idle=True)
    with pytest.raises(nodestep.TargetError, match=r"no inference arrived in 0\.2 s"):
        attach(digits, wait=0.2)
    process.load(shared / "models" / "ad01_int8.tflite")
    with pytest.raises(nodestep.TargetError, match="of another model"):
        attach(digits, wait=2)
    assert process.next_result().outputs
