"""Time. Durations come from the monotonic clock, so that a step of the wall clock bends no rate."""

import time
from collections.abc import Callable
from datetime import UTC, datetime


class Clock:
    def __init__(self, wall: Callable[[], float] = time.time, monotonic: Callable[[], float] = time.monotonic) -> None:
        self.wall = wall
        self.monotonic = monotonic

    def wall_at(self, monotonic: float) -> float:
        return self.wall() - (self.monotonic() - monotonic)

    def monotonic_at(self, wall: float) -> float:
        return self.monotonic() - (self.wall() - wall)


def to_iso(unix_seconds: float) -> str:
    return datetime.fromtimestamp(unix_seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_iso(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
