"""The report follows each record's cause, kills and outcome."""

import io

import pytest
from rich.console import Console

from sandbox_exporter.cli import report_view
from sandbox_exporter.report import page
from sandbox_exporter.units import MIB
from tests.report.made_up import gathered, killed, record, report_on, stopped

ELSEWHERE = {"host_memory": "the host ran out", "shared_memory_limit": "limit shared", "memory_daemon": "systemd-oomd"}


def shown(report):
    """The terminal's text and the page's."""
    output = io.StringIO()
    Console(file=output, width=400).print(report_view.report(report))
    return output.getvalue(), page.render(report).partition("</style>")[2]


def healthy(count=300, **fields):
    return [record("ok", task=f"t{n % 50}", **fields) for n in range(count)]


@pytest.mark.parametrize(("cause", "outlived"), [*((cause, False) for cause in ELSEWHERE), ("host_memory", True)])
def test_a_kill_from_elsewhere_is_counted_and_explained_but_raises_no_limit(cause, outlived):
    report = report_on(healthy() + [killed("k", cause, task=f"t{n}", outlived=outlived) for n in range(40)])
    oom, (workload,) = report.oom, report.workloads
    assert (oom.count, oom.elsewhere, oom.causes, oom.verdict, oom.tasks) == (40, 40, {cause: 40}, "elsewhere", ())
    assert workload.resources == report_on(healthy()).workloads[0].resources
    assert (workload.memory.trial_limit_bytes, "will not help" in workload.actions[0]) == (None, True)
    for text in shown(report):
        assert (ELSEWHERE[cause] in text, "too small" in text) == (True, False)


def test_runs_that_the_host_killed_keep_the_limit_from_falling_under_them_and_never_pass_their_own():
    rows = healthy(limit_mib=1100) + [killed("k", "host_memory", 1090, limit_mib=1100)] * 40
    assert report_on(rows).workloads[0].memory.limit_bytes == 1100 * MIB


def test_a_run_with_no_limit_that_filled_the_host_does_not_set_the_limit():
    rows = [*healthy(limit_mib=None), killed("k", "host_memory", 60_000, limit_mib=None)]
    memory = report_on(rows).workloads[0].memory
    assert (memory.limit_bytes, "may kill runs like them" in memory.advice[-1]) == (112 * MIB, True)


def test_where_the_host_killed_every_run_there_is_no_limit_to_try():
    (workload,) = report_on([killed("k", "host_memory")] * 40).workloads
    assert (workload.memory.limit_bytes, workload.memory.trial_limit_bytes) == (None, None)
    assert "Every run was cut short" in workload.memory.advice[0]


def test_kills_by_the_host_neither_hide_nor_dilute_those_at_the_limit():
    own = [killed("k", "memory_limit", 1024, task="t1")] * 6
    oom = report_on(healthy() + own + [killed("k", "host_memory", task=f"t{n}") for n in range(50)]).oom
    assert (oom.count, oom.elsewhere, oom.verdict, [task.task for task in oom.tasks]) == (56, 50, "clustered", ["t1"])


@pytest.mark.parametrize("earlier", ["memory_limit", None])
def test_a_run_that_also_hit_its_own_limit_counts_against_that(earlier):
    row = killed("k", "host_memory", 1024)
    row["kills"].insert(0, {"at": row["started_at"], "cause": earlier, "outlived": True})
    assert report_on([row] * 30).workloads[0].memory.trial_limit_bytes == 2048 * MIB


def test_a_start_that_the_limit_killed_is_an_oom():
    failed = record("f", 1, reason="Failed", cause="memory_limit", exit_code=None, usage={"oom_kills": None})
    report = report_on([failed] * 30 + [record("g", reason="Failed", exit_code=None)])
    assert (report.oom.confirmed, report.endings) == (30, {"oom": 30, "sandbox_error": 1})
    assert report.workloads[0].memory.trial_limit_bytes == 2048 * MIB


