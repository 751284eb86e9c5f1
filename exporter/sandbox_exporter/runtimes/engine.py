"""Names and ends of Docker and Podman containers, from the Engine API. It only ever reads."""

import re
import time
from collections import deque
from collections.abc import Sequence

import aiohttp
import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from sandbox_exporter.model import Ending, Identity, Origin
from sandbox_exporter.runtimes.naming import (
    OPENSANDBOX_ID,
    PATIENCE_SECONDS,
    Namer,
    Policy,
    RecentlyKnown,
    Stay,
    runtime_exit,
    runtime_stop,
)
from sandbox_exporter.runtimes.reconnect import Connection, lines
from sandbox_exporter.watch.layouts import Candidate

_SERVICE = "com.docker.compose.service"
_HELPERS = ("sandbox-egress-", "sandbox-execd-")
_ACTIONS = ("create", "start", "rename", "oom", "kill", "stop", "die", "died")
_SIGKILL, _STOP_SIGNALS = "9", ("2", "3", "9", "15")
_EXITED = re.compile(r"Exited \((\d+)\)")


class _Listed(Struct, rename="pascal"):
    id: str
    names: list[str] | None = None
    image: str = ""
    labels: dict[str, str] | None = None
    status: str = ""


class _Actor(Struct):
    id: str = field(name="ID", default="")
    attributes: dict[str, str] | None = field(name="Attributes", default=None)


class _Event(Struct):
    action: str = field(name="Action", default="")
    actor: _Actor = field(name="Actor", default_factory=_Actor)
    nanoseconds: int = field(name="timeNano", default=0)


class _Run(Struct):
    """What the events of one run of a container have said."""

    oom: bool = False
    signal: str | None = None  # the last that it was sent to stop it
    exit_code: int | None = None
    died_at: float | None = None
    claimed_by: float | None = None  # the start of the stay that it is taken to be

    def ending(self) -> Ending | None:
        ending = None if self.exit_code is None else runtime_exit(self.exit_code, oom=self.oom)
        if self.signal is None or (ending and ending.reason == "OOMKilled" and self.signal != _SIGKILL):
            return ending
        stopped = runtime_stop("Terminated", "It was told to stop.", self.exit_code)
        return replace(stopped, exit_code=None)  # its SIGKILL is explained, so no OOM kill may claim it


class _Container(Struct):
    name: str = ""
    image: str = ""
    labels: dict[str, str] = {}
    never_started: bool = False
    listed_exit_code: int | None = None  # for an end whose event was lost
    runs: deque[_Run] = field(default_factory=lambda: deque([_Run()], maxlen=8))

    def ending(self, stay: Stay) -> Ending | None:
        """A restarted container has the same cgroup path, so each stay is paired with one of its runs."""
        run = next((each for each in self.runs if each.claimed_by == stay.created_at), None)
        if run is None:
            free = [each for each in self.runs if each.died_at and each.claimed_by is None]
            timely = [each for each in free if (each.died_at or 0) >= stay.created_at]
            # A busy exporter may first see a cgroup after the engine has reported its end.
            run = next(iter(timely or (free if self.runs[-1].died_at else ())), None)
        if run:
            run.claimed_by = stay.created_at
            return run.ending()
        if self.listed_exit_code is not None:
            return runtime_exit(self.listed_exit_code)
        return None


