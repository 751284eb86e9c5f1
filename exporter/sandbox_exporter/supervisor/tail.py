"""The newest output of a run, in a file of fixed size that other processes read while it is written.

The file is a count of all bytes so far, then a ring. The count is written after the bytes.
"""

import os
import threading

KEPT_BYTES = 256 << 10
LARGEST_WRITE = 128 << 10
_RING = 1 << 20
_INTACT = _RING - LARGEST_WRITE  # how far back no write under way can reach
_COUNT = 8


class TailWriter:
    def __init__(self, path: str) -> None:
        self.error: OSError | None = None
        self._descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
        self._total = 0
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        """A full disk ends the keeping, and never the output."""
        with self._lock:
            rest = memoryview(data)
            try:
                while rest and not self.error:
                    place = self._total % _RING
                    written = os.pwrite(self._descriptor, rest[: min(_RING - place, LARGEST_WRITE)], _COUNT + place)
                    self._total, rest = self._total + written, rest[written:]
                    os.pwrite(self._descriptor, self._total.to_bytes(_COUNT), 0)
            except OSError as error:
                self.error = error

    def close(self) -> None:
        os.close(self._descriptor)


class TailReader:
    """Goes on working after the file is removed."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._position: int | None = None

    def read(self, most: int = 2 * KEPT_BYTES) -> bytes:
        """At first the last 256 KiB, then what is new. A reader that falls far behind skips ahead."""
        while True:
            end = self._total()
            start = max(end - KEPT_BYTES, 0) if self._position is None else max(end - 2 * KEPT_BYTES, self._position)
            place, length = start % _RING, min(max(end - start, 0), most)
            data = os.pread(self._descriptor, min(length, _RING - place), _COUNT + place)
            data += os.pread(self._descriptor, length - len(data), _COUNT)
            if end <= self._total() <= start + _INTACT:
                self._position = start + length
                return data

    def close(self) -> None:
        os.close(self._descriptor)

    def _total(self) -> int:
        return int.from_bytes(os.pread(self._descriptor, _COUNT, 0))
