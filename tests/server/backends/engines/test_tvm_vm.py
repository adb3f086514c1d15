"""Libraries for TVM's virtual machine, which TVM compiles here, against numpy."""

import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nodestep
from nodestep._open import describe
from nodestep.compat import tvm as compat
from nodestep_server.backends import open_engine
from nodestep_server.backends.base import Caller, TargetSettings
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions
from support.relax_models import WEIGHTS, compile_function, dense_executable, exported

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def executable():
    return dense_executable()


@pytest.fixture(scope="session")
def dense(executable):
    return exported(executable)


@pytest.fixture(scope="module")
def session(dense, trusting_server):
    with nodestep.open(dense, trusting_server.url, shapes={"x": (3, 4)}) as opened:
        yield opened


def batch(size):
    return np.random.default_rng(size).standard_normal((size, 4), np.float32)


def expected(x):
    product = x @ WEIGHTS
    result = np.tanh(np.maximum(product, 0))
    return [product, np.maximum(product, 0), result.reshape(-1, 2), result.reshape(-1)]


def test_a_dynamic_batch_is_traced_at_two_sizes(dense, session, trusting_server):
    with nodestep.open(dense, trusting_server.url, engine="tvm") as single:
        assert "--shape" in single.model.notes[0]
        for opened, x in ((session, batch(3)), (single, batch(1))):
            opened.set_input("x", x)
            traced = list(opened.trace())
            assert [node.op for node, _ in traced[:3]] == ["matmul", "relu", "tir_tanh"]
            for (_, (found,)), value in zip(traced, expected(x), strict=True):
                assert_allclose(found, value, atol=1e-5, strict=True)


def test_compare_names_a_planted_kernel(session, trusting_server, tmp_path):
    planted = exported(dense_executable(floor=0.25))
    session.set_input("x", batch(3))
    session.dump(tmp_path / "right.npz")
    with nodestep.open(planted, trusting_server.url, shapes={"x": (3, 4)}) as wrong:
        wrong.set_input("x", batch(3))
        for against in (session, tmp_path / "right.npz"):
            assert nodestep.compare(wrong, against).first_wrong.op == "relu"


def test_against_itself_it_is_sent_to_a_dump_and_not_to_the_reference(dense):
    with nodestep.open(dense, "local") as opened:
        notes = " ".join(nodestep.compare(opened, "local", quick=True).notes)
    assert "a dump of another build" in notes and "reference" not in notes


def test_the_profile_has_each_call_and_the_overhead(session):
    session.set_input("x", batch(3))
    profile = session.profile()
    assert [each.min > 0 for each in profile.timings] == [True] * 4
    report = profile.as_json()
    assert report["vm_overhead_seconds"] == profile.whole.median - report["sum_of_nodes_seconds"]
    assert "VM overhead" in profile.table(width=200)


def test_a_script_validates_and_profiles(executable, trusting_server):
    device = compat.cpu(target=trusting_server.url)
    vm = compat.relax.VirtualMachine(executable, device)
    x = batch(5)
    assert_allclose(vm["main"](compat.runtime.tensor(x)).numpy(), expected(x)[-1], atol=1e-5)
    vm.set_input("main", -x)
    vm.invoke_stateful("main")
    assert_allclose(vm.get_outputs("main").numpy(), expected(-x)[-1], atol=1e-5)
    assert len(vm.time_evaluator("invoke_stateful", device, repeat=2)("main").results) == 2
    report = json.loads(compat.runtime.profiler_vm.VirtualMachineProfiler.profile(vm).json())
    assert report["calls"][0]["Argument Shapes"]["string"].startswith("float32[5")
    assert report["device_metrics"]["vm"]["Name"] == {"string": "VM overhead"}


def test_it_is_native_code_even_to_describe(dense, server, trusting_server):
    for call in (nodestep.open, describe):
        with pytest.raises(nodestep.AccessError, match="--allow-native-code"):
            call(dense, server.url)
    assert len(describe(dense, trusting_server.url).nodes) == 4


def test_a_branch_is_refused_by_name(trusting_server):
    from tvm import relax

    def body(builder, x, flag):
        return builder.emit(relax.If(flag, relax.op.add(x, x), relax.op.negative(x)))

    library = exported(compile_function({"x": ((2,), "float32"), "flag": ((), "bool")}, body))
    with pytest.raises(nodestep.ModelError, match="function 'main' has a branch or a loop"):
        nodestep.open(library, trusting_server.url)


def test_a_shape_that_depends_on_the_data_is_refused_by_name(trusting_server):
    from tvm import relax

    def body(builder, x):
        return builder.emit(relax.op.unique(relax.op.add(x, x)))

    library = exported(compile_function({"x": ((3,), "float32")}, body))
    with nodestep.open(library, trusting_server.url) as opened:
        with pytest.raises(nodestep.ModelError, match=r"unique.* depends on the data"):
            opened.run([np.float32([1, 2, 3])])
        assert_array_equal(opened.debug_get_output(0), [2, 4, 6])


def test_without_tvm_the_package_is_named(dense, monkeypatch):
    bundle, options = Bundle({"model.so": dense}), ModelOptions(engine="tvm")
    graph, target = import_model(bundle, options), open_engine("tvm", TargetSettings())
    monkeypatch.setitem(sys.modules, "tvm", None)
    with pytest.raises(nodestep.UsageError, match="pip install apache-tvm"):
        target.open(bundle, graph, options, Caller())
