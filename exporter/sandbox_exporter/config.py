"""Settings, and the one table of thresholds behind the findings, the autoscale signal, the rules and the dashboards."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1, le=10_000_000)]


class Bytes(int):
    """Written with a unit in the config file, as in `512Mi`."""


class Seconds(float):
    """Written with a unit in the config file, as in `90s`."""


class Cores(float):
    """Written as `0.5` or `500m` in the config file."""


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Thresholds(Section, frozen=True):
    findings_window: Seconds = Seconds(60)  # the recent past on which a live sandbox is judged
    cpu_high_pct: Percent = 80
    throttled_binding_pct: Percent = 5
    throttled_severe_pct: Percent = 30
    starved_pct: Percent = 25  # waiting / (running + waiting), while under the quota
    memory_high_pct: Percent = 90  # unreclaimable memory over the limit; the rest is the least headroom
    memory_stalled_pct: Percent = 10  # stalled on memory / (running + stalled)
    memory_unlimited_pct: Percent = 50  # of the host's memory, held by a sandbox with no limit
    memory_max_events: Count = 10  # hits of the limit that count as many
    pids_high_pct: Percent = 90
    disk_high_pct: Percent = 90
    oom_imminent_within: Seconds = Seconds(60)  # until the memory runs out, at the rate at which it is growing
    idle_after: Seconds = Seconds(900)
    zombies: Count = 50
    oom_share_pct: Percent = 5  # of a workload's ends
    quota_near_pct: Percent = 90
    autoscale_samples: Annotated[int, Meta(ge=1, le=3600)] = 10
    scale_up_cpu_pct: Percent = 70
    scale_up_memory_pct: Percent = 80
    scale_down_cpu_pct: Percent = 30
    scale_down_memory_pct: Percent = 40

    def __post_init__(self) -> None:
        for lower, upper in (
            ("throttled_binding_pct", "throttled_severe_pct"),
            ("scale_down_cpu_pct", "scale_up_cpu_pct"),
            ("scale_down_memory_pct", "scale_up_memory_pct"),
        ):
            if getattr(self, lower) > getattr(self, upper):
                raise ValueError(f"{lower} ({getattr(self, lower):g}) is above {upper} ({getattr(self, upper):g})")


class Labels(Section, frozen=True):
    """Which pod or container labels to use. For a list, the first label that a sandbox has wins."""

    owner: tuple[str, ...] = ()
    workload: tuple[str, ...] = ()
    task: tuple[str, ...] = ()
    export: tuple[str, ...] = ()  # put in records and on `sandbox_info`


class Quota(Section, frozen=True):
    sandboxes: Annotated[int, Meta(ge=0)] | None = None
    cpu: Cores | None = None
    memory: Bytes | None = None


class Caps(Section, frozen=True):
    sandboxes: Count = 10_000  # live sandboxes with series of their own
    workloads: Count = 500  # pairs of owner and workload
    lingering: Count = 2_000  # ended sandboxes that keep their series
    linger: Seconds = Seconds(120)
    sampled_each_second: Count = 50  # in a larger fleet, those that nobody is looking at take turns
    history_samples: Annotated[int, Meta(ge=3, le=3600)] = 120
    streams: Count = 2_400  # open streams and waits


class Series(Section, frozen=True):
    """Which sandboxes have Prometheus series of their own. All are in their workloads' totals."""

    per_sandbox: Literal["all", "notable", "none"] = "all"
    notable_age: Seconds = Seconds(600)  # a warning or a kill makes a sandbox notable sooner
    idle_workload: Seconds = Seconds(900)  # a workload's series go after this long with nothing running


class Processes(Section, frozen=True):
    command_lines: bool = False  # name each by its whole command line, which may hold secrets


class Retention(Section, frozen=True):
    max_age: Seconds = Seconds(90 * 86400)
    max_size: Bytes = Bytes(2 << 30)


class Config(Section, frozen=True):
    thresholds: Thresholds = Thresholds()
    labels: Labels = Labels()
    quotas: dict[str, Quota] = {}  # by owner
    caps: Caps = Caps()
    series: Series = Series()
    processes: Processes = Processes()
    records: Retention = Retention()
    disk_path: str | None = None  # a file system that belongs to the one watched sandbox
