import pytest

from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions
from nodestep_server.sweep.drafting import GENERATORS
from nodestep_server.sweep.subjects import find_subjects


def subject_of(op, seed=0):
    return find_subjects(ModelOptions(kernel_set="reference"), [op], seed)[0]


@pytest.mark.parametrize("op", sorted(GENERATORS))
def test_a_node_is_read_back_as_its_formulas_saw_it(op):
    subject = subject_of(op)
    cases = subject.plan(3)[0][-3:]
    model, taken, _ = subject.model(cases)
    assert taken == [0, 1, 2]
    graph = import_model(Bundle({f"m.{subject.format}": model}), ModelOptions())
    for case, found in zip(cases, graph.nodes, strict=True):
        made = subject.node(case)
        assert (found.op, found.attrs) == (op, made.attrs)
        assert [*map(str, found.inputs)] == [*map(str, made.inputs)]


def test_the_seed_decides_the_cases_and_the_weights():
    first, again, other = (subject_of("CONV_2D", seed) for seed in (1, 1, 2))
    cases = first.plan(5)[0]
    assert cases == again.plan(5)[0] != other.plan(5)[0]
    assert first.model(cases) == again.model(cases) != other.model(cases)


def test_a_kernel_gets_only_the_nodes_that_a_model_would_give_it():
    source = b"""NS_USER_KERNEL(any, .op = "FULLY_CONNECTED");
    NS_USER_KERNEL(wide, .op = "FULLY_CONNECTED", .when = "inputs[1].shape[1] % 8 == 0");"""
    general, special = find_subjects(ModelOptions(kernel_files={"k.c": source}), [], 0)

    def depths(subject):
        return [subject.node(case).inputs[1].shape[1] for case in subject.plan(30)[0]]

    assert all(depth % 8 for depth in depths(general))
    assert depths(special)[0] == 8 and not any(depth % 8 for depth in depths(special))


@pytest.mark.slow
def test_a_narrow_kernel_gets_its_random_cases_and_uneven_padding():
    source = b"""NS_USER_KERNEL(row, .op = "CONV_2D", .when = "inputs[0].dtype == 'int8'"
        " and inputs[0].shape[1] == 1 and inputs[1].shape[1] == 1 and padding == 'SAME'"
        " and inputs[0].shape[0] == 1 and inputs[0].shape[3] == 4");"""
    (subject,) = find_subjects(ModelOptions(kernel_files={"k.c": source}), [], 0)
    fixed, cases = subject.plan(0)[0], subject.plan(20)[0]
    assert len(cases) == len(fixed) + 20 and all(map(subject.node, cases))
    windows = [
        (node.inputs[0].shape[2] % 2, node.inputs[1].shape[2], node.attrs["stride_w"])
        for node in map(subject.node, fixed)
    ]
    assert (0, 3, 2) in windows
