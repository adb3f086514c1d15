"""Scripts in the style of TVM's graph executor, debugger and virtual machine."""

import importlib
import json
import operator
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nodestep
from nodestep.compat import tvm
from nodestep.compat.tvm import debug_executor, graph_executor
from support import tvm_builder as build
from support.servers import ROOT
from support.tvm_builder import WEIGHT, X, small_graph_values

GRAPH = build.small_graph().decode()


@pytest.fixture
def remote(trusting_server):
    host, port = trusting_server.url.removeprefix("grpc://").split(":")
    return tvm.rpc.connect(host, int(port))


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "model.so"
    path.write_bytes(build.small_library())
    return path


@pytest.fixture
def debugger(remote, library, tmp_path):
    remote.upload(library)
    lib = remote.load_module("model.so")
    module = debug_executor.create(lib["get_graph_json"](), lib, remote.cpu(), tmp_path / "a" / "b")
    yield module
    module.exit()


def result(x=X, weight=WEIGHT):
    return small_graph_values(x, weight)[5][0]


def test_stepping_never_takes_a_node_for_an_entry(debugger):
    expected = small_graph_values()
    debugger.set_input("x", tvm.nd.array(X))
    for node, outputs in enumerate(expected):
        debugger["execute_node"](node)
        for k, value in enumerate(outputs):
            assert_array_equal(debugger["get_node_output"](node, k).numpy(), value)
    with pytest.raises(nodestep.UsageError, match="no output 2"):
        debugger["get_node_output"](3, 2)
    out = tvm.nd.empty((2, 2))
    assert debugger.debug_get_output("reshape_nop", out) is out
    assert_array_equal(out.numpy(), expected[4][0])
    assert_array_equal(debugger.debug_get_output(5).numpy(), result())
    debugger.set_input(0, X + 1)
    with pytest.raises(nodestep.StaleTensorError):
        debugger["get_node_output"](5, 0)
    with pytest.raises(nodestep.StaleTensorError, match="has not run"):
        debugger.get_output(0)


def test_mistakes_raise_what_tvm_raises(debugger, remote, library):
    with pytest.raises(RuntimeError, match="no input 'y'"):
        debugger.set_input("y", X)
    with pytest.raises(ValueError, match=r"float32\[2, 4\]"):
        debugger.set_input("x", X.ravel())
    with pytest.raises(AttributeError, match="no node named"):
        debugger.debug_get_output("nothing")
    with pytest.raises(RuntimeError, match="id or its name"):
        debugger.debug_get_output(1.0)
    with pytest.raises(RuntimeError, match="has not been uploaded"):
        remote.load_module(library)
    with pytest.raises(RuntimeError, match=r"remote\.cpu"):
        graph_executor.create(GRAPH, remote.load_module("model.so"), tvm.cpu())


def test_what_tvm_does_silently_is_said(debugger, caplog):
    debugger.set_input(x=X.astype(np.float64))
    assert not caplog.text
    debugger.set_input(x=X.astype(np.float64) + 0.1, dense_weight=X)
    assert "changed its values" in caplog.text
    assert "ignoring ['dense_weight']" in caplog.text
    assert debugger.get_input("x").dtype == "float32"
    assert debugger.get_input_info() == ({"x": (2, 4)}, {"x": "float32"})
    assert (debugger.get_num_inputs(), debugger.get_num_outputs()) == (2, 2)
    assert [debugger.get_input_index(name) for name in ("p0", "y")] == [1, -1]


