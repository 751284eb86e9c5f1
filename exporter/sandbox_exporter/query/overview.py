"""The fleet at a glance, and one run in detail."""

import asyncio
import contextlib
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from sandbox_exporter import __version__
from sandbox_exporter.analysis.findings.kills import without_neighbours
from sandbox_exporter.analysis.snapshot import IncompleteReading, percent
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import Identity, Snapshot, finite
from sandbox_exporter.model.overview import Detail, HostUse, Overview, Row
from sandbox_exporter.model.sample import why_incomplete
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.query.queries import CannotSee, HasEnded, Node, Queries
from sandbox_exporter.query.record_views import (
    KILL_WINDOW_SECONDS,
    LATEST_ENDS,
    MOST_KILLS,
    Ends,
    Rank,
    RowWithFindings,
    concerns_of,
    detail_of,
    ends_of,
    milliseconds,
    rank,
    throttled_pct,
    with_findings,
)
from sandbox_exporter.store.base import Selection

_SLICE = 50  # rows made between turns of the event loop
_IDLE_ROW_SECONDS = 10  # a row is made again this often even with no news, because its findings' window slides
_SAME_MOMENT_MS = 100


class _Kept(NamedTuple):
    basis: int  # a hash of all that the row is made from
    until: float
    rank: Rank
    made_row: RowWithFindings


class Viewer:
    """Costs nothing until it is asked."""

    def __init__(self, node: Node, caller: Caller) -> None:
        self._node = node
        self._caller = caller
        self._queries = Queries(node, caller)
        self._kept: dict[str, _Kept] = {}

    async def overview(self) -> Overview:
        node = self._node
        node.sampler.attend()
        ranked = await self._ranked()
        ends = await self._ends()
        # A sandbox may have ended while the loop turned.
        live = [each for each in ranked if each.row.uid in node.fleet.live]
        rows = [each.row for each in live]
        sidecar = node.is_sidecar
        return Overview(
            version=__version__,
            mode="sidecar" if sidecar else "node",
            timestamp=milliseconds(node.clock.wall()),
            host=self._host(),
            main=next((row.uid for row in (*rows, *ends.rows)), None) if sidecar and len(rows) < 2 else None,
            troubled=sum(1 for row in rows if row.severity),
            kill_window_seconds=KILL_WINDOW_SECONDS,
            concerns=concerns_of(ends, live),
            sandboxes=rows,
            ends=ends.rows,
        )

    async def detail(self, uid: str) -> Detail | None:
        fleet, clock = self._node.fleet, self._node.clock
        self._node.sampler.attend()
        sandbox = known if (known := fleet.get(uid)) and known.identity else None
        self._node.sampler.refresh(uid)
        record = (await self._queries.current(sandbox)).record if sandbox else await self._node.store.get(uid)
        if record is None or not self._caller.may_see(record.owner):
            return None
        record = self._caller.view(record)
        history = sandbox.history(self._node.wall_offset) if sandbox else []
        if sandbox is None or sandbox.final:
            return detail_of(record, clock.wall(), history or await self._queries.stored_history(record))
        if newest := _snapshot(sandbox, self._node.wall_offset):  # so that the charts end on the figures beside them
            history = [point for point in history if point.timestamp < newest.timestamp - _SAME_MOMENT_MS] + [newest]
        detail = replace(
            detail_of(record, clock.wall(), history),
            row=_live_row(sandbox).row,
            watched=True,
            snapshot=newest,
            problem=why_incomplete(sandbox.life.known),
        )
        with contextlib.suppress(CannotSee, HasEnded):
            return replace(detail, processes=tuple(self._queries.processes(sandbox)), processes_are_current=True)
        return detail

    async def _ranked(self) -> list[RowWithFindings]:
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
                entry = _Kept(basis, now + rest, rank(made_row.row), made_row)
                made += 1
                if made % _SLICE == 0:
                    await asyncio.sleep(0)
            kept[sandbox.uid] = entry
        self._kept = kept
        return [entry.made_row for entry in sorted(kept.values(), key=lambda entry: entry.rank)]

    async def _ends(self) -> Ends:
        node = self._node
        latest = await node.store.call(lambda database: database.latest_ends(LATEST_ENDS, self._caller.owners))
        killed = await node.store.page(
            Selection({"reason": "OOMKilled"}, self._caller.owners), limit=MOST_KILLS, cursor=None
        )
        lingering = [each.final for each in node.fleet.series.ended() if each.final]
        visible = (each for each in chain(*latest, killed.records, lingering) if self._caller.may_see(each.owner))
        return ends_of(map(self._caller.view, visible), node.clock.wall())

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


def _snapshot(sandbox: Sandbox, wall_offset: float = 0) -> Snapshot | None:
    try:
        return sandbox.snapshot(wall_offset)
    except IncompleteReading:
        return None


def _live_row(sandbox: Sandbox) -> RowWithFindings:
    sample, identity = sandbox.life.known, sandbox.identity or Identity(id="")
    now, found = _snapshot(sandbox), sandbox.findings()
    is_machine = sample.source == "psutil"  # then the machine's size is the limit
    cpu_limit = sample.cpu_capacity if is_machine or finite(sample.cpu_limit) else None
    memory_limit = sample.memory_capacity if is_machine else finite(sample.memory_limit)
    row = Row(
        uid=sandbox.uid,
        id=identity.id,
        owner=identity.owner,
        workload=identity.workload,
        task=identity.task,
        pod=identity.origin.pod,
        started_ms=milliseconds(sandbox.started_at),
        cpu_cores=now.cpu_used_cores if now else None,
        cpu_limit_cores=cpu_limit,
        cpu_pct=now.cpu_used_pct if now and cpu_limit else None,
        throttled_pct=now.cpu_throttled_pct if now else None,
        memory_bytes=sample.memory_unreclaimable,
        memory_limit_bytes=None if memory_limit is None else int(memory_limit),
        memory_pct=percent(sample.memory_unreclaimable, memory_limit),
        oom_kills=sandbox.oom_kills,
    )
    if found:
        row = replace(
            row,
            life_throttled_pct=throttled_pct(sandbox.life.cpu_seconds, sandbox.life.throttled_seconds),
            cpu_pressure_pct=now.pressure_cpu_pct if now else None,
            memory_pressure_pct=now.pressure_memory_pct if now else None,
        )
    return with_findings(row, found)
