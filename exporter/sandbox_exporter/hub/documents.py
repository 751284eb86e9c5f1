"""Reads a record that may come from a newer exporter."""

import re
from typing import Any

import msgspec

from sandbox_exporter.model import Record
from sandbox_exporter.model.newer import OPEN_CHOICES, NewerRecord

_MOST_UNKNOWN_VALUES = 64
_UNKNOWN_VALUE = re.compile(rf"Invalid enum value .* - at `\$(\S*)\.({'|'.join(OPEN_CHOICES)})`", re.DOTALL)


def read_leniently(document: bytes | str) -> NewerRecord:
    """A value that this version does not know becomes null, and stays in `original`. Raises ValueError."""
    original, known = (msgspec.json.decode(document, type=dict[str, Any]) for _ in range(2))
    for _ in range(_MOST_UNKNOWN_VALUES):
        try:
            record = msgspec.convert(known, Record)
        except msgspec.ValidationError as error:
            if not (unknown := _UNKNOWN_VALUE.fullmatch(str(error))):
                raise
            part: Any = known
            for key in re.findall(r"\w+", unknown[1]):
                part = part[int(key) if key.isdigit() else key]
            part[unknown[2]] = None
        else:
            return NewerRecord(**msgspec.structs.asdict(record), original=original)
    raise ValueError(f"it has over {_MOST_UNKNOWN_VALUES} unknown values")
