"""Whose settings say how long records stay, in a state folder that `serve` and `run` share.

While a `serve` runs, it alone prunes. Otherwise `run` does, and a `run` with the default settings removes nothing that
the last settings given for the folder would keep.
"""

import contextlib
import fcntl
import os
from typing import BinaryIO

import msgspec

from sandbox_exporter.config import Bytes, Retention, Seconds


def claim_pruning(state_dir: str, retention: Retention) -> BinaryIO:
    """For `serve`. It lasts until the file is closed."""
    file = _open(state_dir)
    fcntl.flock(file, fcntl.LOCK_SH)
    _save(file, retention)
    return file


def retention_for_run(state_dir: str, own: Retention) -> Retention | None:
    """None where it is not this run's turn to prune."""
    with _open(state_dir) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        if own != Retention():
            _save(file, own)
        with contextlib.suppress(msgspec.DecodeError):
            max_age, max_size = msgspec.json.decode(os.pread(file.fileno(), 100, 0), type=tuple[float, int])
            return Retention(Seconds(max(max_age, own.max_age)), Bytes(max(max_size, own.max_size)))
        return own


def _open(state_dir: str) -> BinaryIO:
    return open(os.open(os.path.join(state_dir, "retention"), os.O_CREAT | os.O_RDWR, 0o600), "r+b", buffering=0)


def _save(file: BinaryIO, retention: Retention) -> None:
    file.truncate(file.write(msgspec.json.encode([float(retention.max_age), int(retention.max_size)])))