def test_timing_fills_unset_inputs_but_hands_out_no_tensor_from_them(debugger, remote, caplog):
    times = debugger.run_individual(number=2, repeat=3)
    assert "random values for the unset input 'x'" in caplog.text
    assert [len(each) for each in times] == [3] * 6
    assert [min(each) > 0 for each in times] == [False, False, True, True, False, True]
    summary = debugger.benchmark(remote.cpu(), repeat=4, number=2)
    assert len(summary.results) == 4 and 0 < summary.min <= summary.median <= summary.max
    assert str(summary).startswith("Execution time summary:\n mean (ms)   median (ms)")
    for call in (
        debugger.run,
        lambda: debugger.get_output(0),
        lambda: debugger.debug_get_output(2),
    ):
        with pytest.raises(nodestep.UsageError, match="'x' is not set"):
            call()
    report = debugger.profile(x=X)
    assert [call["Name"] for call in report.calls] == ["multiply", "halves", "__nop", "multiply"]
    assert report.calls[0]["Duration (us)"].microseconds > 0
    assert debugger.run_individual_node(2, repeat=2).min > 0
    assert_array_equal(debugger.get_output(0).numpy(), result())


def test_each_run_dumps_its_own_tensors_and_exit_spares_other_files(debugger, tmp_path, capsys):
    folder = tmp_path / "a" / "b" / "_tvmdbg_device_REMOTE[0]_CPU_0"
    for x in (X, X + 1):
        debugger.run(min_repeat_ms=0, sort_by_time=False, x=x)
        tensors = tvm.runtime.load_param_dict((folder / "output_tensors.params").read_bytes())
        assert_array_equal(tensors["multiply_1____topo-index:5____output-num:0"].numpy(), result(x))
        assert_array_equal(debugger.get_output(0).numpy(), result(x))
        names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:]]
        assert names == ["multiply", "halves", "halves", "reshape_nop", "multiply_1"]
    (tmp_path / "a" / "notes.txt").write_text("mine")
    debugger.exit()
    assert list((tmp_path / "a").iterdir()) == [tmp_path / "a" / "notes.txt"]


def test_weights_may_come_after_create_and_change(remote):
    remote.upload(bytearray(build.compiled()), "operators.so")
    module = graph_executor.create(GRAPH, remote.load_module("operators.so"), remote.cpu())
    with pytest.raises(nodestep.ModelError, match="'p0' are missing"):
        module.run(x=X)
    module.load_params(tvm.runtime.save_param_dict({"p0": WEIGHT}))
    module.run()
    assert_array_equal(module.get_output(0).numpy(), result())
    session = module.module.driver.session
    module.run(p0=WEIGHT.copy())
    module.run()
    assert session.nodes_executed == 3 * 6
    module.run(p0=WEIGHT + 1)
    assert_array_equal(module.get_output(0).numpy(), result(weight=WEIGHT + 1))


def test_zero_copy_arrays_follow_each_run(remote, library):
    module = graph_executor.GraphModule(tvm.runtime.load_module(library)["default"](remote.cpu()))
    x, out = tvm.nd.array(X), tvm.nd.empty((4,))
    module.set_input_zero_copy("x", x)
    module.set_output_zero_copy(0, out)
    x.copyfrom(X + 2)
    module.run()
    assert_array_equal(out.numpy(), result(X + 2))
    x.copyfrom(X + 3)
    assert_array_equal(module["debug_get_output"](5).numpy(), result(X + 3))
    x.copyfrom(X + 4)
    module.benchmark(remote.cpu(), repeat=1, number=1)
    assert_array_equal(module.get_output(0).numpy(), result(X + 4))


class Built:
    """Stands for what relay.build returns."""

    def export_library(self, file_name):
        embedded = build.blob(build.factory(GRAPH, {"p0": WEIGHT}))
        data = build.small_library()
        if file_name.endswith(".tar"):
            data = build.archive({"lib0.o": build.compiled(embedded, shared=False)}, "gz")
        Path(file_name).write_bytes(data)


@pytest.mark.slow
def test_create_loads_the_parameters_of_what_relay_built(remote):
    for device in (tvm.cpu(), remote.cpu()):
        module = graph_executor.create(GRAPH, Built(), device)
        module.run(x=X)
        assert_array_equal(module.get_output(0).numpy(), result())


