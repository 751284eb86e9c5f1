"""Who is asking, and so what they may see."""

from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from sandbox_exporter.analysis.findings.kills import without_neighbours
from sandbox_exporter.model import Record, Step
from sandbox_exporter.model.newer import known_part

_Part = TypeVar("_Part", Record, Step)


class Caller(NamedTuple):
    owners: frozenset[str] | None = None  # None for all

    def may_see(self, owner: str) -> bool:
        return self.owners is None or owner in self.owners

    def view(self, record: Record) -> Record:
        """A record of theirs, which names no sandbox of another owner."""
        if self.owners is None:
            return record
        record = known_part(record)  # nobody can tell whom the other fields name
        return replace(self.part(record), steps=tuple(map(self.part, record.steps)))

    def part(self, part: _Part) -> _Part:
        """A record or a step. A finding may name neighbours from a kill that is no longer listed."""
        if self.owners is None:
            return part
        kills = tuple(
            replace(kill, neighbours=tuple(each for each in kill.neighbours if self.may_see(each.owner)))
            for kill in part.kills
        )
        return replace(part, kills=kills, findings=tuple(map(without_neighbours, part.findings)))


EVERYONE = Caller()
