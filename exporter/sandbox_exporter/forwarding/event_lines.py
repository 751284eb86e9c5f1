"""`--log.events`: a JSON line for each end and kill. A reader that stalls loses lines, and stalls nothing."""

import os
import queue
import select
import threading

import msgspec

from sandbox_exporter.model import Record

_KINDS = ("ended", "oom_kill")
_MOST_WAITING_BYTES = 4 << 20
_LAST_SECONDS = 0.5


class EventLines:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._added_bytes = self._taken_bytes = 0  # each is changed by one thread only
        self._dropped = 0
        self._thread = threading.Thread(target=self._write_all, name="event lines", daemon=True)
        self._thread.start()

    def add(self, kind: str, record: Record) -> None:
        if kind not in _KINDS:
            return
        if self._added_bytes - self._taken_bytes > _MOST_WAITING_BYTES:
            self._dropped += 1
            return
        head = {"event": kind} | ({"dropped_before": self._dropped} if self._dropped else {})
        line = b"%b,%b\n" % (msgspec.json.encode(head)[:-1], msgspec.json.encode(record)[1:])
        self._added_bytes, self._dropped = self._added_bytes + len(line), 0
        self._waiting.put(line)

    def close(self) -> None:
        self._waiting.put(b"")
        self._thread.join(_LAST_SECONDS)

    def _write_all(self) -> None:
        while line := self._waiting.get():
            self._taken_bytes += len(line)
            while line:
                try:
                    line = line[os.write(self._descriptor, line) :]
                except BlockingIOError:
                    select.select([], [self._descriptor], [])
                except OSError:  # the reader has gone, or the disk is full
                    break
