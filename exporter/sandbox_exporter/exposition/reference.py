"""The reference page, docs/metrics.md."""

from sandbox_exporter.exposition.table import GROUPS, Metric

_INTRODUCTION = """\
# Metrics

<!-- Generated from exposition/table.py by `make generate`. -->

`/metrics` reads every sandbox afresh and answers in Prometheus text 0.0.4 or OpenMetrics 1.0.0, with gzip if asked.
Samples have no timestamps. A series is left out when its value is unlimited or unknown; it is never 0 instead.

When a sandbox ends, its counters and the gauges marked *lingers* stay for `caps.linger`, and its other gauges go at
once. Per-sandbox counters are the kernel's own. Per-workload counters start at 0 with the exporter and leave out what
happened before it. Past `caps.workloads`, sandboxes are counted under `_other`; use that cannot be pinned on one
sandbox is counted under `_unattributed`.

[`series.per_sandbox`](alerts.md#how-many-series) chooses which sandboxes have series of their own, and an idle
workload's series go. Only a pod has a `namespace`. A pod counts as one sandbox: its helper containers add their use,
kills, limits and requests to its workload, but no start or end, and nothing to capacity or sizing.
"""


def _row(metric: Metric) -> str:
    name = metric.name + (f"{{{','.join(metric.labels)}}}" if metric.labels else "")
    values = f" Values: {', '.join(f'`{each}`' for each in metric.field)}." if isinstance(metric.field, dict) else ""
    return f"| `{name}` | {metric.kind}{', lingers' if metric.lingers else ''} | {metric.help}{values} |"


def page() -> str:
    sections = [_INTRODUCTION]
    for group in GROUPS:
        labels = f"Labels: {', '.join(f'`{label}`' for label in group.labels)}.\n\n" if group.labels else ""
        rows = "\n".join(map(_row, group.metrics))
        sections.append(f"## {group.title}\n\n{labels}| Name | Type | Meaning |\n|---|---|---|\n{rows}\n")
    return "\n".join(sections)
