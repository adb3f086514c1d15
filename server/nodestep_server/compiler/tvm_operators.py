"""Makes a model's compiled operators into native code: runtime_c/tvm/ and a table of them."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass

from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.model_files.tvm.export import Export
from nodestep_server.compiler import tvm_workspace as workspace
from nodestep_server.compiler.packing import align_up
from nodestep_server.lowering.tvm.calls import CALL, KERNEL, WITHOUT_SYMBOL, Call
from nodestep_server.model.graph import Graph, Node
from nodestep_server.model.native_code import NativeCode
from nodestep_server.model.options import ModelOptions
from nodestep_server.runtime_files import runtime_folder

# LLVM's code assumes 64 bytes, or 128 up to TVM 0.9. TVM's C runtime gives C operators 16.
_MACHINE_CODE_ALIGNMENT = 128
_C_ALIGNMENT = 16
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True)
class _Operator:
    """As ns_tvm_operator."""

    function: str
    signature: str
    input_count: int
    output_count: int
    flatten: bool


def adopt_operators(graph: Graph, export: Export, options: ModelOptions) -> None:
    """Adds the export's code to the graph, and tells each node where its operator is."""
    if options.kernel_set == "reference":
        raise UsageError(
            "a TVM model brings its own operators, and there are no reference kernels for them. "
            "Compare it against another target or a dump"
        )
    operators = _Operators(export, options)
    for node in graph.nodes:
        # TVM has a node named "null", without inputs, for each input and weight.
        if node.op != "null" or node.inputs:
            operators.adopt(node)
    graph.notes += operators.notes()
    graph.native += operators.native_code()


class _Operators:
    def __init__(self, export: Export, options: ModelOptions) -> None:
        self._export, self._options = export, options
        self._library = next((each for each in export.binaries if each.is_library), None)
        self._alignment = _MACHINE_CODE_ALIGNMENT if export.binaries else _C_ALIGNMENT
        self._defined = {name for binary in export.binaries for name in binary.functions}
        for source in export.sources:
            self._defined.update(_IDENTIFIER.findall(source.decode("latin-1")))
        self._takes_workspace = workspace.takes_workspace(export)
        self._checksum = 0
        for data in (*(binary.data for binary in export.binaries), *export.sources):
            self._checksum = zlib.crc32(data, self._checksum)
        self._table: dict[_Operator, int] = {}
        self._largest_estimate = 0

    def adopt(self, node: Node) -> None:
        """Gives the node its place in the table, for the lowering to find."""
        if node.op in WITHOUT_SYMBOL:
            return
        if node.op not in self._defined or not _IDENTIFIER.fullmatch(node.op):
            node.problem = "this symbol is missing from the library. Is it from the same build?"
            return
        signature = ", ".join(
            ", ".join(map(str, (f"NS_DTYPE_{t.dtype.name.upper()}", len(t.shape), *t.shape)))
            for t in (*filter(None, node.inputs), *node.outputs)
        )
        flatten = node.attrs.get("flatten_data", "0") != "0"
        operator = _Operator(node.op, signature, len(node.inputs), len(node.outputs), flatten)
        node.attrs[CALL] = Call(
            operator=self._table.setdefault(operator, len(self._table)),
            checksum=self._checksum,
            alignment=self._alignment,
            workspace_bytes=align_up(self._workspace(node), self._alignment)
            * self._options.threads,
        )

    def _workspace(self, node: Node) -> int:
        if self._options.workspace_bytes is not None:
            return self._options.workspace_bytes
        if not self._takes_workspace:
            return 0
        stated = workspace.stated_workspace(self._export, node, self._alignment)
        if stated is not None:
            return stated
        estimate = workspace.estimated_workspace(node, self._options.threads)
        self._largest_estimate = max(self._largest_estimate, estimate)
        return estimate

    def notes(self) -> list[str]:
        if not self._largest_estimate:
            return []
        return [
            "TVM does not record this model's workspace, so the arena includes an estimate of up "
            f"to {self._largest_estimate:,} bytes per thread; --workspace-bytes sets it"
        ]

    def native_code(self) -> list[NativeCode]:
        if not self._table:
            return []
        export, library = self._export, self._library
        cpus = {binary.cpu for binary in export.binaries}
        if len(cpus) > 1:
            raise ModelError(f"its object files are for several CPUs: {', '.join(sorted(cpus))}")
        files = {
            name: data for name, data in export.headers.items() if re.fullmatch(r"[\w.-]+", name)
        }
        files |= _glue(leave_out="tvm_linked.c" if library else "tvm_library.c")
        files["tvm_model.c"] = self._model_source().encode()
        for index, source in enumerate(export.sources):
            files[f"tvm_operators_{index}.c"] = source
        for index, binary in enumerate(export.binaries):
            files["tvm_operators.so" if library else f"tvm_objects_{index}.o"] = binary.data
        return [
            NativeCode(
                files,
                (KERNEL,),
                # Generated C is full of unused variables, and reads one buffer as several types.
                cflags=("-w", "-fno-strict-aliasing", "-fwrapv") if export.sources else (),
                ldflags=("-ldl",) if library else (),
                cpu="".join(cpus),
                needs_linux=library is not None,
            )
        ]

    def _model_source(self) -> str:
        lines = ["/* Generated: the operators of one TVM model. */", '#include "tvm_glue.h"']
        if not self._library:
            functions = dict.fromkeys(operator.function for operator in self._table)
            lines += [f"extern ns_tvm_function {function};" for function in functions]
        lines += [
            f"static const int32_t signature_{index}[] = {{{operator.signature}}};"
            for operator, index in self._table.items()
        ]
        lines.append("static ns_tvm_operator operators[] = {")
        lines += [
            f'    {{"{each.function}", {"NULL" if self._library else each.function}, '
            f"signature_{index}, {each.input_count}, {each.output_count}, {each.flatten:d}}},"
            for each, index in self._table.items()
        ]
        lines += [
            "};",
            "const ns_tvm_model ns_tvm_the_model = "
            f"{{operators, {len(self._table)}, {self._checksum}u, {self._alignment}}};",
        ]
        return "\n".join(lines) + "\n"


def _glue(leave_out: str) -> dict[str, bytes]:
    folder = runtime_folder() / "tvm"
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(folder.rglob("*.[ch]"))
        if path.name != leave_out
    }
