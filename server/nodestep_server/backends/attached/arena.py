"""How TFLite Micro has divided its arena. Nothing here is needed for stepping.

MicroAllocator              vtable, head's allocator, tail's allocator, (3 more), scratch count
SingleArenaBufferAllocator  two vtables, start, end, end of the head, start of the tail
MicroInterpreter            ..., graph, two small fields, scratch buffers
"""

from __future__ import annotations

from dataclasses import dataclass

from nodestep_server.backends.attached.memory import Memory
from nodestep_server.backends.attached.structures import ALLOCATOR, Interpreter

_ALIGNMENT = 16
_MAX_SCRATCH_BUFFERS = 4096
_SCRATCH_WORDS = range(8, 14)
"""Counted from the start of the graph, whose size depends on the version."""


@dataclass(frozen=True)
class Arena:
    head: range
    """Where tensors and scratch are planned. Empty if the tensors do not lie together."""
    whole: range | None = None
    tail: range | None = None
    """What lasts from one inference to the next."""
    scratch_starts: tuple[int, ...] | None = None
    """TFLite Micro forgets their sizes and owners once it has planned them."""

    @property
    def used_bytes(self) -> int:
        return len(self.head) + len(self.tail or ())

    @property
    def bounds(self) -> range:
        return self.whole or self.head

    def describe(self) -> str:
        if not (self.whole and self.tail):
            return f"offsets count from {self.head.start:#x}; the arena's own bounds were not found"
        return (
            f"the arena is at {self.whole.start:#x}. Of its {len(self.whole):,} B, "
            f"{len(self.head):,} hold tensors and scratch, and {len(self.tail):,} are the "
            "interpreter's own"
        )


def read_arena(memory: Memory, interpreter: Interpreter) -> Arena:
    planned = [each for tensor, each in interpreter.places.items() if each and not tensor.is_state]
    if not planned:
        return Arena(range(0))
    hull = range(min(each.start for each in planned), max(each.stop for each in planned))
    allocator = memory.try_words(interpreter.header[ALLOCATOR], 7)
    bounds = allocator and memory.try_words(allocator[1], 6)
    if allocator and bounds:
        start, end, head_end, tail_start = bounds[2:]
        in_order = start <= hull.start < hull.stop <= head_end <= tail_start
        if in_order and tail_start <= interpreter.nodes.address < end:
            head = range(start, head_end)
            if memory.is_ram(start, len(head)):
                scratch = _scratch_starts(memory, interpreter, allocator[6], head)
                return Arena(head, range(start, end), range(tail_start, end), scratch)
    is_together = len(hull) <= sum(len(each) + _ALIGNMENT for each in planned)
    return Arena(hull if is_together and memory.is_ram(hull.start, len(hull)) else range(0))


def _scratch_starts(
    memory: Memory, interpreter: Interpreter, count: int, head: range
) -> tuple[int, ...] | None:
    if not count:
        return ()
    # Nothing else near the graph's end points to an array of addresses in the head.
    for word in _SCRATCH_WORDS if count <= _MAX_SCRATCH_BUFFERS else ():
        pointer = memory.try_words(interpreter.address + word * memory.word, 1)
        starts = pointer and memory.try_words(pointer[0], count)
        if starts and all(head.start <= each <= head.stop for each in starts):
            return starts
    return None
