"""Names and ends of Docker and Podman containers, from the Engine API. It only ever reads."""

import time
from collections import deque
from collections.abc import Sequence

import aiohttp
import msgspec
from msgspec import Struct, field

from sandbox_exporter.discovery.following import Connection, lines
from sandbox_exporter.discovery.layouts import Candidate
from sandbox_exporter.discovery.naming import (
    OPENSANDBOX_ID,
    Namer,
    Policy,
    Recollection,
    runtime_exit,
    runtime_oom,
)
from sandbox_exporter.model import SIGKILL_EXIT_CODE, Ending, Identity, Origin

_SERVICE = "com.docker.compose.service"
_HELPERS = ("sandbox-egress-", "sandbox-execd-")
_STOP_SIGNALS = ("2", "3", "9", "15")


class _Listed(Struct, rename="pascal"):
    id: str
    names: list[str] | None = None
    image: str = ""
    labels: dict[str, str] | None = None


class _Actor(Struct):
    id: str = field(name="ID")
    attributes: dict[str, str] | None = field(name="Attributes", default=None)


class _Event(Struct):
    action: str = field(name="Action")
    actor: _Actor = field(name="Actor")
    nanoseconds: int = field(name="timeNano", default=0)


class _Run(Struct):
    """What the events of one run of a container have said."""

    oom: bool = False
    stopped: bool = False
    exit_code: int | None = None
    died_at: float = 0

    def ending(self) -> Ending | None:
        if self.exit_code is None:
            return None
        # The engine also says `oom` when only a child was killed.
        if self.oom and self.exit_code == SIGKILL_EXIT_CODE and not self.stopped:
            return runtime_oom(self.exit_code)
        if self.stopped:
            message = f"It was told to stop, and ended with exit code {self.exit_code}."
            return Ending(reason="Terminated", source="runtime", message=message)
        return runtime_exit(self.exit_code)


class _Container(Struct):
    name: str
    image: str
    labels: dict[str, str]
    runs: deque[_Run] = field(default_factory=lambda: deque([_Run()], maxlen=4))


class EngineNames(Namer):
    def __init__(self, policy: Policy, sockets: Sequence[str]) -> None:
        self.connections = {socket: Connection(f"the engine at {socket}") for socket in sockets}
        self._policy = policy
        self._containers: Recollection[str, _Container] = Recollection()
        self._since: dict[str, float] = {}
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

    def ending(self, candidate: Candidate, created_at: float) -> Ending | None:
        container = self._containers.get(candidate.container_id or "")
        return next((run.ending() for run in container.runs if run.died_at >= created_at), None) if container else None

    def patience(self) -> float:
        return 10 if any(connection.up for connection in self.connections.values()) else 0

    async def follow(self, socket: str) -> None:
        timeout = aiohttp.ClientTimeout(total=None, connect=10)
        async with aiohttp.ClientSession(
            "http://localhost", connector=aiohttp.UnixConnector(socket), timeout=timeout, raise_for_status=True
        ) as session:
            self._since[socket] = time.time()
            await self.connections[socket].keep(lambda: self._follow_once(session, socket))

    async def _follow_once(self, session: aiohttp.ClientSession, socket: str) -> None:
        async with session.get("/containers/json", timeout=aiohttp.ClientTimeout(total=30)) as response:
            listed = msgspec.json.decode(await response.read(), type=list[_Listed])
        before, self._listed[socket] = self._listed[socket], {container.id for container in listed}
        self._containers.retire(*before - self._listed[socket])
        for container in listed:
            self._learn(container.id, (container.names or [""])[0], container.image, container.labels or {})
            self.on_news(container.id)
        self.connections[socket].established()
        # `since` replays what happened during an outage, and during the listing.
        query = {"filters": '{"type":["container"]}', "since": f"{self._since[socket]:.6f}"}
        async with session.get("/events", params=query) as response:
            async for line in lines(response):
                event = msgspec.json.decode(line, type=_Event)
                self._since[socket] = event.nanoseconds / 1e9 + 1e-6 if event.nanoseconds else self._since[socket]
                self._on_event(event, self._listed[socket])

    def _on_event(self, event: _Event, listed: set[str]) -> None:
        container_id, said = event.actor.id, event.actor.attributes or {}
        if event.action not in ("create", "start", "rename", "oom", "kill", "die", "died"):
            return
        container = self._learn(container_id, said.get("name", ""), said.get("image", ""), said)
        run = container.runs[-1]
        if event.action == "start":
            listed.add(container_id)
            if run.exit_code is not None:
                container.runs.append(_Run())
        elif event.action == "oom":
            run.oom = True  # it may come after `die`
        elif event.action == "kill":
            run.stopped |= run.exit_code is None and said.get("signal", "9") in _STOP_SIGNALS
        elif event.action in ("die", "died"):
            run.exit_code = int(said.get("exitCode") or said.get("containerExitCode") or 0)
            run.died_at = event.nanoseconds / 1e9 or time.time()
            listed.discard(container_id)
        if container_id not in listed:
            self._containers.retire(container_id)
        self.on_news(container_id)

    def _learn(self, container_id: str, name: str, image: str, labels: dict[str, str]) -> _Container:
        container = self._containers.get(container_id) or _Container("", "", {})
        container.name = name.lstrip("/") or container.name
        container.image = container.image or image
        container.labels |= self._policy.keep(labels, _SERVICE)
        self._containers.present[container_id] = container
        return container


def _repository(image: str) -> str:
    """`example.org/team/python:3.12` is `python`. An image known only by its digest has no name."""
    name = image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return "" if name == "sha256" or (len(name) >= 12 and not name.strip("0123456789abcdef")) else name
