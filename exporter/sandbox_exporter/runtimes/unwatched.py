"""Containers that a runtime knows and no cgroup shows: those that ran unwatched, and those that cannot be found."""

import asyncio
import logging
from collections.abc import Collection, Iterable

from sandbox_exporter.clock import from_iso
from sandbox_exporter.model import Record, Sample
from sandbox_exporter.model.events import Appeared, Closed, Ended, Named, RuntimeSaid
from sandbox_exporter.model.identity import new_uid
from sandbox_exporter.runtimes.name_resolver import REPLAY_SECONDS, NameResolver
from sandbox_exporter.runtimes.naming import PATIENCE_SECONDS, MissedRun, Namer
from sandbox_exporter.store.server_store import ServerStore
from sandbox_exporter.store.sqlite import SqliteStore
from sandbox_exporter.text import printable
from sandbox_exporter.watch.cgroup_keys import CgroupKey
from sandbox_exporter.watch.runs import WatchContext

log = logging.getLogger(__name__)


async def record_missed_runs(
    namers: Collection[Namer], resolver: NameResolver, store: ServerStore, context: WatchContext, *, until: float
) -> None:
    """Of those that began after the last exporter stopped, and ended before this one started at `until`."""

    async def of_runtime(namer: Namer, since: float) -> None:
        is_away = not namer.is_connected()
        while is_away:
            is_away = not namer.is_connected()
            await asyncio.sleep(REPLAY_SECONDS)  # once more when it is back, for its replay
        # A runtime's word can come seconds after the cgroup has gone, so it is asked a few times.
        dealt_with: set[tuple[str, float]] = set()
        for _ in range(PATIENCE_SECONDS):
            for run in namer.missed_runs(since):
                if run.started_at < until and (run.key, run.started_at) not in dealt_with:
                    dealt_with.add((run.key, run.started_at))
                    if not (await _is_stored(run, store) or resolver.has_seen(run)):
                        _tell_fleet(run, context)
            await asyncio.sleep(REPLAY_SECONDS)

    if since := context.notes.last_seen:
        await asyncio.gather(*(of_runtime(namer, since) for namer in namers))


async def _is_stored(run: MissedRun, store: ServerStore) -> bool:
    container_id = run.identity.origin.container_id

    def likely(records: SqliteStore) -> list[Record | None]:
        return [*records.with_id(run.identity.id), records.newest(container_id) if container_id else None]

    return any(
        record.source.container_id == container_id
        and from_iso(record.started_at) <= run.begun_by
        and (not record.ended_at or from_iso(record.ended_at) >= run.lasted_until)
        for found in await store.call(likely)
        for record in found
        if record and record.started_at
    )


def _tell_fleet(run: MissedRun, context: WatchContext) -> None:
    uid, started, ended = (
        new_uid(),
        context.clock.monotonic_at(run.started_at),
        context.clock.monotonic_at(run.ended_at),
    )
    key = str(CgroupKey(context.boot_id, 0, run.key))
    for event in (
        Appeared(uid=uid, first=Sample(started, "cgroup2"), started=started, started_at=run.started_at, cgroup_key=key),
        Ended(uid=uid, time=ended, ended_at=run.ended_at, exact=False),
        Named(uid, ended, run.identity),
        RuntimeSaid(uid, ended, run.statement, is_last=True),
        Closed(uid),
    ):
        context.fleet.apply(event)


class Unfound:
    """Counts the running containers whose cgroups are in no layout that we know."""

    def __init__(self, namers: Iterable[Namer]) -> None:
        self._namers = list(namers)
        self._suspected: set[str] = set()
        self._confirmed: set[str] = set()

    def count(self, found: Collection[str | None]) -> int:
        """It takes two looks, because a runtime's news of a start or an end is not in step with the cgroup."""
        missing = {each for namer in self._namers for each in namer.running_containers() if each not in found}
        confirmed, self._suspected = missing & self._suspected, missing
        if new := confirmed - self._confirmed:
            log.warning(
                "no cgroup was found for %d running containers, such as %s, so they are not measured; "
                "check --path.cgroupfs, or give their folders with --discover GLOB",
                len(new),
                printable(min(new)[:12]),
            )
        self._confirmed = confirmed
        return len(confirmed)
