"""What an exporter leaves for the next one, so that a restart loses nothing and counts nothing twice.

A running sandbox's state is stored with its record. Notes hold the rest: when the exporter last ran, and for each
cgroup that is still there, the counts that have already been dealt with.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sandbox_exporter.analysis import kills
from sandbox_exporter.clock import Clock, from_iso
from sandbox_exporter.fleet.fleet import Change
from sandbox_exporter.model import UNLIMITED, Record, Sample
from sandbox_exporter.model.events import Appeared, Resumed, StepStart, Tally
from sandbox_exporter.model.evidence import KillSeen
from sandbox_exporter.model.sample import by_name, from_names
from sandbox_exporter.store.base import Entry
from sandbox_exporter.watch.cgroup_keys import CgroupKey

_LAST_SEEN = "last seen"
_LAST_RUN, _REMOVED_KILLS = "last run ", "kills of removed children "  # each before a cgroup's key
_encode = msgspec.msgpack.Encoder().encode


class _State(Struct, omit_defaults=True):
    counted: Tally
    is_complete: bool = False
    before: dict[str, Any] | None = None
    kills: tuple[KillSeen, ...] = ()  # timed from its start
    steps: tuple[tuple[int, str, dict[str, Any], int], ...] = ()  # where the open ones began


def state_of(change: Change) -> bytes | None:
    """To store with a running sandbox's record."""
    if change.counted is None:
        return None
    life = change.sandbox.life
    before = by_name(life.before) if life.before.at else None
    seen = tuple(replace(each, at=each.at - life.started) for each in change.sandbox.kills)
    starts = (step.start for step in change.sandbox.steps.open.values())
    steps = tuple((each.index, each.name, by_name(each.first), each.kills_before) for each in starts)
    return _encode(_State(change.counted, change.is_last, before, seen, steps))


class EarlierRun(NamedTuple):
    """One that an earlier exporter left running."""

    entry: Entry
    state: _State

    @classmethod
    def of(cls, entry: Entry) -> "EarlierRun":
        with contextlib.suppress(msgspec.DecodeError):
            if entry.state:
                return cls(entry, msgspec.msgpack.decode(entry.state, type=_State))
        count = entry.record.usage.oom_kills or 0  # formats 1 and 2 have only the record
        seen = (KillSeen(at=0, count=count, total=count, outlived=True),) if count else ()
        return cls(entry, _State(Tally(kills=count, outlived_kills=count), kills=seen))

    @property
    def before(self) -> Sample | None:
        return from_names(self.state.before) if self.state.before else None

    @property
    def cgroup_kills(self) -> int:
        return kills.total(self.state.kills) + ((self.state.before or {}).get("oom_kills") or 0)

    def goes_on_in(self, sample: Sample) -> bool:
        """A key can recur (an inode in an ordinary folder; a host with no boot id), but a counter never falls."""
        known = (self.entry.record.usage.cpu_seconds or 0) + ((self.state.before or {}).get("cpu_usage") or 0)
        return sample.source == "cgroup1" or sample.cpu_usage is None or sample.cpu_usage + 1e-5 >= known

    def appeared(self, first: Sample | None, clock: Clock) -> Appeared:
        """With no reading, its record's values stand."""
        record, state = self.entry.record, self.state
        started_at = from_iso(record.started_at) if record.started_at else self.entry.written_at
        started = clock.monotonic_at(started_at)
        return Appeared(
            uid=record.uid,
            first=first or _as_reading(record, max(clock.monotonic_at(self.entry.written_at), started)),
            started=started,
            started_at=started_at,
            before=self.before if first else None,
            kills=tuple(replace(each, at=each.at + started) for each in state.kills),
            resumed=Resumed(
                record,
                state.counted,
                state.is_complete,
                tuple(StepStart(index, name, from_names(began), count) for index, name, began, count in state.steps),
            ),
            cgroup_key=self.entry.cgroup,
        )


