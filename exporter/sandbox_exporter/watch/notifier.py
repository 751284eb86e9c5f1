"""Notices from the kernel by inotify. Where a watch cannot be had, the path is polled instead."""

import asyncio
import contextlib
import errno
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from sandbox_exporter.sources.files import Descriptors
from sandbox_exporter.watch.epoll_watch import EpollWatches

# From <sys/inotify.h>. The library that has them is installed on Linux alone.
MODIFY, MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x2, 0x40, 0x80, 0x100, 0x200
IS_FOLDER = 0x40000000
APPEARED, VANISHED = CREATE | MOVED_TO, DELETE | MOVED_FROM
_OVERFLOW, _IGNORED, _MASK_ADD = 0x4000, 0x8000, 0x20000000

_POLL_SECONDS = 0.1
_POLL_REST = 10  # times as long as the quickest recent round took, which bounds polling's share of a CPU
_POLL_ROUNDS = 20

# Called with the event's mask and name. A mask of 0 says that notices may have been missed: look for yourself.
Callback = Callable[[int, str], None]


class Watch:
    __slots__ = ("active", "callback", "descriptor", "mask", "path")

    def __init__(self, path: str, mask: int, callback: Callback) -> None:
        self.path = path
        self.mask = mask
        self.callback = callback
        self.descriptor: int | None = None
        self.active = True


class Notifier:
    def __init__(self, budget: Descriptors | None = None) -> None:
        self.overflows = 0
        self._epoll = EpollWatches(budget or Descriptors())
        self._loop = asyncio.get_running_loop()
        self._inotify: Any = None
        self._watches: dict[int, list[Watch]] = {}
        self._polled: dict[Watch, None] = {}
        self._resting: set[Watch] = set()
        self._poll_timer: asyncio.TimerHandle | None = None
        self._poll_costs = deque([0.0], maxlen=_POLL_ROUNDS)
        self._draining = False

    @property
    def polled_paths(self) -> int:
        return len(self._polled) - len(self._resting) + len(self._epoll)

    def watch(self, path: str, mask: int, callback: Callback) -> Watch | None:
        """None where there is no such path."""
        watch = Watch(path, mask, callback)
        return watch if self._attach(watch) else None

    def cancel(self, watch: Watch | None) -> None:
        if watch:
            watch.active = False
            self._detach(watch)

    def rest(self, watch: Watch, seconds: float) -> None:
        """Polls a path for a while, because that is cheaper than its notices."""
        self._detach(watch)
        self._resting.add(watch)
        self._poll(watch)
        self._loop.call_later(seconds, self._reattach, watch)

    def retry_polled(self) -> None:
        for watch in [watch for watch in self._polled if watch not in self._resting]:
            self._reattach(watch)

    def drain(self) -> None:
        """Delivers the notices that are waiting."""
        if self._inotify is None or self._draining:
            return
        self._draining = True
        try:
            modified = set()
            for descriptor, mask, _, name in self._inotify.read(timeout=0):
                if mask & _OVERFLOW:
                    self._overflowed()
                elif mask & _IGNORED:
                    for watch in self._watches.pop(descriptor, ()):
                        watch.descriptor = None
                elif mask != MODIFY or descriptor not in modified:
                    modified.add(descriptor)  # the callback reads what is there now, so once is enough
                    for watch in tuple(self._watches.get(descriptor, ())):
                        self._deliver(watch, mask, name)
        finally:
            self._draining = False

    def close(self) -> None:
        if self._poll_timer:
            self._poll_timer.cancel()
        for watch in self._all():
            self.cancel(watch)
        self._epoll.close()
        if self._inotify is not None:
            self._loop.remove_reader(self._inotify.fileno())
            self._inotify.close()
            self._inotify = None

    def _all(self) -> list[Watch]:
        return [*self._polled, *(watch for watches in self._watches.values() for watch in watches)]

    def _deliver(self, watch: Watch, mask: int, name: str) -> None:
        if watch.active:
            try:
                watch.callback(mask, name)
            except Exception as error:  # one path's failure must not lose the notices behind it
                self._loop.call_exception_handler({"message": f"cannot follow {watch.path!r}", "exception": error})

    def _overflowed(self) -> None:
        self.overflows += 1
        for watch in self._all():
            self._deliver(watch, 0, "")

    def _attach(self, watch: Watch) -> bool:
        try:
            if self._inotify is None:
                from inotify_simple import INotify

                self._inotify = INotify(nonblocking=True)
                self._loop.add_reader(self._inotify.fileno(), self.drain)
            descriptor = watch.descriptor = self._inotify.add_watch(watch.path, watch.mask | _MASK_ADD)
            self._watches.setdefault(descriptor, []).append(watch)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENODEV):
                return False
            if not self._epoll.add(watch, watch.path, lambda: self._deliver(watch, 0, "")):
                self._poll(watch)
        return True

    def _reattach(self, watch: Watch) -> None:
        if watch.active:
            self._detach(watch)
            self._attach(watch)
            self._deliver(watch, 0, "")

    def _detach(self, watch: Watch) -> None:
        self._polled.pop(watch, None)
        self._resting.discard(watch)
        self._epoll.discard(watch)
        descriptor, watch.descriptor = watch.descriptor, None
        if descriptor is not None:
            self._watches[descriptor].remove(watch)
            if not self._watches[descriptor]:
                del self._watches[descriptor]
                with contextlib.suppress(OSError):  # the kernel may have dropped it first
                    self._inotify.rm_watch(descriptor)

    def _poll(self, watch: Watch) -> None:
        self._polled[watch] = None
        self._poll_timer = self._poll_timer or self._loop.call_later(_POLL_SECONDS, self._poll_all)

    def _poll_all(self) -> None:
        began = time.thread_time()
        for watch in list(self._polled):
            self._deliver(watch, 0, "")
        # A round that found news took longer, but that work would be needed with notices too.
        self._poll_costs.append(time.thread_time() - began)
        pause = max(_POLL_SECONDS, _POLL_REST * min(self._poll_costs))
        self._poll_timer = self._loop.call_later(pause, self._poll_all) if self._polled else None
