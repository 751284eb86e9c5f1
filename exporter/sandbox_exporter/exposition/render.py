"""Renders the table of metrics as Prometheus text or OpenMetrics.

A client library costs about 6 µs a series. Here each label string is prepared once, and a whole family's numbers are
formatted by one call and joined by another. A property test has the library's parser read the result back.
"""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from sandbox_exporter import __version__
from sandbox_exporter.exposition import table
from sandbox_exporter.exposition.table import Group, Metric
from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.fleet.totals import WorkloadTotals
from sandbox_exporter.model import Sample

# JSON's numbers are valid in both formats, and it writes None and infinity alike as null: no series.
_encode = msgspec.json.Encoder().encode
_SERIES_AT_ONCE = 500


def label_text(labels: Mapping[str, str | None]) -> bytes:
    return ",".join(f'{name}="{_escaped(value)}"' for name, value in labels.items() if value).encode()


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


@cache
def _header(name: str, kind: str, text: str, openmetrics: bool) -> bytes:
    family = name.removesuffix("_total") if openmetrics else name
    return f"# HELP {family} {text}\n# TYPE {family} {kind}\n".encode()


def lines(name: str, labels: Sequence[bytes], values: Sequence[object], extra: str = "") -> bytes:
    """One line for each value that is known and finite. A label string comes without its braces."""
    if not values:
        return b""
    encoded = _encode(values)
    numbers = encoded[1:-1].split(b",")
    if b"null" in encoded:
        labels = [each for each, number in zip(labels, numbers, strict=True) if number != b"null"]
        numbers = [number for number in numbers if number != b"null"]
        if not numbers:
            return b""
    opening, closing = f"\n{name}{{".encode(), f"{',' if extra and labels[0] else ''}{extra}}} ".encode()
    if not (labels[0] or extra):
        opening, closing = opening[:-1], b" "
    parts = [opening, b"", closing, b""] * len(numbers)
    parts[1::4], parts[3::4] = labels, numbers
    parts[0] = opening[1:]
    parts.append(b"\n")
    return b"".join(parts)


class _Rows:
    """Objects that have the fields of a group's metrics, each with its labels."""

    def __init__(self, labels: Sequence[bytes], objects: Sequence[Any]) -> None:
        self.labels = labels
        self._objects = objects

    def column(self, field: str) -> Sequence[Any]:
        return list(map(attrgetter(field), self._objects))

    def slices(self, length: int) -> list["_Rows"]:
        starts = range(0, len(self.labels), length)
        return (
            [self]
            if len(starts) == 1
            else [_Rows(self.labels[at : at + length], self._objects[at : at + length]) for at in starts]
        )


def _series(metric: Metric, rows: _Rows) -> bytes:
    if isinstance(metric.field, dict):
        label = metric.labels[0]
        return b"".join(
            lines(metric.name, rows.labels, rows.column(field), f'{label}="{value}"')
            for value, field in metric.field.items()
        )
    if not metric.buckets:
        return lines(metric.name, rows.labels, rows.column(metric.field))
    # OpenMetrics wants each histogram's lines together.
    template = _histogram_template(metric.name, metric.buckets)
    return b"".join(
        (template % (*each.cumulative, each.cumulative[-1], each.sum)).replace(b"\0", labels)
        for labels, each in zip(rows.labels, rows.column(metric.field), strict=True)
    )


@cache
def _histogram_template(name: str, buckets: tuple[float, ...]) -> bytes:
    rows = [f'{name}_bucket{{\0,le="{bound}"}} %d\n' for bound in (*map(float, buckets), "+Inf")]
    return "".join([*rows, f"{name}_count{{\0}} %d\n{name}_sum{{\0}} %r\n"]).encode()


