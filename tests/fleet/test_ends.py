import time

from tests.support.exporter import events
from tests.support.tree import MIB, NEVER_RAN, RUNNING, cpu_stat, memory, memory_events
from tools.waiting import eventually


def finding_ids(record):
    return [finding["id"] for finding in record["findings"]]


def test_the_last_reading_is_the_record(tree, serve):
    exporter = serve()
    tree.add("jobs/a", {"memory.max": 512 * MIB, "cpu.max": "50000 100000"})
    exporter.running("a")
    tree.end("jobs/a", {"cpu.stat": cpu_stat(3.5, throttled=0.9), **memory(0, peak=300 * MIB)})
    record = exporter.ended("a")
    assert (record["reason"], record["reason_source"], record["exit_code"]) == ("Exited", "cgroup", None)
    assert (record["owner"], record["workload"]) == ("default", "jobs")
    assert (record["size"]["cpu"], record["size"]["memory_bytes"]) == (0.5, 512 * MIB)
    expected = {"cpu_seconds": 3.5, "cpu_throttled_seconds": 0.9, "memory_peak_bytes": 300 * MIB, "exact": True}
    assert expected.items() <= record["usage"].items()
    assert record["usage"]["memory_unreclaimable_peak_bytes"] == 100 * MIB
    assert record["started_at"] <= record["ended_at"]


def test_an_ended_sandbox_keeps_counters_and_loses_gauges_until_the_linger_is_over(tree, serve):
    exporter = serve(config="caps: {linger: 3s}")
    tree.add("jobs/a")
    exporter.running("a")
    tree.oom("jobs/a")
    assert finding_ids(exporter.ended("a")) == ["oom_sandbox_killed"]
    tree.remove("jobs/a")
    scrape = exporter.scrape()
    assert scrape.value("sandbox_oom_kills_total", sandbox="a") == 1
    assert scrape.value("sandbox_ended", sandbox="a", reason="OOMKilled") == 1
    assert scrape.value("sandbox_memory_usage_bytes", sandbox="a") is None
    eventually(lambda: not exporter.scrape().series("sandbox_info"))
    scrape = exporter.scrape()
    assert scrape.value("sandbox_fleet_ended_total", workload="jobs", reason="OOMKilled") == 1
    assert scrape.value("sandbox_fleet_ended_total", workload="jobs", reason="Exited") == 0
    assert scrape.value("sandbox_fleet_running") == 0
    assert scrape.value("sandbox_fleet_cpu_usage_seconds_total") == 2
    assert scrape.value("sandbox_fleet_memory_peak_bytes_bucket", le=str(float(128 * MIB))) == 1
    assert scrape.value("sandbox_fleet_memory_peak_bytes_bucket", le=str(float(64 * MIB))) == 0


def test_a_kill_that_the_sandbox_outlives_is_a_childs(tree, serve):
    exporter = serve()
    tree.add("jobs/a")
    exporter.running("a")
    tree.write("jobs/a", {"memory.events": memory_events(kills=1)})
    eventually(lambda: finding_ids(exporter.record("a")) == ["oom_child_killed"])
    tree.end("jobs/a")
    record = exporter.ended("a")
    assert (record["reason"], finding_ids(record)) == ("Exited", ["oom_child_killed"])
    assert exporter.scrape().value("sandbox_fleet_oom_child_kills_total") == 1


def test_a_kill_that_empties_the_cgroup_is_the_sandboxs(tree, serve):
    exporter = serve()
    tree.add("jobs/a")
    exporter.running("a")
    tree.end("jobs/a", {"memory.events": memory_events(kills=1)})
    assert exporter.ended("a")["reason"] == "OOMKilled"
    scrape = exporter.scrape()
    assert (scrape.value("sandbox_fleet_oom_kills_total"), scrape.value("sandbox_fleet_oom_child_kills_total")) == (
        1,
        0,
    )


def test_a_new_and_empty_cgroup_is_not_a_sandbox_until_it_runs(tree, serve):
    exporter = serve()
    for name in ("idle", "late"):
        tree.add(f"jobs/{name}", NEVER_RAN)
    tree.add("jobs/marker")
    exporter.running("marker")
    assert [record["id"] for record in exporter.records()] == ["marker"]
    tree.remove("jobs/idle")
    tree.write("jobs/late", {"cgroup.events": RUNNING})
    exporter.running("late")
    assert exporter.record("idle") is None


def test_one_that_ran_and_emptied_before_the_first_look(tree, serve):
    exporter = serve()
    tree.add("elsewhere/a")
    tree.oom("elsewhere/a")
    (tree.root / "elsewhere/a").rename(tree.root / "jobs/a")
    record = exporter.ended("a")
    assert (record["reason"], record["usage"]["exact"], record["usage"]["cpu_seconds"]) == ("OOMKilled", True, 2)


