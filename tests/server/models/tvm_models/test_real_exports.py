"""Models that TVM compiled, against what TVM itself computed and wrote."""

import json
import platform
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nodestep
from nodestep.compat import tvm
from nodestep_server.compiler import compile_model
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from support import tvm_builder as build
from support.servers import ROOT, run_command
from support.tools import need

pytestmark = pytest.mark.slow

CPU = platform.machine()
MODELS = ["branchy", "reshaped", "kws_int8"]
DEVICE_FOLDER = "_tvmdbg_device_CPU_0"


@pytest.fixture
def branchy(shared):
    return shared / "tvm" / "branchy"


def check_values(folder, found, exact):
    expected = np.load(folder / "expected.npz")
    assert sorted(found) == sorted(expected.files)
    for key, value in expected.items():
        assert (found[key].dtype, found[key].shape) == (value.dtype, value.shape), key
        tolerance = 0 if exact else 1e-5 * np.abs(value.astype(float)).max()
        assert_allclose(found[key].astype(float), value, rtol=0, atol=tolerance, err_msg=key)


def check_session(folder, session, exact):
    steps = session.trace(dict(np.load(folder / "inputs.npz")))
    found = {f"{node.index}:{k}": each for node, outputs in steps for k, each in enumerate(outputs)}
    found |= {f"output:{k}": each for k, each in enumerate(session.run())}
    check_values(folder, found, exact)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", MODELS)
def test_exported_library(shared, open_tvm, name, threads):
    folder = shared / "tvm" / name
    session = open_tvm(folder / f"network-{CPU}.so", threads=threads)
    check_session(folder, session, exact=CPU == "x86_64")


def test_three_files_and_a_tvmc_package_of_them(branchy, open_tvm):
    files = [branchy / name for name in ("graph.json", "graph.params", f"operators-{CPU}.so")]
    session = open_tvm(files[0], params=files[1], lib=files[2])
    check_session(branchy, session, exact=CPU == "x86_64")
    package = build.tvmc_package(*(file.read_bytes() for file in files))
    check_session(branchy, open_tvm(package), exact=CPU == "x86_64")


@pytest.mark.parametrize("name", ["branchy", "kws_int8"])
def test_model_library_format(shared, open_tvm, name):
    folder = shared / "tvm" / name
    check_session(folder, open_tvm(folder / "micro.tar"), exact=False)


def test_model_library_format_on_a_cortex_m4(shared):
    folder = shared / "tvm" / "kws_int8"
    need("mps2-an386")
    with nodestep.open(folder / "micro.tar", "qemu:mps2-an386") as session:
        check_session(folder, session, exact=False)


@pytest.fixture(scope="module")
def aarch64_core(tmp_path_factory):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    folder = tmp_path_factory.mktemp("aarch64")
    sources = [
        *(ROOT / "runtime_c" / "core").glob("*.c"),
        ROOT / "tests/server/models/tvm_models/run_image.c",
    ]
    cross_compile("-c", *sources, cwd=folder)
    return list(folder.glob("*.o"))


def cross_compile(*arguments, cwd):
    command = ["aarch64-linux-gnu-gcc", f"-I{ROOT}/runtime_c/include", "-I.", *arguments]
    subprocess.run(command, cwd=cwd, check=True)


