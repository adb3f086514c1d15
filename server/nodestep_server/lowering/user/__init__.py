"""Gives nodes to the user's own kernels, going by the source text alone: nothing is compiled."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from nodestep_proto.errors import UsageError
from nodestep_proto.names import Names
from nodestep_server.lowering.binding import Binding, Unsupported
from nodestep_server.lowering.user.attributes import Attributes, attributes_of, pack_attributes
from nodestep_server.lowering.user.declarations import Declaration, read_declarations
from nodestep_server.lowering.user.formulas import Formula, FormulaError
from nodestep_server.model.graph import Graph, Node
from nodestep_server.model.native_code import NativeCode
from nodestep_server.model.options import ModelOptions

_MAX_SCRATCH_BYTES = 2**31 - 1
_GENERATED_NAME = re.compile(r"sweep:\d+:(.*)")


def generated_name(kernel: str, index: int) -> str:
    """For a node that a sweep makes for that kernel, and which no other declaration then takes."""
    return f"sweep:{index}:{kernel}"


def bind_user_kernels(
    graph: Graph, options: ModelOptions, bind_reference: Callable[[Node], Binding]
) -> dict[int, Binding]:
    """The bindings of the nodes that they take, by index. Adds their code to `graph.native`."""
    if not options.kernel_files:
        _refuse_unused_flags(graph, options)
        return {}
    declarations = read_declarations(options.kernel_files)
    if options.shares_kernels:
        declarations = [each for each in declarations if _may_match(graph, each)]
    attributes: dict[int, Attributes] = {}
    claims: dict[int, list[Declaration]] = defaultdict(list)
    for declaration, candidates in _with_candidates(graph, declarations):
        if any(graph.nodes[index].unknown_operand for index in candidates):
            # Its formulas need shapes. Those nodes are refused later, with the reason.
            candidates = {each for each in candidates if not graph.nodes[each].unknown_operand}
            if not candidates:
                continue
        for index in candidates - attributes.keys():
            try:
                reference = bind_reference(graph.nodes[index])
            except Unsupported:
                reference = None
            attributes[index] = attributes_of(graph.nodes[index], reference)
        matches = [
            index
            for index in sorted(candidates)
            if not declaration.when
            or _evaluate(declaration, declaration.when, graph, index, attributes[index])
        ]
        if not matches and not options.shares_kernels:
            raise declaration.error("matches no node: its .when holds for none")
        for index in matches:
            claims[index].append(declaration)

    graph.native.append(user_code(options))
    return {
        index: _binding(_most_specific(graph, index, claimants), graph, index, attributes[index])
        for index, claimants in claims.items()
        if not graph.nodes[index].problem
    }


def user_code(options: ModelOptions) -> NativeCode:
    kernels = tuple(each.kernel for each in read_declarations(options.kernel_files))
    return NativeCode(options.kernel_files, kernels, options.cflags, options.ldflags)


def _may_match(graph: Graph, declaration: Declaration) -> bool:
    if declaration.nodes:
        raise declaration.error("names a node, which several models cannot share: use .when")
    return any(node.op == declaration.op for node in graph.nodes)


def _refuse_unused_flags(graph: Graph, options: ModelOptions) -> None:
    used = {flag for code in graph.native for flag in (*code.cflags, *code.ldflags)}
    if not used.issuperset((*options.cflags, *options.ldflags)):
        raise UsageError("cflags and ldflags are for your own kernels, but no .c file was given")


def _with_candidates(
    graph: Graph, declarations: list[Declaration]
) -> Iterator[tuple[Declaration, set[int]]]:
    generated: dict[str, set[int]] = defaultdict(set)
    for index, node in enumerate(graph.nodes):
        if name := _GENERATED_NAME.fullmatch(node.name):
            generated[name[1]].add(index)
    swept = [each for each in declarations if each.kernel in generated]
    for each in swept or declarations:
        yield each, generated[each.kernel] if swept else _candidates(graph, each)


def _candidates(graph: Graph, declaration: Declaration) -> set[int]:
    """The nodes that it names, before its .when has a say."""
    if declaration.nodes:
        names = Names("node", [node.name for node in graph.nodes])
        try:
            indices = {names.index(key) for key in declaration.nodes}
        except UsageError as error:
            raise declaration.error(f"matches no node: {error}") from error
    else:
        indices = {index for index, node in enumerate(graph.nodes) if node.op == declaration.op}
        # Such a node runs its operator as a nested node, which the kernel takes instead.
        indices -= {index for index in indices if "marks_spare_rows" in graph.nodes[index].attrs}
        # Nodes that were folded at import do not run. If there are no others, that is said below.
        folded = {i for i in indices if any(each.is_constant for each in graph.nodes[i].outputs)}
        indices = indices - folded or indices
    if not indices:
        ops = ", ".join(sorted({node.op for node in graph.nodes}))
        raise declaration.error(
            f"matches no node: the model has no {declaration.op!r}. Its operators are {ops}"
        )
    for index in sorted(indices):
        node, label = graph.nodes[index], graph.label(index)
        if declaration.op not in (None, node.op):
            raise declaration.error(f"is for {declaration.op!r}, but names {label}")
        if any(tensor.data is not None or tensor in graph.inputs for tensor in node.outputs):
            raise declaration.error(f"cannot take {label}, which is an input or a constant")
    return indices


def _most_specific(graph: Graph, index: int, claimants: list[Declaration]) -> Declaration:
    best, *others = sorted(claimants, key=lambda each: each.specificity, reverse=True)
    if others and others[0].specificity == best.specificity:
        raise best.error(
            f"and {others[0].function} ({others[0].place}) both take {graph.label(index)}. "
            "Tell them apart with .node or .when"
        )
    return best


def _binding(declaration: Declaration, graph: Graph, index: int, attributes: Attributes) -> Binding:
    node = graph.nodes[index]
    scratch_bytes = _evaluate(declaration, declaration.scratch_bytes, graph, index, attributes)
    if not 0 <= scratch_bytes <= _MAX_SCRATCH_BYTES:
        raise declaration.error(
            f"asks for {scratch_bytes:,} bytes of scratch at {graph.label(index)}; "
            f"expected 0 to {_MAX_SCRATCH_BYTES:,}"
        )
    return Binding(
        declaration.kernel,
        node.inputs,
        pack_attributes(attributes),
        scratch_bytes,
        declaration.alignment,
        updates=[tensor for tensor in node.inputs if tensor and tensor.is_state],
        reads_quantization=True,
    )


def _evaluate(
    declaration: Declaration, formula: Formula, graph: Graph, index: int, attributes: Attributes
) -> int:
    try:
        return formula.evaluate(graph.nodes[index], attributes)
    except FormulaError as error:
        raise declaration.error(
            f"has a formula that fails at {graph.label(index)}: {error}"
        ) from error
