"""The memory plan: an arena offset for every tensor, every node's scratch and the state.

The arena holds the runtime's bookkeeping, then the state twice over, then the planned blocks.
Bookkeeping comes first so that a kernel's overrun, which goes upwards, spares the debugger.
The tensors and scratch of nested nodes lie within the scratch of the node that runs them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from nodestep_server.compiler.alignment import Aligner
from nodestep_server.compiler.packing import Block, align_up
from nodestep_server.lowering.binding import Binding, Prepared
from nodestep_server.model.graph import Graph, Tensor
from nodestep_server.model.lifetimes import Lifetime

_AS_SHIPPED = Aligner()


@dataclass(frozen=True)
class Plan:
    offsets: dict[Tensor, int]
    alignments: dict[Tensor, int]
    """For constants too."""
    owners: dict[Tensor, Tensor]
    """For each alias, the tensor whose bytes it is."""
    reused_inputs: set[Tensor]
    scratch: list[Block]
    """For each of Graph.all_nodes."""
    bookkeeping_bytes: int
    state_offset: int
    state_bytes: int
    arena_alignment: int
    arena_bytes: int
    aligner: Aligner


def plan_arena(
    graph: Graph,
    bindings: Sequence[Binding],
    lifetimes: dict[Tensor, Lifetime],
    aligner: Aligner = _AS_SHIPPED,
) -> Plan:
    owners = _owners(graph, bindings)
    alignments = _alignments(graph, bindings, lifetimes, owners, aligner.floor)
    blocks = _blocks(graph, lifetimes, owners, alignments)
    scratch = [
        Block(binding.scratch_bytes, max(binding.alignment, 8), index, index)
        for index, binding in enumerate(bindings)
    ]
    inner, contents = _plan_nested(graph, scratch, alignments, aligner)
    surrounded = {block: aligner.surround(block) for block in scratch[: len(graph.nodes)]}
    planned = [*blocks.values(), *(outer for outer, _ in surrounded.values() if outer.size)]
    states = [tensor for tensor in lifetimes if tensor.is_state]
    alignment = aligner.of_region(
        [*(block.alignment for block in planned), *map(alignments.__getitem__, states)]
    )

    bookkeeping_bytes = _bookkeeping_bytes(graph, bindings)
    state_offset = top = align_up(bookkeeping_bytes, alignment)
    offsets = {}
    for tensor in states:
        offsets[tensor] = aligner.next_offset(top, alignments[tensor])
        top = offsets[tensor] + tensor.nbytes
    state_bytes = align_up(top - state_offset, alignment)
    base = state_offset + 2 * state_bytes
    arena_bytes = base + aligner.pack(planned)

    for block in (*blocks.values(), *(outer for outer, _ in surrounded.values())):
        block.offset += base
    for block, (outer, offset) in surrounded.items():
        block.offset = outer.offset + offset
    for index in sorted(contents):
        for block in contents[index]:
            block.offset += scratch[index].offset
    offsets |= {tensor: block.offset for tensor, block in (blocks | inner).items()}
    offsets |= {alias: offsets[owner] for alias, owner in owners.items()}
    return Plan(
        offsets=offsets,
        alignments=alignments,
        owners=owners,
        reused_inputs={tensor for tensor in graph.inputs if _is_reused(blocks[tensor], planned)},
        scratch=scratch,
        bookkeeping_bytes=bookkeeping_bytes,
        state_offset=state_offset,
        state_bytes=state_bytes,
        arena_alignment=alignment,
        arena_bytes=arena_bytes,
        aligner=aligner,
    )


def _owners(graph: Graph, bindings: Sequence[Binding]) -> dict[Tensor, Tensor]:
    owners: dict[Tensor, Tensor] = {}
    for node, binding in zip(graph.all_nodes, bindings, strict=True):
        if binding.alias_of is not None:
            owners[node.outputs[0]] = owners.get(binding.alias_of, binding.alias_of)
    return owners


def _alignments(
    graph: Graph,
    bindings: Sequence[Binding],
    lifetimes: dict[Tensor, Lifetime],
    owners: dict[Tensor, Tensor],
    floor: int,
) -> dict[Tensor, int]:
    """What the most demanding kernel asks of a tensor's bytes, under any of their names."""
    asked: dict[Tensor, int] = defaultdict(lambda: floor)
    demands = [(tensor, tensor.dtype.itemsize) for tensor in lifetimes]
    for node, binding in zip(graph.all_nodes, bindings, strict=True):
        operands = [*binding.inputs, *node.outputs]
        demands += [(each, binding.alignment) for each in operands if isinstance(each, Tensor)]
    for tensor, alignment in demands:
        owner = owners.get(tensor, tensor)
        asked[owner] = max(asked[owner], alignment)
    return {tensor: asked[owners.get(tensor, tensor)] for tensor in lifetimes}


def _blocks(
    graph: Graph,
    lifetimes: dict[Tensor, Lifetime],
    owners: dict[Tensor, Tensor],
    alignments: dict[Tensor, int],
) -> dict[Tensor, Block]:
    blocks = {
        tensor: Block(tensor.nbytes, alignments[tensor], lifetime.first, lifetime.last)
        for tensor, lifetime in lifetimes.items()
        if tensor.data is None and tensor not in owners and lifetime.first < len(graph.nodes)
    }
    for alias, owner in owners.items():
        blocks[owner].last = max(blocks[owner].last, lifetimes[alias].last)
    # Inputs are all written before the first node, wherever their placeholders stand.
    for tensor in graph.inputs:
        blocks[tensor].first = -1
    return blocks


def _plan_nested(
    graph: Graph, scratch: list[Block], alignments: dict[Tensor, int], aligner: Aligner
) -> tuple[dict[Tensor, Block], dict[int, list[Block]]]:
    """Sizes the scratch of control flow. Returns the nested tensors' blocks, and by node the
    blocks that its scratch holds, at offsets from its start."""
    nodes = graph.all_nodes
    inner: dict[Tensor, Block] = {}
    contents: dict[int, list[Block]] = {}
    for index in reversed([index for index, node in enumerate(nodes) if node.runs]):
        nested = [each for positions in nodes[index].runs for each in positions]
        blocks: dict[Tensor, Block] = {}
        for position in nested:
            for tensor in nodes[position].inputs:
                if tensor in blocks:
                    blocks[tensor].last = position
            for tensor in nodes[position].outputs:
                if tensor.data is None and tensor not in nodes[index].outputs:
                    blocks[tensor] = Block(tensor.nbytes, alignments[tensor], position, position)
        inner |= blocks
        contents[index] = [*blocks.values(), *(scratch[position] for position in nested)]
        own = scratch[index]
        own.size = max(own.size, aligner.pack(contents[index]))
        needed = aligner.of_region(block.alignment for block in contents[index])
        own.alignment = max(own.alignment, needed)
    return inner, contents


def _is_reused(block: Block, planned: Sequence[Block]) -> bool:
    return any(
        other is not block and other.offset < block.end and block.offset < other.end
        for other in planned
    )


def _bookkeeping_bytes(graph: Graph, bindings: Sequence[Binding]) -> int:
    """Two bytes per kernel and one per tensor of the image, the first state included."""
    kernels = {binding.kernel for binding in bindings if binding.kernel}
    prepared = {
        each for binding in bindings for each in binding.inputs if isinstance(each, Prepared)
    }
    return 2 * len(kernels) + len(graph.tensors) + len(prepared) + 1
