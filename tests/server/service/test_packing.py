from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from nodestep_server.compiler.packing import Block, pack_blocks

blocks = st.builds(
    lambda size, alignment, first, span: Block(size, alignment, first, first + span),
    st.integers(1, 500),
    st.sampled_from([4, 8, 128]),
    st.integers(-1, 12),
    st.integers(0, 5),
)


@given(st.lists(blocks, min_size=1, max_size=25))
def test_blocks_that_are_alive_together_never_overlap(blocks):
    assert pack_blocks(blocks) == max(block.end for block in blocks)
    assert all(block.offset >= 0 and block.offset % block.alignment == 0 for block in blocks)
    for a, b in combinations(blocks, 2):
        assert a.last < b.first or b.last < a.first or a.end <= b.offset or b.end <= a.offset
