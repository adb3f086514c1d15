import numpy as np
import pytest

import nodestep
from support.boards import build_firmware, running_board
from support.graphs import chain
from support.servers import eventually

RESETTING = """#include <signal.h>
#include <stdio.h>
#include "nodestep/user_kernel.h"

/* Resets the posix board once for each time that the test has made the file. */
static ns_status add_one(const ns_call *call) {
    if (remove(MARKER) == 0) raise(SIGHUP);
    const float *x = ns_input(call, 0).data;
    for (int i = 0; i < 4; i++) ((float *)ns_output(call, 0).data)[i] = x[i] + 1;
    return NS_OK;
}
NS_USER_KERNEL(add_one, .node = 2);
"""


@pytest.mark.slow
def test_a_reset_in_mid_call_is_made_good(tmp_path, caplog):
    model, kernels, marker = tmp_path / "m.tflite", tmp_path / "k.c", tmp_path / "reset"
    model.write_bytes(chain(5))
    kernels.write_text(RESETTING.replace("MARKER", f'"{marker}"'))
    elf = build_firmware("posix", tmp_path / "f.elf", "--model", model, "--kernels", kernels)
    with running_board("posix", elf) as board, nodestep.open(model, board.url) as session:
        session.set_input(0, [[0, 0, 0, 0]])
        session.set_node_output(0, 0, np.float32([[11] * 4]))
        marker.touch()
        assert session.watch(nodestep.Watchpoint(maximum=13), resume=True).node == 3
        marker.touch()
        assert session.check_memory().findings == ()
        board.reset()
        assert session.get_node_statistics(4).mean == 15
        assert eventually(lambda: caplog.text.count("restoring the session") >= 3)
