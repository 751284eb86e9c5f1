"""What the page and `top` show that can be made from records alone, on an exporter or on a hub."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from sandbox_exporter import __version__
from sandbox_exporter.analysis.snapshot import percent
from sandbox_exporter.clock import from_iso
from sandbox_exporter.model import SEVERITIES, Finding, Record, Snapshot
from sandbox_exporter.model.overview import Concern, Detail, Row

LATEST_ENDS = 50
MOST_KILLS = 100
KILL_WINDOW_SECONDS = 900  # how long an OOM-killed sandbox asks for attention
_BAND_PCT = 10  # rows this close in use keep their order, so that the table is calm
_BURST_MS = 1000  # kills this close together get one mark
_KILLED = "oom_sandbox_killed"


class RowWithFindings(NamedTuple):
    row: Row
    findings: tuple[Finding, ...]


class Ends(NamedTuple):
    rows: list[Row]  # newest first
    kills: list[RowWithFindings]  # the recent OOM kills among them


def milliseconds(unix_seconds: float) -> int:
    return round(unix_seconds * 1000)


def pressing(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity != "info")


def row_of(record: Record) -> RowWithFindings:
    """Its use over its whole life."""
    usage, size, found = record.usage, record.size, pressing(record.findings)
    ran, throttled = usage.cpu_seconds, usage.cpu_throttled_seconds
    row = Row(
        uid=record.uid,
        id=record.id,
        owner=record.owner,
        workload=record.workload,
        started_ms=milliseconds(from_iso(record.started_at)) if record.started_at else None,
        ended_ms=milliseconds(from_iso(record.ended_at)) if record.ended_at else None,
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
    return RowWithFindings(row, found)


def rank(row: Row) -> tuple[int, float, float, str]:
    """Findings come first, then nearness to a limit, then CPU use."""
    strain = max(row.throttled_pct or 0, row.memory_pct or 0, row.cpu_pct or 0)
    severity = SEVERITIES.index(row.severity) if row.severity else 0
    return -severity, -round(strain / _BAND_PCT), -round(row.cpu_cores or 0, 1), row.id


def ends_of(records: Iterable[Record], now: float) -> Ends:
    """Give it the latest `LATEST_ENDS` ends and the latest `MOST_KILLS` OOM kills, in any order and with repeats."""
    newest = sorted({each.uid: each for each in records}.values(), key=lambda each: each.ended_at or "", reverse=True)
    since = now - KILL_WINDOW_SECONDS
    killed = [
        each for each in newest if each.reason == "OOMKilled" and each.ended_at and from_iso(each.ended_at) > since
    ][:MOST_KILLS]
    rows = {each.uid: row_of(each).row for each in (*newest[:LATEST_ENDS], *killed)}
    kills = [
        RowWithFindings(rows[each.uid], tuple(one for one in each.findings if one.id == _KILLED)) for each in killed
    ]
    return Ends([*rows.values()], kills)


def concerns_of(ends: Ends, live: Iterable[RowWithFindings]) -> list[Concern]:
    kinds: dict[str, list[tuple[Row, Finding]]] = {}
    for row, findings in (*ends.kills, *live):
        for finding in findings:
            kinds.setdefault(finding.id, []).append((row, finding))
    concerns = []
    for kind, cases in kinds.items():
        row, finding = max(cases, key=lambda case: SEVERITIES.index(case[1].severity))
        capped = kind == _KILLED and len(ends.kills) == MOST_KILLS
        concerns.append(Concern(finding=finding, uid=row.uid, id=row.id, count=len(cases), capped=capped))
    return sorted(
        concerns, key=lambda each: (-SEVERITIES.index(each.finding.severity), each.finding.id != _KILLED, -each.count)
    )


def detail_of(record: Record, now: float, history: Sequence[Snapshot] = ()) -> Detail:
    return Detail(
        version=__version__,
        timestamp=milliseconds(now),
        row=row_of(record).row,
        record=record,
        history=[*history],
        kills_ms=_kills_ms(record, history[0].timestamp) if history else [],
    )


def _kills_ms(record: Record, first_point_ms: int) -> list[int]:
    """When each burst of kills began, as far back as the history goes."""
    times = [milliseconds(from_iso(kill.at)) for kill in record.kills]
    return [
        time
        for earlier, time in pairwise([0, *times])
        if time - earlier > _BURST_MS and time > first_point_ms - 3 * _BURST_MS
    ]