class Notes:
    def __init__(
        self, stored: Mapping[str, bytes], running: Iterable[Entry], write: Callable[[str, bytes | None], None]
    ) -> None:
        self._stored = dict(stored)
        self._written = set(stored)
        self._write = write
        self._running = {entry.cgroup: EarlierRun.of(entry) for entry in running if entry.cgroup}
        self.last_seen: float | None = self._take(_LAST_SEEN)  # in Unix time; None at a first start

    def note_alive(self, now: float) -> None:
        self._write(_LAST_SEEN, _encode(now))

    def take_run(self, key: str) -> EarlierRun | None:
        return self._running.pop(key, None)

    def take_runs_left(self) -> list[EarlierRun]:
        """Those whose cgroups were not found."""
        left, self._running = list(self._running.values()), {}
        return left

    def take_last_run(self, key: str) -> Sample | None:
        values = self._take(_LAST_RUN + key)
        return from_names(values) if isinstance(values, dict) else None

    def note_last_run(self, key: str, sample: Sample) -> None:
        self._set(_LAST_RUN + key, by_name(sample))

    def note_removed_kills(self, key: str, count: int) -> None:
        self._set(_REMOVED_KILLS + key, count)

    def take_removed_kills(self, key: str) -> int:
        return int(self._take(_REMOVED_KILLS + key) or 0)

    def forget(self, key: str) -> None:
        for name in self._written & {_LAST_RUN + key, _REMOVED_KILLS + key}:
            self._written.remove(name)
            self._write(name, None)

    def take_kills_of_vanished(
        self, runs: Iterable[EarlierRun], boot_id: str, is_there: Callable[[str], bool]
    ) -> dict[str, int]:
        """The kills already dealt with in cgroups that have gone, by the path of the nearest ancestor that has not."""
        own = {run.entry.cgroup or "": run.cgroup_kills for run in runs}
        inside: dict[str, int] = {}
        for name in list(self._stored):
            key = name.removeprefix(_LAST_RUN).removeprefix(_REMOVED_KILLS)
            if name.startswith(_LAST_RUN):
                own[key] = max(own.get(key, 0), ((last := self.take_last_run(key)) and last.oom_kills) or 0)
            elif (parsed := CgroupKey.parse(key)).boot_id == boot_id:
                own.setdefault(key, 0)
                inside[parsed.path] = self.take_removed_kills(key)
            self.forget(key)
        by_path = {its.path: count for text, count in own.items() if (its := CgroupKey.parse(text)).boot_id == boot_id}
        for path in sorted(by_path, key=len, reverse=True):  # a cgroup's count holds those of the ones inside it
            parent = os.path.dirname(path)
            while len(parent) > 1 and parent not in by_path and not is_there(parent):
                parent = os.path.dirname(parent)
            inside[parent] = inside.get(parent, 0) + max(by_path[path], inside.pop(path, 0))
        return inside

    def _take(self, name: str) -> Any:
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.msgpack.decode(self._stored.pop(name, b""))

    def _set(self, name: str, value: object) -> None:
        self._written.add(name)
        self._write(name, _encode(value))


def _as_reading(record: Record, at: float) -> Sample:
    size, usage = record.size, record.usage
    return Sample(
        at,
        usage.source or "cgroup2",
        cpu_limit=size.cpu or UNLIMITED,
        cpu_visible=round(size.visible_cpus) if size.visible_cpus else None,
        memory_limit=size.memory_bytes or UNLIMITED,
        pids_limit=size.pids or UNLIMITED,
        cpu_usage=usage.cpu_seconds,
        cpu_throttled=usage.cpu_throttled_seconds,
        cpu_stalled=usage.cpu_stalled_seconds,
        memory_peak=None if usage.memory_peak_sampled else usage.memory_peak_bytes,
        memory_stalled=usage.memory_stalled_seconds,
        io_stalled=usage.io_stalled_seconds,
        io_read=usage.io_read_bytes,
        io_written=usage.io_written_bytes,
        oom_kills=usage.oom_kills,
    )
