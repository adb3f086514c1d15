"""Input past a limit is refused before the work that the limit is there to spare."""

import json
import os
import resource
import tarfile
import zlib

import onnx
import pytest
from onnx import TensorProto, helper

import nodestep
from nodestep_proto.model_files.bundles import read_model_files
from nodestep_server.limits import Limits
from support.graphs import chain
from support.servers import run_command, running_server
from support.tflite_builder import ModelBuilder

DEFAULT = Limits()
CPU_SECONDS = 5
MEMORY_BYTES = 1 << 30


def cap():
    """The private server inherits both. Neither depends on how busy the machine is."""
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def refusal(*arguments, **options):
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    result = run_command(*arguments, preexec_fn=cap, env=environment, **options)
    assert result.returncode == 2, result.stderr
    return result.stderr


def zeros(path, size):
    """A sparse file, which takes no room."""
    with path.open("wb") as file:
        file.truncate(size)
    return path


def onnx_model(nodes, shape=(1,), initializers=()):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    return helper.make_model(helper.make_graph(nodes, "g", [x], [x], initializers))


@pytest.mark.parametrize(
    ("module", "command"),
    [
        ("nodestep", "info"),
        ("nodestep", "run"),
        ("nodestep", "doctor"),
        ("nodestep_server", "serve"),
    ],
)
def test_a_model_one_byte_too_large_is_not_read(tmp_path, module, command):
    model = zeros(tmp_path / "large.tflite", DEFAULT.model_bytes + 1)
    listen = ["--listen", "127.0.0.1:0"] if command == "serve" else []
    assert "2,147,483,649 bytes" in refusal(command, model, *listen, module=module)


def test_external_weights_count_before_they_are_read(tmp_path):
    weights = []
    for name in "ab":
        zeros(tmp_path / name, DEFAULT.model_bytes // 2)
        weights.append(TensorProto(name=name, data_location=TensorProto.EXTERNAL))
        weights[-1].external_data.add(key="location", value=name)
    (tmp_path / "m.onnx").write_bytes(onnx_model([], initializers=weights).SerializeToString())
    assert "--limit model_bytes" in refusal("info", tmp_path / "m.onnx")


def test_a_file_without_a_size_is_counted_as_it_comes():
    def require_size(size):
        if size > 3 << 20:
            raise nodestep.LimitError(f"{size}")

    with pytest.raises(nodestep.LimitError, match=f"{4 << 20}"):
        read_model_files("/dev/zero", None, None, require_size)


@pytest.mark.slow
def test_other_limits_come_before_a_large_model_is_read(tmp_path):
    model = zeros(tmp_path / "large.tflite", 1500 << 20)
    with running_server("--limit=uploaded_bytes=1600M", "--limit=sessions=1") as server:
        command = "run", "-t", server.url
        assert "257 threads" in refusal(*command, model, "--threads", 257)
        with nodestep.open(chain(1), server.url):
            assert "session 2" in refusal(*command, model)
        assert "--limit uploaded_bytes" in refusal(*command, zeros(model, 1700 << 20))


@pytest.mark.slow
def test_an_unfinished_download_is_refused(tmp_path):
    model = zeros(tmp_path / "zeros.onnx", 50_000_000)
    assert "truncated or not an ONNX model" in refusal("info", model)


@pytest.mark.slow
def test_one_onnx_node_too_many_is_not_imported(tmp_path):
    nodes = [onnx.NodeProto(op_type="Relu", input=["x"], output=["y"])] * (DEFAULT.nodes + 1)
    (tmp_path / "m.onnx").write_bytes(onnx_model(nodes).SerializeToString())
    assert "200,001 nodes" in refusal("info", tmp_path / "m.onnx")


def damaged_tflite(nodes, shape):
    builder = ModelBuilder()
    x, y = builder.input("x", (1,)), builder.tensor("y", shape)
    for _ in range(nodes):
        builder.node("RELU", [x], [y])
    return {"model": builder.build([y])}


def damaged_onnx(nodes, shape):
    model = onnx_model([helper.make_node("Relu", ["x"], ["x"])] * nodes, shape)
    return {"model": model.SerializeToString()}


def damaged_tvm(nodes, shape):
    attrs = {"shape": ["list_shape", [shape]]}
    graph = {"nodes": [{}] * nodes, "heads": [], "node_row_ptr": [], "attrs": attrs}
    return {"model": json.dumps(graph).encode()}


@pytest.fixture(scope="module")
def three_nodes():
    with running_server("--limit=nodes=3", "--limit=rank=4") as server:
        yield server.url


@pytest.mark.parametrize("damaged", [damaged_tflite, damaged_onnx, damaged_tvm])
@pytest.mark.slow
def test_nodes_and_rank_are_checked_before_any_node_is_read(three_nodes, damaged):
    """Reading these models' nodes would end in another error."""
    with pytest.raises(nodestep.ModelError, match="damaged"):
        nodestep.open(**damaged(3, [1] * 4), target=three_nodes)
    with pytest.raises(nodestep.LimitError, match="has 4 nodes"):
        nodestep.open(**damaged(4, [1]), target=three_nodes)
    with pytest.raises(nodestep.LimitError, match="tensor of 5 dimensions"):
        nodestep.open(**damaged(3, [1] * 5), target=three_nodes)


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE])
def test_an_archive_is_refused_by_its_headers(tmp_path, kind):
    member = tarfile.TarInfo("zeros")
    member.type, member.size = kind, DEFAULT.archive_bytes + 1
    # After a full flush, a piece stands alone and can be repeated.
    packer = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)
    header, mebibyte = (
        packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH)
        for piece in (member.tobuf(), bytes(1 << 20))
    )
    (tmp_path / "m.tar").write_bytes(header + mebibyte * 2049)
    assert "unpacks to more than" in refusal("info", tmp_path / "m.tar")


def test_an_arena_past_the_limit_is_not_allocated(tmp_path):
    builder = ModelBuilder()
    shape = (DEFAULT.arena_bytes // 8 + 1,)
    x, y = builder.input("x", shape), builder.tensor("y", shape)
    builder.node("RELU", [x], [y])
    (tmp_path / "m.tflite").write_bytes(builder.build([y]))
    assert "--limit arena_bytes" in refusal("run", tmp_path / "m.tflite")
