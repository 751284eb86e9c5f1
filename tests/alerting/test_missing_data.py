"""What the rules make of nodes that fall silent, return or leave, replayed by promtool."""

import pytest

from tests.alerting.replay import ALWAYS, DAY, END, HOUR, equals, replay, series

FACTOR = 'workload:sandbox_scale:factor{workload="swe"}'
UNTIL_5M = ((0, 300),)


def exporter(
    instance, cpu=0.1, during=ALWAYS, *, failing=(), running=1, limit=1, host=(0, 0), started=-DAY, stale=True, **labels
):
    """A host of 8 CPUs and 8,000 bytes. Each sandbox uses `cpu` cores and 100 bytes, under `limit` eighths of it."""
    mode, target = labels.pop("mode", "node"), {"job": "nodes", "instance": instance, **labels}
    own = {
        "sandbox_exporter_start_time_seconds": started,
        "sandbox_host_cpu_cores": 8,
        "sandbox_host_cpu_usage_seconds_total": lambda at: 8 * host[0] * at,
        "sandbox_host_memory_size_bytes": 8000,
        "sandbox_host_memory_available_bytes": 8000 * (1 - host[1]),
    }
    fleet = {
        "sandbox_fleet_running": running,
        "sandbox_fleet_cpu_usage_seconds_total": lambda at: 1000 + running * cpu * at,
    }
    if running:
        fleet["sandbox_fleet_cpu_capacity_cores"] = running * (limit or 8)
        fleet["sandbox_fleet_memory_capacity_bytes"] = running * 1000 * (limit or 8)
        fleet["sandbox_fleet_memory_unreclaimable_bytes"] = running * 100
    workload = {"owner": "ml", "workload": "swe"}
    rows = [({"sandbox_exporter_build_info": 1}, {"mode": mode}), (own, {}), (fleet, workload)]
    for resource in () if limit else ("cpu", "memory"):
        rows.append(({"sandbox_fleet_unlimited": running}, {**workload, "resource": resource}))
    found = series(
        "up", lambda at: int(any(a <= at < b for a, b in during)), (*during, *failing), stale=stale, **target
    )
    for values, extra in rows:
        for name, value in values.items():
            found += series(name, value, during, stale=stale, **target, **extra)
    return found


def listed(*nodes, during=ALWAYS):
    return [each for node in nodes for each in series("kube_node_info", 1, during, job="kube", node=node)]


def factor(at, percent):
    return equals(at, FACTOR, percent)


def never_down(start, stop):
    return equals(stop, f"min_over_time({FACTOR}[{stop - start}s]) >= bool 1", 100)


def held(reason, start, stop):
    """In every evaluation from `start` to `stop`."""
    reasons = {"eval_time": f"{stop}s", "expr": "group by (reason) (workload:sandbox_scale_hold:info)"}
    return [*never_down(start, stop), reasons | {"exp_samples": [{"labels": f'{{reason="{reason}"}}', "value": 1}]}]


def missing(at, count):
    return equals(at, 'ALERTS{alertname="SandboxExporterMissing", alertstate="firing"}', 100 * count or None)


def free(at):
    """The idle node alone decides, and nothing is missing."""
    return factor(at, 20) + missing(at, 0)


def cases(table):
    return pytest.mark.parametrize(("inputs", "checks"), table.values(), ids=list(table))


IDLE, IDLE_POD = exporter("a:1"), exporter("a:1", node="a")
BUSY, BUSY_POD = exporter("b:1", 0.9, UNTIL_5M, running=9), exporter("b:1", 0.9, UNTIL_5M, running=9, node="b")
HELD_TO_THE_END = held("exporter_missing", 1, END) + missing(END, 1)
HELD_TO_10M = held("exporter_missing", 1, 570) + missing(570, 1)
FROM_10M = ((600, END + 1),)
DRAINED = exporter("b:1", 0, UNTIL_5M, running=0, node="b")


