"""Renders the sandboxes' and the workloads' metrics as Prometheus text or OpenMetrics.

A client library costs about 6 µs a series. Here each label string is prepared once, and a whole family's numbers are
formatted by one call and joined by another. A property test has the library's parser read the result back.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from sandbox_exporter.config import Quota
from sandbox_exporter.exposition import table
from sandbox_exporter.exposition.own_metrics import OwnMetrics, OwnValues
from sandbox_exporter.exposition.table import Group, Metric
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.fleet.workload import Key
from sandbox_exporter.health import Health
from sandbox_exporter.model import Record, Sample
from sandbox_exporter.query.queries import Node
from sandbox_exporter.sources.machine import Machine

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


@cache
def _edges(name: str, extra: str) -> tuple[bytes, bytes]:
    """What comes before a series' labels, and what comes between those and its value."""
    return f"\n{name}{{".encode(), f"{',' if extra else ''}{extra}}} ".encode()


def lines(name: str, labels: Sequence[bytes], values: Sequence[object], extra: str = "") -> bytes:
    """One line for each value that is known and finite. A label string comes without its braces."""
    if not values:
        return b""
    first = values[0]
    if first == values[-1] and values.count(first) == len(values):  # as most limits and rare counts are
        if (number := _encode(first)) == b"null":
            return b""
        opening, closing = _edges(name, extra)
        return b"".join((opening[1:], (closing + number + opening).join(labels), closing, number, b"\n"))
    encoded = _encode(values)
    numbers = encoded[1:-1].split(b",")
    if b"null" in encoded:
        labels = [each for each, number in zip(labels, numbers, strict=True) if number != b"null"]
        numbers = [number for number in numbers if number != b"null"]
        if not numbers:
            return b""
    opening, closing = _edges(name, extra)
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
        self._slices: dict[int, list[_Rows]] = {}

    def column(self, field: str) -> Sequence[Any]:
        return list(map(attrgetter(field), self._objects))

    def slices(self, length: int) -> list["_Rows"]:
        if length not in self._slices:
            starts = range(0, len(self.labels), length)
            self._slices[length] = [
                _Rows(self.labels[at : at + length], self._objects[at : at + length]) for at in starts
            ]
        return self._slices[length]


def _series(metric: Metric, rows: _Rows) -> bytes:
    if isinstance(metric.field, dict):
        label = metric.labels[0]
        return b"".join(
            lines(metric.name, rows.labels, rows.column(field), f'{label}="{value}"')
            for value, field in metric.field.items()
        )
    if metric.labels:
        found = [
            (labels + _more_labels(metric.labels, key), value)
            for labels, values in zip(rows.labels, rows.column(metric.field), strict=True)
            for key, value in values.items()
        ]
        return lines(metric.name, [labels for labels, _ in found], [value for _, value in found])
    if not metric.buckets:
        return lines(metric.name, rows.labels, rows.column(metric.field))
    # OpenMetrics wants each histogram's lines together.
    template = _histogram_template(metric.name, metric.buckets)
    return b"".join(
        (template % (*(counts := each.cumulative), counts[-1], each.sum)).replace(b"\0", labels)
        for labels, each in zip(rows.labels, rows.column(metric.field), strict=True)
    )


@lru_cache(maxsize=1024)
def _more_labels(names: tuple[str, ...], key: str | tuple[str | None, ...]) -> bytes:
    text = label_text(dict(zip(names, (key,) if isinstance(key, str) else key, strict=True)))
    return text and b"," + text


@cache
def _histogram_template(name: str, buckets: tuple[float, ...]) -> bytes:
    rows = [f'{name}_bucket{{\0,le="{bound}"}} %d\n' for bound in (*map(float, buckets), "+Inf")]
    return "".join([*rows, f"{name}_count{{\0}} %d\n{name}_sum{{\0}} %r\n"]).encode()


