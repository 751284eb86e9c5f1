"""Alerts on a workload or an owner. They carry no sandbox, so 200 kills are one alert."""

from sandbox_exporter.alerting import series
from sandbox_exporter.alerting.counting import RECENT, RECENT_SECONDS
from sandbox_exporter.alerting.rule import Alert, Group, duration, ratio, window
from sandbox_exporter.alerting.templates import (
    COUNT,
    OF_WORKLOAD,
    PERCENT,
    THROTTLING_ADVICE,
    WORKLOAD,
    examples,
    hub_page,
    last_kill,
    list_command,
    lookup,
    size,
    text,
    url,
)
from sandbox_exporter.config import Thresholds

SHARE_SPAN = "30m"
_LEAST_KILLS_TO_PAGE = 3
_OOM = 'reason="OOMKilled"'
_RUNNING_NODES = f"sandbox_fleet_running{{{OF_WORKLOAD}}} > 0"
# What follows the number of kills of each cause. Only the first may lead to a higher limit.
_ADVICE = {
    "memory_limit": "at the sandbox's own limit: if a few tasks cause that, mend them, and otherwise raise the limit",
    "shared_memory_limit": "at a limit shared with others: run fewer sandboxes under it",
    "host_memory": "because the host ran out: run fewer sandboxes on the node, as a higher limit will not help",
    "memory_daemon": "by systemd-oomd: run fewer sandboxes on the node, as a higher limit will not help",
}


def groups(thresholds: Thresholds) -> list[Group]:
    return [
        Group("sandbox-exporter.oom", 5, _kills()),
        Group(
            "sandbox-exporter.workloads",
            15,
            (
                _oom_share(thresholds),
                _evicted(),
                _idle(),
                _throttled(thresholds),
                *_scaling(thresholds),
                _quota(thresholds),
            ),
        ),
    ]


def _events(name: str, matchers: str, span: str = RECENT) -> str:
    return f"sum_over_time({name}{f'{{{matchers}}}' if matchers else ''}[{span}])"


def _count(name: str, matchers: str = "", span: str = RECENT) -> str:
    return f"sum by ({series.WORKLOAD}) ({_events(name, matchers, span)})"


def _causes(name: str, span: str = RECENT) -> str:
    """One sentence for each cause among the workload's kills."""
    found = lookup(f"sum by (cause) ({_events(name, OF_WORKLOAD, span)})")
    sentences = "".join(
        f'{{{{ if eq .Labels.cause "{cause}" }}}} {{{{ printf "%.0f" .Value }}}} killed {advice}.{{{{ end }}}}'
        for cause, advice in _ADVICE.items()
    )
    return f'{{{{ range {found} | sortByLabel "cause" }}}}{sentences}{{{{ end }}}}'


def _list_killed(span: str) -> str:
    return list_command(_events(series.NEW_ENDS, f"{OF_WORKLOAD},{_OOM}", span), " --reason OOMKilled")


