import subprocess

import numpy as np
import pytest
from flatbuffers import flexbuffers
from onnx import TensorProto, helper, numpy_helper

import nodestep
from nodestep._inputs.random_values import random_inputs
from nodestep._open import describe
from nodestep_server.lowering.user.declarations import read_declarations
from support import faulty_model
from support.graphs import chain
from support.servers import ROOT, eventually
from support.tflite_builder import ModelBuilder

EXAMPLE = ROOT / "examples" / "buggy_conv.c"


def filling(name, value, fields):
    return f"""static ns_status {name}(const ns_call *call) {{
        const ns_tensor output = ns_output(call, 0);
        for (uint32_t i = 0; i < output.count; i++) ((float *)output.data)[i] = {value};
        return NS_OK;
    }}
    NS_USER_KERNEL({name}, {fields});
    """


def test_the_example_is_wrong_at_the_edges_only(trusting_server, digits):
    x = [np.load(digits.with_name("seven.npy"))]
    firsts = []
    for kernels in ("reference", EXAMPLE):
        with nodestep.open(digits, trusting_server.url, kernels=kernels) as session:
            firsts.append(next(session.trace(x))[1][0])
    wrong = (firsts[0] != firsts[1]).any(axis=(0, 3))
    assert not wrong[1:-1, 1:-1].any()
    assert wrong[[0, -1]].all() and wrong[:, [0, -1]].all()


def test_the_fixed_example_is_exact_on_strided_and_padded_models(trusting_server, shared):
    flags = "-DFIXED -std=c99 -pedantic -Wall -Wextra -Wconversion -Werror"
    for name in ("kws_ref_model", "pretrainedResnet_quant"):
        path, url = shared / "models" / f"{name}.tflite", trusting_server.url
        with (
            nodestep.open(path, url, kernels=EXAMPLE, cflags=flags) as mine,
            nodestep.open(path, url, kernels="reference") as reference,
        ):
            assert mine.nodes[0].kernel == "user/patch_conv"
            x = random_inputs(mine.model, 0)
            for (_, found), (_, expected) in zip(mine.trace(x), reference.trace(x), strict=True):
                np.testing.assert_array_equal(found[0], expected[0])
            assert mine.check_memory().findings == ()


def test_the_most_specific_declaration_wins(open_with):
    source = filling("any", 1, '.op = "ADD"') + filling("two", 2, '.node = 1, .node = "add3"')
    source += filling("third", 3, '.op = "ADD", .node = 3, .when = "outputs[0].shape == [1, 4]"')
    session = open_with(chain(4), source)
    assert [values[0][0, 0] for _, values in session.trace([[[0] * 4]])] == [1, 2, 1, 3]


def test_a_custom_operator_has_its_options_by_name(open_with):
    builder = ModelBuilder()
    y = builder.tensor("y", (6,))
    options = {"gain": 1.5, "taps": [4, 5], "mode": "fast", "on": True, "huge": 2**40}
    options = bytes(flexbuffers.Dumps(options))
    builder.node("Mine", [builder.input("x", (1,)), None], [y], custom_options=options)
    session = open_with(
        builder.build([y]),
        """static ns_status mine(const ns_call *call) {
            float *y = ns_output(call, 0).data;
            y[0] = ns_float_attribute(call, "gain");
            y[1] = ns_find_attribute(call, "taps").ints[1] + ns_int_attribute(call, "on");
            y[2] = ns_text_attribute(call, "mode")[3];
            y[3] = ns_find_attribute(call, "custom_options").count;
            y[4] = ns_find_attribute(call, "huge").count + !!ns_input(call, 1).data;
            y[5] = call->scratch_bytes + (uintptr_t)call->scratch % 64 + (uintptr_t)y % 64;
            if (*(float *)ns_input(call, 0).data) ns_int_attribute(call, "gain");
            return NS_OK;
        }
        NS_USER_KERNEL(mine, .op = "Mine", .alignment = 64,
                       .scratch_bytes = "max(taps[0], 2) * outputs[0].bytes // 2");""",
    )
    assert session.run([[0]])[0].tolist() == [1.5, 6, ord("t"), len(options), 0, 48]
    with pytest.raises(nodestep.TargetError, match='no attribute "gain" that is one integer'):
        session.run([[1]])


