"""The host as if it were a sandbox, for the snapshot and the overview. It has no name, so it is never counted."""

from sandbox_exporter.model.events import Appeared
from sandbox_exporter.sources.machine import Machine
from sandbox_exporter.watch.runs import WatchContext

HOST_UID = "host"


class HostReader:
    def __init__(self, machine: Machine, context: WatchContext) -> None:
        self._machine = machine
        self._fleet = context.fleet
        first, started = machine.read_use(context.clock.monotonic()), context.clock.monotonic_at(machine.started_at)
        self._fleet.apply(
            Appeared(uid=HOST_UID, first=first, started=started, started_at=machine.started_at, is_baseline=True)
        )
        context.sampler.add(HOST_UID, self, is_new=False)

    def refresh(self, now: float) -> None:
        self._fleet.sample(HOST_UID, self._machine.read_use(now))

    tick = refresh

    def is_calm(self) -> bool:
        return False

    def cpu_changed(self) -> bool:
        return True

    def inspector(self) -> None:
        return None

    def follower(self) -> None:
        return None

    def memory_now(self) -> int | None:
        return None
