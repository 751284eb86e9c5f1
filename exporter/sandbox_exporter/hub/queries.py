"""The hub's answers, for one caller."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator

import msgspec
from msgspec.structs import replace

from sandbox_exporter import __version__
from sandbox_exporter.hub.events import Events
from sandbox_exporter.hub.relay import Relay
from sandbox_exporter.hub.store import HubStore
from sandbox_exporter.model import Record
from sandbox_exporter.model.newer import known_part
from sandbox_exporter.model.overview import Detail, HostUse, Overview
from sandbox_exporter.query import record_views as views
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.query.stored import StoredQueries
from sandbox_exporter.store.base import Selection
from sandbox_exporter.web.answers import Refusal

MOST_RUNNING = 5000  # in the overview
_DETAIL_SECONDS = 2  # for a node's answer; the stored record will do otherwise


class HubQueries(StoredQueries):
    def __init__(self, store: HubStore, events: Events, relay: Relay, caller: Caller) -> None:
        super().__init__(store, events.waiters, caller)
        self._hub_store = store
        self._events = events
        self._relay = relay

    def events(self, last_id: str | None) -> AsyncGenerator[bytes, None]:
        return self._events.read(last_id, self._caller)

    async def overview(self) -> Overview:
        store, owners, view, now = self._hub_store, self._caller.owners, self._caller.view, time.time()
        running = await store.unended(MOST_RUNNING, owners)
        live = sorted((views.row_of(view(each)) for each in running), key=lambda each: views.rank(each.row))
        killed = await self.page(Selection({"reason": "OOMKilled"}), limit=views.MOST_KILLS)
        ends = views.ends_of([*map(view, await store.latest_ends(views.LATEST_ENDS, owners)), *killed.records], now)
        ended = {row.uid for row in ends.rows}  # between the queries
        live = [each for each in live if each.row.uid not in ended]
        return Overview(
            version=__version__,
            mode="hub",
            timestamp=views.milliseconds(now),
            host=HostUse(name="hub"),
            main=None,
            troubled=sum(1 for each in live if each.row.severity),
            kill_window_seconds=views.KILL_WINDOW_SECONDS,
            concerns=views.concerns_of(ends, live),
            sandboxes=[each.row for each in live],
            ends=ends.rows,
        )

    async def detail(self, uid: str) -> Detail | None:
        if (found := self._found(await self._store.get(uid))) is None:
            return None
        record = known_part(found.record)
        if record.phase != "terminated" and (live := await self._detail_from_node(record)):
            said = replace(live.record, outcome=record.outcome, task=record.task, labels=record.labels)
            return replace(live, record=said)
        return views.detail_of(record, time.time(), await self.stored_history(record))

    async def _detail_from_node(self, record: Record) -> Detail | None:
        with contextlib.suppress(Refusal, TimeoutError, ValueError):
            async with asyncio.timeout(_DETAIL_SECONDS):
                _, body = await self._relay.ask(record, self._caller, f"/v1/overview/{record.uid}")
                return msgspec.json.decode(body, type=Detail)
        return None
