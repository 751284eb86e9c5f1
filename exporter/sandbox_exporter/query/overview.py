"""The fleet at a glance, and one run in detail."""

import asyncio
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from sandbox_exporter import __version__
from sandbox_exporter.analysis.findings.kills import without_neighbours
from sandbox_exporter.analysis.snapshot import IncompleteReading, percent
from sandbox_exporter.clock import from_iso
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import SEVERITIES, Finding, Identity, Record, Snapshot, finite
from sandbox_exporter.model.overview import Concern, Detail, HostUse, Overview, Row
from sandbox_exporter.model.sample import why_incomplete
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.query.queries import Node
from sandbox_exporter.store.base import Selection

LATEST_ENDS = 50
MOST_KILLS = 100
KILL_WINDOW_SECONDS = 900  # how long an OOM-killed sandbox asks for attention
_SLICE = 50  # rows made between turns of the event loop
_IDLE_ROW_SECONDS = 10  # a row is made again this often even with no news, because its findings' window slides
_BAND_PCT = 10  # rows this close in use keep their order, so that the table is calm
_SAME_MOMENT_MS = 100
_BURST_MS = 1000  # kills this close together get one mark
_KILLED = "oom_sandbox_killed"


class _RowWithFindings(NamedTuple):
    row: Row
    findings: tuple[Finding, ...]


class _Kept(NamedTuple):
    basis: int  # a hash of all that the row is made from
    until: float
    rank: tuple[int, float, float, str]
    made_row: _RowWithFindings


