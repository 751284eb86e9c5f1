"""What a sandbox is called, and where it came from."""

import os
import time

from msgspec import Struct


def new_uid() -> str:
    """The time comes first, so that the oldest records lie together in their index. The last 12 digits are random."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(6).hex()}"


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a sandbox came from."""

    runtime: str | None = None
    image: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    container_id: str | None = None
    qos: str | None = None  # its pod's class
    helper: bool = False  # one of its pod's other containers, so it is sized apart and not counted as a sandbox


class Identity(Struct, frozen=True, kw_only=True):
    id: str
    owner: str = "default"
    workload: str = "default"
    task: str | None = None
    origin: Origin = Origin()
    labels: dict[str, str] = {}  # only those that the config lists
    cpu_request: float | None = None
    memory_request_bytes: int | None = None
