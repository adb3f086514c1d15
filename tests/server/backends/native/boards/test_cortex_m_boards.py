"""The Cortex-M0, M33 and M55, on small models. The other files test the M4 and RV32 in depth."""

import re
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.boards import random_inputs, traced
from support.graphs import chain
from support.servers import run_command

on_boards = pytest.mark.parametrize(
    "target", ["qemu:microbit", "qemu:mps2-an505", "qemu:mps3-an547"]
)
WILD_STORE, RECURSE = 101, 103


def write_kernels(path, *bodies):
    """One kernel for each of the first nodes."""
    path.write_text(
        '#include "nodestep/user_kernel.h"\n'
        + "".join(
            f"static ns_status n{node}(const ns_call *call) {{\n{body}\nreturn NS_OK;\n}}\n"
            f"NS_USER_KERNEL(n{node}, .node = {node});\n"
            for node, body in enumerate(bodies)
        )
    )
    return path


@on_boards
def test_it_is_healthy_and_equals_local(open_model, digits, target):
    checked = run_command("doctor", digits, "-t", target)
    assert checked.returncode == 0, checked.stdout
    assert re.findall(r"^ok +(clock|memory|kernels|stack)", checked.stdout, re.M) == [
        *("clock", "memory", "kernels", "stack")
    ]
    local = open_model(digits, kernels="reference")
    inputs = random_inputs(local)
    with nodestep.open(digits, target) as session:
        assert traced(session, inputs) == traced(local, inputs)


@on_boards
def test_its_counter_counts_each_instruction(target, tmp_path):
    nops = [rf'__asm volatile(".rept {count}\nnop\n.endr");' for count in (100, 101, 1100)]
    with nodestep.open(chain(3), target, kernels=write_kernels(tmp_path / "k.c", *nops)) as session:
        session.run([np.zeros((1, 4), np.float32)])
        timings = [session.run_individual_node(node, number=1, repeat=50) for node in range(3)]
    assert [timing.instructions - timings[0].instructions for timing in timings] == [0, 1, 1000]
    assert all(timing.min == timing.max for timing in timings)


@on_boards
def test_it_reports_faults_and_carries_on(target):
    with nodestep.open(chain(4), target, kernels=Path(__file__).with_name("moody.c")) as session:
        for mood, message in [(WILD_STORE, r"fault.*moody\.c:\d+"), (RECURSE, "stack overflow")]:
            with pytest.raises(nodestep.TargetError, match=f"node 2 .*{message}"):
                session.run([np.float32([[mood - 2, 0, 0, 0]])])
            assert session.run([np.float32([[0, 1, 2, 3]])])[0].tolist() == [[4, 5, 6, 7]]


@pytest.mark.needs("qemu:mps3-an547")
def test_the_m55_runs_helium_also_after_a_fault_in_a_predicated_loop(tmp_path):
    doubling = r"""
        const float *x = ns_input(call, 0).data;
        if (x[0] < 0) {
            __asm volatile("dlstp.32 lr, %0\nudf #0" ::"r"(1) : "lr");
        }
        __asm volatile("vldrw.32 q0, [%0]\nvadd.f32 q0, q0, q0\nvstrw.32 q0, [%1]"
                       ::"r"(x), "r"(ns_output(call, 0).data) : "d0", "d1", "memory");"""
    kernels = write_kernels(tmp_path / "helium.c", doubling)
    x = np.float32([[1, 2, 3, 4]])
    with nodestep.open(chain(1), "qemu:mps3-an547", kernels=kernels) as session:
        assert np.array_equal(session.run([x])[0], 2 * x)
        with pytest.raises(nodestep.TargetError, match="undefined instruction"):
            session.run([-x])
        assert np.array_equal(session.run([x])[0], 2 * x)


@pytest.mark.needs("qemu:microbit")
def test_a_model_that_the_microbit_cannot_hold_is_refused(shared):
    with pytest.raises(nodestep.LimitError, match="9,216"):
        nodestep.open(shared / "models/kws_ref_model.tflite", "qemu:microbit")
