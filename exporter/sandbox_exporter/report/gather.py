"""Streams the inputs into the totals, and joins rollouts with our records of their sandboxes.

Rollouts are read first. Then a record is kept only if a rollout names it, so memory does not grow with the rest.
"""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple, cast

from msgspec import Struct

from sandbox_exporter.analysis.census import oom_in
from sandbox_exporter.analysis.runs import run_of
from sandbox_exporter.clock import from_iso
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.report import rollouts
from sandbox_exporter.report.entries import NOUNS, Found, entries
from sandbox_exporter.report.matches import Matches, run_key
from sandbox_exporter.report.recordings import Reading, Recording
from sandbox_exporter.report.result import Counts, Input, Problem, Report, Seen, Totals, WorkloadKey, ending_of
from sandbox_exporter.report.rollouts import Observation, Rollout
from sandbox_exporter.store.jsonl import STANDARD_INPUT
from sandbox_exporter.text import from_path

_MOST_PROBLEMS = 100


class Selection(Struct, frozen=True, kw_only=True):
    workload: str | None = None
    owner: str | None = None
    since: float | None = None  # Unix time
    join_only: bool = False

    def wants(self, record: Record) -> bool:
        """For a record that no rollout names."""
        if self.join_only or self.owner not in (None, record.owner):
            return False
        last_seen = record.ended_at or record.started_at
        return self.since is None or (last_seen is not None and from_iso(last_seen) >= self.since)


class _Trial(NamedTuple):
    task: str | None
    agent: str
    sandboxes: tuple[Observation, ...]


def with_twins(paths: Iterable[str]) -> list[str]:
    """The files and their `_failures` twins, each once, by whatever names it was given."""
    unique: dict[tuple[int, int], str] = {}
    for path in paths:
        for name in filter(None, (path, rollouts.existing_twin(path))):
            try:
                status = os.stat(0 if name == STANDARD_INPUT else name)
            except OSError as error:
                raise UserError(f"cannot read {name}: {error.strerror}; check the path") from error
            unique.setdefault((status.st_dev, status.st_ino), name)
    return list(unique.values())


