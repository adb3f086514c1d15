"""The kernels of every vector unit, node by node against the reference kernels.

The host's own run under ASan and UBSan, and as they ship. NEON's run under qemu-user, and
AVX-512's, where the host lacks it, on intrinsics written in C.
"""

import functools
import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

import nodestep
from nodestep_server.c_runtime import ffi, lib
from nodestep_server.compiler import compile_model
from nodestep_server.firmware import c_sources
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from nodestep_server.runtime_files import runtime_folder
from support import vector_cases, vector_operator_cases
from support.onnx_models import OnnxBuilder
from support.tools import need

pytestmark = pytest.mark.slow

MODELS = vector_cases.MODELS | vector_operator_cases.MODELS
RUNTIME = runtime_folder()
HOST_ISAS = ffi.string(lib.ns_worker_isa()).decode().split(",")
ON_X86 = platform.machine() == "x86_64"
THREADS = 3
FLOAT_TOLERANCE = 4e-6
"""Of a tensor's peak, for sums whose order differs."""
SUMS = "CONV FULLY GEMM MATMUL AVERAGEPOOL MEAN SUM LAYERNORM INSTANCENORM RESIZE LSTM GELU"
FUNCTIONS = "EXP LOGISTIC TANH ERF ELU SOFTMAX"
"""Each of their results is held to that share of its own size."""
FLAGS = ["-std=c99", "-ffp-contract=off", "-DNS_PORT_THREADS", "-pthread"]
FLAGS += [f"-I{RUNTIME / folder}" for folder in ("", "include", "kernels")]
STRICT = [
    "-O2",
    "-pedantic",
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-Wcast-qual",
    "-Wshadow",
    "-Werror",
]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
VARIANTS = [(build, isa) for build in ("sanitized", "optimized") for isa in HOST_ISAS]
VARIANTS += [("emulated", "neon")] if ON_X86 else []
VARIANTS += [] if "avx512" in HOST_ISAS else [("in_c", "avx512")]


def execute(command, **options):
    # The leak checker cannot start in some containers.
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    result = subprocess.run(command, env=environment, capture_output=True, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


@functools.cache
def untuned_objects(compiler, parent):
    folder = parent / f"untuned-{compiler}"
    folder.mkdir()
    sources = [*RUNTIME.glob("core/*.c"), RUNTIME / "ports/worker/threads.c"]
    for index, source in enumerate([*sources, *RUNTIME.glob("kernels/reference/*.c")]):
        execute([compiler, *FLAGS, "-c", source, "-o", folder / f"{index}.o"])
    return sorted(folder.glob("*.o"))


def build_runner(folders, compiler, isas, tuned_flags, link_flags=()):
    """Builds run_image.c with the kernels of these instruction sets, and no others."""
    folder = folders.mktemp("runner")
    names = [name for name in c_sources.find_kernels(RUNTIME) if name.split("/")[0] in isas]
    (folder / "table.c").write_text(c_sources.kernel_table("test", names))
    for isa in isas:
        source = RUNTIME / "kernels/tuned" / isa / "kernels.c"
        execute([compiler, *FLAGS, *tuned_flags, "-c", source, "-o", folder / f"{isa}.o"])
    parts = [Path(__file__).with_name("run_image.c"), folder / "table.c", *folder.glob("*.o")]
    parts += untuned_objects(compiler, folders.getbasetemp())
    execute([compiler, *FLAGS, *link_flags, *parts, "-lm", "-o", folder / "run"])
    return folder / "run"


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    return [build_runner(tmp_path_factory, "gcc", HOST_ISAS, SANITIZERS, SANITIZERS)]


@pytest.fixture(scope="module")
def optimized(tmp_path_factory):
    return [build_runner(tmp_path_factory, "gcc", HOST_ISAS, STRICT)]


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    compiler = "aarch64-linux-gnu-gcc"
    need(compiler, "qemu-aarch64")
    return ["qemu-aarch64", build_runner(tmp_path_factory, compiler, ["neon"], STRICT, ["-static"])]


@pytest.fixture(scope="module")
def in_c(tmp_path_factory):
    flags = [f"-I{Path(__file__).with_name('avx512_in_c')}", "-Wno-psabi", *SANITIZERS]
    return [build_runner(tmp_path_factory, "gcc", ["avx512"], flags, SANITIZERS)]


def image_of(model, isa, folder):
    name = "model.tflite" if model[4:8] == b"TFL3" else "model.onnx"
    program = compile_model(Bundle({name: model}), ModelOptions(), Machine((isa,), None, THREADS))
    (folder / "image").write_bytes(program.image)
    return folder / "image"


def input_sets(session):
    """Noise, then extremes: those of an int8, or floats with a few infinities and NaNs."""
    rng = np.random.default_rng(0)

    def values(info, extreme):
        if info.dtype.kind != "f":
            choices = [-128, 127] if extreme else range(-128, 128)
            return rng.choice([0, 1] if info.dtype == bool else choices, info.shape)
        special = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], info.shape)
        return np.where(
            rng.random(info.shape) < 0.004 * extreme, special, rng.normal(size=info.shape)
        )

    return [[values(x, extreme).astype(x.dtype) for x in session.inputs] for extreme in (0, 1)]


