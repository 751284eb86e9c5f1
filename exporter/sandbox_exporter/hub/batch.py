"""Turns the body of `POST /v1/records` into records, and refuses what is not valid."""

import codecs
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from isal import isal_zlib
from msgspec.structs import astuple

from sandbox_exporter.clock import from_iso
from sandbox_exporter.forwarding.wire import MAX_BATCH_BYTES, MAX_RECORD_BYTES, MOST_RECORDS, Extras
from sandbox_exporter.hub.documents import read_leniently
from sandbox_exporter.model import Record, Step
from sandbox_exporter.model.newer import known_part, laid_over
from sandbox_exporter.query.record_views import rank, row_of
from sandbox_exporter.units import format_size
from sandbox_exporter.web.answers import Refusal

TOO_LARGE = f"a batch may have {MOST_RECORDS} records and {format_size(MAX_BATCH_BYTES)} at most; send smaller ones"
_GZIP_MAGIC, _GZIP_WINDOW_BITS = b"\x1f\x8b", 31
_UID = re.compile(r"[\w-]{1,64}", re.ASCII)
_LARGEST_NUMBER = 1 << 63
_NO_EXTRAS = Extras()
_decode, _encode = msgspec.json.Decoder(Record).decode, msgspec.json.Encoder().encode
# Finds the item past the most without making the millions that a small body can hold.
_FirstItems: Any = msgspec.defstruct(
    "FirstItems", [(f"item{number}", msgspec.Raw, msgspec.Raw()) for number in range(MOST_RECORDS + 1)], array_like=True
)


class Item(NamedTuple):
    record: Record
    document: str
    is_newer: bool  # the document has more than the record
    extras: Extras


def split(body: bytes) -> list[bytes]:
    if body.startswith(_GZIP_MAGIC):
        body = _inflated(body)
    try:
        first = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=_FirstItems)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body must be a JSON list of records, plain or gzipped: {error}") from error
    items = [bytes(each) for each in astuple(first) if len(each)]
    if len(items) > MOST_RECORDS:
        raise Refusal(413, TOO_LARGE)
    return items


def _inflated(body: bytes) -> bytes:
    inflater = isal_zlib.decompressobj(_GZIP_WINDOW_BITS)
    try:
        plain = inflater.decompress(body, MAX_BATCH_BYTES + 1)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise Refusal(400, "the gzip data is damaged; send the batch again") from error
    if len(plain) > MAX_BATCH_BYTES:
        raise Refusal(413, TOO_LARGE)
    if not inflater.eof or inflater.unused_data:
        raise Refusal(400, "the gzip data is cut off, or more follows it; send the batch again")
    return plain


def read(sent: bytes) -> Item:
    """Raises ValueError."""
    if len(sent) > MAX_RECORD_BYTES:
        raise ValueError(f"it is over {format_size(MAX_RECORD_BYTES)}")
    try:
        item = _as_we_write_it(sent) or _any_other(sent)
        _check(item.record)
    except (RecursionError, ArithmeticError) as error:
        raise ValueError("it is nested too deeply, or has a time or a number out of range") from error
    return item


def _as_we_write_it(sent: bytes) -> Item | None:
    try:
        record = _decode(sent)
    except msgspec.ValidationError:
        return None
    return Item(record, sent.decode(), False, _NO_EXTRAS) if _encode(record) == sent else None


def _any_other(sent: bytes) -> Item:
    newer, extras = read_leniently(sent), msgspec.json.decode(sent, type=Extras)
    original = {key: value for key, value in newer.original.items() if key not in Extras.__struct_fields__}
    record = known_part(newer)
    whole = laid_over(original, record)
    return Item(record, _encode(whole).decode(), whole != laid_over({}, record), extras)


def _check(record: Record) -> None:
    """Whatever passes can be stored and drawn."""
    if not _UID.fullmatch(record.uid):
        raise ValueError("its uid must be 1 to 64 letters, digits, - and _")
    if not record.id:
        raise ValueError("its id is empty")
    for time in _times(record):
        if time is not None and not 0 <= from_iso(time) < 1e11:
            raise ValueError(f"the time {time} is out of range")
    values = (record.revision, record.exit_code, *astuple(record.size), *astuple(record.usage))
    if any(each and not isinstance(each, str) and abs(each) >= _LARGEST_NUMBER for each in values):
        raise ValueError("one of its numbers is out of range")
    rank(row_of(record).row)


def _times(record: Record) -> Iterator[str | None]:
    parts: tuple[Record | Step, ...] = (record, *record.steps)
    for part in parts:
        yield from (part.started_at, part.ended_at, *(kill.at for kill in part.kills))
