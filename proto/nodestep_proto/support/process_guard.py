"""The guard of a `processes.Child`. It runs as a script, so it imports nothing of ours."""

import os
import sys
from contextlib import suppress

_SIGKILL = 9
"""Windows has no such name, but ends a process for this number too."""


def main() -> None:
    # The parent writes the child's id, and holds the pipe open for as long as it lives.
    if child := sys.stdin.buffer.read():
        with suppress(OSError):  # It may have ended already.
            os.kill(int(child), _SIGKILL)


if __name__ == "__main__":
    main()
