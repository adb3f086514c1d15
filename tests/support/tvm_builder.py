"""Writes TVM's formats around the operators in tests/tvm/operators.c, with no code of nodestep."""

import functools
import io
import json
import struct
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from support.servers import ROOT

OPERATORS = ROOT / "tests/server/models/tvm_models/operators.c"


class GraphBuilder:
    def __init__(self):
        self.nodes, self.shapes, self.types, self.rows = [], [], [], [0]

    def placeholder(self, name, shape, dtype="float32"):
        return self._add({"op": "null", "name": name, "inputs": []}, [shape], dtype)[0]

    def call(self, function, inputs, *shapes, dtype="float32", name=None, flatten=False):
        attrs = {
            "func_name": function,
            "num_inputs": str(len(inputs)),
            "num_outputs": str(len(shapes)),
            "flatten_data": str(int(flatten)),
        }
        node = {"op": "tvm_op", "name": name or function, "attrs": attrs, "inputs": inputs}
        outputs = self._add(node, shapes, dtype)
        return outputs if len(outputs) > 1 else outputs[0]

    def _add(self, node, shapes, dtype):
        self.nodes.append(node)
        self.shapes += shapes
        self.types += [dtype] * len(shapes)
        self.rows.append(len(self.shapes))
        return [[len(self.nodes) - 1, k, 0] for k in range(len(shapes))]

    def json(self, *heads, device=1):
        attrs = {
            "shape": ["list_shape", self.shapes],
            "dltype": ["list_str", self.types],
            "storage_id": ["list_int", list(range(len(self.shapes)))],
            "device_index": ["list_int", [device] * len(self.shapes)],
        }
        arguments = [index for index, node in enumerate(self.nodes) if node["op"] == "null"]
        return json.dumps(
            {
                "nodes": self.nodes,
                "arg_nodes": arguments,
                "heads": heads,
                "node_row_ptr": self.rows,
                "attrs": attrs,
            }
        ).encode()


WEIGHT = np.array([[1, 2, 3, 4], [-1, -2, -3, -4]], np.float32)
X = np.arange(8, dtype=np.float32).reshape(2, 4)


def small_graph(last="multiply", device=1):
    """Node and entry ids part ways after node 3."""
    graph = GraphBuilder()
    x, weight = graph.placeholder("x", [2, 4]), graph.placeholder("p0", [2, 4])
    product = graph.call("multiply", [x, weight], [2, 4])
    first, second = graph.call("halves", [product], [1, 4], [1, 4])
    square = graph.call("__nop", [second], [2, 2], name="reshape_nop")
    result = graph.call(last, [square, first], [4], name="multiply_1")
    return graph.json(result, first, device=device)


def small_graph_values(x=X, weight=WEIGHT):
    """Each node's outputs."""
    product = x * weight
    halves = [product[:1], product[1:]]
    return [[x], [weight], [product], halves, [product[1].reshape(2, 2)], [product[0] * product[1]]]


def count(number):
    return struct.pack("<Q", number)


def text(value):
    data = value if isinstance(value, bytes) else value.encode()
    return count(len(data)) + data


def _names(tensors):
    return count(len(tensors)) + b"".join(map(text, tensors))


def _records(tensors):
    return b"".join(
        struct.pack("<QQiii", 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim)
        + struct.pack("<BBH", "iuf".index(array.dtype.kind), 8 * array.itemsize, 1)
        + b"".join(map(count, array.shape))
        + text(array.tobytes())
        for array in tensors.values()
    )


def params_file(tensors):
    head = count(0xF7E58D4F05049CB7) + count(0)
    return head + _names(tensors) + count(len(tensors)) + _records(tensors)


def factory(graph, tensors):
    body = text(graph) + count(len(tensors)) + _names(tensors) + _records(tensors)
    return text("GraphExecutorFactory") + body + text("default")


def blob(*records):
    tree = text("_import_tree") + b"".join(map(count, (3, 0, 1, 1, 1, 1)))
    return text(count(len(records) + 2) + b"".join(records) + text("_lib") + tree)


@functools.cache
def compiled(embedded=None, *, shared=True, like_llvm=True, extra=""):
    """The operators as a library or an object file, with a blob if one is given."""
    source = OPERATORS.read_text() + extra
    if embedded:
        source += f"const unsigned char __tvm_dev_mblob[] = {{{','.join(map(str, embedded))}}};"
    headers = ROOT / "runtime_c" / "tvm"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        flags = ["-shared" if shared else "-c", "-DLIKE_LLVM" if like_llvm else f"-I{headers}"]
        command = ["cc", "-fPIC", *flags, "-x", "c", "-", "-o", output]
        subprocess.run(command, input=source.encode(), check=True)
        return output.read_bytes()


def small_library():
    return compiled(blob(factory(small_graph(), {"p0": WEIGHT})))


def archive(files, compression=""):
    """A value that is a TarInfo is added as it is."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{compression}") as tar:
        for name, content in files.items():
            if isinstance(content, tarfile.TarInfo):
                tar.addfile(content)
                continue
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return data.getvalue()


def model_library(graph, tensors, *, executor="graph", objects=False, version=7):
    workspaces = [
        {"function_name": name, "workspace": [{"device": 1, "workspace_size_bytes": size}]}
        for name, size in {"neighbours": 3072, "misbehave": 3072}.items()
        | dict.fromkeys(("multiply", "halves", "describe"), 0).items()
    ]
    module = {
        "model_name": "default",
        "executors": [executor],
        "memory": {"functions": {"operator_functions": sorted(workspaces, key=str)}},
    }
    metadata = {
        "version": version,
        **(module if version == 5 else {"modules": {"default": module}}),
    }
    files = {
        "./metadata.json": json.dumps(metadata).encode(),
        "./parameters/default.params": params_file(tensors),
    }
    if executor == "graph":
        files[f"./executor-config/graph/{'graph.json' if version == 5 else 'default.graph'}"] = (
            graph
        )
    if objects:
        return archive(files | {"./codegen/host/lib/default_lib0.o": compiled(shared=False)})
    return archive(files | {"./codegen/host/src/default_lib1.c": OPERATORS.read_bytes()})


def tvmc_package(graph, params, library):
    name = "mod.so" if library.startswith(b"\x7fELF") else "mod.tar"
    return archive({name: library, "mod.json": graph, "mod.params": params})
