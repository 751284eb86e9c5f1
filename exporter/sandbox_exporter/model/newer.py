"""A record from a newer exporter, with the fields and values that this version does not know."""

from typing import Any

import msgspec

from sandbox_exporter.model.record import Record

OPEN_CHOICES = ("cause", "source", "reason_source")  # a later version may have more values for these


class NewerRecord(Record, frozen=True, kw_only=True):
    original: dict[str, Any]  # as it was sent


def as_json(record: Record) -> object:
    """What to encode for a record."""
    if not isinstance(record, NewerRecord):
        return record
    return laid_over(record.original, known_part(record))


def known_part(record: Record) -> Record:
    if not isinstance(record, NewerRecord):
        return record
    return Record(**{name: getattr(record, name) for name in Record.__struct_fields__})


def laid_over(original: dict[str, Any], record: Record) -> Any:
    return _merged(original, msgspec.json.decode(msgspec.json.encode(record)))


def _merged(original: Any, known: Any, key: str = "") -> Any:
    if isinstance(original, dict) and isinstance(known, dict) and key != "labels":
        return original | {name: _merged(original.get(name), value, name) for name, value in known.items()}
    if isinstance(original, list) and isinstance(known, list) and len(original) == len(known):
        return [*map(_merged, original, known)]
    return original if known is None and key in OPEN_CHOICES else known