def _kills() -> tuple[Alert, ...]:
    killed = f"last_over_time(sandbox_ended{{{OF_WORKLOAD},{_OOM}}}[{RECENT}])"
    bereaved = f"last_over_time(sandbox_oom_kills_total{{{OF_WORKLOAD}}}[{RECENT}]) > 0"
    unattributed = 'workload="_unattributed"'
    return (
        Alert(
            name="SandboxOOMKilled",
            expr=_count(series.NEW_ENDS, _OOM),
            severity="warning",
            scope="workload",
            summary=f"{COUNT} sandbox{{{{ if gt $value 1.0 }}}}es{{{{ end }}}} in {WORKLOAD} OOM-killed in {RECENT}",
            description=f"The whole sandbox was ended for lack of memory.{_causes(series.NEW_END_CAUSES)}"
            + last_kill()
            + examples(killed),
            command=_list_killed(RECENT),
            hub_page=hub_page(killed),
        ),
        Alert(
            name="SandboxChildOOMKilled",
            expr=_count(series.NEW_CHILD_KILLS, 'workload!="_unattributed"'),
            severity="warning",
            scope="workload",
            summary=f"{COUNT} process{{{{ if gt $value 1.0 }}}}es{{{{ end }}}} in {WORKLOAD} OOM-killed in {RECENT}",
            description="The sandbox outlived the kill, so a command in it failed with 137 and its output is cut short."
            + _causes(series.NEW_KILL_CAUSES)
            + last_kill()
            + examples(bereaved),
            command=list_command(_events(series.NEW_CHILD_KILLS, OF_WORKLOAD)),
            hub_page=hub_page(bereaved),
        ),
        Alert(
            name="SandboxOOMKillUnattributed",
            # In a storm, a few kills lose their sandbox. The storm has its own alert, which names that node.
            expr=f"""
            sum by ({series.WORKLOAD}) (
              {_events(series.NEW_KILLS, unattributed)}
              unless on ({series.TARGET}) {_events(series.NEW_ENDS, _OOM, duration(2 * RECENT_SECONDS))}
            )
            """,
            severity="warning",
            scope="workload",
            summary=f"{COUNT} OOM kill{{{{ if gt $value 1.0 }}}}s{{{{ end }}}} in {RECENT} with no known sandbox",
            description="A parent cgroup counted the kill, but the sandbox was removed before it could be read.",
            command=list_command(_events(series.NEW_KILLS, OF_WORKLOAD)),
        ),
    )


def _oom_share(thresholds: Thresholds) -> Alert:
    times = f"{series.LAST_OOM_END}[{SHARE_SPAN}]"
    return Alert(
        name="SandboxWorkloadOOMShareHigh",
        # One burst, however large, has been notified and is over. Kills that go on are worth waking someone for.
        expr=f"""
        ({_count(series.NEW_ENDS, _OOM, SHARE_SPAN)} >= {_LEAST_KILLS_TO_PAGE})
        / {_count(series.NEW_ENDS, span=SHARE_SPAN)}
        > {ratio(thresholds.oom_share_pct)}
        and max_over_time({times}) - min_over_time({times}) >= {RECENT_SECONDS}
        """,
        severity="critical",
        scope="workload",
        summary=f"{PERCENT} of the sandboxes that ended in {WORKLOAD} in {SHARE_SPAN} were OOM-killed "
        f"(over {thresholds.oom_share_pct:g}%)",
        description=f"Kills have gone on for {RECENT} or more.{_causes(series.NEW_END_CAUSES, SHARE_SPAN)}"
        + last_kill(),
        command=_list_killed(SHARE_SPAN),
    )


def _evicted() -> Alert:
    evictions = 'cause=~"evicted.*"'
    by_cause = lookup(f"sum by (cause) ({_events(series.NEW_END_CAUSES, f'{OF_WORKLOAD},{evictions}')})")
    return Alert(
        name="SandboxEvicted",
        expr=f"sum by ({series.WORKLOAD}, node) ({_events(series.NEW_END_CAUSES, evictions)})",
        severity="warning",
        scope="workload",
        summary=f"{COUNT} sandbox{{{{ if gt $value 1.0 }}}}es{{{{ end }}}} in {WORKLOAD} evicted"
        f"{{{{ with $labels.node }}}} from {text('.')}{{{{ end }}}} in {RECENT}",
        description="Their work is lost, and each record has the reason that Kubernetes gave."
        f'{{{{ range {by_cause} | sortByLabel "cause" }}}}'
        '{{ if eq .Labels.cause "evicted_memory" }} A node ran short of memory: raise the request, not the limit.'
        '{{ else if eq .Labels.cause "evicted_disk" }} Disk space ran short: write less, or ask for more ephemeral '
        "storage.{{ end }}{{ end }}",
        command=list_command(_events(series.NEW_END_CAUSES, f"{OF_WORKLOAD},{evictions}"), " --reason Terminated"),
    )


def _idle() -> Alert:
    idle = 'finding="idle"'
    return Alert(
        name="SandboxWorkloadIdle",
        expr=f"sum by ({series.WORKLOAD}) (sandbox_fleet_findings{{{idle}}})",
        hold=300,
        severity="warning",
        scope="workload",
        summary=f"{COUNT} sandbox{{{{ if gt $value 1.0 }}}}es{{{{ end }}}} in {WORKLOAD} left idle",
        description="They hold their memory and their requests, and do no work. End them if they were forgotten.",
        command=list_command(f"sandbox_fleet_findings{{{OF_WORKLOAD},{idle}}}", " --phase running"),
    )


