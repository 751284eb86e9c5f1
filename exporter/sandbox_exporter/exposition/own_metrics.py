"""The host's and the exporter's own metrics. They are few, so prometheus-client renders them."""

import os
import platform
import resource
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from prometheus_client import exposition as text_format
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.openmetrics import exposition as openmetrics_format

from sandbox_exporter import __version__
from sandbox_exporter.exposition import table
from sandbox_exporter.exposition.table import Group
from sandbox_exporter.health import Health
from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.sources.machine import Machine


class OwnProcess(NamedTuple):
    started_at: float
    cpu_usage: float
    resident_memory: int | None
    virtual_memory: int | None
    open_descriptors: int | None
    most_descriptors: int


class Families:
    def __init__(self, families: list[Family]) -> None:
        self._families = families

    def collect(self) -> list[Family]:
        return self._families

    def text(self, *, openmetrics: bool) -> bytes:
        return bytes((openmetrics_format if openmetrics else text_format).generate_latest(self))


class OwnMetrics:
    def __init__(self, machine: Machine, health: Health, *, is_sidecar: bool) -> None:
        self._machine = machine
        self._health = health
        self._build = GaugeMetricFamily(table.BUILD_INFO.name, table.BUILD_INFO.help, labels=table.BUILD_INFO.labels)
        self._build.add_metric([__version__, platform.python_version(), "sidecar" if is_sidecar else "node"], 1)

    def now(self) -> Families:
        groups = ((table.HOST, self._machine.host()), (table.EXPORTER, self._health), (table.PROCESS, self._process()))
        return Families([self._build, *(family for group, values in groups for family in _families(group, values))])

    def _process(self) -> OwnProcess:
        """The library's own collector lists every open file for each scrape, and we hold thousands."""
        sizes = [int(pages) * resource.getpagesize() for pages in read_optional("/proc/self/statm").split()[:2]]
        return OwnProcess(
            started_at=self._health.started_at,
            cpu_usage=round(time.process_time(), 6),
            resident_memory=sizes[1] if sizes else None,
            virtual_memory=sizes[0] if sizes else None,
            open_descriptors=(os.stat("/proc/self/fd").st_size or _listed_descriptors(time.monotonic() // 60))
            if sizes
            else None,
            most_descriptors=resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        )


@lru_cache(maxsize=1)
def _listed_descriptors(minute: float) -> int:
    """Before Linux 6.2, the size of the folder does not give their number."""
    return len(os.listdir("/proc/self/fd"))


def _families(group: Group, values: object) -> Iterator[Family]:
    for metric in group.metrics:
        kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
        family = kind(metric.name, metric.help, labels=metric.labels)
        for label, field in metric.field.items() if isinstance(metric.field, dict) else [("", metric.field)]:
            if (value := getattr(values, field)) is not None:
                family.add_metric([label], value)
        if family.samples:
            yield family
