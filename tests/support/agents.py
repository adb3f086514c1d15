"""A board's agent, reached as the server reaches it."""

from contextlib import contextmanager

from nodestep_server.backends.base import TargetSettings
from nodestep_server.backends.native.targets import open_platform
from nodestep_server.events import Events
from nodestep_server.model.options import ModelOptions


@contextmanager
def greeted_agent(url):
    hold = open_platform(url, TargetSettings()).acquire(ModelOptions(), Events(), lambda: False)
    try:
        yield hold.greet()[0]
    finally:
        hold.release()
