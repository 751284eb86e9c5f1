"""Runs promtool, reads the names in a query, and knows which names exist."""

import subprocess

import promql_parser

from sandbox_exporter.alerting import render
from sandbox_exporter.alerting.rule import Alert, Recording
from sandbox_exporter.config import Thresholds
from sandbox_exporter.exposition import table
from tools.programs import program


def promtool(*arguments):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def rules(kind):
    groups = render.recording_groups(Thresholds()) + render.alerting_groups(Thresholds())
    return [rule for group in groups for rule in group.rules if isinstance(rule, kind)]


ALERTS, RECORDINGS = rules(Alert), rules(Recording)
# From Prometheus, kube-state-metrics and the operator.
OTHERS = ("up", "ALERTS", "kube_node_info", "kube_daemonset_status_number_unavailable", "sandbox_node_gone")
KNOWN = {*OTHERS, *(rule.name for rule in RECORDINGS)} | {
    metric.name + suffix
    for group in table.GROUPS
    for metric in group.metrics
    for suffix in (("_bucket", "_sum", "_count") if metric.buckets else ("",))
}
PER_SANDBOX = {metric.name for group in table.GROUPS if "sandbox" in group.labels for metric in group.metrics} | {
    name for name in KNOWN if name.startswith("sandbox:")
}


def nodes(expr, kind):
    """The nodes of one kind in a query, given as text or parsed."""
    found = []
    promql_parser.walk(promql_parser.parse(expr) if isinstance(expr, str) else expr, found.append)
    return [node for node in found if isinstance(node, kind)]


def selectors(expr):
    found = nodes(expr, (promql_parser.VectorSelector, promql_parser.MatrixSelector))
    return [getattr(node, "vector_selector", node) for node in found]


def names(expr):
    return {selector.name for selector in selectors(expr)}


def unguarded_divisions(expr):
    """Divisors that hold a limit, size or quota, and do not first drop its zeros. An absent one drops the row."""
    divisors = [node.rhs for node in nodes(expr, promql_parser.BinaryExpr) if str(node.op) == "/"]
    limits = ("limit", "capacity", "size", "quota_sandboxes", "cores")
    return [
        str(divisor)
        for divisor in divisors
        if any(word in name for name in names(divisor) for word in limits) and not str(divisor).endswith("> 0)")
    ]
