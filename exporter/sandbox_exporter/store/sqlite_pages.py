"""The queries that find a selection's records in `records.db`, newest first, without reading all the others."""

import sqlite3
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from sandbox_exporter.clock import to_iso
from sandbox_exporter.store.base import FILTERS, Selection, after_all_with

OF_OWNERS = "(:owners IS NULL OR owner IN (SELECT value FROM json_each(:owners)))"
_NEWEST_ROWS = 2000  # read in order before an index is asked, because a common value is found there at once
_FEW = 20_000  # so many rows can be sorted quickly
_CLOCK_SLACK_SECONDS = 3600  # a runtime may date an end later than we wrote it
_WITH_PREFIX = "SELECT seq FROM names WHERE kind IN ('i', 'p', 't') AND name >= :q AND name < :after_q"
_WRITTEN_SINCE = """SELECT seq FROM records INDEXED BY by_age WHERE phase = 'terminated' AND written_at >= :since
    UNION ALL SELECT seq FROM records INDEXED BY unended WHERE phase != 'terminated'"""
# The first of that key is the record's own. Parsing the document would take far longer.
_STARTED_BY = """(instr(document, '"started_at":null')
    OR substr(document, instr(document, '"started_at":"') + 14, 24) <= :until)"""
_HAS_PREFIX = " OR ".join(f"{column} >= :q AND {column} < :after_q" for column in ("id", "pod", "task"))


def listed(values: Collection[object] | None) -> str | None:
    return None if values is None else msgspec.json.encode(list(values)).decode()


def clauses(db: sqlite3.Connection, selection: Selection, cursor: int | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each `FROM ...` with its values. Take the next only where the last gave too few records."""
    below = db.execute("SELECT coalesce(max(seq), 0) + 1 FROM records").fetchone()[0]
    below = min(below, cursor) if cursor is not None else below
    conditions, values = _conditions(selection)
    table, seq = "records", "records.seq"
    index = _WITH_PREFIX if selection.q else _WRITTEN_SINCE if selection.since is not None else None
    if "task" in selection.equal:
        table, seq, index = "names CROSS JOIN records USING (seq)", "names.seq", None
        conditions.append("kind = 't' AND name = :task")
    elif selection.equal.get("phase", "terminated") != "terminated":
        table, index = "records INDEXED BY unended", None
        conditions.append("phase != 'terminated'")

    def among(rows: str) -> tuple[str, dict[str, Any]]:
        return f"FROM {table} WHERE {' AND '.join([f'{seq} {rows}', *conditions])} ORDER BY {seq} DESC", values

    if index is None:
        yield among(f"< {below}")
        return
    yield among(f"BETWEEN {below - _NEWEST_ROWS} AND {below - 1}")
    older = f"FROM ({index}) WHERE seq < {below - _NEWEST_ROWS}"
    if db.execute(f"SELECT 1 {older} LIMIT 1 OFFSET {_FEW}", values).fetchone():
        yield among("BETWEEN {} AND {}".format(*db.execute(f"SELECT min(seq), max(seq) {older}", values).fetchone()))
    else:
        yield among(f"IN (SELECT seq {older})")


def _conditions(selection: Selection) -> tuple[list[str], dict[str, Any]]:
    conditions = [f"{column} = :{column}" for column in FILTERS if column in selection.equal]
    values: dict[str, Any] = {**selection.equal, "owners": listed(selection.owners)}
    if selection.owners is not None:
        conditions.append(OF_OWNERS)
    if selection.q:
        conditions.append(f"({_HAS_PREFIX})")
        values |= {"q": selection.q, "after_q": after_all_with(selection.q)}
    if selection.since is not None:
        conditions.append("(+phase != 'terminated' OR +written_at >= :since)")
        values["since"] = selection.since - _CLOCK_SLACK_SECONDS
    if selection.until is not None:
        conditions.append(_STARTED_BY)
        values["until"] = to_iso(selection.until)
    for number, label in enumerate(selection.labels.items()):
        conditions.append(f"(annotations IS NOT NULL OR instr(document, :label{number}))")
        values[f"label{number}"] = msgspec.json.encode(dict([label]))[1:-1].decode()
    return conditions, values
