"""What cannot run gets a message that names the cause."""

import json
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nodestep
from nodestep._open import describe
from nodestep_proto.model_files.tvm.archive import read_archive
from nodestep_server.compiler import compile_model
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from support import tvm_builder as build
from support.servers import running_server
from support.tools import M4
from support.tvm_builder import WEIGHT, X

GRAPH = build.small_graph()
PARAMS = build.params_file({"p0": WEIGHT})


def with_records(*records):
    return build.compiled(build.blob(*records)), {}


def beside(graph=GRAPH, params=PARAMS):
    return graph, {"lib": build.compiled(), "params": params}


def for_another_cpu():
    library = bytearray(build.small_library())
    library[18:20] = (243).to_bytes(2, "little")  # e_machine: RISC-V
    return bytes(library), {}


def link():
    member = tarfile.TarInfo("mod.so")
    member.type, member.linkname = tarfile.SYMTYPE, "../outside.so"
    return build.archive({"mod.so": member}), {}


def edited(change):
    graph = json.loads(GRAPH)
    change(graph)
    return beside(json.dumps(graph).encode())


CASES = {
    "compiled for riscv64, but the target's CPU is": for_another_cpu,
    r"GPU build \(cuda\)": lambda: with_records(build.factory(GRAPH, {}), build.text("cuda")),
    r"GPU or accelerator build \(OpenCL\)": lambda: beside(build.small_graph(device=4)),
    "AOT executor": lambda: (build.model_library(GRAPH, {}, executor="aot"), {}),
    "built for TVM's AOT": lambda: with_records(build.text("AotExecutorFactory")),
    "bytecode for TVM's virtual machine": lambda: with_records(build.text("VMExecutable")),
    r"machine \(VM\)": lambda: (build.count(0xD225DE2F4214151D) + build.text("0.14"), {}),
    "'tensorrt' module": lambda: with_records(build.text("tensorrt")),
    "absent: this symbol is missing": lambda: beside(build.small_graph(last="absent")),
    "symbol is missing.*\n.*node 5": lambda: (
        build.model_library(build.small_graph(last="f(); int g"), {"p0": WEIGHT}),
        {},
    ),
    "cannot be loaded: .*undefined symbol: cblas_sgemm": lambda: (
        GRAPH,
        {
            "lib": build.compiled(extra="void cblas_sgemm(void); void f(void) { cblas_sgemm(); }"),
            "params": PARAMS,
        },
    ),
    "parameters 'p0' are missing": lambda: beside(params=None),
    r"'p0' is float32\[4, 2\] in them, and float32\[2, 4\]": lambda: beside(
        params=build.params_file({"p0": WEIGHT.reshape(4, 2)})
    ),
    r"'p0' is int32\[2, 4\] in them": lambda: beside(
        params=build.params_file({"p0": WEIGHT.astype(np.int32)})
    ),
    "not a TVM parameter dictionary": lambda: beside(params=GRAPH),
    "parameters is truncated": lambda: beside(params=PARAMS[:-1]),
    "library is truncated": lambda: (build.small_library()[:-100], {}),
    "embedded model is truncated": lambda: (
        build.compiled(build.blob(build.factory(GRAPH, {}))[:-60]),
        {},
    ),
    "graph is truncated": lambda: beside(GRAPH[:-9]),
    "archive is truncated": lambda: (build.model_library(GRAPH, {"p0": WEIGHT})[:2048], {}),
    "ends early": lambda: (build.archive({"lib0.o": build.compiled(shared=False)}, "gz")[:-9], {}),
    "leaves its folder: './a/../../mod.so'": lambda: (build.archive({"./a/../../mod.so": b""}), {}),
    "leaves its folder: '/mod.so'": lambda: (build.archive({"/mod.so": b""}), {}),
    "is a link": link,
    "no operators": lambda: (build.archive({"notes.txt": b""}), {}),
    "needs its operators": lambda: (GRAPH, {}),
    "no TVM graph in it": lambda: (build.compiled(), {}),
    "these are TVM parameters": lambda: (PARAMS, {}),
    "not a TVM graph: it lacks nodes": lambda: (b'{"name": 1}', {}),
    "output 2 of node 3, which does not exist": lambda: edited(
        lambda graph: graph["heads"].append([3, 2])
    ),
    "output 0 of node -1": lambda: edited(lambda graph: graph["heads"].append([-1, 0])),
    "node_row_ptr": lambda: edited(lambda graph: graph["node_row_ptr"].pop()),
    "'bfloat16', which is not supported": lambda: beside(GRAPH.replace(b"float32", b"bfloat16")),
}


