"""JSON for a terminal or a pipe."""

import re
import sys
from collections.abc import Iterable

import msgspec

# JSON allows DEL and the C1 controls as they are, and a terminal obeys those.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def print_json(value: object, *, stderr: bool = False) -> None:
    """One line, in UTF-8 whatever the locale."""
    stream = sys.stderr if stderr else sys.stdout
    stream.flush()
    stream.buffer.write(_encoded(value) + b"\n")
    stream.buffer.flush()


def print_json_list(values: Iterable[object]) -> None:
    """An array with one value on each line, so that neither we nor `report` need hold all of it."""
    write = sys.stdout.buffer.write
    write(b"[")
    for number, value in enumerate(values):
        write(b",\n" * bool(number) + _encoded(value))
    write(b"]\n")
    sys.stdout.buffer.flush()


def _encoded(value: object) -> bytes:
    text = msgspec.json.encode(value)
    if text.isascii() and b"\x7f" not in text:
        return text
    return _CONTROLS.sub(lambda control: b"\\u%04x" % control[0][-1], text)
