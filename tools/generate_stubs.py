"""Writes the Python stubs of proto/, or with --check, fails if they are out of date.

Run it with `make stubs`, which uses the oldest grpcio-tools that we support: stubs refuse to load
on a runtime older than the one that wrote them.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parents[1] / "proto"
GENERATED = PROTO / "nodestep_proto" / "generated"


def generate() -> dict[str, str]:
    sources = sorted(PROTO.glob("nodestep/**/*.proto"))
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"--{kind}_out={folder}" for kind in ("python", "pyi")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}"]
        subprocess.run([*protoc, *outputs, *map(str, sources)], check=True)
        texts = {path.name: path.read_text() for path in Path(folder).rglob("*_pb2*")}
    # The stubs cannot live in the package `nodestep`, which is the client.
    return {
        name: re.sub(r"'nodestep\.[\w.]+_pb2'", "__name__", text).replace(
            "from nodestep.v1 import", "from nodestep_proto.generated import"
        )
        for name, text in texts.items()
    }


def main() -> None:
    wanted = generate()
    found = {path.name: path.read_text() for path in GENERATED.glob("*_pb2*")}
    if "--check" in sys.argv:
        if wanted != found:
            sys.exit("The stubs do not match proto/nodestep. Run `make stubs`.")
        return
    for name in found.keys() - wanted.keys():
        (GENERATED / name).unlink()
    for name, text in wanted.items():
        (GENERATED / name).write_text(text)


if __name__ == "__main__":
    main()
