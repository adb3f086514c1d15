"""Who hears of progress. It is apart from events.py so that listening does not import gRPC."""

import threading
from collections.abc import Callable

progress_listeners: list[Callable[[str, int, int], None]] = []
"""Each is called, on any thread, with the work's name, the units done and the units in all."""

subject = threading.local()
"""A thread that works beside others sets `subject.name`, which then labels its progress."""