@pytest.fixture(scope="module")
def case(server):
    """Gives a model, its sets of inputs, and each node with its reference output for each set."""

    @functools.cache
    def prepare(name):
        model = MODELS[name](0, 1)
        with nodestep.open(model, server.url, kernels="reference") as session:
            inputs = input_sets(session)
            expected = [
                (node, y) for each in inputs for node, ys in session.trace(each) for y in ys
            ]
        return model, inputs, expected

    return prepare


def assert_agrees(node, found, expected):
    label = f"node {node.index} ({node.op} {node.name})"
    op, is_float = node.op.upper(), expected.dtype.kind == "f"
    if is_float and op in FUNCTIONS.split():
        np.testing.assert_allclose(found, expected, FLOAT_TOLERANCE, 1e-37, err_msg=label)
    elif is_float and any(word in op for word in SUMS.split()) and "NEAREST" not in op:
        peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        # An activation hides how large the sums were, and their rounding errors with them.
        clamped = "RELU" in node.name
        limit = FLOAT_TOLERANCE * (max(peak, 50) if clamped else max(peak, 1))
        np.testing.assert_allclose(found, expected, rtol=0, atol=limit, err_msg=label)
    else:
        np.testing.assert_array_equal(found, expected, label)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("build", "isa"), VARIANTS)
def test_a_kernel_gives_what_its_reference_gives(request, case, tmp_path, build, isa, name):
    """The runner has no reference kernels, so a node that was not tuned fails too."""
    model, inputs, expected = case(name)
    data = b"".join(x.tobytes() for each in inputs for x in each)
    runner = request.getfixturevalue(build)
    found = execute([*runner, image_of(model, isa, tmp_path), str(THREADS)], input=data)
    assert len(found) == sum(y.nbytes for _, y in expected)
    offset = 0
    for node, y in expected:
        assert_agrees(node, np.frombuffer(found, y.dtype, y.size, offset).reshape(y.shape), y)
        offset += y.nbytes


# The last three have no parameter, one that takes any value, or one that takes no other.
UNMUTATED = ("large", "activations-int8", "softmax", "resize")


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith(UNMUTATED)])
@pytest.mark.parametrize(("build", "isa"), [v for v in VARIANTS if v[0] in ("sanitized", "in_c")])
def test_whatever_parameters_a_kernel_accepts_are_safe(request, tmp_path, build, isa, name):
    image = image_of(MODELS[name](1, 0.1), isa, tmp_path)
    runner = request.getfixturevalue(build)
    accepted, refused = map(int, execute([*runner, image, "1", "mutate"]).split())
    assert accepted and refused


if ON_X86:

    @pytest.mark.needs("qemu-x86_64")
    def test_a_cpu_without_the_instructions_refuses_the_image(optimized, tmp_path):
        image = image_of(MODELS["dense-int8"](0, 0.1), HOST_ISAS[0], tmp_path)
        command = ["qemu-x86_64", "-cpu", "Nehalem", *optimized, image, "1"]
        result = subprocess.run(command, input=b"", capture_output=True)
        assert (result.returncode, result.stderr) == (1, b"the image was refused: node 0\n")


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("large")])
def test_threads_change_no_bit(open_model, case, name):
    model, (inputs, _), _ = case(name)
    one, two = (open_model(model, threads=threads).run(inputs) for threads in (1, 2))
    assert [y.tobytes() for y in one] == [y.tobytes() for y in two]


@pytest.mark.parametrize("name", MODELS)
def test_the_memory_check_finds_nothing(open_model, case, name):
    model, (inputs, _), _ = case(name)
    session = open_model(model, threads=2)
    assert {node.kernel.split("/")[0] for node in session.nodes} == {HOST_ISAS[0]}
    session.run(inputs)
    assert session.check_memory().findings == ()


def test_a_long_sum_of_like_terms_stays_accurate(open_model):
    """One running sum would be off by 3e-4."""
    depth, model = 25_088, OnnxBuilder()
    x, weights = np.full((1, depth), 7.7e27, np.float32), np.full((depth, 3), 0.02, np.float32)
    model.node("Gemm", model.input(x.shape), weights)
    (y,) = open_model(model.build()).run([x])
    np.testing.assert_allclose(y, np.float64(x) @ np.float64(weights), rtol=1e-5)


def test_what_cannot_be_packed_keeps_its_reference_kernel(open_model):
    model = OnnxBuilder()
    x, weights = model.input([1, 2, 4, 4]), model.random(3, 2, 3, 3)
    model.node("Conv", x, weights, pads=[1, 1, 1, 1])
    model.node("Conv", x, model.input(weights.shape))
    model.node("Conv", x, np.where(weights > 1, np.float32("inf"), weights), pads=[1, 1, 1, 1])
    model.node("Gemm", model.input([2, 3]), model.random(3, 4), alpha=2.0)
    model.node("Gemm", model.input([2, 3]), model.random(3, 4), model.random(2, 4))
    model.node("MaxPool", x, kernel_shape=[2, 2], dilations=[2, 2])
    model.node("Pow", x, x)
    sets = [node.kernel.split("/")[0] for node in open_model(model.build()).nodes]
    assert sets == [HOST_ISAS[0], *["reference"] * 6]
