"""For harnesses: read the sandbox that this process is in, and measure a block of code in it."""

import contextlib
import threading
import time
from collections.abc import Iterator

from sandbox_exporter import inspection
from sandbox_exporter.analysis.life import Life, new_uid
from sandbox_exporter.analysis.snapshot import LEAST_SPAN_SECONDS, IncompleteReading
from sandbox_exporter.analysis.snapshot import snapshot as snapshot_between
from sandbox_exporter.config import Thresholds
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Finding, Record, Snapshot, Usage
from sandbox_exporter.sources.locate import Target, locate

__all__ = ["Measurement", "UserError", "check", "measure", "snapshot"]


def check(*, cgroup: str | None = None, cgroupfs: str | None = None, thresholds: Thresholds | None = None) -> Record:
    """The sandbox's limits, what it has used in its whole life, and the findings. It takes one reading."""
    return inspection.inspect(locate(cgroupfs, cgroup=cgroup), thresholds or Thresholds())[0]


def snapshot(
    *, interval: float = LEAST_SPAN_SECONDS, cgroup: str | None = None, cgroupfs: str | None = None
) -> Snapshot:
    """The sandbox now. CPU use is a rate, so this waits `interval` seconds between two readings."""
    _require_positive(interval)
    target = locate(cgroupfs, cgroup=cgroup)
    earlier = inspection.read(target, time.monotonic())
    time.sleep(interval)
    try:
        return snapshot_between(earlier, inspection.read(target, time.monotonic()), time.time())
    except IncompleteReading as error:
        raise UserError(str(error)) from error


class Measurement:
    """What the whole sandbox has used since the block began. It stops changing when the block ends."""

    def __init__(self, target: Target, thresholds: Thresholds) -> None:
        first = inspection.read(target, time.monotonic())
        inspection.require_readable(target, first)
        self._target = target
        self._thresholds = thresholds
        self._life = Life(first, first.at, before=first)
        self._uid, self._started_at = new_uid(), time.time()
        self._exact = True
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return self._life.known.at - self._life.started

    @property
    def usage(self) -> Usage:
        return self.record.usage

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.record.findings

    @property
    def record(self) -> Record:
        with self._lock:
            life = self._life
            return life.record(
                self._target.identity,
                uid=self._uid,
                started_at=self._started_at,
                now=life.known.at,
                found=life.findings(self._thresholds),
                exact=self._exact,
            )

    def _take_reading(self) -> None:
        with self._lock:
            try:
                sample = inspection.read(self._target, time.monotonic())
            except UserError:  # the cgroup has gone, and that must not hide the block's own result
                self._exact = False
                return
            self._life.observe_often(sample)


@contextlib.contextmanager
def measure(
    *,
    interval: float = 0.1,
    cgroup: str | None = None,
    cgroupfs: str | None = None,
    thresholds: Thresholds | None = None,
) -> Iterator[Measurement]:
    """Reads the sandbox before and after a `with` block, and from a thread every `interval` seconds in between."""
    _require_positive(interval)
    measurement = Measurement(locate(cgroupfs, cgroup=cgroup), thresholds or Thresholds())
    done = threading.Event()

    def keep_reading() -> None:
        while not done.wait(interval):
            measurement._take_reading()

    thread = threading.Thread(target=keep_reading, name="sandbox-exporter", daemon=True)
    thread.start()
    try:
        yield measurement
    finally:
        done.set()
        thread.join()
        measurement._take_reading()


def _require_positive(interval: float) -> None:
    if not 0 < interval <= 3600:
        raise ValueError(f"interval is {interval!r}; give seconds above 0, up to 3600")
