"""The worker process: it maps the image and hands over to C. It imports next to nothing."""

import _thread
import mmap
import os
import sys


def _exit_with_server() -> None:
    """The server holds our standard input. This ends even a kernel that hangs."""
    os.read(0, 1)
    os._exit(0)


def _prepare_system(socket: int, shared: int) -> tuple[int, int, str, str]:
    """Returns the socket, the shared file's descriptor, the CPU's name and the system's."""
    if sys.platform == "win32":
        import _socket
        import msvcrt

        # Winsock has to be told of a socket that was inherited.
        return _socket.dup(socket), msvcrt.open_osfhandle(shared, 0), "x86_64", "Windows"
    # Libraries of kernels find the runtime's functions in the extension.
    sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
    return socket, shared, os.uname().machine, os.uname().sysname


def main() -> None:
    sys.path += sys.argv[1:3]
    socket, shared, image_offset, image_bytes, memory_bytes, threads = map(int, sys.argv[3:9])
    socket, shared, cpu, system = _prepare_system(socket, shared)
    from nodestep_server._runtime import ffi, lib

    _thread.start_new_thread(_exit_with_server, ())
    progress = mmap.mmap(shared, image_offset)
    image = image_bytes and mmap.mmap(
        shared, image_bytes, access=mmap.ACCESS_COPY, offset=image_offset
    )
    described = {
        b"cpu": cpu.encode(),
        b"system": system.encode(),
        b"isa": ffi.string(lib.ns_worker_isa()),
        b"compiler": ffi.string(lib.ns_compiler),
        b"flags": ffi.string(lib.ns_compiler_flags),
    }
    facts = [ffi.new("char[]", key + b"=" + value) for key, value in described.items() if value]
    libraries = [ffi.new("char[]", os.fsencode(path)) for path in sys.argv[9:]]
    config = {
        "socket": socket,
        "progress": ffi.cast("ns_worker_progress *", ffi.from_buffer(progress)),
        "image": ffi.from_buffer(image) if image else ffi.NULL,
        "image_bytes": image_bytes,
        "memory_bytes": memory_bytes,
        "threads": threads,
        "facts": ffi.new("char *[]", [*facts, ffi.NULL]),
        "libraries": ffi.new("char *[]", [*libraries, ffi.NULL]),
    }
    lib.ns_worker_serve(ffi.new("ns_worker_config *", config))


if __name__ == "__main__":
    main()