@cases(
    {
        "nothing says where it went": (IDLE + BUSY, factor(270, 164) + HELD_TO_THE_END),
        "it failed its scrapes first": (
            IDLE + exporter("b:1", 0.9, UNTIL_5M, running=9, failing=((300, 500),)),
            held("exporter_down", 1, 480) + HELD_TO_THE_END,
        ),
        "Prometheus was stopped at the time, so its series linger": (
            exporter("a:1", running=19) + exporter("b:1", 0.1, UNTIL_5M, stale=False),
            held("scrapes_missing", 345, 570) + never_down(345, END) + missing(END, 1),
        ),
        "Kubernetes lists it": (IDLE_POD + BUSY_POD + listed("a", "b"), HELD_TO_THE_END),
        "Kubernetes never listed it": (IDLE_POD + BUSY_POD + listed("a"), HELD_TO_THE_END),
        "kube-state-metrics went with it": (IDLE_POD + BUSY_POD + listed("a", "b", during=UNTIL_5M), HELD_TO_THE_END),
        "Kubernetes deletes it": (
            IDLE_POD + BUSY_POD + listed("a") + listed("b", during=((0, 600),)),
            HELD_TO_10M + free(600) + free(END),
        ),
        "the operator names its node, for a minute": (
            IDLE_POD + BUSY_POD + listed("a", "b") + series("sandbox_node_gone", 1, ((600, 660),), node="b"),
            HELD_TO_10M + free(600) + free(END),
        ),
        "the operator names its instance": (
            IDLE + BUSY + series("sandbox_node_gone", 1, FROM_10M, instance="b:1"),
            HELD_TO_10M + free(600),
        ),
        "the operator names others, or says no": (
            IDLE
            + BUSY
            + series("sandbox_node_gone", node="c")
            + series("sandbox_node_gone", instance="c:1")
            + series("sandbox_node_gone", 0, instance="b:1"),
            HELD_TO_THE_END,
        ),
        "it was drained": (IDLE + DRAINED, free(300) + free(END)),
        "it was drained, and shut down long before": (
            IDLE + exporter("b:1", 0, UNTIL_5M, running=0, failing=((300, 800),)),
            held("exporter_down", 315, 780) + free(810),
        ),
        "it was drained, but Kubernetes may fill it again": (
            IDLE_POD + DRAINED + listed("a", "b"),
            held("exporter_missing", 285, END),
        ),
        "its sandboxes lived between scrapes": (
            IDLE
            + DRAINED
            + series("sandbox_fleet_started_total", lambda at: at, UNTIL_5M, job="nodes", instance="b:1", node="b"),
            held("exporter_missing", 285, END),
        ),
        "its first sandbox came after the last evaluation": (
            IDLE + DRAINED + series("sandbox_fleet_running", 1, ((280, 300),), job="nodes", instance="b:1", node="b"),
            held("exporter_missing", 285, END),
        ),
        "a new pod takes its place": (
            IDLE_POD + BUSY_POD + listed("a", "b") + exporter("c:1", 0.1, FROM_10M, node="b"),
            HELD_TO_10M + held("scrapes_missing", 1, 630) + free(660),
        ),
        "a pod on another node takes its address": (
            IDLE_POD + BUSY_POD + exporter("b:1", 0.1, FROM_10M, node="c"),
            HELD_TO_THE_END,
        ),
        "a sidecar or another job still answers on its node": (
            IDLE_POD + BUSY_POD + exporter("c:1", node="b", mode="sidecar") + exporter("d:1", node="b", job="other"),
            HELD_TO_THE_END,
        ),
        "its job is renamed": (BUSY + exporter("b:1", 0.1, FROM_10M, job="renamed"), missing(570, 1) + free(690)),
        "its target gains a node label": (IDLE + BUSY + exporter("b:1", 0.1, FROM_10M, node="b"), free(690)),
        "it was a sidecar": (IDLE + exporter("b:1", 0.9, UNTIL_5M, mode="sidecar"), free(420) + free(END)),
    }
)
def test_a_target_vanishes(inputs, checks):
    replay(inputs, checks)


@cases(
    {
        "nothing lists it": (IDLE + BUSY, held("exporter_missing", 1, DAY) + missing(DAY, 1) + free(DAY + 480)),
        "Kubernetes lists it, with a break": (
            IDLE_POD + BUSY_POD + listed("a", "b", during=((0, DAY + 600), (DAY + 1800, 2 * DAY))),
            held("exporter_missing", 1, DAY + HOUR) + missing(DAY + HOUR, 1),
        ),
    }
)
def test_a_day_later(inputs, checks):
    replay(inputs, checks, scrape=30, evaluation=240, end=DAY + HOUR)


def test_a_node_is_remembered_over_half_an_hour_with_no_evaluation():
    inputs = IDLE + exporter("b:1", 0.9, ((0, 2000),))
    replay(inputs, missing(2 * HOUR, 1), scrape=30, evaluation=1800, end=2 * HOUR)


BACK_AT_10M = ((0, 300), (590, END + 1))
UNAVAILABLE = "kube_daemonset_status_number_unavailable"