class Gathering:
    """Call `read_files` first and `report` last."""

    def __init__(self, selection: Selection, binding_share: float) -> None:
        self.rollout_files: list[str] = []
        self.matches = Matches()
        self._selection = selection
        self._totals = Totals(binding_share)
        self._inputs: list[Input] = []
        self._counts = Counts()
        self._problems: list[Problem] = []
        self._trials: list[_Trial] = []
        self._users: Counter[str] = Counter()  # how many rollouts name each sandbox
        self._without_result: Counter[str] = Counter()  # rollouts, by agent
        self._has_other_records = False
        self._counted: set[int] = set()
        self._unfinished: dict[object, Record] = {}

    def read_files(self, paths: Iterable[str], advance: Callable[[int], None]) -> None:
        written: dict[str, set[tuple[int | None, int | None]]] = {}  # the rollouts in each file
        record_files: list[tuple[Input, Iterable[Found]]] = []
        for path in paths:
            source = Input(from_path(path), "empty", 0)
            self._inputs.append(source)
            # A look at the first line, after which a file is closed: there may be one for each of 10,000 sandboxes.
            if path != STANDARD_INPUT and os.path.isfile(path):
                first = next(entries(path, lambda *_: None), None)
                found: Iterable[Found] = self._entries(path, source, advance)
            else:
                piped = self._entries(path, source, advance)
                first = next(piped, None)
                found = chain([first] if first else [], piped)
            if first and isinstance(first[1], Record):
                record_files.append((source, found))
            elif first and isinstance(first[1], Reading):
                self._read_recording(source, (cast(Reading, each[1]) for each in found))
            else:
                written[path] = self._read_rollouts(cast(Rollout, each[1]) for each in found)
                self.rollout_files += [path] if first else []
        for path, indexes in written.items():
            if plan := rollouts.existing_plan(path):
                self._read_plan(plan, indexes | written.get(rollouts.existing_twin(path) or "", set()))
        for source, found in record_files:
            for number, record, listed in found:
                self._take(cast(Record, record), source.name, number, keep_unfinished=not listed)

    def read_records(self, name: str, records: Iterable[Record]) -> None:
        """From a state folder or an exporter. If that fails, the report names it and goes on with the rest."""
        source = Input(name, "records", 0)
        self._inputs.append(source)
        try:
            for record in records:
                source.entries += 1
                self._take(record, name, source.entries, keep_unfinished=False)
        except UserError as error:
            source.error = str(error)

    def join(self, with_id: Callable[[str], Iterable[Record]]) -> None:
        """Looks up the rollouts' sandboxes, and takes nothing else."""
        for name in self._users:
            for record in with_id(name):
                self.matches.add(name, record)

    @property
    def has_sandbox_ids(self) -> bool:
        return bool(self._users)

    def report(self, kill_share: float) -> Report:
        if self._inputs and all(source.error and not source.entries for source in self._inputs):
            raise UserError(self._inputs[0].error)
        if self._problems and not any(source.entries for source in self._inputs):
            first = self._problems[0]
            raise UserError(f"no line could be used; {first.file}:{first.line}: {first.message}")
        for record in self._unfinished.values():
            self._add_once(record, _seen(record))
        workloads = self._usual_workloads()
        for task, agent, sandboxes in self._trials:
            self._add(task, [self._settled(each, task, workloads[agent, each.role]) for each in sandboxes])
        self._add_vanished(workloads)
        return self._totals.report(kill_share, self._inputs, self._counts, self._problems)

    def _entries(self, path: str, source: Input, advance: Callable[[int], None]) -> Iterator[Found]:
        for found in entries(path, lambda line, text: self._complain(source.name, line, text), advance):
            if not source.entries:
                source.kind = f"{NOUNS[type(found[1])]}s"
            source.entries += 1
            yield found

    def _complain(self, name: str, line: int, message: str) -> None:
        self._counts.bad_lines += 1
        if len(self._problems) < _MOST_PROBLEMS:
            self._problems.append(Problem(name, line, message))

    def _read_rollouts(self, found: Iterable[Rollout]) -> set[tuple[int | None, int | None]]:
        indexes = set()
        for rollout in found:
            indexes.add((rollout.task_index, rollout.rollout_index))
            if sandboxes := rollout.sandboxes:
                task = rollout.task
                self._trials.append(_Trial(task and sys.intern(task), sys.intern(rollout.agent), sandboxes))
                self._users.update(sandbox.id for sandbox in sandboxes if sandbox.id)
            elif rollout.failure_class:
                self._without_result[rollout.agent] += 1
            else:
                self._counts.rollouts_without_sandbox += 1
        return indexes

    def _read_plan(self, path: str, written: set[tuple[int | None, int | None]]) -> None:
        for _, planned, _ in entries(path, lambda line, text: self._complain(from_path(path), line, text)):
            if isinstance(planned, Rollout) and (planned.task_index, planned.rollout_index) not in written:
                self._without_result[planned.agent] += 1

    def _read_recording(self, source: Input, found: Iterable[Reading]) -> None:
        recording = Recording()
        for reading in found:
            recording.add(reading)
        if recording.last:
            source.statistics, run = recording.statistics(), recording.run()
            ending = "unknown" if run.oom == "no" else "oom_child"
            self._add(None, [Seen(WorkloadKey(recording.last.workload or "recordings"), ending, run)])

    def _take(self, record: Record, name: str, line: int, *, keep_unfinished: bool) -> None:
        """An unfinished record on its own line is a `check` at the end of a job. In a list it is a job half done."""
        try:
            seen = _seen(record)
        except ValueError as error:
            self._complain(name, line, f"not a valid record: {str(error)[:200]}")
            return
        if self._users and (named := self._users.keys() & _names(record)):
            for sandbox_id in named:
                self.matches.add(sandbox_id, record)
        elif not self._selection.wants(record):
            return
        elif record.phase == "terminated":
            self._add_once(record, seen)
        elif keep_unfinished:
            self._unfinished[run_key(record)] = record
        else:
            self._counts.still_running += 1

    def _usual_workloads(self) -> dict[tuple[str, str | None], WorkloadKey]:
        """A sandbox with no record goes with its peers that have one, or their limit would ignore its death."""
        votes: defaultdict[tuple[str, str | None], Counter[WorkloadKey]] = defaultdict(Counter)
        for task, agent, sandboxes in self._trials:
            for sandbox in sandboxes:
                record = self.matches.record_of(sandbox.id, task)
                votes[agent, sandbox.role].update([_workload_of(record)] if record else [])
        return {
            key: names.most_common(1)[0][0] if names else WorkloadKey("/".join(filter(None, key)))
            for key, names in votes.items()
        }

    def _add_vanished(self, workloads: dict[tuple[str, str | None], WorkloadKey]) -> None:
        """Only where no other records were read, because those hold the killed sandboxes of such rollouts."""
        agents = {agent for agent, _ in workloads}
        for agent, count in self._without_result.items():
            theirs = {key for (its_agent, _), key in workloads.items() if its_agent == agent or agent not in agents}
            self._counts.rollouts_without_result += count
            for workload in () if self._has_other_records else theirs:
                for _ in range(count):
                    self._totals.add_vanished(workload)

    def _settled(self, sandbox: Observation, task: str | None, workload: WorkloadKey) -> Seen:
        claimed, record = sandbox.oom, self.matches.record_of(sandbox.id, task)
        oom = claimed
        if record is None or sandbox.id is None:
            self._counts.ambiguous_ids += self.matches.count(sandbox.id) > 0
            run = sandbox.run(oom)
        else:
            # A kill in a sandbox that served many rollouts belongs only to those that noticed something.
            shared = self._users[sandbox.id] > self.matches.count(sandbox.id)
            if claimed == "suspected" or (claimed == "no" and not shared and oom_in(record) == "confirmed"):
                oom = oom_in(record, suspected=True)
            self._counts.joined += 1
            self._counts.suspicions_confirmed += claimed == "suspected" and oom == "confirmed"
            self._counts.suspicions_cleared += claimed == "suspected" and oom == "no"
            is_new = self._is_new(record)  # one measurement must not pass for many
            workload, run = _workload_of(record), run_of(record, oom) if is_new or oom != "no" else sandbox.run(oom)
            if oom != claimed:
                return Seen(workload, ending_of(record, oom), run)
        return Seen(workload, {"confirmed": "oom", "suspected": "suspected_oom"}.get(oom, sandbox.ending), run)

    def _is_new(self, record: Record) -> bool:
        known = len(self._counted)
        self._counted.add(hash(run_key(record)))  # half the memory of the keys themselves
        return len(self._counted) > known

    def _add_once(self, record: Record, seen: Seen) -> None:
        if self._is_new(record):
            self._has_other_records = True
            self._add(record.task, [seen])
        else:
            self._counts.duplicates += 1

    def _add(self, task: str | None, sandboxes: list[Seen]) -> None:
        if (only := self._selection.workload) is not None:
            sandboxes = [seen for seen in sandboxes if seen.workload.workload == only]
        self._totals.add(task, sandboxes)


def _seen(record: Record) -> Seen:
    oom = oom_in(record)
    return Seen(_workload_of(record), ending_of(record, oom), run_of(record, oom))


def _names(record: Record) -> list[str]:
    """What a harness may call a sandbox."""
    container_id = record.source.container_id or ""
    return [record.id, record.source.pod or "", container_id, container_id[:12]]


def _workload_of(record: Record) -> WorkloadKey:
    return WorkloadKey(record.workload, record.owner)
