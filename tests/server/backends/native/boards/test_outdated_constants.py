"""Firmware whose constants are sound by its own checksums, but are not those of this release."""

import zlib

import numpy as np
import pytest

import nodestep
from nodestep_server.c_runtime import ffi, lib
from nodestep_server.compiler.image_reader import read_tables
from nodestep_server.model.bundle import Bundle
from support.boards import running_board
from support.onnx_models import OnnxBuilder, ints

X = np.arange(20, dtype=np.float32).reshape(1, 1, 1, 20)
TABLE, FOLDED = (0, 1), (1, 0)
"""Each is a node, and a place among its operands."""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    builder = OnnxBuilder()
    resized = builder.node("Resize", builder.input(X.shape), None, None, ints(1, 1, 1, 6))
    builder.node("Mul", resized, builder.node("Sqrt", np.float32([4])))
    path = tmp_path_factory.mktemp("outdated") / "model.onnx"
    path.write_bytes(builder.build())
    return path


def with_lower_value(elf, model, where, amount, path):
    """Lowers the last 32-bit word of a constant, and makes the image's checksums agree."""
    data = bytearray(elf.read_bytes())
    digest = Bundle({model.name: model.read_bytes()}).digest
    image = memoryview(data)[data.index(digest) - ffi.offsetof("ns_image_header", "model_digest") :]
    constant = read_tables(bytes(image)).operands_of(where[0])[where[1]]
    header = ffi.from_buffer("ns_image_header *", image)
    record = ffi.from_buffer("ns_tensor_record[]", image[header.tensors.offset :])[constant]
    assert record.role == lib.NS_ROLE_CONSTANT
    values = image[record.offset : record.offset + record.bytes]
    values.cast("i")[-1] -= amount
    record.crc = zlib.crc32(values)
    checked_from = ffi.offsetof("ns_image_header", "tables_bytes")
    header.tables_crc = zlib.crc32(image[checked_from : header.tables_bytes])
    path.write_bytes(data)
    path.chmod(0o755)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "amount", "named"),
    [(TABLE, 1, r"a table of node 0 \(Resize"), (FOLDED, 1 << 20, "'sqrt1:0'")],
)
def test_it_opens_but_gives_no_value(firmware, model, tmp_path, where, amount, named):
    built = firmware("posix", "--model", model)
    elf = with_lower_value(built, model, where, amount, tmp_path / "fw.elf")
    with running_board("posix", elf) as board, nodestep.open(model, board.url) as session:
        with pytest.raises(nodestep.TargetError, match=f"{named}.*Rebuild"):
            session.run([X])
        board.reset()
        with pytest.raises(nodestep.TargetError, match="Rebuild"):
            session.run([X])


@pytest.mark.slow
def test_the_last_bit_of_a_float_may_differ(firmware, model, tmp_path):
    elf = with_lower_value(
        firmware("posix", "--model", model), model, FOLDED, 1, tmp_path / "fw.elf"
    )
    with running_board("posix", elf) as board, nodestep.open(model, board.url) as session:
        np.testing.assert_allclose(session.run([X])[0].ravel(), [2, 8, 16, 22, 28, 36], 1e-6)
