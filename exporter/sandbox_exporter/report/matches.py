"""The records that rollouts name, and which of them is a given rollout's."""

from collections import defaultdict

from sandbox_exporter.analysis.excerpt import Excerpt
from sandbox_exporter.report.run_set import run_key


class Matches:
    def __init__(self) -> None:
        self._by_id: dict[str, dict[object, Excerpt]] = {}
        self._chosen: dict[str, tuple[dict[str | None, Excerpt | None], Excerpt | None]] = {}  # by task, and otherwise

    def add(self, sandbox_id: str, record: Excerpt) -> None:
        runs, key = self._by_id.setdefault(sandbox_id, {}), run_key(record)
        if key not in runs or runs[key].phase != "terminated":
            runs[key] = record
            self._chosen.pop(sandbox_id, None)

    def count(self, sandbox_id: str | None) -> int:
        return len(self._by_id.get(sandbox_id or "", ()))

    def record_of(self, sandbox_id: str | None, task: str | None) -> Excerpt | None:
        """None too where the id was used again, and nothing tells which run was this task's."""
        runs = self._by_id.get(sandbox_id or "", {}).values()
        if sandbox_id is None or len(runs) < 2:
            return next(iter(runs), None)
        if sandbox_id not in self._chosen:  # once for an id, because thousands of rollouts may share it
            of_task: defaultdict[str | None, list[Excerpt]] = defaultdict(list)
            for record in runs:
                of_task[record.task].append(record)
            self._chosen[sandbox_id] = {name: _only(found) for name, found in of_task.items()}, _only(list(runs))
        by_task, otherwise = self._chosen[sandbox_id]
        return by_task.get(task, otherwise)


def _only(records: list[Excerpt]) -> Excerpt | None:
    found = [record for record in records if record.phase == "terminated"] or records
    return found[0] if len(found) == 1 else None
