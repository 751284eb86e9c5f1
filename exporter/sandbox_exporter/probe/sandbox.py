"""Follows one sandbox through the probe's outputs. It runs no script itself, and waits for nothing."""

import copy
import os
import time

from msgspec.structs import replace

from sandbox_exporter.analysis import kills
from sandbox_exporter.analysis.findings.cpu import with_note_on_visible_cpus
from sandbox_exporter.analysis.programs import process_list
from sandbox_exporter.clock import to_iso
from sandbox_exporter.config import Config
from sandbox_exporter.errors import UserError
from sandbox_exporter.follower import SoleFollower
from sandbox_exporter.model import SIGKILL_EXIT_CODE, Identity, Origin, Record, Sample, Step
from sandbox_exporter.model.events import Ended, KillsSeen, RuntimeSaid
from sandbox_exporter.model.evidence import Statement, Stop
from sandbox_exporter.model.processes import ProcessList
from sandbox_exporter.probe.output import MOST_BYTES, Output, parse
from sandbox_exporter.probe.processes import age, readings
from sandbox_exporter.probe.reader import Reader
from sandbox_exporter.sources.procfs import UNIFIED
from sandbox_exporter.text import from_path

RUNTIME = "probe"
_LONGEST_ID = 253


class _Follower(SoleFollower):
    def observe(self, sample: Sample) -> None:
        super().observe(sample)
        if self.awaits_survival:  # the probe ran in it after the kill, so it has lived on
            self.kills, self._checked = kills.as_outlived(self.kills), None
            self.fleet.apply(KillsSeen(self.uid, self.kills))

    def conclude(self, statement: Statement, at: float, *, exact: bool) -> None:
        # No reading shows a sandbox's last kill, so kills that it outlived do not speak against its provider's word.
        self.fleet.apply(
            Ended(
                uid=self.uid,
                time=at,
                ended_at=at + self.wall_offset,
                kills=self.kills,
                exact=exact,
                suspected=statement.oom,
            )
        )
        self.fleet.apply(RuntimeSaid(self.uid, at, statement, is_last=True))


class ProbedSandbox:
    def __init__(self, identity: Identity, config: Config) -> None:
        """An empty id is filled from the first reading."""
        self._identity = replace(identity, origin=Origin(runtime=RUNTIME))
        self._config = config
        self._reader = Reader()
        self._follower: _Follower | None = None
        self._processes: ProcessList | None = None
        self._silent_since: float | None = None
        self._overdue_steps: list[int] = []

    @property
    def has_answered(self) -> bool:
        return self._follower is not None

    @property
    def follower(self) -> _Follower:
        if self._follower is None:
            raise UserError("the probe has not answered yet, so there is no record")
        return self._follower

    def observe(self, printed: str | bytes) -> None:
        """Raises UserError for bad output, and then changes nothing."""
        output = parse(printed)
        sample = self._reader.read(output, time.monotonic())
        if self._follower is None:
            identity = replace(self._identity, id=self._identity.id or _own_id(output))
            self._follower = _Follower(identity, sample, self._config, started=sample.at - age(output))
        else:
            self._follower.observe(sample)
        self._processes = process_list(readings(output), sample, self._processes)
        self._follower.observe_processes(self._processes)
        self._silent_since = None
        while self._overdue_steps:
            self._follower.end_step(self._overdue_steps.pop())

    def note_silence(self) -> None:
        """A reading has failed."""
        self._silent_since = self._silent_since or time.monotonic()

    def begin_step(self, name: str) -> int:
        return self.follower.begin_step(name)

    def end_step(self, index: int) -> Step:
        return self.follower.end_step(index)

    def end_step_later(self, index: int) -> None:
        """With the next reading, or with the sandbox."""
        self._overdue_steps.append(index)

    def record(self) -> Record:
        """One that does not answer is shown as lost. It may yet answer again, so only a copy is ended."""
        follower = self.follower
        if self._silent_since is not None:
            follower = copy.deepcopy(follower)
            self._conclude(follower, None, oom_killed=False)
        return replace(follower.record(), node=None)

    def end(self, exit_code: int | None, *, oom_killed: bool) -> Record:
        self._conclude(self.follower, exit_code, oom_killed=oom_killed)
        return replace(self.follower.record(), node=None)

    def _conclude(self, follower: _Follower, exit_code: int | None, *, oom_killed: bool) -> None:
        at, note = follower.latest.at, ""
        if self._silent_since is not None:
            note = f"Its numbers are from its last reading, at {to_iso(at + follower.wall_offset)}."
            note += " Its use and its kills after that are not known."
        if oom_killed or exit_code is not None:
            said = Statement(exit_code=SIGKILL_EXIT_CODE if oom_killed else exit_code, oom=oom_killed, note=note)
            at = self._silent_since or at
        elif self._silent_since is not None:
            lost = "It stopped answering the probe, which cannot tell whether it was killed, or why."
            said = Statement(source="cgroup", lost=lost, note=note)
        else:
            said = Statement(
                source="supervisor", stops=(Stop(cause="stopped", message="Its harness was done with it."),)
            )
        follower.conclude(said, at, exact=self._silent_since is None)


def _own_id(output: Output) -> str:
    """As `check` names it: by its cgroup's folder, or else its host name."""
    place = output.places.get(UNIFIED) or output.places.get("memory")
    host = os.fsdecode(output.other_files.get("sys/kernel/hostname", b"").strip())
    return from_path(os.path.basename(place.relative if place else "") or host or "sandbox")[:_LONGEST_ID]


def check_file(path: str, config: Config) -> tuple[Record, Sample]:
    """One output of the probe, judged on the sandbox's whole life. `-` is standard input."""
    sandbox = ProbedSandbox(Identity(id=""), config)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            printed = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; name a file with the probe's output") from error
    sandbox.observe(printed)
    record, sample = sandbox.record(), sandbox.follower.latest
    return replace(record, findings=with_note_on_visible_cpus(record.findings, sample)), sample
