"""Reads an image's tables: the plan that a target is really using."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

from nodestep_server.c_runtime import lib, unpack


@dataclass(frozen=True, eq=False)
class ImageTables:
    """The records of runtime_c/include/nodestep/image.h, as cffi arrays."""

    data: bytes
    headers: Any
    tensors: Any
    nodes: Any
    kernels: list[str]

    @property
    def header(self) -> Any:
        return self.headers[0]

    def words(self, offset: int, count: int) -> tuple[int, ...]:
        return struct.unpack_from(f"<{count}i", self.data, offset)

    def kernel_of(self, node: int) -> str:
        kernel = self.nodes[node].kernel
        return "" if kernel == lib.NS_NONE else self.kernels[kernel]

    def operands_of(self, node: int) -> tuple[int, ...]:
        record = self.nodes[node]
        return self.words(record.operands, record.input_count + record.output_count)


def read_tables(image: bytes) -> ImageTables:
    """`image` needs only the bytes before the constants."""
    headers = unpack("ns_image_header", image)
    header = headers[0]
    data = image[: header.tables_bytes]
    names = struct.unpack_from(f"<{header.kernels.count}I", data, header.kernels.offset)
    return ImageTables(
        data=data,
        headers=headers,
        tensors=unpack("ns_tensor_record", data, header.tensors.offset, header.tensors.count),
        nodes=unpack("ns_node_record", data, header.nodes.offset, header.nodes.count),
        kernels=[data[name : data.index(0, name)].decode(errors="replace") for name in names],
    )