@pytest.mark.parametrize(
    "files",
    [
        *([f"{name}/network-aarch64.so"] for name in MODELS),
        ["branchy/graph.json", "branchy/graph.params", "branchy/operators-aarch64.so"],
    ],
    ids=lambda files: files[-1],
)
def test_aarch64_libraries_under_emulation(shared, aarch64_core, tmp_path, files):
    paths = [shared / "tvm" / file for file in files]
    program = compile_model(Bundle.read(*paths), ModelOptions(), Machine())
    graph, folder = program.graph, paths[0].parent
    (code,) = graph.native
    cross_compile(*code.unpack(tmp_path), *aarch64_core, *code.ldflags, "-o", "run", cwd=tmp_path)
    inputs = np.load(folder / "inputs.npz")
    pieces = [program.image, *(inputs[tensor.name].tobytes() for tensor in graph.inputs)]
    written = subprocess.run(
        ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", tmp_path / "run"],
        input=b"".join(len(piece).to_bytes(4, "little") + piece for piece in pieces),
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    values, offset = {}, 0
    for tensor in graph.tensors:
        values[tensor] = np.ndarray(tensor.shape, tensor.dtype, written, offset)
        offset += tensor.nbytes
    found = {f"output:{k}": values[tensor] for k, tensor in enumerate(graph.outputs)}
    for index, node in enumerate(graph.nodes):
        found |= {f"{index}:{k}": values[tensor] for k, tensor in enumerate(node.outputs)}
    check_values(folder, found, exact=False)


def test_info_reads_a_library_for_another_cpu(branchy):
    other = "aarch64" if CPU == "x86_64" else "x86_64"
    files = ["--params", branchy / "graph.params", "--lib", branchy / f"operators-{other}.so"]
    result = run_command("info", branchy / "graph.json", *files, "--json")
    assert len(json.loads(result.stdout)["nodes"]) == 22
    result = run_command("run", branchy / f"network-{other}.so")
    assert result.returncode == 2
    assert f"compiled for {other}, but the target's CPU is {CPU}" in result.stderr


def without_times(table):
    rows = [re.split(r"  +", line.strip()) for line in table.strip().splitlines()]
    return rows[:2], sorted(row[:2] + row[4:7] for row in rows[2:])


@pytest.mark.parametrize("name", ["branchy", "reshaped"])
def test_the_dump_and_the_table_are_tvms(shared, tmp_path, capsys, name):
    folder = shared / "tvm" / name
    module = tvm.debug_executor.create(None, folder / f"network-{CPU}.so", tvm.cpu(), tmp_path)
    module.run(min_repeat_ms=0, **np.load(folder / "inputs.npz"))
    table = capsys.readouterr().out
    assert without_times(table) == without_times((folder / "table.txt").read_text())

    ours, theirs = (
        {file.name: file.read_bytes() for file in (root / DEVICE_FOLDER).iterdir()}
        for root in (tmp_path, folder / "dump")
    )
    assert ours.keys() == theirs.keys()
    graph = "_tvmdbg_graph_dump.json"
    assert ours[graph] == theirs[graph]
    traces = [json.loads(each["_tvmdbg_execution_trace.json"]) for each in (ours, theirs)]
    for trace in traces:
        times = [event.pop("ts") for event in trace["traceEvents"]]
        assert times == sorted(times) and times[-1] > 0
    assert traces[0] == traces[1]
    tensors = [
        tvm.runtime.load_param_dict(each["output_tensors.params"]) for each in (ours, theirs)
    ]
    assert tensors[0].keys() == tensors[1].keys()
    for key, value in tensors[1].items():
        assert_array_equal(tensors[0][key].numpy(), value.numpy(), key, strict=True)
    assert tvm.runtime.save_param_dict(tensors[1]) == theirs["output_tensors.params"]
    module.exit()


def test_a_report_prints_as_tvm_printed_it(branchy):
    text = (branchy / "profile.json").read_text()
    report = tvm.runtime.Report.from_json(text)
    assert json.loads(report.json()) == json.loads(text)
    assert report.csv() == (branchy / "profile.csv").read_text()
    assert str(report).rstrip() == (branchy / "profile.txt").read_text().rstrip()


def test_a_profile_has_tvms_rows_and_columns(branchy):
    module = tvm.debug_executor.create(None, branchy / f"network-{CPU}.so", tvm.cpu())
    ours = json.loads(module.profile().json())
    module.exit()
    theirs = json.loads((branchy / "profile.json").read_text())
    for report in (ours, theirs):
        for row in (*report["calls"], *report["device_metrics"].values()):
            assert row["Duration (us)"].pop("microseconds") > 0
            assert row.get("Percent", {"percent": 1}).pop("percent") > 0
    assert ours == theirs


def test_compare_against_tvms_dump_finds_a_changed_weight(branchy, open_tvm):
    library, dump = branchy / f"network-{CPU}.so", branchy / "dump"
    assert nodestep.compare(open_tvm(library), against=dump).first_wrong is None
    weight = tvm.runtime.load_module(library).get_params()["p2"].numpy()
    changed = open_tvm(library, params=tvm.runtime.save_param_dict({"p2": weight + 1}))
    assert nodestep.compare(changed, against=dump / DEVICE_FOLDER).first_wrong.name == "p2"
    for against, cause in [
        (branchy.with_name("reshaped") / "dump", "does not correspond"),
        (branchy, "not a dump of TVM's debugger"),
        ("reference", "no reference kernels"),
    ]:
        with pytest.raises(nodestep.UsageError, match=cause):
            nodestep.compare(changed, against=against)
