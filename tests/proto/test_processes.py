import os
import subprocess
import sys

import pytest

from nodestep_proto.support.processes import Child
from support.servers import children_of, eventually, is_running

PARENT = """
from nodestep_proto.support.processes import Child
child = Child(["sleep", "600"])
print(flush=True)
child.wait()
"""


def test_a_child_and_its_guard_end_with_a_parent_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = children_of(parent.pid)
        parent.kill()
    assert len(children) == 2
    assert eventually(lambda: not any(map(is_running, children)))


def test_no_process_is_left_however_a_child_ends():
    before = set(children_of(os.getpid()))
    with Child(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as finished:
        assert finished.communicate(b"echo")[0] == b"echo"
    stopped = Child(["sleep", "600"])
    stopped.stop()
    with pytest.raises(FileNotFoundError):
        Child(["no-such-program"])
    assert (finished.returncode, stopped.returncode) == (0, -9)
    assert not set(children_of(os.getpid())) - before