class Page:
    """One scrape. The sandboxes and their samples are taken here, so the fleet may move on during the rendering."""

    def __init__(self, monitor: Monitor) -> None:
        fleet, config = monitor.fleet, monitor.config
        live: list[Sandbox] = []
        ended: list[Sandbox] = []
        for sandbox in fleet.shelf.exposed.values():
            (live if sandbox.emptied_at is None else ended).append(sandbox)
            if sandbox.labels is None:
                sandbox.labels, sandbox.info_labels = _sandbox_labels(sandbox)
        self._everyone = live + ended
        self._ended = [sandbox for sandbox in ended if sandbox.final]
        live_labels, all_labels = [each.labels or b"" for each in live], [each.labels or b"" for each in self._everyone]
        live_samples = [each.latest for each in live]
        all_samples = live_samples + [_last_reading(each) for each in ended]
        workloads = list(fleet.totals.workloads.values())
        # Each group's rows, and those of its metrics that outlive a sandbox.
        self._groups: list[tuple[Group, _Rows, _Rows | None]] = [
            (table.READINGS, _Rows(live_labels, live_samples), _Rows(all_labels, all_samples)),
            (table.STATE, _Rows(live_labels, live), _Rows(all_labels, self._everyone)),
            (table.FLEET, _Rows(list(map(_workload_labels, workloads)), workloads), None),
            (table.QUOTAS, _Rows([label_text({"owner": o}) for o in config.quotas], _plain(config.quotas)), None),
            (table.HOST, _Rows([b""], [monitor.machine.host()]), None),
            (table.EXPORTER, _Rows([b""], [monitor.health()]), None),
        ]
        mode = "sidecar" if monitor.scope.is_sidecar else "node"
        self._build = label_text({"version": __version__, "python": platform.python_version(), "mode": mode})

    def parts(self, *, openmetrics: bool) -> Iterator[bytes]:
        last = None
        for metric, series in self._all_series():
            if series and metric is not last:
                last = metric
                yield _header(metric.name, metric.kind, metric.help, openmetrics)
            yield series
        if openmetrics:
            yield b"# EOF\n"

    def _all_series(self) -> Iterator[tuple[Metric, bytes]]:
        reasons = [b'%b,reason="%b"' % (each.labels or b"", str(each.record().reason).encode()) for each in self._ended]
        for metric, labels in (
            (table.INFO, [each.info_labels for each in self._everyone]),
            (table.ENDED, reasons),
            (table.BUILD_INFO, [self._build]),
        ):
            for some in _Rows(labels, labels).slices(_SERIES_AT_ONCE):
                yield metric, lines(metric.name, some.labels, [1] * len(some.labels))
        for group, rows, lasting in self._groups:
            for metric in group.metrics:
                lasts = metric.lingers or metric.kind == "counter"
                for some in (lasting if lasting and lasts else rows).slices(
                    _SERIES_AT_ONCE // (len(metric.buckets) or 1)
                ):
                    yield metric, _series(metric, some)


def _plain(quotas: Mapping[str, Any]) -> list[Any]:
    """The encoder takes no subclass of a number."""
    return [
        type(quota)(*(value if value is None else value + 0 for value in astuple(quota))) for quota in quotas.values()
    ]


def _last_reading(sandbox: Sandbox) -> Sample:
    """With what was recovered from the parent, where removal came first."""
    sample, life = sandbox.life.known, sandbox.life
    if sandbox.exact:
        return sample
    return replace(
        sample,
        cpu_usage=life.cpu_seconds and max(sample.cpu_usage or 0, life.cpu_seconds),
        oom_kills=life.oom_kills and max(sample.oom_kills or 0, life.oom_kills),
    )


def _sandbox_labels(sandbox: Sandbox) -> tuple[bytes, bytes]:
    """Those of every series, and those of `sandbox_info`."""
    identity = sandbox.series
    assert identity is not None
    origin = identity.origin
    common = {"sandbox": identity.id, "owner": identity.owner, "workload": identity.workload}
    info = {"runtime": origin.runtime, "source": sandbox.latest.source, "namespace": origin.namespace}
    info |= {"pod": origin.pod, "container": origin.container}
    info |= {f"label_{re.sub('[^a-zA-Z0-9_]', '_', key)}": value for key, value in identity.labels.items()}
    return label_text(common), label_text(common | info)


def _workload_labels(totals: WorkloadTotals) -> bytes:
    totals.labels = totals.labels or label_text({"owner": totals.owner, "workload": totals.workload})
    return totals.labels
