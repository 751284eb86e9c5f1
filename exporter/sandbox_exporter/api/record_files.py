"""Records in a JSON Lines file, as `run --record` writes and `report` reads."""

import codecs
import os
from collections.abc import Iterator

import msgspec

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.store import jsonl


def append_record(path: str | os.PathLike[str], record: Record) -> None:
    """Many processes can share a file."""
    jsonl.append(path, record)


def read_records(path: str | os.PathLike[str]) -> Iterator[Record]:
    number = 1
    try:
        for line in jsonl.lines(os.fspath(path)):
            if text := bytes(line).removeprefix(codecs.BOM_UTF8).strip():
                yield msgspec.json.decode(text, type=Record)
            number += 1
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, jsonl.Damaged) as error:
        raise UserError(f"line {number} of {path} is not a record ({error}); mend it or remove it") from error
