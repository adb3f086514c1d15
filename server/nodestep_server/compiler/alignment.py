"""Where an operand may lie, given the alignment that its kernels declare.

The plan that ships may align an operand better than was asked, by luck. The other two are for
finding a kernel that depends on that: one never does so, and the other always does.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from nodestep_proto.generated import types_pb2 as types
from nodestep_server.compiler.packing import Block, align_up, pack_blocks

MIN_ALIGNMENT = 4
_AMPLE = 64
"""Generic firmware aligns its memory to this, so a plan can count on no more."""
_BYTES_AFTER_SCRATCH = 1024


@dataclass(frozen=True)
class Aligner:
    mode: int = types.ALIGNMENT_UNSPECIFIED

    @property
    def floor(self) -> int:
        """What a tensor gets if its kernels ask for less."""
        return 1 if self.mode == types.ALIGNMENT_LEAST else MIN_ALIGNMENT

    def surround(self, scratch: Block) -> tuple[Block, int]:
        """The block to place for a node's scratch, and the scratch's offset within it.

        The ample plan leaves unused memory on both sides, in which an overrun can be measured.
        """
        if self.mode != types.ALIGNMENT_AMPLE:
            return replace(scratch), 0
        before = max(scratch.alignment, _AMPLE)
        return replace(scratch, size=before + 2 * scratch.size + _BYTES_AFTER_SCRATCH), before

    def next_offset(self, top: int, alignment: int) -> int:
        period, phase = self._grid(alignment)
        return align_up(top - phase, period) + phase

    def of_region(self, alignments: Iterable[int]) -> int:
        """What the start of a region needs, for the offsets within it to hold as addresses."""
        return max([MIN_ALIGNMENT, *(self._grid(each)[0] for each in alignments)])

    def pack(self, blocks: Sequence[Block]) -> int:
        """As `pack_blocks`."""
        grids = {block: self._grid(block.alignment) for block in blocks if block.size}
        padded = {
            block: Block(phase + block.size, period, block.first, block.last)
            for block, (period, phase) in grids.items()
        }
        top = pack_blocks(list(padded.values()))
        for block, placed in padded.items():
            block.offset = placed.end - block.size
        return top

    def _grid(self, alignment: int) -> tuple[int, int]:
        """The period of the addresses that an operand may have, and their remainder."""
        if self.mode == types.ALIGNMENT_LEAST and alignment < _AMPLE:
            return 2 * alignment, alignment
        if self.mode == types.ALIGNMENT_AMPLE:
            return max(alignment, _AMPLE), 0
        return alignment, 0
