"""The `nodestep-server` command. Each public module here is a subcommand."""

from nodestep_proto.support.command_line import run_program
from nodestep_server.service.environment import prepare_environment


def main() -> None:
    prepare_environment()
    run_program("nodestep-server", __name__, "Serve a target to nodestep clients.")
