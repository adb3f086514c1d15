"""The Python names and arguments that the manual of 0.1.0 shows. Programs rely on each of them."""

import importlib
import inspect
from functools import reduce

import numpy as np
import pytest

import nodestep
from nodestep.compat import tvm
from support.servers import ROOT

NAMES = """
    AccessError Clock Comparison Deviation Error ExpiredError Finding LimitError LinkError
    MemoryCheck ModelError Node NodeComparison OutputComparison Profile Quantization Session
    StaleTensorError Statistics TargetError TargetInfo TensorInfo Timing UsageError WatchHit
    Watchpoint __version__ compare open
"""

TIMING = "number repeat min_repeat_ms * cooldown_interval_ms repeats_to_cooldown"
# Those before the * keep their positions too. Those with a ! are the only ones that are required.
ARGUMENTS = {
    "open": "model target * kernels cflags ldflags threads shapes signature params lib "
    "workspace_bytes wait node_timeout elf",
    "compare": "session! against inputs * samples seed stress first exact tolerance steps "
    "check_memory",
    "Watchpoint": "* node minimum maximum saturation",
    "Session.set_input": "input! value!",
    "Session.execute_node": "node!",
    "Session.get_node_output": "node! output",
    "Session.get_output": "output",
    "Session.debug_get_output": "node! output",
    "Session.set_node_output": "node! output! value!",
    "Session.run": "inputs",
    "Session.trace": "inputs nodes",
    "Session.reset_state": "",
    "Session.run_individual_node": f"node! {TIMING}",
    "Session.run_individual": TIMING,
    "Session.benchmark": TIMING,
    "Session.profile": "collectors",
    "Session.check_memory": "",
    "Session.get_node_statistics": "node! output",
    "Session.watch": "watchpoints * until resume",
    "Session.get_graph_params": "",
    "Profile.table": "* costs",
}

MEMBERS = {
    "Session": "nodes inputs outputs arena_bytes image_bytes target cursor nodes_executed",
    "Node": "index name op kernel inputs outputs",
    "TensorInfo": "name shape dtype quantization",
    "TargetInfo": "name facts clock counters capabilities kernels",
    "Timing": "results mean median min max std number clock instructions",
    "Profile": "table csv json counts timings macs bytes_moved",
    "MemoryCheck": "findings stack_bytes",
    "Finding": "node kind message tensor",
    "Statistics": "count minimum maximum mean standard_deviation nans infinities zeros saturated",
    "WatchHit": "message node output watchpoint statistics",
    "Comparison": "nodes wrong first_wrong notes table json samples stress_passes sequence_passes",
    "NodeComparison": "node verdict findings outputs wrong_samples stack_bytes sample inputs",
    "OutputComparison": "tensor channels own accumulated where constant_channels compared "
    "differing wrong saturated nans infinities found expected mismatches",
    "Deviation": "max mean cosine sqnr_db",
    "UsageError": "node",
}

TVM_MODULES = """
    nd rpc debug_executor graph_executor contrib.graph_executor contrib.debugger.debug_executor
    contrib.debugger.debug_result runtime.module runtime.ndarray runtime.profiler_vm
    runtime.profiling runtime.vm
"""
TVM_MEMBERS = {
    "runtime": "load_module",
    "runtime.vm": "VirtualMachine",
    "rpc": "connect",
    "debug_executor": "create",
    "VirtualMachine": "invoke_stateful get_outputs",
    "graph_executor.GraphModule": "set_input run get_output get_input benchmark",
    "debug_executor.GraphModuleDebug": "debug_get_output run_individual_node profile exit",
}


def find(root, dotted):
    return reduce(getattr, dotted.split("."), root)


def test_the_package_has_every_name():
    assert set(NAMES.split()) <= set(nodestep.__all__)
    assert [name for name in NAMES.split() if not hasattr(nodestep, name)] == []


def test_errors_keep_their_families():
    errors = [getattr(nodestep, name) for name in NAMES.split() if name.endswith("Error")]
    assert all(issubclass(each, nodestep.Error) for each in errors)
    assert issubclass(nodestep.StaleTensorError, nodestep.UsageError)
    assert issubclass(nodestep.ExpiredError, nodestep.LinkError)


@pytest.mark.parametrize("function", ARGUMENTS)
def test_arguments_keep_their_names_and_positions(function):
    parameters = dict(inspect.signature(find(nodestep, function)).parameters)
    parameters.pop("self", None)
    by_position, _, by_keyword = ARGUMENTS[function].replace("!", "").partition("*")
    positional = [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert positional[: len(by_position.split())] == by_position.split()
    assert set(by_keyword.split()) <= set(parameters)
    required = {
        f"{name}!"
        for name, each in parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    assert required <= set(ARGUMENTS[function].split())


@pytest.mark.slow
def test_results_have_every_member(trusting_server, digits, tmp_path):
    lazy = tmp_path / "lazy.c"
    lazy.write_text(
        '#include "nodestep/user_kernel.h"\n'
        "static ns_status writes_nothing(const ns_call *call) { return NS_OK; }\n"
        'NS_USER_KERNEL(writes_nothing, .op = "SOFTMAX");\n'
    )
    kernels = [ROOT / "examples" / "buggy_conv.c", lazy]
    with nodestep.open(digits, trusting_server.url, kernels=kernels) as session:
        session.set_input(0, np.load(digits.with_name("seven.npy")))
        comparison, check = nodestep.compare(session), session.check_memory()
        hit = session.watch(nodestep.Watchpoint(maximum=-1000))
        with pytest.raises(nodestep.UsageError) as refusal:
            session.execute_node("no such node")
        output = comparison.nodes[0].outputs[0]
        results = [session, session.nodes[0], session.inputs[0], session.target, refusal.value]
        results += [session.get_node_statistics(0), session.benchmark(), session.profile(), hit]
        results += [check, check.findings[0], comparison, comparison.nodes[0], output, output.own]
        for name, members in MEMBERS.items():
            (result,) = (each for each in results if isinstance(each, getattr(nodestep, name)))
            assert [each for each in members.split() if not hasattr(result, each)] == [], name


def test_tvms_names():
    for module in TVM_MODULES.split():
        importlib.import_module(f"nodestep.compat.tvm.{module}")
    for owner, members in TVM_MEMBERS.items():
        assert [each for each in members.split() if not hasattr(find(tvm, owner), each)] == []
    inspect.signature(tvm.debug_executor.create).bind("graph", "lib", "device", dump_root="dump")
    assert tvm.cpu(target="qemu:mps2-an386", threads=4)
