"""Apache TVM's file formats, which the importer and `nodestep.compat.tvm` both read.

Nothing here loads or runs the code that the files hold.
"""

from __future__ import annotations

# In a bundle, the names of the files given as params= and lib= begin with these.
PARAMS_LABEL = "params:"
LIB_LABEL = "lib:"

VM_FORMAT = "tvm-vm"
"""Of a library for the virtual machine of today's TVM, which only TVM itself can list or run."""

ELF_MAGIC = b"\x7fELF"
PARAMS_MAGIC = (0xF7E58D4F05049CB7).to_bytes(8, "little")
BYTECODE_MAGIC = (0xD225DE2F4214151D).to_bytes(8, "little")
MACH_O_MAGIC = b"\xcf\xfa\xed\xfe"


def is_archive(data: bytes) -> bool:
    return data[257:262] == b"ustar" or data.startswith(b"\x1f\x8b\x08")


def is_json_object(data: bytes) -> bool:
    """In any encoding that JSON allows, with or without a byte order mark."""
    return data[:256].translate(None, b"\0\xef\xbb\xbf\xfe\xff \t\r\n").startswith((b'{"', b"{}"))


def is_tvm_file(name: str, data: bytes) -> bool:
    return (
        data.startswith((ELF_MAGIC, PARAMS_MAGIC, BYTECODE_MAGIC))
        or is_archive(data)
        or is_json_object(data)
        or name.lower().endswith((".so", ".tar", ".dylib", ".dll"))
    )
