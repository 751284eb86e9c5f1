"""What every source of samples offers."""

from typing import Protocol

from sandbox_exporter.model import Sample


class Gone(Exception):
    """The cgroup was removed, or its path now leads to another."""


class Source(Protocol):
    def read(self, now: float) -> Sample:
        """Reads everything afresh, or raises `Gone`. Readings with the same `now` share what lies above them."""

    def cpu_changed(self) -> bool:
        """False only where a cheap look shows that no CPU time was used since the last reading."""

    def close(self) -> None:
        """Gives up any descriptors. A later reading opens them again."""


def less(usage: int | None, *parts: int | None) -> int | None:
    """Usage less its reclaimable parts. The kernel's breakdown can lag its total, hence the floor."""
    for part in parts:
        if usage is None or part is None:
            return None
        usage -= part
    return usage if usage is None or usage > 0 else 0