@pytest.mark.parametrize("cause", CASES)
def test_the_message_names_the_cause(open_tvm, cause):
    model, options = CASES[cause]()
    with pytest.raises(nodestep.ModelError, match=cause):
        open_tvm(model, **options)


def test_options_that_do_not_apply_are_refused(open_tvm, digits):
    for model, options, cause in [
        (build.small_library(), {"kernels": "reference"}, "no reference kernels"),
        (build.small_library(), {"lib": build.compiled()}, "--lib goes with a graph.json"),
        (digits, {"params": PARAMS}, "--params"),
        (None, {"params": PARAMS}, "server's own"),
    ]:
        with pytest.raises(nodestep.UsageError, match=cause):
            open_tvm(model, **options)


@pytest.mark.needs(M4)
def test_a_board_refuses_a_linux_library():
    with pytest.raises(nodestep.ModelError, match="operators are"):
        nodestep.open(build.small_library(), "qemu:mps2-an386")


def test_a_server_describes_native_code_without_running_it(server, trusting_server, tmp_path):
    mark = tmp_path / "loaded"
    constructor = f"""
        #include <stdio.h>
        __attribute__((constructor)) static void mark(void) {{ fclose(fopen("{mark}", "w")); }}
    """
    files = {"lib": build.compiled(extra=constructor), "params": PARAMS}
    assert len(describe(GRAPH, server.url, **files).nodes) == 6
    with pytest.raises(nodestep.AccessError, match="--allow-native-code"):
        nodestep.open(GRAPH, server.url, **files)
    assert not mark.exists()
    nodestep.open(GRAPH, trusting_server.url, **files).close()
    assert mark.exists()


@pytest.mark.slow
def test_a_server_runs_its_own_model_for_anyone(tmp_path):
    files = {"graph.json": GRAPH, "graph.params": PARAMS, "operators.so": build.compiled()}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    graph, params, library = (tmp_path / name for name in files)
    with (
        running_server(graph, "--params", params, "--lib", library) as own,
        nodestep.open(target=own.url) as session,
    ):
        assert session.run([X])[0].tolist() == build.small_graph_values()[5][0].tolist()


@pytest.mark.parametrize("compression", ["", "gz"])
def test_an_archive_is_read_up_to_a_limit(compression):
    data = build.archive({"zeros": bytes(100_000)}, compression)
    assert len(read_archive(data, 200_000)["zeros"]) == 100_000
    with pytest.raises(nodestep.LimitError, match="50,000"):
        read_archive(data, 50_000)


@pytest.mark.parametrize("form", ["library", "archive", "graph"])
@settings(max_examples=120)
@given(data=st.data())
@pytest.mark.slow
def test_damage_is_a_message_and_never_a_traceback(form, data):
    whole = {
        "library": build.small_library(),
        "archive": build.model_library(GRAPH, {"p0": WEIGHT}),
        "graph": GRAPH,
    }[form]
    damaged = bytearray(whole)
    meaningful = [index for index, byte in enumerate(whole) if byte]
    for index in data.draw(st.lists(st.sampled_from(meaningful), min_size=1, max_size=4)):
        damaged[index] = data.draw(st.sampled_from(b'\0\x01\xff-019"['))
    files = {"lib:a": build.compiled(), "params:b": PARAMS} if form == "graph" else {}
    bundle = Bundle({"model": bytes(damaged), **files})
    try:
        assert compile_model(bundle, ModelOptions(), Machine()).graph.format == "tvm"
    except nodestep.Error as error:
        assert str(error)
