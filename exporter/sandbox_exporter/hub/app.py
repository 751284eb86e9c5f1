"""Wires the hub together, and runs its chores."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from functools import partial

from aiohttp import web

from sandbox_exporter.config import Retention
from sandbox_exporter.credentials import DATABASE_URL
from sandbox_exporter.errors import UserError
from sandbox_exporter.forwarding.wire import Receipt
from sandbox_exporter.health import Health
from sandbox_exporter.hub import nodes
from sandbox_exporter.hub.database import Database
from sandbox_exporter.hub.events import POLL_SECONDS, Events
from sandbox_exporter.hub.intake_route import IntakeRoute
from sandbox_exporter.hub.live_routes import LiveRoutes
from sandbox_exporter.hub.metrics import HubMetrics
from sandbox_exporter.hub.queries import MOST_RUNNING, HubQueries
from sandbox_exporter.hub.relay import Relay
from sandbox_exporter.hub.sqlite import SqliteDatabase
from sandbox_exporter.hub.store import HubStore
from sandbox_exporter.store.base import StoreError
from sandbox_exporter.tasks import every, running_tasks
from sandbox_exporter.text import printable
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.grants import per_request
from sandbox_exporter.web.overview import OverviewRoutes
from sandbox_exporter.web.sandboxes import Lookup, SandboxRoutes
from sandbox_exporter.web.streams import Streams

log = logging.getLogger(__name__)

_LONGEST_HEARTBEAT_SECONDS = 10
_EXPIRY_SECONDS = 60


async def open_database(url: str | None, state_dir: str) -> Database:
    if url is None:
        return SqliteDatabase(state_dir)
    try:
        from sandbox_exporter.hub.postgres import PostgresDatabase
    except ModuleNotFoundError as error:
        raise UserError(f"{DATABASE_URL} needs asyncpg; run pip install 'sandbox-exporter[postgres]'") from error
    return await PostgresDatabase.open(url)


class Hub:
    """A `Site`. All its state is in the database, so there may be any number of replicas."""

    def __init__(self, database: Database, hub_id: str, retention: Retention, node_timeout: float) -> None:
        self.health = Health(started_at=time.time())
        self.on_tick: list[Callable[[], None]] = []
        self._database = database
        self._retention = retention
        self._node_timeout = node_timeout
        self._receipt = Receipt(0, [], hub_id, heartbeat_seconds=min(node_timeout / 4, _LONGEST_HEARTBEAT_SECONDS))
        self._store = HubStore(database)
        self._events = Events(database, self._store, hub_id)
        self._relay = Relay(database)
        self._metrics = HubMetrics(self.health)
        self._listening_since: float | None = time.monotonic()  # None while the database is away

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, database: Database, retention: Retention, node_timeout: float) -> AsyncIterator["Hub"]:
        try:
            ((hub_id,),) = await database.fetch("SELECT id FROM hub")
        except StoreError as error:
            raise UserError(f"{error}; check the hub's database") from error
        hub = cls(database, hub_id, retention, node_timeout)
        chores = (
            (1, hub._tick),
            (POLL_SECONDS, hub._events.poll),
            (hub._receipt.heartbeat_seconds, hub._check_nodes),
            (_EXPIRY_SECONDS, hub._expire),
        )
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(hub._relay.close)
            await hub._check_nodes()
            await stack.enter_async_context(running_tasks(hub._expire(), *(every(*chore) for chore in chores)))
            yield hub

    def routes(self, access: Access, connections: Connections, streams: Streams) -> list[web.RouteDef]:
        for_caller = partial(HubQueries, self._store, self._events, self._relay)
        queries = per_request(for_caller)
        lookup, overview = Lookup(queries, streams), OverviewRoutes(for_caller, lambda: MOST_RUNNING // 4, connections)
        self.on_tick.append(overview.tick)
        return [
            *self._metrics.routes(),
            *IntakeRoute(self._database, access, self._metrics, self._receipt, self._retention.max_age).routes(),
            *SandboxRoutes(queries, lookup, streams, access).routes(),
            *LiveRoutes(queries, lookup, self._relay, streams, access).routes(),
            *overview.routes(),
        ]

    async def _tick(self) -> None:
        for listener in self.on_tick:
            listener()

    async def _check_nodes(self) -> None:
        """A node is silent only for as long as it could have been heard."""
        try:
            self._metrics.nodes.set(await nodes.count(self._database))
            if self._listening_since is None:
                log.info("the database answers again")
                self._listening_since = time.monotonic()
            if time.monotonic() - self._listening_since > self._node_timeout:
                await nodes.give_up_on_silent(self._database, since=time.time() - self._node_timeout)
        except StoreError as error:
            if self._listening_since is not None:
                log.error("%s", printable(str(error)))
            self._listening_since = None
        self._metrics.database_up.set(self._listening_since is not None)

    async def _expire(self) -> None:
        try:
            await self._store.expire(self._retention, time.time())
        except StoreError as error:
            log.warning("old records are removed later: %s", printable(str(error)))