def test_a_path_that_is_used_again_is_another_sandbox(tree, serve):
    exporter = serve()
    for run in range(1, 4):
        tree.add("jobs/a", {"cpu.stat": cpu_stat(run)})
        exporter.running("a")
        tree.end("jobs/a")
        exporter.ended("a")
        tree.remove("jobs/a")
    assert [record["usage"]["cpu_seconds"] for record in exporter.records()] == [3, 2, 1]
    assert exporter.scrape().value("sandbox_cpu_usage_seconds_total", sandbox="a") == 3


def test_a_second_run_in_the_same_cgroup_counts_only_its_own_use(tree, serve):
    exporter = serve()
    tree.add("jobs/a", memory(100 * MIB, peak=900 * MIB))
    exporter.running("a")
    tree.oom("jobs/a")
    exporter.ended("a")
    tree.write("jobs/a", {"cgroup.events": RUNNING})
    exporter.running("a")
    tree.end("jobs/a", {"cpu.stat": cpu_stat(2.5)})
    record = exporter.ended("a")
    usage = record["usage"]
    assert (record["reason"], usage["cpu_seconds"], usage["oom_kills"]) == ("Exited", 0.5, 0)
    assert (usage["memory_peak_bytes"], usage["memory_peak_sampled"]) == (100 * MIB, True)


def test_what_removal_hid_is_recovered_from_the_parent(tree, serve):
    tree.add("jobs/a")
    exporter = serve()
    tree.write("jobs", {"memory.events": memory_events(kills=1), "cpu.stat": cpu_stat(5)})
    tree.remove("jobs/a")
    record = exporter.ended("a")
    usage = record["usage"]
    assert (record["reason"], usage["exact"], usage["oom_kills"], usage["cpu_seconds"]) == ("OOMKilled", False, 1, 5)
    assert usage["memory_peak_bytes"] == 100 * MIB
    scrape = exporter.scrape()
    assert scrape.value("sandbox_fleet_oom_kills_total", workload="jobs") == 1
    assert scrape.value("sandbox_fleet_cpu_usage_seconds_total") == 3
    assert scrape.value("sandbox_exporter_inexact_ends_total") == 1


def test_a_living_siblings_kill_is_not_laid_on_the_removed(tree, serve):
    tree.add("jobs/a")
    tree.add("jobs/b")
    exporter = serve()
    for path in ("jobs/b", "jobs"):
        tree.write(path, {"memory.events": memory_events(kills=1)})
    tree.remove("jobs/a")
    record = exporter.ended("a")
    assert (record["reason"], record["usage"]["oom_kills"]) == ("Exited", 0)
    assert exporter.scrape().total("sandbox_fleet_oom_kills_total") == 1


def test_a_kill_among_several_removed_is_unattributed_even_if_their_parent_went_too(tree, serve):
    tree.add("all/jobs/a")
    tree.add("all/jobs/b")
    exporter = serve("--discover", "all/*/*")
    tree.write("all", {"memory.events": memory_events(kills=1)})
    (tree.root / "all/jobs").rename(tree.root / "gone")
    assert [exporter.ended(name)["reason"] for name in "ab"] == ["Lost", "Lost"]
    assert exporter.scrape().value("sandbox_fleet_oom_kills_total", workload="_unattributed") == 1


def test_kills_from_before_the_first_start_are_shown_but_not_counted(tree, serve):
    tree.add("jobs/old", {"memory.events": memory_events(kills=3)})
    tree.add("jobs/dead")
    tree.oom("jobs/dead")
    exporter = serve()
    assert [finding["id"] for finding in exporter.record("old")["findings"]] == ["oom_child_killed"]
    tree.end("jobs/old")
    assert exporter.ended("old")["reason"] == "Exited"
    scrape = exporter.scrape()
    assert (scrape.value("sandbox_oom_kills_total"), scrape.value("sandbox_fleet_oom_kills_total")) == (3, 0)
    assert exporter.record("dead") is None


def test_two_live_sandboxes_never_share_an_id(tree, serve):
    tree.add("one/a")
    tree.add("two/a")
    records = serve("--discover", "*/a").records()
    assert len({record["id"] for record in records}) == 2
    assert {record["workload"] for record in records} == {"one", "two"}


def test_overlapping_globs_count_nothing_twice(tree, serve):
    tree.add("jobs/a/inner")
    exporter = serve("--discover", "jobs/*", "--discover", "jobs/a", "--discover", "jobs/*/*")
    assert [record["id"] for record in exporter.records()] == ["a"]


def test_the_exporter_is_not_a_sandbox(tree, serve):
    tree.add("jobs/us")
    tree.add("jobs/them")
    join = ("sh", "-c", f'echo $$ > {tree.root}/jobs/us/cgroup.procs; exec "$@"', "sh")
    assert [record["id"] for record in serve(prefix=join).records()] == ["them"]


