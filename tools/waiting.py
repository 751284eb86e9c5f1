"""Polling and ports, for tests of things that happen in other processes."""

import socket
import time


def eventually(condition, timeout=30.0, *, interval=0.05):
    """The first true value of `condition()`. A failed assertion or an OSError in it means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        failure = None
        try:
            if value := condition():
                return value
        except (AssertionError, OSError) as error:
            value = failure = error
        if time.monotonic() > deadline:
            name = getattr(condition, "__qualname__", condition)
            raise AssertionError(f"{name} was not true within {timeout:g} s; last result: {value!r}") from failure
        time.sleep(interval)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
