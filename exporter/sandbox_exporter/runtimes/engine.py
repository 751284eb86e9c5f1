"""Names and ends of Docker and Podman containers, from the Engine API. It only ever reads."""

import math
import re
import time
from collections.abc import Sequence

import aiohttp
import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from sandbox_exporter.model import Identity, Origin
from sandbox_exporter.runtimes.engine_runs import Container, ListedEnd
from sandbox_exporter.runtimes.naming import (
    OPENSANDBOX_ID,
    PATIENCE_SECONDS,
    Answer,
    MissedRun,
    Namer,
    Policy,
    RecentlyKnown,
    RunInterval,
)
from sandbox_exporter.runtimes.reconnect import Connection, lines
from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.watch.layouts import BUILD_STEP, Candidate

_SERVICE = "com.docker.compose.service"
_HELPERS = ("sandbox-egress-", "sandbox-execd-")
_ACTIONS = ("create", "start", "rename", "update", "oom", "kill", "stop", "die", "died", "checkpoint", "restore")
_EXITED = re.compile(r"Exited \((\d{1,3})\) (?:(\d{1,4}) |About an? )?(minute|hour|day|week|second)?")
_SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}


class _Listed(Struct, rename="pascal"):
    id: str
    names: list[str] | None = None
    image: str = ""
    labels: dict[str, str] | None = None
    status: str = ""
    created: int = 0


class _Actor(Struct):
    id: str = field(name="ID", default="")
    attributes: dict[str, str] | None = field(name="Attributes", default=None)


class _Event(Struct):
    action: str = field(name="Action", default="")
    actor: _Actor = field(name="Actor", default_factory=_Actor)
    nanoseconds: int = field(name="timeNano", default=0)


