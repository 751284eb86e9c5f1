"""A row of the table `records`: the record as it was sent, and what the hub adds to it."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from sandbox_exporter.clock import from_iso, to_iso
from sandbox_exporter.hub.database import Reader, Writer
from sandbox_exporter.hub.documents import read_leniently
from sandbox_exporter.model import Record
from sandbox_exporter.store.annotations import Annotations

log = logging.getLogger(__name__)

_LONGEST_NAME = 500  # characters in a column. An index of PostgreSQL takes 2,700 bytes
_NO_ANNOTATIONS = Annotations()
_decode, _encode = msgspec.json.Decoder(Record).decode, msgspec.json.Encoder().encode
_OWN = ["position", "seen_at", "lost_at", "sender", "origin", "is_newer", "document", "annotations"]
_NAMES = ["uid", "id", "pod", "container_id", "task", "owner", "workload", "node", "outcome"]
_OTHERS = ["phase", "reason", "cause", "labels", "started_at", "ended_at", "exit_code", "oom_kills"]
_FIGURES = ["cpu_limit", "memory_limit_bytes", "cpu_seconds", "cpu_throttled_seconds", "memory_peak_bytes"]
_COLUMNS = [*_OWN, *_NAMES, *_OTHERS, *_FIGURES]
_WRITE = f"""INSERT INTO records ({", ".join(_COLUMNS)}, history)
    VALUES ({", ".join(f"${number + 1}" for number in range(len(_COLUMNS) + 1))})
    ON CONFLICT (position) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS[1:])},
    history = coalesce(excluded.history, records.history)"""


class Row(NamedTuple):
    position: int
    seen_at: float  # its end, or the last news of it
    lost_at: float | None  # when its node, which has fallen silent, was last heard
    sender: str  # the name of the token that sent it
    origin: str
    is_newer: bool
    document: str
    annotations: Annotations
    sent: Record
    new_history: bytes | None = None

    def shown(self) -> Record:
        record = self.sent
        if self.lost_at is not None:
            record = replace(
                record,
                phase="terminated",
                reason="Lost",
                cause="node_lost",
                message="Its node stopped reporting to the hub.",
                ended_at=max(to_iso(self.lost_at), record.started_at or ""),
                usage=replace(record.usage, exact=False, memory_need_at_most_bytes=None),
            )
        return record if self.annotations == _NO_ANNOTATIONS else self.annotations.applied_to(record)

    def with_lost_at(self, lost_at: float | None) -> "Row":
        """It counts as an edit, so that the revision rises."""
        annotations = replace(self.annotations, edits=self.annotations.edits + 1)
        return self._replace(lost_at=lost_at, seen_at=lost_at or self.seen_at, annotations=annotations)


def in_column(name: str) -> str:
    """PostgreSQL takes no NUL. Two names may look the same here, so compare the record's own as well."""
    return name[:_LONGEST_NAME].replace("\0", "\ufffd")


async def select(db: Reader, clause: str, *values: object) -> list[Row]:
    return readable(await fetch(db, clause, *values))


async def fetch(db: Reader, clause: str, *values: object) -> Sequence[Sequence[Any]]:
    """Rows as they are stored. The first column is the position."""
    return await db.fetch(f"SELECT {', '.join(_OWN)} FROM records WHERE {clause}", *values)


def readable(stored: Sequence[Sequence[Any]]) -> list[Row]:
    rows = []
    for position, seen_at, lost_at, sender, origin, is_newer, document, annotations in stored:
        try:
            sent = read_leniently(document) if is_newer else _decode(document)
            said = msgspec.json.decode(annotations, type=Annotations) if annotations else _NO_ANNOTATIONS
        except ValueError:
            log.warning("the record at position %d is damaged, and is left out", position)
            continue
        rows.append(Row(position, seen_at, lost_at, sender, origin, bool(is_newer), document, said, sent))
    return rows


async def write(db: Writer, rows: Sequence[Row]) -> None:
    await db.for_each(_WRITE, [*map(_values, rows)])


def _values(row: Row) -> tuple[object, ...]:
    record = row.shown()
    size, usage, source = record.size, record.usage, record.source
    names = (record.uid, record.id, source.pod, source.container_id, record.task, record.owner, record.workload)
    figures = (size.cpu, size.memory_bytes, usage.cpu_seconds, usage.cpu_throttled_seconds, usage.memory_peak_bytes)
    return (
        *row[:7],
        None if row.annotations == _NO_ANNOTATIONS else _encode(row.annotations).decode(),
        *[name and in_column(name) for name in (*names, record.node, record.outcome)],
        *(record.phase, record.reason, record.cause, f"{{{labels_in_column(record.labels)}}}"),
        *[from_iso(time) if time else None for time in (record.started_at, record.ended_at)],
        *(record.exit_code, usage.oom_kills),
        *[None if figure is None else float(figure) for figure in figures],
        row.new_history,
    )


def labels_in_column(labels: dict[str, str]) -> str:
    """As JSON, without the braces."""
    return _encode({in_column(key): in_column(value) for key, value in labels.items()})[1:-1].decode()