def test_past_the_caps_totals_stay_right(tree, serve):
    for number in range(6):
        tree.add(f"w{number}/s{number}")
    exporter = serve("--discover", "*/*", config="caps: {sandboxes: 3, workloads: 2, lingering: 1}")
    scrape = exporter.scrape()
    assert len(scrape.series("sandbox_info")) == 3
    assert (scrape.total("sandbox_fleet_running"), scrape.value("sandbox_fleet_running", workload="_other")) == (6, 4)
    assert [scrape.value("sandbox_exporter_over_cap", cap=cap) for cap in ("sandboxes", "workloads")] == [3, 4]
    for number in range(6):
        tree.oom(f"w{number}/s{number}")
        exporter.ended(f"s{number}")
    scrape = exporter.scrape()
    assert scrape.total("sandbox_fleet_ended_total", reason="OOMKilled") == 6
    assert (len(scrape.series("sandbox_info")), scrape.value("sandbox_exporter_over_cap", cap="lingering")) == (1, 5)


def test_events_come_in_order_and_resume(tree, serve):
    exporter = serve()
    with exporter.open("/v1/events") as response:
        stream = events(response)
        tree.add("jobs/a")
        started = next(stream)
        tree.oom("jobs/a")
        killed, ended = next(stream), next(stream)
    assert [each["event"] for each in (started, killed, ended)] == ["started", "oom_kill", "ended"]
    assert (killed["data"]["usage"]["oom_kills"], ended["data"]["reason"]) == (1, "OOMKilled")
    for last_id, expected in ((killed["id"], ended), ("from-before-a-restart", started)):
        with exporter.open("/v1/events", headers={"Last-Event-ID": last_id}) as response:
            assert next(events(response)) == expected


def test_a_pinned_cgroup_is_shown_while_empty_and_followed_when_made_again(tree, serve):
    tree.add("box", NEVER_RAN | {"cpu.max": "50000 100000"})
    exporter = serve("--cgroup", "box")
    assert exporter.get("/metrics?format=json")["cpu_count"] == 0.5
    tree.write("box", {"cgroup.events": RUNNING, "cpu.stat": cpu_stat(1)})
    tree.end("box")
    exporter.ended("box")
    answer = exporter.request("/metrics?format=json")
    assert (answer.status, answer.json()["code"]) == (500, "RUNTIME_ERROR")
    tree.remove("box")
    tree.add("box")
    exporter.running("box")
    assert exporter.get("/metrics?format=json")["cpu_count"] == 192


def test_files_may_be_missing_replaced_or_broken(tree, serve):
    exporter = serve()
    tree.add("jobs/bare", {"cgroup.events": None, "memory.peak": None})
    tree.add("jobs/a", {"memory.max": 512 * MIB})
    exporter.running("bare")
    assert exporter.scrape().value("sandbox_memory_peak_sampled", sandbox="bare") == 1

    (tree.root / "jobs/a/new").write_text(f"{256 * MIB}\n")
    (tree.root / "jobs/a/new").rename(tree.root / "jobs/a/memory.max")
    assert exporter.scrape().value("sandbox_memory_limit_bytes", sandbox="a") == 256 * MIB

    tree.write("jobs/a", {"memory.max": "nonsense", "pids.current": None})
    scrape = exporter.scrape()
    for unknown in ("memory_limit_bytes", "memory_capacity_bytes", "pids"):
        assert scrape.value(f"sandbox_{unknown}", sandbox="a") is None
    assert scrape.value("sandbox_pids", sandbox="bare") == 3
    assert scrape.value("sandbox_exporter_read_errors_total") > 0
    answer = exporter.request("/v1/sandboxes/a/metrics")
    assert (answer.status, "memory.max" in answer.json()["message"]) == (500, True)


def test_a_live_sandbox_is_judged_on_its_recent_past_and_an_ended_one_on_its_life(tree, serve):
    exporter = serve(config="thresholds: {findings_window: 3s}")
    tree.add("jobs/a", {"cpu.max": "400000 100000", "cpuset.cpus.effective": "0-3"})
    exporter.running("a")
    time.sleep(1.1)  # so that a tick lies before the throttling
    tree.write("jobs/a", {"cpu.stat": cpu_stat(3, throttled=4)})
    assert finding_ids(exporter.record("a")) == ["cpu_throttled"]
    eventually(lambda: exporter.record("a")["findings"] == [])
    tree.end("jobs/a")
    assert finding_ids(exporter.ended("a")) == ["cpu_throttled"]


def test_the_autoscale_signal_follows_unreclaimable_memory(tree, serve):
    limit = {"memory.max": 1000 * MIB}
    tree.add("jobs/full", limit | memory(850 * MIB))
    tree.add("jobs/half", limit | memory(500 * MIB))
    tree.add("jobs/cache", limit | memory(100 * MIB, cache=890 * MIB))
    exporter = serve(config="thresholds: {autoscale_samples: 2}")

    def signals():
        return {labels["sandbox"]: value for labels, value in exporter.scrape().series("sandbox_autoscale_signal")}

    eventually(lambda: signals() == {"full": 1, "half": 0, "cache": -1})
    assert exporter.get("/v1/sandboxes/full/metrics")["autoscale"] == "up"