def test_evictions_and_preemptions_are_not_exits_and_vouch_for_no_limit():
    causes = ["evicted_memory", "evicted_disk", "evicted", "preempted", "node_shutdown"]
    report = report_on([record("a")] + [stopped("e", cause, outcome="failed") for cause in causes] * 60)
    (workload,) = report.workloads
    assert (report.endings, report.oom.count) == (dict.fromkeys(causes, 60) | {"completed": 1}, 0)
    assert (sum("60 runs" in action for action in workload.actions), workload.memory.limit_bytes) == (5, None)


@pytest.mark.parametrize("fields", [{"usage": {"oom_kills": None}}, {"usage": {"exact": False}}, {"reason": "Lost"}])
@pytest.mark.parametrize("others", [0, 5])
def test_kills_that_cannot_be_known_are_never_none(fields, others):
    report = report_on([record("a", **fields)] * 3 + healthy(others))
    assert (report.oom.unknown, report.oom.share_pct) == (3, 0 if others else None)
    for text in shown(report):
        assert ("cannot be ruled out in 3" in text, "none" in text.replace('="none"', "")) == (True, False)


def test_kills_that_cannot_be_known_have_no_share_to_compare_or_to_group():
    rows = [record("a", usage={"oom_kills": None})] * 20
    report = report_on(rows, by="owner", baseline=gathered(rows, uids="earlier"))
    assert [change.measure for change in report.workloads[0].changes] == ["memory_bytes", "cpu_seconds", "seconds"]
    assert report.by.groups[0].oom_pct is None


def test_kills_that_were_counted_can_be_none():
    assert all("none" in text for text in shown(report_on(healthy(1))))


def test_records_with_no_cause_read_as_they_did():
    rows = healthy() + [record("k", 5000, task=f"t{n}") for n in range(40)] + [stopped("s", None)]
    report = report_on(rows)
    assert (report.oom.verdict, report.oom.causes, report.oom.elsewhere) == ("spread", {}, 0)
    assert report.endings == {"completed": 300, "oom": 40, "cancelled": 1}
    assert report.workloads[0].memory.trial_limit_bytes == 2048 * MIB


@pytest.mark.parametrize(
    ("row", "ending"),
    [
        (stopped("a", "deleted"), "stopped"),
        (stopped("a", "released"), "released"),
        (stopped("a", "deleted", outcome="passed"), "passed"),
        (stopped("a", None, outcome="passed"), "passed"),
        (record("a", exit_code=143, outcome="passed"), "passed"),
        (record("a", outcome="oom"), "completed"),
        (record("a", reason="Timeout", outcome="failed"), "timeout"),
        (killed("a", "memory_limit", outlived=True, outcome="passed"), "oom_child"),
    ],
)
def test_the_outcome_replaces_an_exit_or_a_teardown_and_hides_nothing_else(row, ending):
    report = report_on([row])
    assert (report.endings, list(report.outcomes)) == ({ending: 1}, [row["outcome"]] if "outcome" in row else [])


def test_each_workload_names_the_programs_that_die():
    def death(workload, name, mib, certain=True):
        process = {"name": name, "memory_bytes": mib * MIB, "certain": certain}
        return killed("k", "memory_limit", workload=workload, process=process)

    rows = [death("swe", "cc1plus", 90), death("swe", "pytest", 475), death("swe", "pytest", 400, certain=False)]
    report = report_on([*rows, killed("k", "memory_limit"), death("ci", "java", 900)])
    swe, ci = ([(p.name, p.kills, p.inferred, p.memory_bytes // MIB) for p in w.oom.programs] for w in report.workloads)
    assert (swe, ci) == ([("pytest", 2, 1, 475), ("cc1plus", 1, 0, 90)], [("java", 1, 0, 900)])
    assert "`pytest`" in report.workloads[0].actions[0]
    assert all("cc1plus" in text for text in shown(report))
