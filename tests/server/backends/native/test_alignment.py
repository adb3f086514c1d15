import numpy as np
import pytest

import nodestep
from nodestep._open import connect
from nodestep._open_options import AlignedOptions
from nodestep._session import Session
from support.tflite_builder import ModelBuilder

ADDRESSES = """#include "nodestep/user_kernel.h"
static ns_status where(const ns_call *call) {
    uint8_t *y = ns_output(call, 0).data;
    const void *places[] = {ns_input(call, 0).data, ns_input(call, 1).data, y, call->scratch};
    for (int i = 0; i < 4; i++) y[i] = (uintptr_t)places[i] % 64;
    return NS_OK;
}
NS_USER_KERNEL(where, .op = "Where", .scratch_bytes = 3, .alignment = DECLARED);"""


@pytest.mark.parametrize("declared", [1, 16])
def test_operands_get_no_more_than_is_declared_or_plenty(trusting_server, tmp_path, declared):
    builder = ModelBuilder()
    operands = [builder.input("x", (5,), np.int8), builder.constant("w", np.int8([1, 2, 3]))]
    y = builder.tensor("y", (4,), np.uint8)
    builder.node("Where", operands, [y])
    source = tmp_path / "where.c"
    source.write_text(ADDRESSES.replace("DECLARED", str(declared)))
    found = {}
    with connect(trusting_server.url) as connection:
        for alignment in ("least", "ample"):
            options = AlignedOptions(kernels=source, alignment=alignment)
            with Session(connection, {"m.tflite": builder.build([y])}, options) as session:
                found[alignment] = session.run([np.zeros(5, np.int8)])[0].tolist()
    lowest_bits = [address & -address for address in found["least"]]
    assert lowest_bits == [declared, declared, declared, max(declared, 8)]
    assert found["ample"] == [0] * 4


def test_a_model_gives_the_same_at_the_least_alignment(server, digits):
    with connect(server.url) as connection:
        files = {digits.name: digits.read_bytes()}
        with Session(connection, files, AlignedOptions()) as session:
            assert not nodestep.compare(session, exact=True, check_memory=True).wrong
        with pytest.raises(nodestep.UsageError, match="lays out its own memory"):
            Session(connection, files, AlignedOptions(engine="litert"))
