"""The fleet at a glance, and one run in detail: what the page and `top` draw. They compute nothing themselves."""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, pairwise
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sandbox_exporter import __version__
from sandbox_exporter.analysis.snapshot import IncompleteReading, percent, why_incomplete
from sandbox_exporter.clock import from_iso
from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import SEVERITIES, Finding, Identity, Reason, Record, Sample, Severity, Snapshot, finite

LATEST_ENDS = 50
MOST_KILLS = 100
KILL_WINDOW_SECONDS = 900  # how long an OOM-killed sandbox asks for attention
_SLICE = 50  # rows made between turns of the event loop
_IDLE_ROW_SECONDS = 10  # a row is made again this often even with no news, because its findings' window slides
_BAND_PCT = 10  # rows this close in use keep their order, so that the table is calm
_SAME_MOMENT_MS = 100
_FIRST_POINT_MS = 3000  # a history that starts this soon after birth is the whole life
_KILLED = "oom_sandbox_killed"


class Row(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One run. Use is over the last second while it is watched, and otherwise over its life. Unknowns are left out."""

    uid: str
    id: str
    owner: str
    workload: str
    started_ms: int | None = None
    ended_ms: int | None = None
    reason: Reason | None = None
    exit_code: int | None = None
    cpu_cores: float | None = None
    cpu_limit_cores: float | None = None
    cpu_pct: float | None = None  # of its limit, so never of the host
    throttled_pct: float | None = None
    memory_bytes: int | None = None  # unreclaimable now, or the peak of its life
    memory_limit_bytes: int | None = None
    memory_pct: float | None = None
    oom_kills: int | None = None
    severity: Severity | None = None
    findings: tuple[str, ...] = ()  # the ids of those above `info`, worst first


class Concern(Struct, frozen=True, kw_only=True):
    """All the sandboxes with one kind of finding, told by the worst of them."""

    finding: Finding
    uid: str
    id: str
    count: int
    capped: bool = False  # there may be more than `count`


class HostUse(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Only the name is given in a sidecar."""

    name: str
    cpu_count: float | None = None
    cpu_pct: float | None = None
    memory_size_bytes: int | None = None
    memory_pct: float | None = None  # unreclaimable


class Overview(Struct, frozen=True, kw_only=True):
    version: str
    mode: Literal["node", "sidecar"]
    timestamp: int  # Unix milliseconds
    host: HostUse
    main: str | None  # the uid of the one sandbox, where only one is watched
    troubled: int  # live sandboxes with a finding above `info`
    kill_window_seconds: int
    concerns: list[Concern]  # worst first
    sandboxes: list[Row]  # live, by what hurts most
    ends: list[Row]  # newest first: the latest, and the OOM kills within the window


class Detail(Struct, frozen=True, kw_only=True):
    version: str
    timestamp: int
    row: Row
    record: Record
    watched: bool = False  # it runs, and this exporter reads it
    snapshot: Snapshot | None = None
    problem: str | None = None  # why there can be no snapshot
    history: list[Snapshot] = []  # oldest first
    kills_ms: list[int] = []  # when each burst of OOM kills was first seen, within the history


class _Judged(NamedTuple):
    row: Row
    findings: tuple[Finding, ...]


class _Kept(NamedTuple):
    basis: tuple[Sample, Identity | None, int]
    until: float
    rank: tuple[int, float, float, str]
    judged: _Judged


class Viewer:
    """Costs nothing until it is asked."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._kept: dict[str, _Kept] = {}

    async def overview(self) -> Overview:
        monitor = self._monitor
        monitor.sampler.attend()
        ranked = await self._ranked()
        ends, kills, more_kills = await self._ends()
        # A sandbox may have ended while the loop turned.
        live = [each for each in ranked if each.row.uid in monitor.fleet.live]
        rows = [each.row for each in live]
        sidecar = monitor.scope.is_sidecar
        return Overview(
            version=__version__,
            mode="sidecar" if sidecar else "node",
            timestamp=_ms(monitor.clock.wall()),
            host=self._host(),
            main=next((row.uid for row in (*rows, *ends)), None) if sidecar and len(rows) < 2 else None,
            troubled=sum(1 for row in rows if row.severity),
            kill_window_seconds=KILL_WINDOW_SECONDS,
            concerns=_concerns([*kills, *live], more_kills=more_kills),
            sandboxes=rows,
            ends=ends,
        )

    async def detail(self, uid: str) -> Detail | None:
        fleet, clock = self._monitor.fleet, self._monitor.clock
        self._monitor.sampler.attend()
        sandbox = fleet.live.get(uid) or next((each for each in fleet.shelf.ended() if each.uid == uid), None)
        if sandbox:
            sandbox.refresh(clock.monotonic())
        record = sandbox.record() if sandbox else await self._monitor.recorder.get(uid)
        if record is None:
            return None
        detail = Detail(version=__version__, timestamp=_ms(clock.wall()), row=_whole_life(record), record=record)
        if sandbox is None:
            return detail
        if not sandbox.final:
            row, problem = _judge(sandbox).row, why_incomplete(sandbox.life.known)
            detail = replace(detail, row=row, watched=True, snapshot=_snapshot(sandbox), problem=problem)
        history, newest = sandbox.history(), detail.snapshot
        if newest:  # so that the charts end on the figures beside them
            history = [point for point in history if point.timestamp < newest.timestamp - _SAME_MOMENT_MS] + [newest]
        kills = _kills_ms(sandbox, history, detail.row.ended_ms or detail.timestamp) if history else []
        return replace(detail, history=history, kills_ms=kills)

    async def _ranked(self) -> list[_Judged]:
        kept, made = {}, 0
        for position, sandbox in enumerate([*self._monitor.fleet.live.values()]):
            now, entry = self._monitor.clock.monotonic(), self._kept.get(sandbox.uid)
            basis = (replace(sandbox.life.known, at=0), sandbox.identity, sandbox.life.outlived_kills)
            if entry is None or now >= entry.until or entry.basis != basis:
                judged = _judge(sandbox)
                at_rest = judged.row.cpu_cores == 0 and not judged.row.throttled_pct and not judged.findings
                # Idle rows fall due at different times, so that no one answer pays for them all.
                rest = _IDLE_ROW_SECONDS - (now + position) % _IDLE_ROW_SECONDS if at_rest else 0
                entry = _Kept(basis, now + rest, _rank(judged.row), judged)
                made += 1
                if made % _SLICE == 0:
                    await asyncio.sleep(0)
            kept[sandbox.uid] = entry
        self._kept = kept
        return [entry.judged for entry in sorted(kept.values(), key=lambda entry: entry.rank)]

    async def _ends(self) -> tuple[list[Row], list[_Judged], bool]:
        """The ends to list, the OOM kills among them, and whether there may be more of those."""
        monitor = self._monitor
        latest = await monitor.recorder.call(lambda database: database.latest_ends(LATEST_ENDS))
        killed = await monitor.recorder.page({"reason": "OOMKilled"}, limit=MOST_KILLS, cursor=None)
        lingering = [each.final for each in monitor.fleet.shelf.ended() if each.final]
        records = {each.uid: each for each in chain(*latest, killed.records, lingering)}.values()
        newest = sorted(records, key=lambda record: record.ended_at or "", reverse=True)
        since = monitor.clock.wall() - KILL_WINDOW_SECONDS
        recent = [
            each for each in newest if each.reason == "OOMKilled" and each.ended_at and from_iso(each.ended_at) > since
        ][:MOST_KILLS]
        rows = {each.uid: _whole_life(each) for each in (*newest[:LATEST_ENDS], *recent)}
        kills = [_Judged(rows[each.uid], tuple(one for one in each.findings if one.id == _KILLED)) for each in recent]
        return [*rows.values()], kills, len(kills) == MOST_KILLS

    def _host(self) -> HostUse:
        scope = self._monitor.scope
        name, host = scope.node_name or socket.gethostname(), None if scope.is_sidecar else self._monitor.main_sandbox()
        if host is None:
            return HostUse(name=name)
        row = _judge(host).row
        return HostUse(
            name=name,
            cpu_count=row.cpu_limit_cores,
            cpu_pct=row.cpu_pct,
            memory_size_bytes=row.memory_limit_bytes,
            memory_pct=row.memory_pct,
        )


def _ms(unix_seconds: float) -> int:
    return round(unix_seconds * 1000)


def _snapshot(sandbox: Sandbox) -> Snapshot | None:
    try:
        return sandbox.snapshot()
    except IncompleteReading:
        return None


def _pressing(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity != "info")


def _judge(sandbox: Sandbox) -> _Judged:
    sample, identity = sandbox.life.known, sandbox.identity or Identity(id="")
    now, found = _snapshot(sandbox), _pressing(sandbox.findings())
    is_machine = sample.source == "psutil"  # then the machine's size is the limit
    cpu_limit = sample.cpu_capacity if is_machine or finite(sample.cpu_limit) else None
    memory_limit = sample.memory_capacity if is_machine else finite(sample.memory_limit)
    row = Row(
        uid=sandbox.uid,
        id=identity.id,
        owner=identity.owner,
        workload=identity.workload,
        started_ms=_ms(sandbox.started_at),
        cpu_cores=now.cpu_used_cores if now else None,
        cpu_limit_cores=cpu_limit,
        cpu_pct=now.cpu_used_pct if now and cpu_limit else None,
        throttled_pct=now.cpu_throttled_pct if now else None,
        memory_bytes=sample.memory_unreclaimable,
        memory_limit_bytes=None if memory_limit is None else int(memory_limit),
        memory_pct=percent(sample.memory_unreclaimable, memory_limit),
        oom_kills=sandbox.life.oom_kills,
        severity=found[0].severity if found else None,
        findings=tuple(finding.id for finding in found),
    )
    return _Judged(row, found)


def _whole_life(record: Record) -> Row:
    usage, size, found = record.usage, record.size, _pressing(record.findings)
    ran, throttled = usage.cpu_seconds, usage.cpu_throttled_seconds
    return Row(
        uid=record.uid,
        id=record.id,
        owner=record.owner,
        workload=record.workload,
        started_ms=_ms(from_iso(record.started_at)) if record.started_at else None,
        ended_ms=_ms(from_iso(record.ended_at)) if record.ended_at else None,
        reason=record.reason,
        exit_code=record.exit_code,
        cpu_cores=usage.cpu_mean_cores,
        cpu_limit_cores=size.cpu,
        cpu_pct=percent(usage.cpu_mean_cores, size.cpu),
        throttled_pct=None if ran is None or throttled is None else percent(throttled, ran + throttled),
        memory_bytes=usage.memory_peak_bytes,
        memory_limit_bytes=size.memory_bytes,
        memory_pct=percent(usage.memory_peak_bytes, size.memory_bytes),
        oom_kills=usage.oom_kills,
        severity=found[0].severity if found else None,
        findings=tuple(finding.id for finding in found),
    )


def _rank(row: Row) -> tuple[int, float, float, str]:
    """Findings come first, then nearness to a limit, then CPU use."""
    strain = max(row.throttled_pct or 0, row.memory_pct or 0, row.cpu_pct or 0)
    severity = SEVERITIES.index(row.severity) if row.severity else 0
    return -severity, -round(strain / _BAND_PCT), -round(row.cpu_cores or 0, 1), row.id


def _concerns(ranked: Iterable[_Judged], *, more_kills: bool) -> list[Concern]:
    kinds: dict[str, list[tuple[Row, Finding]]] = {}
    for row, findings in ranked:
        for finding in findings:
            kinds.setdefault(finding.id, []).append((row, finding))
    concerns = []
    for kind, cases in kinds.items():
        row, finding = max(cases, key=lambda case: SEVERITIES.index(case[1].severity))
        capped = more_kills and kind == _KILLED
        concerns.append(Concern(finding=finding, uid=row.uid, id=row.id, count=len(cases), capped=capped))
    return sorted(
        concerns, key=lambda each: (-SEVERITIES.index(each.finding.severity), each.finding.id != _KILLED, -each.count)
    )


def _kills_ms(sandbox: Sandbox, history: Sequence[Snapshot], until_ms: int) -> list[int]:
    """When each burst of kills began. A group kill can take several seconds."""
    own = sandbox.life.oom_kills or 0  # which may include some that came after its last reading
    at_birth = max((sandbox.life.known.oom_kills or 0) - own, 0)
    counts = [*((point.timestamp, point.oom_kills or 0) for point in history), (until_ms, at_birth + own)]
    from_birth = not sandbox.adopted and counts[0][0] - _ms(sandbox.started_at) < _FIRST_POINT_MS
    before = (0, at_birth) if from_birth else counts[0]
    steps = [(time, later > earlier) for (_, earlier), (time, later) in pairwise([before, *counts])]
    return [next(burst)[0] for rose, burst in groupby(steps, key=lambda step: step[1]) if rose]
