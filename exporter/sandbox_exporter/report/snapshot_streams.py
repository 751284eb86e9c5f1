"""Snapshots as they come, for `record`: from a cgroup here, or from a stream. A None stands for an outage."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from sandbox_exporter.analysis.snapshot import LEAST_SPAN_SECONDS, IncompleteReading
from sandbox_exporter.client import Client, Refused, Unreachable
from sandbox_exporter.config import Config
from sandbox_exporter.errors import UserError
from sandbox_exporter.follower import SoleFollower
from sandbox_exporter.model.sample import why_incomplete
from sandbox_exporter.report.recordings import Reading
from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.locate import Target

Feed = Iterator[dict[str, Any] | None]
Say = Callable[[str], None]

ENDED = "The sandbox has ended."
_SILENCE_SECONDS = 10
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5.0
_MOST_STRAY_LINES = 1000


def local(target: Target, interval: float, say: Say) -> Feed:
    follower = SoleFollower.of(target, Config())
    earlier = follower.latest
    due, started = earlier.at + min(interval, LEAST_SPAN_SECONDS), False
    while not (started and follower.has_emptied):
        time.sleep(max(due - time.monotonic(), 0))
        try:
            follower.observe(target.source.read(time.monotonic()))
        except Gone:
            break
        due = max(due + interval, follower.latest.at + interval / 2)
        try:
            if problem := why_incomplete(follower.latest):
                raise IncompleteReading(problem)
            taken = follower.sandbox.snapshot(time.time() - time.monotonic(), earlier=earlier)
        except IncompleteReading as error:
            if not started:
                raise UserError(f"{target.path}: {error}") from error
            yield None
        else:
            earlier, started = follower.latest, True
            yield msgspec.to_builtins(taken)
    say(ENDED)


def remote(client: Client, path: str, say: Say) -> Feed:
    """A failure before the first snapshot is a mistake to report. After it, it is an outage to wait out."""
    started, pause = False, _FIRST_PAUSE_SECONDS
    while True:
        try:
            for row in _snapshots(client.stream(path, timeout=_SILENCE_SECONDS)):
                started, pause = True, _FIRST_PAUSE_SECONDS
                yield row
        except (Refused, Unreachable) as error:
            status = error.status if isinstance(error, Refused) else None
            if not started or status in (401, 403):
                raise
            if status == 410:
                say(ENDED)
                return
        if not started:
            raise UserError(f"{client.url}{path} sends no snapshots; give the URL of an exporter or of execd")
        if pause == 2 * _FIRST_PAUSE_SECONDS:  # the first retry has shown that the sandbox did not simply end
            say(f"Lost {client.url}; reconnecting.")
        yield None
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _snapshots(lines: Iterator[bytes]) -> Iterator[dict[str, Any]]:
    """We send `data: {...}` events, and execd sends bare JSON lines."""
    strays = 0
    for line in lines:
        try:
            row = msgspec.json.decode(line.removeprefix(b"data:"), type=dict[str, Any])
            msgspec.convert(row, Reading)
        except (ValueError, RecursionError):
            strays += 1
            if strays == _MOST_STRAY_LINES:
                return
        else:
            strays = 0
            yield row
