"""`--by`: the runs summed up by owner, node, task, step name or label."""

import re
from collections import defaultdict
from collections.abc import Iterator

from sandbox_exporter.analysis.endings import Oom, oom_in
from sandbox_exporter.analysis.excerpt import Excerpt
from sandbox_exporter.analysis.runs import KILLED_ELSEWHERE, MEASURED, OOM, SAMPLED, Column, RunTable
from sandbox_exporter.analysis.sizing import need_percentiles
from sandbox_exporter.analysis.statistics import in_order
from sandbox_exporter.errors import UserError
from sandbox_exporter.report.result import Group, Grouping

KEYS = "owner, workload, node, task, step, label or label=NAME"
_FIELDS = ("owner", "workload", "node", "task")


class Groups:
    def __init__(self, key: str) -> None:
        self._key = key
        self._label = None if key in (*_FIELDS, "step", "label") else re.sub(r"^label[=:]", "", key)
        self._runs: defaultdict[str | None, RunTable] = defaultdict(RunTable)

    def add(self, record: Excerpt, oom: Oom) -> None:
        if self._key == "step":
            for name, step in _steps(record):
                self._runs[name].add(step, oom_in(step))
        elif self._key == "label":
            for pair in [f"{name}={value}" for name, value in record.labels.items()] or (None,):
                self._runs[pair].add(record, oom)
        elif self._label is None:
            self._runs[getattr(record, self._key)].add(record, oom)
        else:
            self._runs[record.labels.get(self._label)].add(record, oom)

    def grouping(self) -> Grouping:
        if self._label is not None and set(self._runs) == {None}:
            raise UserError(f"no run has the label {self._label!r}; --by takes {KEYS}")
        groups = sorted(map(self._group, self._runs), key=lambda each: (-each.ooms, -each.runs, each.name or ""))
        return Grouping(self._key, tuple(groups))

    def _group(self, name: str | None) -> Group:
        runs = self._runs[name]
        ooms, unknown = runs.count(OOM, KILLED_ELSEWHERE), runs.count_unknown_kills()
        return Group(
            name=name,
            runs=len(runs),
            ooms=ooms,
            oom_pct=round(100 * ooms / len(runs), 4) if unknown < len(runs) else None,
            elsewhere=runs.count(KILLED_ELSEWHERE),
            unknown=unknown,
            need_bytes=need_percentiles(in_order(runs.column("top", MEASURED)), runs.column("bottom", OOM, SAMPLED)),
            cpu_seconds=_total(runs, "cpu_seconds"),
            seconds=_total(runs, "seconds"),
        )


def _total(runs: RunTable, column: Column) -> float | None:
    known = [value for value in runs.column(column) if value >= 0]
    return round(sum(known), 3) if known else None


def _steps(record: Excerpt) -> Iterator[tuple[str, Excerpt]]:
    """Each as a run of its own."""
    for step in record.steps:
        run = Excerpt(
            id=record.id,
            phase="terminated",
            started_at=step.started_at,
            ended_at=step.ended_at,
            size=record.size,
            usage=step.usage,
            kills=step.kills or tuple(kill for kill in record.kills if kill.step == step.index),
        )
        yield step.name, run
