"""Who is asking, and so what they may see."""

from typing import NamedTuple

from msgspec.structs import replace

from sandbox_exporter.analysis.findings.kills import without_neighbours
from sandbox_exporter.model import Record


class Caller(NamedTuple):
    owners: frozenset[str] | None = None  # None for all

    def may_see(self, owner: str) -> bool:
        return self.owners is None or owner in self.owners

    def view(self, record: Record) -> Record:
        """A record of theirs, which names no sandbox of another owner."""
        if all(self.may_see(each.owner) for kill in record.kills for each in kill.neighbours):
            return record
        kills = tuple(
            replace(kill, neighbours=tuple(each for each in kill.neighbours if self.may_see(each.owner)))
            for kill in record.kills
        )
        return replace(record, kills=kills, findings=tuple(map(without_neighbours, record.findings)))


EVERYONE = Caller()
