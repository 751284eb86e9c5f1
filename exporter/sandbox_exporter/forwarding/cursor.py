"""How far the hub has got with a database's changes. It is a file of its own, so that it needs no write lock."""

import contextlib
import os
import tempfile

import msgspec
from msgspec.structs import replace

from sandbox_exporter.sources.procfs import boot_id

_FILE_NAME = "hub-cursor"
_LOST_IN_A_POWER_CUT = 5000  # changes at most. Their numbers are then used again


class Cursor(msgspec.Struct, frozen=True):
    origin: str  # the id of our database
    hub: str  # and of the hub's
    after: int
    boot: str


def load(state_dir: str, origin: str) -> Cursor:
    boot = boot_id("/proc") or ""
    with contextlib.suppress(OSError, ValueError), open(os.path.join(state_dir, _FILE_NAME), "rb") as file:
        cursor = msgspec.json.decode(file.read(), type=Cursor)
        if cursor.origin == origin:
            back = 0 if cursor.boot == boot else _LOST_IN_A_POWER_CUT
            return replace(cursor, after=max(cursor.after - back, 0), boot=boot)
    return Cursor(origin, "", 0, boot)


def save(state_dir: str, cursor: Cursor) -> None:
    """Where this fails, some records are only sent twice."""
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=state_dir) as folder:
        with open(os.open(f"{folder}/new", os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
            file.write(msgspec.json.encode(cursor))
        os.replace(f"{folder}/new", os.path.join(state_dir, _FILE_NAME))
