"""Which nodes' exporters should be answering. A node is remembered until something shows that it has gone.

Each series here reads its own last sample, so the memory has no end and outlasts an hour's stop of Prometheus.
"""

from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.rule import Recording

# How long a node stays missing when nothing says whether it has gone.
FORGET_SECONDS = 24 * 3600
# The series by which an operator says that a node has gone.
DECLARED_GONE = "sandbox_node_gone"

_TARGET = f"({series.NODE})"
_REMEMBERED = f"{series.NODE_LAST_SEEN} > 0"
_LISTED = 'kube_node_info{node!=""}'
_LISTED_LATELY = f"present_over_time({_LISTED}[1h])"

ANSWERING = 'sandbox_exporter_build_info{mode!="sidecar"}'
KNOWN = f'{series.EXPORTER_KNOWN}{{mode!="sidecar"}}'

# A sidecar goes down with its sandbox, and a short-lived one may never have been scraped.
DOWN = f"""
up == 0 and on (cluster, job, instance) {KNOWN}
or
up{{job=~"(?i).*sandbox[-_]exporter.*"}} == 0 unless on (cluster, job) {series.EXPORTER_KNOWN}{{mode="sidecar"}}
"""
_VANISHED = f"{_REMEMBERED} unless on {_TARGET} ({ANSWERING} or up == 0)"
# These two are not recorded, so that a query never finds a node's data gone and the node not yet among them.
MISSING = f"{_VANISHED} unless {series.NODE_GONE}"
SILENT = f"{_REMEMBERED} unless on {_TARGET} {ANSWERING} unless {series.NODE_GONE}"
# A pod that is Pending has no address, so it has never been a target.
_UNAVAILABLE = 'kube_daemonset_status_number_unavailable{daemonset=~".*sandbox-exporter.*"}'
UNAVAILABLE_PODS = f"max by (cluster, namespace, daemonset) ({_UNAVAILABLE}) > 0"


def recordings() -> tuple[Recording, ...]:
    return _known_exporters(), _last_seen(), _was_busy(), _gone()


def _known_exporters() -> Recording:
    """Targets that have answered as an exporter, for as long as Prometheus lists them."""
    return Recording(
        series.EXPORTER_KNOWN,
        f"""
        group by ({series.NODE}, mode) (
          sandbox_exporter_build_info
          or on (cluster, job, instance)
          (last_over_time({series.EXPORTER_KNOWN}[1h]) and on (cluster, job, instance) up == 0)
        )
        """,
    )


def _last_seen() -> Recording:
    """A node that has gone gets a last sample of 0, because a range would find the earlier ones again."""
    return Recording(
        series.NODE_LAST_SEEN,
        f"""
        max by {_TARGET} (timestamp({ANSWERING}))
        or 0 * {series.NODE_GONE}
        or last_over_time({series.NODE_LAST_SEEN}[1h]) > 0
        """,
    )


def _was_busy() -> Recording:
    """1 if the last scrape found a sandbox running or newly started, else 0. That scrape may precede a vanishing."""
    return Recording(
        series.NODE_WAS_BUSY,
        f"""
        (
          group by {_TARGET} (
            last_over_time(sandbox_fleet_running[2m]) > 0 or idelta(sandbox_fleet_started_total[2m]) > 0
          )
          or 0 * {series.NODE_LAST_SEEN}
        )
        and on {_TARGET} present_over_time({ANSWERING}[1m])
        or last_over_time({series.NODE_WAS_BUSY}[1h]) and {_REMEMBERED}
        """,
    )


def _gone() -> Recording:
    """The targets to forget, for one evaluation."""
    seen = series.NODE_LAST_SEEN
    named, unnamed = f'{seen}{{node!=""}}', f'{seen}{{node=""}}'
    # Another exporter answers for the node: a new pod, or the old one under a new job's name.
    replaced = (
        f"{named} and on (cluster, job, node) {ANSWERING}",
        f"{unnamed} and on (cluster, job, instance) {ANSWERING}",
        f"({named} and on (cluster, node) {ANSWERING} or {unnamed} and on (cluster, instance) {ANSWERING})"
        " unless on (cluster, job) up",
    )
    declared = (
        f"{named} and on (cluster, node) {DECLARED_GONE} > 0",
        f'{seen} and on (cluster, instance) {DECLARED_GONE}{{node=""}} > 0',
    )
    # A machine outside the cluster was never listed, and kube-state-metrics lists nothing while it is down.
    lately = f"on (cluster, node) {_LISTED_LATELY}"
    deleted = f"{named} and {lately} and on (cluster) {_LISTED} unless on (cluster, node) {_LISTED}"
    drained_or_old = f"({series.NODE_WAS_BUSY} == 0 or time() - {seen} > {FORGET_SECONDS})"
    signs = "\n  or ".join((*replaced, *declared, deleted, f"{drained_or_old} unless {lately}"))
    return Recording(series.NODE_GONE, f"({_VANISHED})\nand (\n  {signs}\n)")