def test_a_vendors_library_is_wrapped(open_with, tmp_path):
    (tmp_path / "vendor.h").write_text("float vendor(void);")
    (tmp_path / "vendor.c").write_text("float vendor(void) { return 42; }")
    subprocess.run(["cc", "-fPIC", "-c", "vendor.c"], cwd=tmp_path, check=True)
    source = "#include <vendor.h>\n" + filling("wrap", "vendor()", ".node = 0")
    flags = {"cflags": [f"-I{tmp_path}"], "ldflags": [str(tmp_path / "vendor.o")]}
    assert open_with(chain(2), source, **flags).run([[[0] * 4]])[0][0, 0] == 43
    with pytest.raises(nodestep.TargetError, match=r"cannot load the kernels: .*vendor"):
        open_with(chain(2), source, cflags=flags["cflags"])


def test_tasks_run_at_the_same_time(open_with):
    source = """#include <sched.h>
    static uint32_t arrived;
    static void meet(void *y, uint32_t index, uint32_t count) {
        __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
        while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < count) sched_yield();
        ((float *)y)[index] = 10 * count + index;
    }
    static ns_status all(const ns_call *call) {
        arrived = 0;
        ns_parallel(call, meet, ns_output(call, 0).data);
        return ns_thread_count(call) == 4 ? NS_OK : ns_fail(call, "not four");
    }
    NS_USER_KERNEL(all, .op = "ADD");"""
    assert open_with(chain(5), source, threads=4).run([[[0] * 4]])[0].tolist() == [[40, 41, 42, 43]]


@pytest.mark.parametrize(("fault", "words"), [("CRASHES", "signal"), ("HANGS", "within 1.5 s")])
@pytest.mark.slow
def test_a_crash_or_a_hang_names_the_node(trusting_server, fault, words):
    options = {"kernels": faulty_model.KERNELS, "node_timeout": 1.5 if fault == "HANGS" else None}
    with nodestep.open(faulty_model.model(), trusting_server.url, **options) as session:
        seen = []
        with pytest.raises(nodestep.TargetError, match=f"node 3 .*FAULTY.*{words}") as raised:
            for node, _ in session.trace(faulty_model.inputs(fault)):
                seen.append(node.index)
        assert (seen, raised.value.node, session.cursor) == ([0, 1, 2], 3, -1)
        np.testing.assert_array_equal(session.debug_get_output(2), faulty_model.X + 2)


def test_what_a_kernel_prints_reaches_the_client(open_with, caplog):
    source = "#include <stdio.h>\n" + filling("say", 'printf("i=%u\\n", i)', ".node = 0")
    open_with(chain(1), source).run([[[0] * 4]])
    assert eventually(lambda: "[target] i=3" in caplog.text)


def test_a_compiler_error_has_the_users_file_and_line(open_with):
    with pytest.raises(nodestep.UsageError, match=r"do not compile:(?s:.*)\nmine\.c:4:.*oops"):
        open_with(chain(1), "\n" + filling("bad", "oops", ".node = 0").replace("\n", " ", 1))


def test_a_server_needs_to_allow_native_code_but_describes_without(server, tmp_path):
    path = tmp_path / "mine.c"
    path.write_text("#error never compiled\nNS_USER_KERNEL(f, .node = 1, .scratch_bytes = 0x10);")
    for options in ({"kernels": path}, {"cflags": "-O3"}, {"ldflags": "-lm"}):
        with pytest.raises(nodestep.AccessError, match="--allow-native-code"):
            nodestep.open(chain(2), server.url, **options)
    node = describe(chain(2), server.url, kernels=path).nodes[1]
    assert (node.kernel, node.scratch_bytes) == ("user/f", 16)


