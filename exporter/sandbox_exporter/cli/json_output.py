"""JSON for a terminal or a pipe."""

import re
import sys

import msgspec

# JSON allows DEL and the C1 controls as they are, and a terminal obeys those.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def print_json(value: object, *, stderr: bool = False) -> None:
    """One line, in UTF-8 whatever the locale."""
    line = _CONTROLS.sub(lambda control: b"\\u%04x" % control[0][-1], msgspec.json.encode(value))
    stream = sys.stderr if stderr else sys.stdout
    stream.flush()
    stream.buffer.write(line + b"\n")
    stream.buffer.flush()