class EngineNames(Namer):
    def __init__(self, policy: Policy, sockets: Sequence[str]) -> None:
        self.connections = {socket: Connection(f"the engine at {socket}") for socket in sockets}
        self._policy = policy
        self._containers: RecentlyKnown[str, _Container] = RecentlyKnown()
        self._since: dict[str, int] = {}  # in nanoseconds, as the events' times are
        self._listed: dict[str, set[str]] = {socket: set() for socket in sockets}

    def name(self, candidate: Candidate, *, overdue: bool) -> Identity | None:
        container_id, runtime = candidate.container_id or "", candidate.runtime or "container"
        container = self._containers.get(container_id)
        if container is None:
            if self.connections and not overdue:
                return None
            origin = Origin(runtime=runtime, container_id=container_id)
            return self._policy.identity(container_id[:12], origin, {}, workload=runtime)
        if container.name.startswith(_HELPERS) or (runtime == "podman" and container.name.endswith("-infra")):
            return None
        return self._policy.identity(
            container.labels.get(OPENSANDBOX_ID) or container.name or container_id[:12],
            Origin(runtime=runtime, image=container.image or None, container=container.name, container_id=container_id),
            container.labels,
            workload=container.labels.get(_SERVICE) or _repository(container.image) or runtime,
        )

    def ending(self, candidate: Candidate, stay: Stay) -> Ending | None:
        container = self._containers.get(candidate.container_id or "")
        if container is None:
            return None
        ending = container.ending(stay)
        # The engine has no event for a failure to start.
        silent = self.patience(candidate) and time.time() - stay.ended_at >= PATIENCE_SECONDS - 1
        if ending is None and container.never_started and silent:
            return runtime_stop("Failed", "It could not start.", None)
        return ending

    def patience(self, candidate: Candidate) -> float:
        return PATIENCE_SECONDS if any(connection.up for connection in self.connections.values()) else 0

    async def follow(self, socket: str) -> None:
        timeout = aiohttp.ClientTimeout(total=None, connect=10)
        async with aiohttp.ClientSession(
            "http://localhost", connector=aiohttp.UnixConnector(socket), timeout=timeout, raise_for_status=True
        ) as session:
            self._since[socket] = time.time_ns()
            await self.connections[socket].keep(lambda: self._follow_once(session, socket))

    async def _follow_once(self, session: aiohttp.ClientSession, socket: str) -> None:
        connection = self.connections[socket]
        # An engine that was restarted has forgotten its events, but still lists the containers that have ended.
        await self._list(session, socket, ended_too=connection.tried.is_set())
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
            if exited := _EXITED.match(each.status):
                container.listed_exit_code = int(exited[1])
                self._listed[socket].remove(each.id)
                self._containers.retire(each.id)
            self.on_news(each.id)

    def _on_event(self, event: _Event, listed: set[str]) -> None:
        container_id, said = event.actor.id, event.actor.attributes or {}
        container = self._learn(container_id, said.get("name", ""), said.get("image", ""), said)
        run = container.runs[-1]
        if event.action == "create":
            container.never_started = container_id not in listed
        elif event.action == "start":
            listed.add(container_id)
            container.never_started, container.listed_exit_code = False, None
            if run.died_at:
                container.runs.append(_Run())
        elif event.action == "oom":
            run.oom = True  # it may come after `die`
        elif event.action == "stop":
            run.signal = run.signal or _SIGKILL  # Podman reports no signals
        elif event.action == "kill" and not run.died_at and said.get("signal", _SIGKILL) in _STOP_SIGNALS:
            run.signal = said.get("signal", _SIGKILL)
        elif event.action in ("die", "died"):
            code = said.get("exitCode") or said.get("containerExitCode") or ""  # an image's labels can replace these
            run.exit_code = int(code) if re.fullmatch("[0-9]{1,3}", code) else None
            run.died_at = event.nanoseconds / 1e9 or time.time()
            listed.discard(container_id)
        if container_id not in listed:
            self._containers.retire(container_id)
        self.on_news(container_id)

    def _learn(self, container_id: str, name: str, image: str, labels: dict[str, str]) -> _Container:
        container = self._containers.get(container_id) or _Container()
        container.name = name.lstrip("/") or container.name
        container.image = container.image or image
        container.labels |= self._policy.keep(labels, _SERVICE)
        self._containers.present[container_id] = container
        return container


def _repository(image: str) -> str:
    """`example.org/team/python:3.12` is `python`. An image known only by its digest has no name."""
    name = image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return "" if name == "sha256" or (len(name) >= 12 and not name.strip("0123456789abcdef")) else name
