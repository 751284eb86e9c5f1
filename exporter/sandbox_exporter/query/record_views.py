"""What the page and `top` show that can be made from records alone, on an exporter or on a hub."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from sandbox_exporter import __version__
from sandbox_exporter.analysis.snapshot import percent
from sandbox_exporter.analysis.story import fatal_kill, story
from sandbox_exporter.clock import from_iso
from sandbox_exporter.model import SEVERITIES, Finding, Record, Snapshot
from sandbox_exporter.model.overview import Concern, Detail, Row

LATEST_ENDS = 50
MOST_KILLS = 100
KILL_WINDOW_SECONDS = 900  # how long an OOM-killed sandbox asks for attention
_BAND_PCT = 10  # rows this close in use keep their order, so that the table is calm
_BURST_MS = 1000  # kills this close together get one mark
_KILLED = "oom_sandbox_killed"

Rank = tuple[int, int, int, float, str]


class RowWithFindings(NamedTuple):
    row: Row
    findings: tuple[Finding, ...]


class Ends(NamedTuple):
    rows: list[Row]  # newest first
    kills: list[RowWithFindings]  # the recent OOM kills among them


def milliseconds(unix_seconds: float) -> int:
    return round(unix_seconds * 1000)


def throttled_pct(ran: float | None, throttled: float | None) -> float | None:
    return None if ran is None or throttled is None else percent(throttled, ran + throttled)


def with_findings(row: Row, findings: Iterable[Finding]) -> RowWithFindings:
    """Those above `info`. In a record of an older format they have no title."""
    found = tuple(each for each in findings if each.severity != "info")
    if found:
        ids, titles = tuple(each.id for each in found), tuple(each.title or each.id for each in found)
        row = replace(row, severity=found[0].severity, findings=ids, titles=titles)
    return RowWithFindings(row, found)


def row_of(record: Record) -> RowWithFindings:
    """Its use over its whole life."""
    usage, size, kill = record.usage, record.size, fatal_kill(record)
    row = Row(
        uid=record.uid,
        id=record.id,
        owner=record.owner,
        workload=record.workload,
        task=record.task,
        pod=record.source.pod,
        node=record.node,
        started_ms=milliseconds(from_iso(record.started_at)) if record.started_at else None,
        ended_ms=milliseconds(from_iso(record.ended_at)) if record.ended_at else None,
        reason=record.reason,
        cause=record.cause,
        exit_code=record.exit_code,
        process=kill.process.name + "?" * (not kill.process.certain) if kill and kill.process else None,
        cpu_cores=usage.cpu_mean_cores,
        cpu_limit_cores=size.cpu,
        cpu_pct=percent(usage.cpu_mean_cores, size.cpu),
        throttled_pct=throttled_pct(usage.cpu_seconds, usage.cpu_throttled_seconds),
        memory_bytes=usage.memory_peak_bytes,
        memory_limit_bytes=size.memory_bytes,
        memory_pct=percent(usage.memory_peak_bytes, size.memory_bytes),
        oom_kills=usage.oom_kills,
    )
    return with_findings(row, record.findings)


def rank(row: Row) -> Rank:
    """Findings come first, by severity and degree; then nearness to a limit, then CPU use."""
    strain = max(row.throttled_pct or 0, row.memory_pct or 0, row.cpu_pct or 0)
    severity = SEVERITIES.index(row.severity) if row.severity else 0
    degree = _degree(row, row.findings[0]) if row.findings else 0
    return -severity, -degree, -round(strain / _BAND_PCT), -round(row.cpu_cores or 0, 1), row.id


def _degree(row: Row, finding_id: str) -> int:
    """How far the trouble has gone, by the finding's own measure: a throttled sandbox is always at its quota."""
    match finding_id:
        case "cpu_throttled" | "cpu_fanout":
            return round(row.throttled_pct or row.life_throttled_pct or 0)
        case "cpu_starved":
            return round(row.cpu_pressure_pct or 0)
        case "memory_stalled":
            return round(row.memory_pressure_pct or 0)
        case "memory_ceiling" | "oom_imminent":
            return round(row.memory_pct or 0)
        case "memory_unlimited":
            return (row.memory_bytes or 0) >> 30
        case "oom_child_killed":
            return row.oom_kills or 0
    return 0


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
        row, finding = max(cases, key=lambda case: (SEVERITIES.index(case[1].severity), _degree(case[0], case[1].id)))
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
        story=story(record),
        processes=record.processes,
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
