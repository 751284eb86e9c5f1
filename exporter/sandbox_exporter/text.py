"""Names come from untrusted sandboxes and may hold any byte. These functions keep them text."""

import os
from collections.abc import Iterable


def from_path(name: str) -> str:
    r"""A file name as valid Unicode. A byte that is not UTF-8 becomes `\xNN`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor, change its colours or start a new log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def spelt_as_in(choices: Iterable[str], text: str) -> str | None:
    """The choice that `text` names, in whatever letter case."""
    return next((choice for choice in choices if choice.lower() == text.lower()), None)
