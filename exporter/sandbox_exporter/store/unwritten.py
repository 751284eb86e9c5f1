"""Records that an exporter could not write before it stopped, as under another process's lock. The next one does."""

import contextlib
import glob
import os

import msgspec

from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.sqlite import SqliteStore


def leave(state_dir: str, name: str, entries: list[Entry]) -> None:
    path = os.path.join(state_dir, f"unwritten-{name}")
    with contextlib.suppress(OSError):
        if entries:
            with open(os.open(f"{path}.part", os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
                file.write(msgspec.json.encode(entries))
            os.rename(f"{path}.part", f"{path}.json")


def take_over(state_dir: str, store: SqliteStore) -> None:
    for path in glob.glob(os.path.join(glob.escape(state_dir), "unwritten-*.json")):
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            with open(path, "rb") as file:
                store.save(msgspec.json.decode(file.read(), type=list[Entry]))
            os.unlink(path)
