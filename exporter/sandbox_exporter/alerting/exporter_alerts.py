"""Alerts on the exporter and its node: the cases in which silence would not mean that all is well."""

from sandbox_exporter.alerting import nodes, series
from sandbox_exporter.alerting.counting import RECENT
from sandbox_exporter.alerting.rule import Alert, Group, duration, ratio, window
from sandbox_exporter.alerting.templates import COUNT, INSTANCE, PERCENT, text, url
from sandbox_exporter.config import Thresholds

_LIST_PODS = "kubectl get pods --all-namespaces -l app.kubernetes.io/name=sandbox-exporter"
_PING = f"curl -sS {url(path='/-/ready')}"
_OWN_METRICS = (
    f'curl -sS -H "Authorization: Bearer $SANDBOX_EXPORTER_TOKEN" {url(path="/metrics")} | grep ^sandbox_exporter_'
)


def _alert(name: str, expr: str, hold: float, summary: str, description: str, command: str = _OWN_METRICS) -> Alert:
    return Alert(
        name=name,
        expr=expr,
        hold=hold,
        severity="warning",
        scope="exporter",
        summary=summary,
        description=description,
        command=command,
    )


def group(thresholds: Thresholds) -> Group:
    return Group("sandbox-exporter.exporters", 30, (*_reach(thresholds), *_health(), *_host(thresholds)))


def _reach(thresholds: Thresholds) -> list[Alert]:
    span = window(thresholds)
    return [
        _alert(
            "SandboxExporterDown",
            nodes.DOWN,
            180,
            f"The exporter at {INSTANCE} has failed every scrape for 3m",
            "Its sandboxes are not watched, and autoscaling will not scale down. "
            "If it answers the command, check Prometheus's token on the Targets page.",
            _PING,
        ),
        _alert(
            "SandboxExporterAbsent",
            f"count by (cluster, job) (present_over_time({nodes.KNOWN}[1h])) unless on (cluster, job) up",
            300,
            f"The job {text('$labels.job')} has no targets; it had {COUNT} in the last hour",
            "Service discovery no longer finds the exporters. If you removed them, this ends within an hour.",
            _LIST_PODS,
        ),
        _alert(
            "SandboxExporterMissing",
            f"time() - ({nodes.MISSING})",
            180,
            f"The exporter of {INSTANCE} is no longer a target; "
            "it last answered {{ $value | humanizeDuration }} ago",
            "Nothing shows that its node has gone, so its sandboxes may be running unwatched, and autoscaling will not "
            f"scale down. Bring the exporter back, or record {nodes.DECLARED_GONE} for the node.",
            _PING,
        ),
        _alert(
            "SandboxExporterUnavailable",
            nodes.UNAVAILABLE_PODS,
            600,
            f"The DaemonSet {text('$labels.namespace')}/{text('$labels.daemonset')} has had nodes with no ready "
            f"exporter for 10m; it has {COUNT} now",
            "Their sandboxes are not watched, and autoscaling will not scale down. Look for a pod that is Pending.",
            f"{_LIST_PODS} -o wide",
        ),
        _alert(
            "SandboxExporterScrapedTooSeldom",
            f"""
            count_over_time(up[{duration(10 * span)}]) < 15
            and on (cluster, job, instance) sandbox_exporter_build_info offset {duration(10 * span)}
            """,
            10 * span,
            f"The exporter at {INSTANCE} was scraped {COUNT} times in {duration(10 * span)}",
            f"Rates need two scrapes in {duration(span)}, so the CPU alerts and autoscaling are blind. "
            "Set the job's scrape_interval to 10s.",
            _PING,
        ),
    ]


def _lately(counter: str) -> str:
    """For what mostly happens at start-up, so that the counter is born above 0."""
    return f"{counter} > 0\nand (time() - sandbox_exporter_start_time_seconds < 900 or increase({counter}[15m]) > 0)"


