import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodestep_server.backends.native.link.frames import (
    Decoder,
    Frame,
    body_capacity,
    decode,
    encode,
    unpack,
)
from support.servers import ROOT


def vectors(kind):
    text = (ROOT / "tests/runtime_c/link_vectors.inc").read_text()
    calls = re.findall(rf"^{kind}\(([^)]*)\)", text, re.MULTILINE)
    assert calls
    return [[bytes.fromhex(part.replace('"', "")) for part in call.split(",")] for call in calls]


def test_the_vectors_that_the_board_passes_too():
    for content, wire in vectors("FRAME"):
        frame = Frame(*struct.unpack_from("<BI", content), content[5:])
        assert encode(frame) == wire
        assert decode(wire[1:-1]) == frame
    for (damaged,) in vectors("DAMAGED"):
        assert decode(damaged) is None
    for plain, packed in vectors("PACKED"):
        assert unpack(packed) == plain
        with pytest.raises(ValueError, match="within a group"):
            unpack(packed[:-1])


def test_the_fullest_frame_fits_its_size():
    for size in range(64, 1100):
        assert len(encode(Frame(0xF6, 0x55555555, b"U" * body_capacity(size)))) <= size


frames = st.builds(Frame, st.integers(0xF5, 0xFE), st.integers(0, 2**32 - 1), st.binary())
lines = st.text(st.characters(categories=["L", "N"]), min_size=3)


@given(st.lists(frames | lines), st.integers(1, 40))
def test_frames_and_lines_come_out_however_the_stream_is_cut(items, step):
    stream = b"".join(
        f"{item}\r\n".encode() if isinstance(item, str) else encode(item) for item in items
    )
    decoder = Decoder()
    found = [
        each for at in range(0, len(stream), step) for each in decoder.feed(stream[at : at + step])
    ]
    assert found == items
    assert decoder.damaged == 0


@given(st.binary(), frames)
def test_a_frame_is_found_after_any_junk(junk, frame):
    assert Decoder().feed(junk + encode(frame))[-1] == frame


def test_a_damaged_frame_is_not_shown_as_text():
    wire = bytearray(encode(Frame(0xFB, 1, b"\na tensor that reads as text\n")))
    wire[-2] ^= 1
    decoder, first = Decoder(), Frame(0xFD, 1, bytes(4))
    assert decoder.feed(encode(first) + wire) == [first]
    assert decoder.damaged == 1


def test_a_line_survives_boot_junk_and_a_frame_in_its_middle():
    frame = Frame(0xFD, 1, bytes(4))
    decoder = Decoder()
    stream = b"\x81\xfe\x02\nbooting, " + encode(frame) + b"done\nno end"
    assert [*decoder.feed(stream), *decoder.flush()] == [frame, "booting, done", "no end"]
