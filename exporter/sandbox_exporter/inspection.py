"""One reading of one sandbox as a record, with no server and no state."""

from msgspec.structs import replace

from sandbox_exporter.analysis.endings import judge_by_cgroup
from sandbox_exporter.analysis.findings import with_note_on_visible_cpus
from sandbox_exporter.analysis.life import Life, new_uid
from sandbox_exporter.analysis.snapshot import why_incomplete
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Thresholds
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record, Sample
from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.locate import Target


def read(target: Target, now: float) -> Sample:
    try:
        return target.source.read(now)
    except Gone as error:
        raise UserError(f"the cgroup {error} has been removed; name one that is running") from error


def require_readable(target: Target, sample: Sample) -> None:
    """A missing or odd file only leaves its values out. With neither CPU nor memory, there is nothing to show."""
    if sample.cpu_usage is None and sample.memory_usage is None:
        raise UserError(f"{target.path}: {why_incomplete(sample)}")


def inspect(target: Target, thresholds: Thresholds) -> tuple[Record, Sample]:
    clock = Clock()
    sample = read(target, clock.monotonic())
    require_readable(target, sample)
    life = Life(sample, clock.monotonic_at(target.started_at))
    has_ended = sample.populated == 0 and bool(sample.cpu_usage)
    ending = judge_by_cgroup(life) if has_ended else None
    record = life.record(
        target.identity,
        uid=new_uid(),
        started_at=clock.wall_at(life.started),
        now=sample.at,
        found=life.findings(thresholds, oom_killed=ending is not None and ending.reason == "OOMKilled"),
        ending=ending,
    )
    found = with_note_on_visible_cpus(record.findings, sample)
    return replace(record, findings=found, ended_at=None), sample  # one reading cannot tell when it ended
