"""The kernel's other way to tell of a change in a cgroup's event file, for when inotify has no watches left.

It costs a descriptor for each file. The files always poll as readable, so they need an epoll set of their own that
asks only for priority events.
"""

import asyncio
import os
import select
from collections.abc import Callable, Hashable

from sandbox_exporter.sources.files import Descriptors


class EpollWatches:
    def __init__(self, budget: Descriptors) -> None:
        self._budget = budget
        self._epoll: select.epoll | None = None
        self._descriptors: dict[Hashable, int] = {}
        self._callbacks: dict[int, Callable[[], None]] = {}

    def __len__(self) -> int:
        return len(self._descriptors)

    def add(self, key: Hashable, path: str, callback: Callable[[], None]) -> bool:
        """False for an ordinary file or a folder, and where no descriptor is spare."""
        if self._budget.spare < 1:
            return False
        descriptor = -1
        try:
            if self._epoll is None:
                self._epoll = select.epoll()
                asyncio.get_running_loop().add_reader(self._epoll.fileno(), self._deliver, self._epoll)
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            self._epoll.register(descriptor, select.EPOLLPRI | select.EPOLLET)
        except OSError:
            if descriptor >= 0:
                os.close(descriptor)
            return False
        self._budget.spare -= 1
        self._descriptors[key], self._callbacks[descriptor] = descriptor, callback
        return True

    def discard(self, key: Hashable) -> None:
        if (descriptor := self._descriptors.pop(key, None)) is not None:
            del self._callbacks[descriptor]
            os.close(descriptor)
            self._budget.spare += 1

    def close(self) -> None:
        for key in list(self._descriptors):
            self.discard(key)
        if self._epoll is not None:
            asyncio.get_running_loop().remove_reader(self._epoll.fileno())
            self._epoll.close()

    def _deliver(self, epoll: "select.epoll") -> None:
        for descriptor, _ in epoll.poll(0):
            if callback := self._callbacks.get(descriptor):
                callback()
