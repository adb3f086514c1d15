import functools

import pytest

from support.boards import build_firmware, running_board


@pytest.fixture(scope="session")
def firmware(tmp_path_factory):
    """Builds each firmware once."""

    @functools.cache
    def build(board, *arguments):
        return build_firmware(board, tmp_path_factory.mktemp("firmware") / "fw.elf", *arguments)

    return build


@pytest.fixture
def board(firmware):
    """The posix port with generic firmware, over TCP."""
    with running_board("posix", firmware("posix", "--arena", "512K")) as running:
        yield running