def _health() -> list[Alert]:
    backlog = "sandbox_exporter_hub_backlog_records"
    return [
        _alert(
            "SandboxExporterBlindToOOM",
            "sandbox_exporter_oom_blind_sandboxes > 0",
            120,
            f"The exporter at {INSTANCE} cannot see OOM kills in {COUNT} sandboxes",
            "Their memory.events cannot be read. Enable the memory controller for them, and check the cgroup mount.",
        ),
        _alert(
            "SandboxExporterOverCap",
            "sandbox_exporter_over_cap > 0",
            120,
            f"The exporter at {INSTANCE} is past caps.{{{{ $labels.cap }}}}, which affects {COUNT} sandboxes",
            "They lack series of their own, though the fleet's totals count them. Raise that cap in the config file.",
        ),
        _alert(
            "SandboxExporterRecordsFailing",
            """
            ceil(increase(sandbox_exporter_record_write_errors_total[5m]))
            and sandbox_exporter_records_writable == 0
            or sandbox_exporter_records_writable == 0
            """,
            120,
            f"The exporter at {INSTANCE} cannot write records; about {COUNT} writes failed in 5m",
            "Metrics go on, but ended sandboxes may leave no record. Check the state folder's space and permissions.",
        ),
        _alert(
            "SandboxExporterDatabaseSetAside",
            _lately("sandbox_exporter_databases_set_aside_total"),
            0,
            f"The exporter at {INSTANCE} set aside a corrupt database ({COUNT} since it started)",
            "It started a new one. The older records are in the file that its log names, in the state folder.",
        ),
        _alert(
            "SandboxExporterRecordsSetAside",
            _lately("sandbox_exporter_records_set_aside_total"),
            0,
            f"The exporter at {INSTANCE} set aside damaged records ({COUNT} since it started)",
            "They are left out of lists and reports, and the others still work. Check the node's disk.",
        ),
        _alert(
            "SandboxExporterHubBacklog",
            # A busy node nearly always has a few records on their way, but their number falls now and then.
            f"{backlog} > 0 and {backlog} >= {backlog} offset 5m",
            600,
            f"The exporter at {INSTANCE} has {COUNT} records that the hub has not taken",
            "The hub's view of this node is out of date. The records wait on the node, and its log says why.",
        ),
        _alert(
            "SandboxExporterContainersNotFound",
            "sandbox_exporter_unfound_containers > 0",
            300,
            f"The exporter at {INSTANCE} finds no cgroup for {COUNT} running containers",
            "Their use and their OOM kills are not seen. Its log names them; check --discover and the cgroup mount.",
        ),
        _alert(
            "SandboxExporterNameSourceDown",
            "sandbox_exporter_name_source_up == 0",
            300,
            f"The exporter at {INSTANCE} has not reached its {{{{ $labels.source }}}} API for 5m",
            "Kills are still counted, but new sandboxes may lack their owner, workload and exit code.",
        ),
    ]


def _host(thresholds: Thresholds) -> list[Alert]:
    host_disk = "1 - sandbox_host_disk_available_bytes / (sandbox_host_disk_size_bytes > 0)"
    host_memory = "1 - sandbox_host_memory_available_bytes / (sandbox_host_memory_size_bytes > 0)"
    top = f"sandbox-exporter top --url {url()}"
    return [
        _alert(
            "SandboxHostOOMKills",
            f"""
            sum by ({series.NODE}) (
              sum_over_time({series.NEW_KILL_CAUSES}{{cause="host_memory"}}[{RECENT}])
              or sum_over_time({series.NEW_END_CAUSES}{{cause="memory_daemon"}}[{RECENT}])
            )
            """,
            0,
            f"The node {INSTANCE} ran out of memory, which caused {COUNT} kill{{{{ if gt $value 1.0 }}}}s{{{{ end }}}} "
            f"in {RECENT}",
            "The victims were under their own limits, so higher ones will not help. Limit the largest sandboxes, raise "
            "their requests, or run fewer on this node.",
            top,
        ),
        _alert(
            "SandboxHostMemoryLow",
            f"{host_memory} > {ratio(thresholds.memory_high_pct)}\nand on ({series.TARGET}) {nodes.KNOWN}",
            120,
            f"The node {INSTANCE} has {PERCENT} of its memory in use, page cache aside "
            f"(over {thresholds.memory_high_pct:g}%)",
            "Any of its sandboxes may soon stall, or be evicted or killed. Start no more there, and end the largest.",
            top,
        ),
        _alert(
            "SandboxHostDiskAlmostFull",
            # Every sidecar on a node would report the same disk.
            f"{host_disk} > {ratio(thresholds.disk_high_pct)}\nand on (cluster, job, instance) {nodes.KNOWN}",
            300,
            f"The disk at {INSTANCE} is {PERCENT} full (over {thresholds.disk_high_pct:g}%)",
            "Sandboxes that share it will fail to write. Prune images and ended containers.",
            "df -h /",
        ),
    ]