class Exposition:
    """Makes the pages of one exporter."""

    def __init__(self, node: Node, quotas: Mapping[str, Quota], machine: Machine, health: Health) -> None:
        self._node = node
        self._own = OwnMetrics(machine, health, is_sidecar=node.is_sidecar)
        self._quotas = _Rows([label_text({"owner": owner}) for owner in quotas], _plain(quotas))
        self._sandbox_labels: dict[str, tuple[bytes, bytes]] = {}  # by uid
        self._workload_labels: dict[Key, bytes] = {}

    async def page(self) -> "Page":
        """From a fresh reading of every sandbox."""
        await self._node.refresh_all()
        fleet, known, named = self._node.fleet, self._sandbox_labels, self._workload_labels
        exposed, workloads = fleet.series.exposed.values(), fleet.totals.workloads
        self._sandbox_labels = {each.uid: known.get(each.uid) or _sandbox_labels(each) for each in exposed}
        self._workload_labels = {key: named.get(key) or label_text(key._asdict()) for key in workloads}
        totals = _Rows(list(self._workload_labels.values()), list(workloads.values()))
        groups = [table.FLEET, table.SIZING, *([table.HISTOGRAMS] if fleet.series.wanted.per_sandbox == "all" else [])]
        others = [*((group, totals) for group in groups), (table.QUOTAS, self._quotas)]
        return Page(exposed, self._sandbox_labels, others, self._own.now())


class Page:
    """One scrape. The sandboxes and their samples are taken here, so the fleet may move on during the rendering."""

    def __init__(
        self,
        exposed: Iterable[Sandbox],
        labels: Mapping[str, tuple[bytes, bytes]],
        others: Iterable[tuple[Group, _Rows]],
        own: OwnValues,
    ) -> None:
        live: list[Sandbox] = []
        ended: list[Sandbox] = []
        for sandbox in exposed:
            (live if sandbox.emptied is None else ended).append(sandbox)
        everyone = live + ended
        all_labels = [labels[each.uid][0] for each in everyone]
        live_labels, live_samples = all_labels[: len(live)], [each.latest for each in live]
        self._own = own
        self._info = [labels[each.uid][1] for each in everyone]
        self._ends = [_end_labels(labels[each.uid][0], each.final) for each in ended if each.final]
        # Each group's rows, and those of its metrics that outlive a sandbox.
        self._groups: list[tuple[Group, _Rows, _Rows | None]] = [
            (
                table.READINGS,
                _Rows(live_labels, live_samples),
                _Rows(all_labels, [*live_samples, *map(_last_reading, ended)]) if ended else None,
            ),
            (table.STATE, _Rows(live_labels, live), _Rows(all_labels, everyone) if ended else None),
            *((group, rows, None) for group, rows in others),
        ]

    def parts(self, *, openmetrics: bool) -> Iterator[bytes]:
        last = None
        for metric, series in self._all_series():
            if series and metric is not last:
                last = metric
                yield _header(metric.name, metric.kind, metric.help, openmetrics)
            yield series
        yield self._own.text(openmetrics=openmetrics)
        if openmetrics:
            yield b"# EOF\n"

    def _all_series(self) -> Iterator[tuple[Metric, bytes]]:
        for metric, labels in ((table.INFO, self._info), (table.ENDED, self._ends)):
            for some in _Rows(labels, labels).slices(_SERIES_AT_ONCE):
                yield metric, lines(metric.name, some.labels, [1] * len(some.labels))
        for group, rows, lasting in self._groups:
            for metric in group.metrics:
                lasts = metric.lingers or metric.name.endswith("_total")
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
        oom_kills=sandbox.oom_kills and max(sample.oom_kills or 0, sandbox.oom_kills),
    )


def _sandbox_labels(sandbox: Sandbox) -> tuple[bytes, bytes]:
    """Those of every series, and those of `sandbox_info`."""
    identity = sandbox.series
    assert identity is not None
    origin = identity.origin
    common = {
        "sandbox": identity.id,
        "owner": identity.owner,
        "workload": identity.workload,
        "namespace": origin.namespace,
    }
    info = {
        "runtime": origin.runtime,
        "source": sandbox.latest.source,
        "pod": origin.pod,
        "container": origin.container,
    }
    info |= {f"label_{re.sub('[^a-zA-Z0-9_]', '_', key)}": value for key, value in identity.labels.items()}
    return label_text(common), label_text(common | info)


def _end_labels(labels: bytes, record: Record) -> bytes:
    return labels + _more_labels(table.ENDED.labels, (record.reason, record.cause))
