"""For harnesses: read the sandbox that this process is in, and measure a block of code in it."""

import threading
import time
from functools import partial

from sandbox_exporter import follower
from sandbox_exporter.analysis.kills import CHECK_SECONDS
from sandbox_exporter.analysis.snapshot import LEAST_SPAN_SECONDS, IncompleteReading
from sandbox_exporter.config import Config, Thresholds
from sandbox_exporter.errors import UserError
from sandbox_exporter.follower import SoleFollower
from sandbox_exporter.model import Finding, Record, Snapshot, Usage
from sandbox_exporter.sources.locate import Target, locate

_SURVIVAL_SECONDS = 6


def check(*, cgroup: str | None = None, cgroupfs: str | None = None, thresholds: Thresholds | None = None) -> Record:
    """The sandbox's limits, what it has used in its whole life, and the findings. It takes one reading."""
    return follower.check(locate(cgroupfs, cgroup=cgroup), Config(thresholds=thresholds or Thresholds()))[0]


def snapshot(
    *, interval: float = LEAST_SPAN_SECONDS, cgroup: str | None = None, cgroupfs: str | None = None
) -> Snapshot:
    """The sandbox now. CPU use is a rate, so this waits `interval` seconds between two readings."""
    _require_positive(interval)
    target = locate(cgroupfs, cgroup=cgroup)
    followed = SoleFollower.of(target, Config())
    earlier = followed.latest
    time.sleep(interval)
    followed.observe(target.read(time.monotonic()))
    try:
        return followed.sandbox.snapshot(followed.wall_offset, earlier=earlier)
    except IncompleteReading as error:
        raise UserError(str(error)) from error


class Measurement:
    """What the whole sandbox has used since the block began. It stops changing when the block ends."""

    def __init__(self, target: Target, thresholds: Thresholds) -> None:
        self._target = target
        self._follower = SoleFollower.of(target, Config(thresholds=thresholds), from_now=True)
        self._is_gone = False
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return self._follower.latest.at - self._follower.sandbox.life.started

    @property
    def usage(self) -> Usage:
        return self.record.usage

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.record.findings

    @property
    def record(self) -> Record:
        with self._lock:
            return self._follower.record()

    def _take_reading(self) -> None:
        with self._lock:
            try:
                self._follower.observe(self._target.read(time.monotonic()))
            except UserError:  # the cgroup has gone, and that must not hide the block's own result
                self._is_gone = True

    def _finish(self) -> None:
        """A kill in the block's last moment is followed until it is known whether the sandbox outlived it."""
        deadline = time.monotonic() + _SURVIVAL_SECONDS
        while self._follower.awaits_survival and not self._has_ended() and time.monotonic() < deadline:
            time.sleep(CHECK_SECONDS)
            self._take_reading()
        if self._has_ended():
            with self._lock:
                self._follower.end(exact=self._follower.has_emptied)

    def _has_ended(self) -> bool:
        return self._is_gone or self._follower.has_emptied


class measure:  # named as a function, like the standard library's context managers
    """Reads the sandbox before and after a block, and from a thread every `interval` seconds in between.

    Use it with `with` or `async with`.
    """

    def __init__(
        self,
        *,
        interval: float = 0.1,
        cgroup: str | None = None,
        cgroupfs: str | None = None,
        thresholds: Thresholds | None = None,
    ) -> None:
        _require_positive(interval)
        self._interval = interval
        self._locate = partial(locate, cgroupfs, cgroup=cgroup)
        self._thresholds = thresholds or Thresholds()

    def __enter__(self) -> Measurement:
        self._measurement = Measurement(self._locate(), self._thresholds)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, name="sandbox-exporter", daemon=True)
        self._thread.start()
        return self._measurement

    def __exit__(self, *_: object) -> None:
        self._stop_reading()
        self._measurement._finish()

    async def __aenter__(self) -> Measurement:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        import asyncio  # slow to import, and the caller already has

        self._stop_reading()
        await asyncio.to_thread(self._measurement._finish)  # it may follow a kill for seconds

    def _keep_reading(self) -> None:
        while not self._done.wait(self._interval):
            self._measurement._take_reading()

    def _stop_reading(self) -> None:
        self._done.set()
        self._thread.join()
        self._measurement._take_reading()


def _require_positive(interval: float) -> None:
    if not 0 < interval <= 3600:
        raise ValueError(f"interval is {interval!r}; give seconds above 0, up to 3600")