def _throttled(thresholds: Thresholds) -> Alert:
    return Alert(
        name="SandboxWorkloadThrottled",
        expr=f"{series.WORKLOAD_CPU_THROTTLED} > {ratio(thresholds.throttled_severe_pct)}",
        hold=10 * window(thresholds),
        severity="warning",
        scope="workload",
        summary=f"{WORKLOAD} is throttled for {PERCENT} of its CPU time (over {thresholds.throttled_severe_pct:g}%)",
        description=f"This counts all its sandboxes, however short their lives. {THROTTLING_ADVICE}"
        + examples(f"{series.CPU_THROTTLED}{{{OF_WORKLOAD}}}"),
        command=list_command(f"rate(sandbox_fleet_cpu_throttled_seconds_total{{{OF_WORKLOAD}}}[{RECENT}]) > 0"),
    )


def _scaling(thresholds: Thresholds) -> list[Alert]:
    def percent(name: str) -> str:
        found = lookup(f"{name}{{{OF_WORKLOAD}}}")
        return (
            f"{{{{ with {found} }}}}{{{{ . | first | value | humanizePercentage }}}}{{{{ else }}}}unknown{{{{ end }}}}"
        )

    def alert(name: str, comparison: str, hold: float, description: str) -> Alert:
        return Alert(
            name=name,
            expr=f"{series.SCALE_FACTOR} {comparison} 1",
            hold=hold,
            severity="none",
            scope="workload",
            summary=f'{WORKLOAD} needs {{{{ printf "%.2f" $value }}}} times its capacity: '
            f"CPU {percent(series.WORKLOAD_CPU_USED)}, memory {percent(series.WORKLOAD_MEMORY_USED)}",
            description=description,
            command=list_command(_RUNNING_NODES),
        )

    up = f"CPU is over {thresholds.scale_up_cpu_pct:g}% or memory is over {thresholds.scale_up_memory_pct:g}%."
    down = f"CPU is under {thresholds.scale_down_cpu_pct:g}% and memory is under {thresholds.scale_down_memory_pct:g}%."
    return [
        alert("SandboxWorkloadScaleUp", ">", window(thresholds), up),
        alert("SandboxWorkloadScaleDown", "<", 5 * window(thresholds), down),
    ]


def _quota(thresholds: Thresholds) -> Alert:
    def amount(value: str) -> str:
        as_size, as_number = size(value), f'{{{{ {value} | printf "%.6g" }}}}'
        return f'{{{{ if eq $labels.resource "memory" }}}}{as_size}{{{{ else }}}}{as_number}{{{{ end }}}}'

    quota = lookup(f"{series.QUOTA}{{cluster=%q,owner=%q,resource=%q}}", "cluster", "owner", "resource")
    busiest = lookup("topk(1, sum by (instance) (sandbox_fleet_running{cluster=%q,owner=%q}))", "cluster", "owner")
    used = series.QUOTA_USED
    return Alert(
        name="SandboxQuotaNear",
        # Alerts are routed by namespace, so each one in which the owner has sandboxes gets its own.
        expr=f"""
        group by (cluster, namespace, owner, resource) ({series.NODE_QUOTA_USED} > 0)
        * on (cluster, owner, resource) group_left ()
        ({used} and {used} * 100 >= {series.QUOTA} * {thresholds.quota_near_pct:g})
        """,
        hold=60,
        severity="warning",
        scope="owner",
        summary=f"{text('$labels.owner')} uses {amount('$value')} of its {{{{ $labels.resource }}}} quota of "
        f"{{{{ with {quota} }}}}{amount('. | first | value')}{{{{ end }}}} ({thresholds.quota_near_pct:g}% or more)",
        description="This is the sum over running sandboxes on all nodes. The exporter does not enforce quotas.",
        command=f"sandbox-exporter top{{{{ range {busiest} }}}} --url {url('.Labels.instance')}{{{{ end }}}}",
    )