@pytest.mark.parametrize("model", ["tvm", "tflite"])
def test_the_virtual_machines_style_serves_any_model(remote, library, digits, open_model, model):
    if model == "tvm":
        path, samples = library, [X, X + 1, X + 2]
        expected = [result(x) for x in samples]
    else:
        path = digits
        samples = [np.load(digits.with_name(f"{name}.npy")) for name in ("seven", "three", "zero")]
        expected = [open_model(digits).run([x])[0] for x in samples]
    device = remote.cpu()
    vm = tvm.VirtualMachine(tvm.runtime.load_module(path), device)
    session = vm._driver.session
    name = session.inputs[0].name
    with pytest.raises(RuntimeError, match="is not set"):
        vm.invoke("main")
    for call, value in zip(
        [
            lambda: vm.invoke_stateful("main", samples[0]),
            lambda: vm.benchmark(device, samples[1], number=1, repeat=1),
            lambda: vm.profile(**{name: samples[2]}),
        ],
        expected,
        strict=True,
    ):
        returned = call()
        executed = session.nodes_executed
        assert_array_equal(vm.get_outputs()[0].numpy(), value)
        assert session.nodes_executed == executed
    assert json.loads(returned.json())["configuration"]["Executor"] == {"string": "VM"}
    vm.set_input("main", samples[0])
    outputs = vm.invoke("main")
    assert_array_equal((outputs[0] if model == "tvm" else outputs).numpy(), expected[0])
    with pytest.raises(RuntimeError, match="one function"):
        vm.invoke("other")


def test_each_invocation_moves_a_models_state_on_once(remote, shared, open_model):
    path = shared / "models" / "trained_lstm.tflite"
    session, vm = open_model(path), tvm.VirtualMachine(path, remote.cpu())
    x = np.random.default_rng(0).random(session.inputs[0].shape, np.float32)
    expected = [session.run([x])[0] for _ in range(3)]
    assert not np.array_equal(expected[0], expected[1])
    for found, value in zip([vm.run(x), vm.run(), vm.run(x)], expected, strict=True):
        assert_array_equal(found.numpy(), value)


@pytest.mark.slow
def test_the_guides_code_runs(trusting_server, library):
    guide = (ROOT / "docs/reference/tvm.md").read_text()
    script = "\n".join(re.findall(r"(?s)```python\n(.*?)```", guide))
    assert "50151" in script
    np.save(library.with_name("x.npy"), X)
    printed = subprocess.run(
        [sys.executable, "-c", script.replace("50151", trusting_server.url.rpartition(":")[2])],
        cwd=library.parent,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    assert printed.count(str(result())) == 3
    assert "Total_time" in printed and "Execution time summary" in printed


@pytest.mark.parametrize(
    "path",
    [
        "contrib.debugger.debug_executor.create",
        "contrib.debugger.debug_result.DebugResult",
        "contrib.graph_executor.GraphModule",
        "nd.array",
        "rpc.connect",
        "runtime.load_module",
        "runtime.module.BenchmarkResult",
        "runtime.ndarray.NDArray",
        "runtime.profiler_vm.VirtualMachineProfiler",
        "runtime.profiling.Report",
        "runtime.vm.VirtualMachine",
    ],
)
def test_tvms_imports_need_only_a_prefix(path):
    module, _, name = path.rpartition(".")
    imported = getattr(importlib.import_module(f"nodestep.compat.tvm.{module}"), name)
    assert imported is operator.attrgetter(path)(tvm)


def test_a_dump_or_a_library_replaces_only_its_own_kind(remote, library, tmp_path):
    remote.upload(library)
    lib = remote.load_module("model.so")
    module = debug_executor.create(lib["get_graph_json"](), lib, remote.cpu(), tmp_path / "d")
    try:
        module.set_input(0, X)
        for _ in range(2):
            module.run()
            lib.export_library(tmp_path / "copy.so")
        (tensors,) = tmp_path.glob("d/*/output_tensors.params")
        tensors.write_text("mine")
        for write in (module.run, lambda: lib.export_library(tensors)):
            with pytest.raises(nodestep.UsageError, match="would replace"):
                write()
        assert tensors.read_text() == "mine"
    finally:
        module.exit()
