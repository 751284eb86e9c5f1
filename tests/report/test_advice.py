"""Bad tasks, pods, requests and groups."""

import pytest

from sandbox_exporter.errors import UserError
from sandbox_exporter.units import MIB
from tests.report.made_up import killed, record, report_on
from tests.report.test_causes import shown


def pod(number, main_mib=1400, proxy_mib=40):
    def container(name, need_mib, limit_mib):
        source = {"namespace": "ml", "pod": f"pod-{number}", "container": name, "helper": name != "main"}
        return record(f"{number}-{name}", need_mib, limit_mib=limit_mib, source=source)

    return [container("logs", 20, 128), container("main", main_mib, 1536), container("proxy", proxy_mib, 128)]


def test_two_bad_tasks_are_listed_apart_and_the_rest_get_a_limit():
    report = report_on([record("a", 5000 if n % 100 < 2 else 400, task=f"t{n % 100}") for n in range(800)])
    (workload,) = report.workloads
    assert [task.task for task in workload.tasks_apart] == ["t0", "t1"]
    assert (workload.memory.limit_bytes, workload.memory.kill_pct_at_most, workload.memory.runs) == (448 * MIB, 1, 784)
    text = shown(report)[0]
    assert text.startswith("What to do\nswe\n- Fix the 2 tasks")
    assert text.index("the memory limit to 448 MiB (now 1 GiB)") < text.index("p = ")


def test_ooms_that_fall_by_chance_set_no_task_apart():
    (workload,) = report_on([record("a", 400 if n % 13 else 5000, task=f"t{n % 100}") for n in range(800)]).workloads
    assert (workload.tasks_apart, workload.memory.limit_bytes) == ((), None)
    assert workload.actions[0].startswith("Try a memory limit of 2 GiB")


def test_each_container_gets_its_own_advice_and_a_pod_is_one_sandbox():
    report = report_on([row for n in range(240) for row in pod(n, 1400 if n % 8 else 5000)])
    assert (report.runs, report.oom.count, report.oom.share_pct) == (240, 30, 12.5)
    requests = [(each.container, each.helper, each.resources["requests"]["memory"]) for each in report.workloads]
    assert requests == [("main", False, "1536Mi"), ("logs", True, "20Mi"), ("proxy", True, "40Mi")]
    assert all("swe (container proxy)" in text for text in shown(report))


def test_an_oom_in_a_helper_counts_once_for_its_pod():
    report = report_on([*pod(1, 5000, 5000), *pod(2, proxy_mib=5000), *pod(3), *pod(4)])
    assert (report.oom.count, report.oom.in_helpers, report.oom.share_pct) == (2, 1, 50)
    assert [each.oom.count for each in report.workloads] == [1, 0, 2]


def test_containers_outside_pods_are_one_workload_whatever_their_names():
    (workload,) = report_on([record("a", source={"container": f"box-{n}"}) for n in range(3)]).workloads
    assert workload.container is None


def test_what_requests_reserve_and_what_the_suggested_ones_would_free():
    size = {"cpu_request": 2, "memory_request_bytes": 1024 * MIB}
    rows = [record("a", 256, size=size)] * 45 + [record("a", 2048, limit_mib=None, size=size)] * 15
    report = report_on([*rows, record("a", 256), record("a", 1, size=size, usage={"exact": False})])
    cpu, memory = report.workloads[0].waste["cpu"], report.workloads[0].waste["memory"]
    assert (cpu.runs, cpu.reserved, cpu.unused, cpu.freed) == (60, 2 * 3600, 1.5 * 3600, 1.5 * 3600)
    assert (memory.reserved, memory.unused_pct, memory.freed_pct) == (1024 * MIB * 3600, 56.25, 75)
    assert all("Request 256 MiB (now 1 GiB) and 0.5 CPU (now 2 CPUs)" in text for text in shown(report))


def test_no_lower_memory_request_is_urged_where_nodes_run_out():
    rows = [record("a", size={"memory_request_bytes": 1024 * MIB})] * 30
    urged = [report_on(each).workloads[0].actions[-1] for each in (rows, [*rows, killed("k", "host_memory")])]
    assert [action.startswith("Request") for action in urged] == [True, False]


def test_no_request_shows_no_waste():
    assert report_on([record("a")] * 30).workloads[0].waste == {}


@pytest.mark.parametrize(
    ("key", "groups"),
    [
        ("owner", [("ml", 2, 1), ("default", 1, 0)]),
        ("node", [("n1", 1, 1), (None, 1, 0), ("n2", 1, 0)]),
        ("task", [("t", 3, 1)]),
        ("label=model", [("big", 1, 1), (None, 1, 0), ("small", 1, 0)]),
        ("label", [("model=big", 1, 1), (None, 1, 0), ("model=small", 1, 0)]),
    ],
)
def test_groups(key, groups):
    rows = [
        record("a", task="t"),
        record("b", task="t", owner="ml", node="n2", labels={"model": "small"}),
        killed("c", "host_memory", task="t", owner="ml", node="n1", labels={"model": "big"}),
        pod(1)[0],
    ]
    found = report_on(rows, by=key).by.groups
    assert [(group.name, group.runs, group.ooms) for group in found] == groups
    assert (found[0].elsewhere, found[0].cpu_seconds) == (1, 30 * groups[0][1])


def test_steps_are_grouped_by_name_with_their_own_use():
    def step(index, name, mib, kills=0):
        usage = {"cpu_seconds": 2, "memory_peak_bytes": mib * MIB, "oom_kills": kills}
        times = {"started_at": "2027-01-02T10:00:00.000Z", "ended_at": "2027-01-02T10:00:05.000Z"}
        return {"index": index, "name": name, "usage": usage, **times}

    rows = [record("a", steps=[step(1, "clone", 50), step(2, "test", 1024 if n else 700, bool(n) + 0)]) for n in (0, 1)]
    report = report_on(rows, by="step")
    test, clone = report.by.groups
    assert (test.name, test.runs, test.oom_pct, test.need_bytes["max"].lower_bound) == ("test", 2, 50, True)
    assert (clone.ooms, clone.need_bytes["max"].value, clone.cpu_seconds, clone.seconds) == (0, 50 * MIB, 4, 10)
    assert all("clone" in text for text in shown(report))
    assert all("have no steps" in text for text in shown(report_on([record("a")], by="step")))


def test_a_key_that_no_run_has_is_refused():
    with pytest.raises(UserError, match="no run has the label 'ownr'; --by takes owner"):
        report_on([record("a")], by="ownr")
