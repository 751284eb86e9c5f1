"""Streams the inputs into the totals.

Rollouts are read first. Then a record is kept only if a rollout names it, so memory does not grow with the rest.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from sandbox_exporter.analysis.endings import ending_of, oom_in
from sandbox_exporter.analysis.excerpt import Excerpt, excerpt_of
from sandbox_exporter.analysis.fit import Node
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.report import rollouts
from sandbox_exporter.report.entries import NOUNS, Found, entries
from sandbox_exporter.report.joining import Indexes, Joining
from sandbox_exporter.report.recordings import Reading, Recording
from sandbox_exporter.report.result import Counts, Input, Problem, Report
from sandbox_exporter.report.rollouts import Rollout
from sandbox_exporter.report.run_set import RunSet, run_key
from sandbox_exporter.report.totals import Totals
from sandbox_exporter.store.jsonl import STANDARD_INPUT
from sandbox_exporter.text import from_path

_MOST_PROBLEMS = 100


class Selection(Struct, frozen=True, kw_only=True):
    workload: str | None = None
    owner: str | None = None
    since: datetime | None = None
    join_only: bool = False

    def wants(self, record: Excerpt) -> bool:
        """For a record that no rollout names."""
        if self.join_only or self.owner not in (None, record.owner) or self.workload not in (None, record.workload):
            return False
        last = record.ended_at or record.started_at
        return self.since is None or (last is not None and last.replace(tzinfo=last.tzinfo or UTC) >= self.since)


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
    """Call `read_files` first and `report` last. A baseline is read whole before the runs that it is given to."""

    def __init__(
        self, selection: Selection, binding_share: float, *, by: str | None = None, baseline: "Gathering | None" = None
    ) -> None:
        self._counts = Counts()
        self.rollout_files: list[str] = []
        self.joining = Joining(self._counts)
        self.selection, self._wants_all = selection, selection == Selection()
        self._baseline = baseline
        self._totals = Totals(binding_share, by)
        self._inputs: list[Input] = []
        self._problems: list[Problem] = []
        self._has_other_records = False
        self._counted = RunSet()
        self._unfinished: dict[object, Excerpt] = {}

    def read_files(self, paths: Iterable[str], advance: Callable[[int], None]) -> None:
        written: dict[str, Indexes] = {}  # the rollouts in each file
        record_files: list[tuple[Input, Iterable[Found]]] = []
        for path in paths:
            first, found = self._peek(path, advance)
            source = Input(from_path(path), f"{NOUNS[type(first[0])]}s" if first else "empty", 0)
            self._inputs.append(source)
            if first and isinstance(first[0], Excerpt):
                record_files.append((source, found))
            elif first and isinstance(first[0], Reading):
                self._read_recording(source, cast(Iterable[Reading], _counted(source, found)))
            else:
                written[path] = self.joining.add_rollouts(cast(Iterable[Rollout], _counted(source, found)))
                self.rollout_files += [path] if first else []
        for path, indexes in written.items():
            if plan := rollouts.existing_plan(path):
                self._read_plan(plan, indexes | written.get(rollouts.existing_twin(path) or "", set()))
        for source, found in record_files:
            for record, listed in cast(Iterable[tuple[Excerpt, bool]], found):
                source.entries += 1
                self._take(record, not listed)

    def read_records(self, name: str, records: Iterable[Record]) -> None:
        """From a state folder or an exporter. If that fails, the report names it and goes on with the rest."""
        source = Input(name, "records", 0)
        self._inputs.append(source)
        try:
            for record in self._excerpts(name, records):
                source.entries += 1
                if self._baseline and record in self._baseline._counted:  # a store still holds what was saved from it
                    self._counts.in_baseline += 1
                else:
                    self._take(record, keep_unfinished=False)
        except UserError as error:
            source.error = str(error)

    def join(self, name: str, with_id: Callable[[str], Iterable[Record]]) -> None:
        """Looks up the rollouts' sandboxes, and takes nothing else."""
        self.joining.look_up(lambda sandbox_id: self._excerpts(name, with_id(sandbox_id)))

    def report(self, kill_share: float, node: Node | None = None) -> Report:
        self._finish()
        if baseline := self._baseline:
            baseline._finish()
            self._inputs += [replace(each, baseline=True, statistics=None) for each in baseline._inputs]
            self._problems += baseline._problems[: _MOST_PROBLEMS - len(self._problems)]
            self._counts.bad_lines += baseline._counts.bad_lines
        report = self._totals.report(kill_share, node, baseline._totals if baseline else None)
        return replace(report, inputs=tuple(self._inputs), counts=self._counts, problems=tuple(self._problems))

    def _finish(self) -> None:
        if self._inputs and all(source.error and not source.entries for source in self._inputs):
            raise UserError(self._inputs[0].error)
        if self._problems and not any(source.entries for source in self._inputs):
            first = self._problems[0]
            raise UserError(f"no line could be used; {first.file}:{first.line}: {first.message}")
        for record in self._unfinished.values():
            self._add_once(record)
        for sandboxes in self.joining.rollouts(self._counted):
            self._totals.add_rollout(seen for seen in sandboxes if self._has_its_workload(seen.record))
        # Other records would hold the killed sandboxes of the rollouts with no result.
        for (workload, owner), count in () if self._has_other_records else self.joining.vanished():
            self._totals.add_vanished(workload, owner, count)
        self._counted = RunSet()  # sorting needs its memory

    def _peek(self, path: str, advance: Callable[[int], None]) -> tuple[Found | None, Iterable[Found]]:
        """The first entry, and all. A file is closed in between: there may be one for each of 10,000 sandboxes."""
        found = entries(path, partial(self._complain, from_path(path)), advance)
        if path != STANDARD_INPUT and os.path.isfile(path):
            return next(entries(path, lambda *_: None), None), found
        first = next(found, None)
        return first, chain([first] if first else [], found)

    def _excerpts(self, name: str, records: Iterable[Record]) -> Iterator[Excerpt]:
        for number, record in enumerate(records, start=1):
            try:
                yield excerpt_of(record)
            except ValueError as error:
                self._complain(name, number, f"not a valid record: {str(error)[:200]}")

    def _complain(self, name: str, line: int, message: str) -> None:
        self._counts.bad_lines += 1
        if len(self._problems) < _MOST_PROBLEMS:
            self._problems.append(Problem(name, line, message))

    def _read_plan(self, path: str, written: Indexes) -> None:
        for planned, _ in entries(path, partial(self._complain, from_path(path))):
            if isinstance(planned, Rollout) and (planned.task_index, planned.rollout_index) not in written:
                self.joining.add_without_result(planned)

    def _read_recording(self, source: Input, found: Iterable[Reading]) -> None:
        recording = Recording()
        for reading in found:
            recording.add(reading)
        if recording.last:
            source.statistics, record = recording.statistics(), recording.excerpt()
            if self._has_its_workload(record):
                self._totals.add(record, oom := oom_in(record), ending_of(record, oom))

    def _has_its_workload(self, record: Excerpt) -> bool:
        return self.selection.workload in (None, record.workload)

    def _take(self, record: Excerpt, keep_unfinished: bool) -> None:
        """An unfinished record on its own line is a `check` at the end of a job. In a list it is a job half done."""
        if (self.joining.users and self.joining.offer(record)) or not (self._wants_all or self.selection.wants(record)):
            return
        if record.phase == "terminated":
            self._add_once(record)
        elif keep_unfinished:
            self._unfinished[run_key(record)] = record
        else:
            self._counts.still_running += 1

    def _add_once(self, record: Excerpt) -> None:
        if self._counted.add(record):
            if not record.source.helper:
                self._has_other_records = True
            self._totals.add(record, oom := oom_in(record), ending_of(record, oom))
        else:
            self._counts.duplicates += 1


def _counted(source: Input, found: Iterable[Found]) -> Iterator[object]:
    for entry, _ in found:
        source.entries += 1
        yield entry