class Viewer:
    """Costs nothing until it is asked."""

    def __init__(self, node: Node, caller: Caller) -> None:
        self._node = node
        self._caller = caller
        self._kept: dict[str, _Kept] = {}

    async def overview(self) -> Overview:
        node = self._node
        node.sampler.attend()
        ranked = await self._ranked()
        ends, kills, more_kills = await self._ends()
        # A sandbox may have ended while the loop turned.
        live = [each for each in ranked if each.row.uid in node.fleet.live]
        rows = [each.row for each in live]
        sidecar = node.is_sidecar
        return Overview(
            version=__version__,
            mode="sidecar" if sidecar else "node",
            timestamp=_ms(node.clock.wall()),
            host=self._host(),
            main=next((row.uid for row in (*rows, *ends)), None) if sidecar and len(rows) < 2 else None,
            troubled=sum(1 for row in rows if row.severity),
            kill_window_seconds=KILL_WINDOW_SECONDS,
            concerns=_concerns([*kills, *live], more_kills=more_kills),
            sandboxes=rows,
            ends=ends,
        )

    async def detail(self, uid: str) -> Detail | None:
        fleet, clock = self._node.fleet, self._node.clock
        self._node.sampler.attend()
        sandbox = known if (known := fleet.get(uid)) and known.identity else None
        self._node.sampler.refresh(uid)
        record = sandbox.record() if sandbox else await self._node.store.get(uid)
        if record is None or not self._caller.may_see(record.owner):
            return None
        record = self._caller.view(record)
        detail = Detail(version=__version__, timestamp=_ms(clock.wall()), row=_whole_life(record), record=record)
        if sandbox is None:
            return detail
        if not sandbox.final:
            row, problem = _live_row(sandbox).row, why_incomplete(sandbox.life.known)
            detail = replace(
                detail, row=row, watched=True, snapshot=_snapshot(sandbox, self._node.wall_offset), problem=problem
            )
        history, newest = sandbox.history(self._node.wall_offset), detail.snapshot
        if newest:  # so that the charts end on the figures beside them
            history = [point for point in history if point.timestamp < newest.timestamp - _SAME_MOMENT_MS] + [newest]
        kills = _kills_ms(record, history[0].timestamp) if history else []
        return replace(detail, history=history, kills_ms=kills)

    async def _ranked(self) -> list[_RowWithFindings]:
        kept, made = {}, 0
        for position, sandbox in enumerate(
            [
                each
                for each in self._node.fleet.live.values()
                if each.identity and self._caller.may_see(each.identity.owner)
            ]
        ):
            now, entry = self._node.clock.monotonic(), self._kept.get(sandbox.uid)
            basis = hash((replace(sandbox.life.known, at=0), sandbox.revision))
            if entry is None or now >= entry.until or entry.basis != basis:
                made_row = _live_row(sandbox)
                if self._caller.owners is not None:
                    made_row = made_row._replace(findings=tuple(map(without_neighbours, made_row.findings)))
                at_rest = made_row.row.cpu_cores == 0 and not made_row.row.throttled_pct and not made_row.findings
                # Idle rows fall due at different times, so that no one answer pays for them all.
                rest = _IDLE_ROW_SECONDS - (now + position) % _IDLE_ROW_SECONDS if at_rest else 0
                entry = _Kept(basis, now + rest, _rank(made_row.row), made_row)
                made += 1
                if made % _SLICE == 0:
                    await asyncio.sleep(0)
            kept[sandbox.uid] = entry
        self._kept = kept
        return [entry.made_row for entry in sorted(kept.values(), key=lambda entry: entry.rank)]

    async def _ends(self) -> tuple[list[Row], list[_RowWithFindings], bool]:
        """The ends to list, the OOM kills among them, and whether there may be more of those."""
        node = self._node
        latest = await node.store.call(lambda database: database.latest_ends(LATEST_ENDS, self._caller.owners))
        killed = await node.store.page(
            Selection({"reason": "OOMKilled"}, self._caller.owners), limit=MOST_KILLS, cursor=None
        )
        lingering = [each.final for each in node.fleet.series.ended() if each.final]
        records = {
            each.uid: self._caller.view(each)
            for each in chain(*latest, killed.records, lingering)
            if self._caller.may_see(each.owner)
        }.values()
        newest = sorted(records, key=lambda record: record.ended_at or "", reverse=True)
        since = node.clock.wall() - KILL_WINDOW_SECONDS
        recent = [
            each for each in newest if each.reason == "OOMKilled" and each.ended_at and from_iso(each.ended_at) > since
        ][:MOST_KILLS]
        rows = {each.uid: _whole_life(each) for each in (*newest[:LATEST_ENDS], *recent)}
        kills = [
            _RowWithFindings(rows[each.uid], tuple(one for one in each.findings if one.id == _KILLED))
            for each in recent
        ]
        return [*rows.values()], kills, len(kills) == MOST_KILLS

    def _host(self) -> HostUse:
        name, host = self._node.name, None if self._node.is_sidecar else self._node.main_sandbox()
        if host is None:
            return HostUse(name=name)
        row = _live_row(host).row
        return HostUse(
            name=name,
            cpu_count=row.cpu_limit_cores,
            cpu_pct=row.cpu_pct,
            memory_size_bytes=row.memory_limit_bytes,
            memory_pct=row.memory_pct,
        )


def _ms(unix_seconds: float) -> int:
    return round(unix_seconds * 1000)


def _snapshot(sandbox: Sandbox, wall_offset: float = 0) -> Snapshot | None:
    try:
        return sandbox.snapshot(wall_offset)
    except IncompleteReading:
        return None


def _pressing(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity != "info")


def _live_row(sandbox: Sandbox) -> _RowWithFindings:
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
        oom_kills=sandbox.oom_kills,
        severity=found[0].severity if found else None,
        findings=tuple(finding.id for finding in found),
    )
    return _RowWithFindings(row, found)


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
        cause=record.cause,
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


def _concerns(ranked: Iterable[_RowWithFindings], *, more_kills: bool) -> list[Concern]:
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


def _kills_ms(record: Record, first_point_ms: int) -> list[int]:
    """When each burst of kills began, as far back as the history goes."""
    times = [_ms(from_iso(kill.at)) for kill in record.kills]
    return [
        time
        for earlier, time in pairwise([0, *times])
        if time - earlier > _BURST_MS and time > first_point_ms - 3 * _BURST_MS
    ]