def test_flags_without_kernels_are_refused(trusting_server):
    with pytest.raises(nodestep.UsageError, match=r"no \.c file was given"):
        nodestep.open(chain(2), trusting_server.url, cflags="-O3")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('NS_USER_KERNEL(f, .op = "CONV2D");', "mine.c:2: .* no node.* operators are ADD"),
        ("NS_USER_KERNEL(f, .node = 7);", "matches no node: there is no node 7"),
        ('NS_USER_KERNEL(f, .op = "ADD", .when = "1 > 2");', "holds for none"),
        ('NS_USER_KERNEL(f, .op = "MUL", .node = 0);', "is for 'MUL', but names node 0"),
        ("NS_USER_KERNEL(f, .node = 0); NS_USER_KERNEL(g, .node = 0);", "both take node 0"),
        ("NS_USER_KERNEL(f, .node = 0); NS_USER_KERNEL(f, .node = 1);", "is declared at"),
        ("NS_USER_KERNEL(f, .node = 0, .scratch_bytes = SIZE);", "macros are not expanded"),
        ("NS_USER_KERNEL(f, .node = 0, .scratch_bytes = 4 * 8);", "Values are literals"),
        ("NS_USER_KERNEL(f, .node = 010);", "Values are literals"),
        ("NS_USER_KERNEL(f, .node = 0, .scratch = 4);", r"no field \.scratch\."),
        ("NS_USER_KERNEL(f, .node = 0, .alignment = 12);", "power of two"),
        ("NS_USER_KERNEL(f, .alignment = 8);", "needs .op or .node"),
        ('NS_USER_KERNEL(f, .node = 0, .scratch_bytes = "0 - 4");', "asks for -4 bytes"),
        ('NS_USER_KERNEL(f, .node = 0, .scratch_bytes = "1 // 0");', "by zero"),
        ('NS_USER_KERNEL(f, .node = 0, .scratch_bytes = "9 ** 9");', "cannot work out"),
        ('NS_USER_KERNEL(f, .node = 0, .when = "inputs[0].__class__");', "a tensor has no"),
        ('NS_USER_KERNEL(f, .node = 0, .when = "inputs[5].rank");', r"no inputs\[5\]"),
        ('NS_USER_KERNEL(f, .node = 0, .when = "a && b");', "cannot read the formula"),
        ("#if 0\nNS_USER_KERNEL(f, .node = 0);\n#endif", "outside any #if"),
        ("#define K(f) \\\n NS_USER_KERNEL(f, .node = 0)", "outside any #if or #define"),
        ('/* NS_USER_KERNEL(f, .node = 0); */ char *s = "NS_USER_KERNEL(";', "no kernel is decl"),
    ],
)
def test_bad_declarations(open_with, source, words):
    with pytest.raises(nodestep.UsageError, match=words):
        open_with(chain(2), source)


def test_source_as_other_editors_save_it():
    text = "#ifdef A\n#endif\nchar c = '\"'; // caf\xe9\n"
    text += 'NS_USER_KERNEL (\n f, /* x */ .op="A" "//B",\n);'
    for data in (text.encode("utf-8-sig"), text.replace("\n", "\r\n").encode("latin-1")):
        (found,) = read_declarations({"k.c": data})
        assert (found.function, found.op, found.place) == ("f", "A//B", "k.c:4")


def test_a_custom_onnx_operator(open_with):
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy"]
    node = helper.make_node("Scale", ["x", "w"], ["y"], domain="mine", by=[0.5, 3.0])
    weights = [numpy_helper.from_array(np.float32([10, 20]), "w")]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("mine", 1)]
    graph = helper.make_graph([node], "custom", values[:1], values[1:], weights)
    session = open_with(
        helper.make_model(graph, opset_imports=opsets).SerializeToString(),
        """static ns_status scale(const ns_call *call) {
            const float *x = ns_input(call, 0).data, *w = ns_input(call, 1).data;
            const float *by = ns_find_attribute(call, "by").floats;
            for (int i = 0; i < 2; i++) ((float *)ns_output(call, 0).data)[i] = x[i] * by[i] + w[i];
            return NS_OK;
        }
        NS_USER_KERNEL(scale, .node = 0);""",
    )
    assert session.run([[2, 2]])[0].tolist() == [11, 26]


@pytest.mark.slow
def test_a_tvm_node_beside_the_models_own_code(open_with, shared):
    model = shared / "tvm" / "branchy" / "micro.tar"
    inputs = dict(np.load(model.with_name("inputs.npz")))
    node = next(each for each in describe(model).nodes if each.kernel)
    session = open_with(model, filling("seven", 7, f'.op = "{node.op}"'))
    session.run(inputs)
    assert (session.debug_get_output(node.index) == 7).all()
    with pytest.raises(nodestep.UsageError, match="which is an input or a constant"):
        open_with(model, filling("seven", 7, ".node = 0"))
