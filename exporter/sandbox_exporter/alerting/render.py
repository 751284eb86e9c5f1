"""The rules as YAML: plain rule files, or a PrometheusRule."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

import yaml
from msgspec.structs import replace

from sandbox_exporter.alerting import exporter_alerts, links, recording, sandbox_alerts, workload_alerts
from sandbox_exporter.alerting.rule import Alert, Group, Recording, duration
from sandbox_exporter.alerting.templates import HUB_URL
from sandbox_exporter.config import Thresholds

_HEADER = (
    "# Written by `sandbox-exporter rules`. To change a threshold, set it in the config file and run that again.\n"
)
_LINKS = (
    f"# Links begin with {links.GRAFANA_URL} (Grafana) and {HUB_URL} (the hub), unless you gave your own.\n"
    f"# Replace those as plain text, and `runbook: {links.RUNBOOKS}` with `runbook_url: YOUR_COPY`.\n"
)
_DEFAULT_BASES = links.Bases()


def recording_groups(thresholds: Thresholds) -> list[Group]:
    return recording.groups(thresholds)


def alerting_groups(thresholds: Thresholds) -> list[Group]:
    return [*workload_alerts.groups(thresholds), sandbox_alerts.group(thresholds), exporter_alerts.group(thresholds)]


def for_kubernetes(groups: Sequence[Group], namespace: str | None) -> list[Group]:
    """kube-prometheus-stack would notify of the advice for autoscalers, and it routes each alert by its namespace."""
    labels = {"namespace": f'{{{{ or $labels.namespace "{namespace}" }}}}'} if namespace else {}

    def fitted(rules: Sequence[Recording | Alert]) -> Iterator[Recording | Alert]:
        for rule in rules:
            if isinstance(rule, Recording):
                yield rule
            elif rule.severity != "none":
                yield replace(rule, labels=labels)

    return [replace(group, rules=tuple(fitted(group.rules))) for group in groups]


def files() -> dict[str, str]:
    """The committed rule files, by their path from the top of the repository."""
    return {
        "alerts/recording.rules.yml": rule_file(recording_groups(Thresholds())),
        "alerts/alerting.rules.yml": rule_file(alerting_groups(Thresholds())),
    }


def rule_file(groups: Sequence[Group], *, bases: links.Bases = _DEFAULT_BASES) -> str:
    return _dump(_spec(groups, bases))


def prometheus_rule(groups: Sequence[Group], *, labels: Mapping[str, str], bases: links.Bases) -> str:
    return _dump(
        {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": {
                "name": "sandbox-exporter",
                "labels": {"app.kubernetes.io/name": "sandbox-exporter", **labels},
            },
            "spec": _spec(groups, bases),
        }
    )


def _spec(groups: Sequence[Group], bases: links.Bases) -> dict[str, object]:
    return {
        "groups": [
            {
                "name": group.name,
                "interval": duration(group.interval),
                "rules": [_rule(rule, bases) for rule in group.rules],
            }
            for group in groups
        ]
    }


def _rule(rule: Recording | Alert, bases: links.Bases) -> dict[str, object]:
    expr = textwrap.dedent(rule.expr).strip()
    if isinstance(rule, Recording):
        return {"record": rule.name, "expr": expr, **({"labels": dict(rule.labels)} if rule.labels else {})}
    return {
        "alert": rule.name,
        "expr": expr,
        **({"for": duration(rule.hold)} if rule.hold else {}),
        "labels": {"severity": rule.severity, "scope": rule.scope, **rule.labels},
        "annotations": {"summary": rule.summary, "description": rule.description, **links.annotations(rule, bases)},
    }


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        # Block style needs no escapes, so queries and templates read as they run.
        return super().represent_scalar(tag, value, "|" if "\n" in value or "{{" in value else style)


def _dump(document: dict[str, object]) -> str:
    return _HEADER + _LINKS + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1 << 16)