@cases(
    {
        "a busy node returns": (IDLE + exporter("b:1", 0.9, BACK_AT_10M), never_down(1, END) + missing(600, 0)),
        "a busy node answers again": (
            IDLE + exporter("b:1", 0.9, BACK_AT_10M, failing=((300, 590),)),
            never_down(1, END),
        ),
        "a node first appears": (
            IDLE + exporter("b:1", 0.1, FROM_10M),
            free(570) + held("scrapes_missing", 585, 630) + free(660),
        ),
        "a scrape fails between two evaluations": (
            exporter("a:1", 0.1, ((0, 310), (320, END + 1)), failing=((310, 320),)),
            held("scrapes_missing", 315, 360) + free(390),
        ),
        "an exporter restarts between two scrapes": (
            exporter("a:1", started=lambda at: 305 if at > 305 else -DAY),
            held("scrapes_missing", 315, 360) + free(390),
        ),
        "Prometheus misses 40 seconds of a workload at 35%": (
            exporter("a:1", 0.35, ((0, 300), (340, END + 1)), stale=False),
            never_down(1, END),
        ),
        "it misses them at 20%": (
            exporter("a:1", 0.2, ((0, 300), (340, END + 1)), stale=False),
            equals(END, f"min_over_time({FACTOR}[10m])", 40),
        ),
        "a busy sidecar has one scrape": (IDLE + exporter("b:1", 0.9, FROM_10M, mode="sidecar"), never_down(585, END)),
        "one new sidecar cannot change the answer for many": (
            exporter("a:1", running=19) + exporter("b:1", 0.1, FROM_10M, mode="sidecar"),
            factor(600, 30),
        ),
        "a sidecar stops answering": (
            IDLE + exporter("b:1", 0.1, UNTIL_5M, failing=((300, END + 1),), mode="sidecar"),
            held("exporter_down", 315, 540) + free(660),
        ),
        "a target has never answered": (
            IDLE + series("up", 0, job="monitoring/sandbox-exporter", instance="b:1"),
            held("exporter_down", 1, END),
        ),
        "an exporter's pod is Pending from the start": (
            IDLE
            + series(UNAVAILABLE, lambda at: int(at < 600), daemonset="prod-sandbox-exporter")
            + series(UNAVAILABLE, 1, daemonset="kube-proxy"),
            held("exporter_unavailable", 1, 570) + free(600),
        ),
        "a node cannot learn its sandboxes' workloads": (
            IDLE + series("sandbox_exporter_name_source_up", lambda at: int(at >= 600), job="nodes", instance="a:1"),
            held("workload_unknown", 1, 570) + free(600),
        ),
        "a node is past its cap on workloads": (
            IDLE + series("sandbox_fleet_running", 1, UNTIL_5M, job="nodes", instance="b:1", workload="_other"),
            never_down(1, 270) + free(300),
        ),
    }
)
def test_partial_data_is_not_low_use(inputs, checks):
    replay(inputs, checks)


@cases(
    {
        "five with no limit fill its CPUs": (
            exporter("a:1", 1.6, running=5, limit=None, host=(1, 0.1)),
            held("node_cpu_full", 1, END),
        ),
        "its memory is full": (exporter("a:1", limit=None, host=(0.1, 0.9)), held("node_memory_full", 1, END)),
        "ten fill it under limits that it cannot honour": (
            exporter("a:1", 0.8, running=10, limit=4, host=(1, 0.1)),
            held("node_cpu_full", 1, END),
        ),
        "they do so with memory": (
            exporter("a:1", running=33, host=(0.5, 0.9)),
            held("node_memory_full", 1, END),
        ),
        "it has room": (exporter("a:1", 0.8, running=5, limit=None, host=(0.5, 0.5)), factor(END, 20)),
        "others fill it, and the workload is idle under its limits": (
            exporter("a:1", running=10, host=(1, 0.9)),
            factor(END, 20),
        ),
        "only a node without the workload is full": (
            exporter("a:1", 0.8, limit=None) + exporter("b:1", running=0, host=(1, 1)),
            factor(END, 20),
        ),
    }
)
def test_a_full_node_is_not_spare_capacity(inputs, checks):
    replay(inputs, checks)


SANDBOXES = 'owner:sandbox_quota_used:sum{resource="sandboxes"}'
TEN_ALL_ALONG = equals(570, f"min_over_time({SANDBOXES}[9m])", 1000)


@cases(
    {
        "it is down": (IDLE + exporter("b:1", 0.9, UNTIL_5M, running=9, failing=((300, END),)), TEN_ALL_ALONG),
        "it is missing, and then gone": (
            IDLE + BUSY + series("sandbox_node_gone", 1, FROM_10M, instance="b:1"),
            TEN_ALL_ALONG + equals(600, SANDBOXES, 100) + equals(END, SANDBOXES, 100),
        ),
        "a new pod takes its place": (
            IDLE_POD + BUSY_POD + exporter("c:1", 0.1, FROM_10M, running=2, node="b"),
            TEN_ALL_ALONG + equals(600, SANDBOXES, 300),
        ),
    }
)
def test_a_silent_node_keeps_its_share_of_a_quota(inputs, checks):
    replay(inputs, checks)
