"""The part of a record that `report` uses, under the same names. A rollout or a recording is put in this shape too.

There may be millions. So the decoder skips the other fields, checks the numbers and parses the times, all in C.
"""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sandbox_exporter.model import Cause, Kill, Phase, Reason, Record, SourceName

LARGEST = 1 << 62
Whole = Annotated[int, Meta(ge=0, lt=LARGEST)]
Real = Annotated[float, Meta(ge=0, lt=LARGEST)]


class OriginExcerpt(Struct, frozen=True, gc=False):
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    container_id: str | None = None
    helper: bool = False


class SizeExcerpt(Struct, frozen=True, gc=False):
    cpu: Real | None = None
    memory_bytes: Whole | None = None
    visible_cpus: Real | None = None
    cpu_request: Real | None = None
    memory_request_bytes: Whole | None = None


class UsageExcerpt(Struct, frozen=True, gc=False):
    cpu_seconds: Real | None = None
    cpu_throttled_seconds: Real | None = None
    cpu_mean_cores: Real | None = None
    cpu_peak_cores: Real | None = None
    memory_peak_bytes: Whole | None = None
    memory_peak_sampled: bool = False
    memory_unreclaimable_peak_bytes: Whole | None = None
    memory_cache_peak_bytes: Whole | None = None
    memory_swap_peak_bytes: Whole | None = None
    memory_need_at_least_bytes: Whole | None = None
    memory_need_at_most_bytes: Whole | None = None
    oom_kills: Whole | None = None
    exact: bool = True
    source: SourceName | None = None


class StepExcerpt(Struct, frozen=True, gc=False):
    index: int
    name: str
    started_at: datetime
    ended_at: datetime | None = None
    usage: UsageExcerpt = UsageExcerpt()
    kills: tuple[Kill, ...] = ()

    def __post_init__(self) -> None:
        if self.ended_at and bool(self.ended_at.tzinfo) != bool(self.started_at.tzinfo):
            raise ValueError("only one of a step's times has a time zone")


class Excerpt(Struct, kw_only=True, gc=False):
    id: str
    uid: str = ""
    node: str | None = None
    owner: str = "default"
    workload: str = "default"
    task: str | None = None
    phase: Phase
    reason: Reason | None = None
    cause: Cause | None = None
    exit_code: int | None = None
    outcome: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    source: OriginExcerpt = OriginExcerpt()
    labels: dict[str, str] = {}
    size: SizeExcerpt = SizeExcerpt()
    usage: UsageExcerpt = UsageExcerpt()
    kills: tuple[Kill, ...] = ()
    steps: tuple[StepExcerpt, ...] = ()
    seconds: Real | None = None  # how long it lived; a record gives that by its times

    def __post_init__(self) -> None:
        if self.started_at and self.ended_at:
            seconds = (self.ended_at - self.started_at).total_seconds()
            self.seconds = seconds if seconds > 0 else 0


def excerpt_of(record: Record) -> Excerpt:
    """Raises ValueError for a time or a number that no sandbox could have given."""
    return msgspec.convert(record, Excerpt, from_attributes=True)
