"""The host's and the exporter's own metrics. They are few, so prometheus-client renders them."""

import os
import platform
import resource
import time
from functools import cache, lru_cache
from typing import NamedTuple

from prometheus_client import exposition as text_format
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.openmetrics import exposition as openmetrics_format

from sandbox_exporter import __version__
from sandbox_exporter.exposition import table
from sandbox_exporter.health import Health
from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.sources.machine import Machine

# Each with the place of its source in `OwnMetrics.now`, and its fields by the value of its label.
_METRICS = [
    (metric, source, metric.field if isinstance(metric.field, dict) else {"": metric.field})
    for source, group in enumerate((table.HOST, table.EXPORTER, table.PROCESS))
    for metric in group.metrics
]


class OwnProcess(NamedTuple):
    started_at: float
    cpu_usage: float
    resident_memory: int | None
    virtual_memory: int | None
    open_descriptors: int | None
    most_descriptors: int


class _Families(NamedTuple):
    families: list[Family]

    def collect(self) -> list[Family]:
        return self.families


class OwnValues(NamedTuple):
    """As of one scrape."""

    mode: str
    values: list[tuple[float | None, ...]]  # for each of `_METRICS`

    def text(self, *, openmetrics: bool) -> bytes:
        parts = [_family_text(place, values, openmetrics) for place, values in enumerate(self.values)]
        return b"".join([_build_text(self.mode, openmetrics), *parts])


class OwnMetrics:
    def __init__(self, machine: Machine, health: Health, *, is_sidecar: bool) -> None:
        self._machine = machine
        self._health = health
        self._mode = "sidecar" if is_sidecar else "node"

    def now(self) -> OwnValues:
        sources = (self._machine.host(), self._health, self._process())
        return OwnValues(
            self._mode,
            [tuple([getattr(sources[source], field) for field in fields.values()]) for _, source, fields in _METRICS],
        )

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


@lru_cache(maxsize=4 * len(_METRICS))  # most of them seldom change
def _family_text(place: int, values: tuple[float | None, ...], openmetrics: bool) -> bytes:
    metric, _, fields = _METRICS[place]
    kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
    family = kind(metric.name, metric.help, labels=metric.labels)
    for label, value in zip(fields, values, strict=True):
        if value is not None:
            family.add_metric([label], value)
    return _text(family, openmetrics) if family.samples else b""


@cache
def _build_text(mode: str, openmetrics: bool) -> bytes:
    family = GaugeMetricFamily(table.BUILD_INFO.name, table.BUILD_INFO.help, labels=table.BUILD_INFO.labels)
    family.add_metric([__version__, platform.python_version(), mode], 1)
    return _text(family, openmetrics)


def _text(family: Family, openmetrics: bool) -> bytes:
    text = (openmetrics_format if openmetrics else text_format).generate_latest(_Families([family]))
    return bytes(text).removesuffix(b"# EOF\n")