class EngineNames(Namer):
    def __init__(self, policy: Policy, sockets: Sequence[str], cgroup_root: str) -> None:
        super().__init__()
        self.connections = {socket: Connection(f"the engine at {socket}") for socket in sockets}
        self._policy = policy
        self._root = cgroup_root
        self._containers: RecentlyKnown[str, Container] = RecentlyKnown()
        self._since: dict[str, int] = {}  # in nanoseconds, as the events' times are
        self._listed: dict[str, set[str]] = {socket: set() for socket in sockets}

    def name(self, candidate: Candidate, *, overdue: bool) -> Identity | None:
        container_id, runtime = candidate.container_id or "", candidate.runtime or "container"
        container = self._containers.get(container_id)
        if container is None:
            if self.connections and not overdue and runtime != BUILD_STEP:
                return None
            origin = Origin(runtime=runtime, container_id=container_id)
            return self._policy.identity(container_id[:12], origin, {}, workload=runtime)
        if container.name.startswith(_HELPERS) or (runtime == "podman" and container.name.endswith("-infra")):
            return None
        identity = self._policy.identity(
            container.labels.get(OPENSANDBOX_ID) or container.name or container_id[:12],
            Origin(runtime=runtime, image=container.image or None, container=container.name, container_id=container_id),
            container.labels,
            workload=container.labels.get(_SERVICE) or _repository(container.image) or runtime,
        )
        if identity and candidate.parts:
            container.memory_reservation = self._memory_reservation(candidate) or container.memory_reservation
        return identity and replace(identity, memory_request_bytes=container.memory_reservation)

    def _memory_reservation(self, candidate: Candidate) -> int | None:
        """Only inspecting a container gives it from the API, along with its secrets. crun adds a level."""
        folder = "/".join((self._root, *candidate.parts))
        values = (read_optional(f"{folder}/{level}memory.low").strip() for level in ("", "container/"))
        return next((int(value) for value in values if value.isdigit() and int(value)), None)

    def answer(self, candidate: Candidate, interval: RunInterval) -> Answer:
        container = self._containers.get(candidate.container_id or "")
        if container is None:
            return Answer()
        answer = container.answer(interval, is_podman=candidate.runtime == "podman")
        return answer if answer.more_within is not None or self.patience(candidate) else Answer()

    def missed_runs(self, since: float) -> list[MissedRun]:
        missed = []
        for container_id, container in self._containers.items():
            candidate = Candidate((), "container", "podman" if container.is_podman else "docker", container_id)
            for started_at, ended_at, statement, lasted_until in container.unpaired_runs(since):
                if identity := self.name(candidate, overdue=True):
                    begun_by = math.inf if statement.ended_at is None else ended_at
                    missed.append(
                        MissedRun(container_id, identity, started_at, ended_at, statement, begun_by, lasted_until)
                    )
        return missed

    def running_containers(self) -> list[str]:
        listed = (each for socket, ids in self._listed.items() if self.connections[socket].up for each in ids)
        return [each for each in listed if (known := self._containers.get(each)) and not known.runs[-1].died_at]

    def is_connected(self) -> bool:
        return any(connection.up for connection in self.connections.values())

    def patience(self, candidate: Candidate) -> float:
        return PATIENCE_SECONDS if self.is_connected() and candidate.runtime != BUILD_STEP else 0

    async def follow(self, socket: str, since: float | None) -> None:
        """`since` is when an earlier exporter was last running. The engine replays what it has kept from then on."""
        timeout = aiohttp.ClientTimeout(total=None, connect=10)
        async with aiohttp.ClientSession(
            "http://localhost", connector=aiohttp.UnixConnector(socket), timeout=timeout, raise_for_status=True
        ) as session:
            self._since[socket] = min(round(since * 1e9), time.time_ns()) if since else time.time_ns()
            await self.connections[socket].keep(lambda: self._follow_once(session, socket, since is not None))

    async def _follow_once(self, session: aiohttp.ClientSession, socket: str, is_restart: bool) -> None:
        connection = self.connections[socket]
        # An engine that was restarted has forgotten its events, but still lists the containers that have ended.
        await self._list(session, socket, ended_too=is_restart or connection.tried.is_set())
        # `since` replays what happened during an outage, and during the listing.
        query = {"filters": '{"type":["container"]}', "since": "{}.{:09}".format(*divmod(self._since[socket], 10**9))}
        async with session.get("/events", params=query) as response:
            connection.established()
            async for line in lines(response):
                event = msgspec.json.decode(line, type=_Event)
                self._since[socket] = max(self._since[socket], event.nanoseconds + 1)
                if event.action in _ACTIONS:
                    self._on_event(event, self._listed[socket])

    async def _list(self, session: aiohttp.ClientSession, socket: str, *, ended_too: bool) -> None:
        query, timeout = {"all": "1"} if ended_too else {}, aiohttp.ClientTimeout(total=30)
        async with session.get("/containers/json", params=query, timeout=timeout) as response:
            listed = msgspec.json.decode(await response.read(), type=list[_Listed])
        before, self._listed[socket] = self._listed[socket], {each.id for each in listed}
        self._containers.retire(*before - self._listed[socket])
        for each in listed:
            container = self._learn(each.id, (each.names or [""])[0], each.image, each.labels or {})
            container.created_at = each.created
            if exited := _EXITED.match(each.status):
                age = int(exited[2] or 1) * _SECONDS_IN.get(exited[3], 0)
                container.listed_end = ListedEnd(int(exited[1]), time.time() - age)
            if exited or each.status in ("Created", "Initialized"):
                self._listed[socket].remove(each.id)
                self._containers.retire(each.id)
            self.announce(each.id)

    def _on_event(self, event: _Event, listed: set[str]) -> None:
        container_id, said = event.actor.id, event.actor.attributes or {}
        container = self._learn(container_id, said.get("name", ""), said.get("image", ""), said)
        container.on_event(event.action, said, event.nanoseconds / 1e9 or time.time())
        if event.action == "create":
            container.never_started = container_id not in listed
        elif event.action in ("start", "restore"):
            listed.add(container_id)
        elif event.action in ("die", "died"):
            listed.discard(container_id)
        if container_id not in listed:
            self._containers.retire(container_id)
        self.announce(container_id)

    def _learn(self, container_id: str, name: str, image: str, labels: dict[str, str]) -> Container:
        container = self._containers.get(container_id) or Container()
        container.name = name.lstrip("/") or container.name
        container.image = container.image or image
        container.labels |= self._policy.keep(labels, _SERVICE)
        self._containers.present[container_id] = container
        return container


def _repository(image: str) -> str:
    """`example.org/team/python:3.12` is `python`. An image known only by its digest has no name."""
    name = image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return "" if name == "sha256" or (len(name) >= 12 and not name.strip("0123456789abcdef")) else name
