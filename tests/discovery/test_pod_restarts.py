"""Warm pools, and what the pod list tells of the time when the exporter was down."""

from tests.discovery.agreement import agreed, verdict
from tests.discovery.played_kubelet import status, terminated
from tests.support.tree import cpu_stat

RELEASED = ("Terminated", "released", None)


def claim(k8s, pod, sandbox_id, team):
    k8s.label(pod, {"opensandbox.io/id": sandbox_id, "team": team})


def uses(exporter, workload):
    """Oldest first."""
    records = reversed(exporter.records(f"workload={workload}"))
    return [(each["id"], each["owner"], each["usage"]["cpu_seconds"], each["cause"]) for each in records]


def test_each_claim_of_a_warm_pod_has_its_own_record_and_use(k8s):
    def use(seconds):
        k8s.node.tree.write(pod.cgroup("main"), {"cpu.stat": cpu_stat(seconds)})

    pod = k8s.run("warm", labels={"app": "warm"})
    with k8s.serve("--selector=app=warm") as exporter:
        claim(k8s, pod, "first", "red")
        exporter.running("first")
        use(12)
        assert verdict(agreed(exporter, "first", lambda: claim(k8s, pod, None, None))) == RELEASED
        exporter.running("warm.main")
        use(13)
        claim(k8s, pod, "second", "blue")
        exporter.running("second")
        use(43)
        k8s.end(pod, 0, phase="Succeeded")
        assert verdict(exporter.ended("second")) == ("Exited", None, 0)
        assert uses(exporter, "warm") == [
            ("warm.main", "default", 2, None),
            ("first", "red", 10, "released"),
            ("warm.main", "default", 1, None),
            ("second", "blue", 30, None),
        ]
        used = exporter.scrape().series("sandbox_fleet_cpu_usage_seconds_total")
        assert {labels["owner"]: value for labels, value in used} == {"default": 1, "red": 10, "blue": 30}


def test_a_claim_that_changes_while_the_exporter_is_down(k8s, tmp_path):
    pods = {name: k8s.run(f"pool-{name}", labels={"app": f"pool-{name}", "pool": "yes"}) for name in "abcd"}
    for name in "abc":
        claim(k8s, pods[name], f"{name}1", "red")
    with k8s.serve("--selector=pool", state_dir=tmp_path):
        pass
    claim(k8s, pods["a"], "a2", "blue")
    claim(k8s, pods["b"], None, None)
    claim(k8s, pods["d"], "d1", "blue")
    expected = {
        "pool-a": [("a1", "red", 2, "released"), ("a2", "blue", 5, None)],
        "pool-b": [("b1", "red", 2, "released"), ("pool-b.main", "default", 5, None)],
        "pool-c": [("c1", "red", 7, None)],
        "pool-d": [("pool-d.main", "default", 2, None), ("d1", "blue", 5, None)],
    }
    with k8s.serve("--selector=pool", state_dir=tmp_path) as second:
        record = agreed(second, "a1")
        assert (verdict(record), "while the exporter was down" in record["message"]) == (RELEASED, True)
        for pod in pods.values():
            k8s.node.tree.write(pod.cgroup("main"), {"cpu.stat": cpu_stat(7)})
        assert second.scrape().total("sandbox_fleet_cpu_usage_seconds_total", owner="blue") == 10
    with k8s.serve("--selector=pool", state_dir=tmp_path) as third:
        assert {workload: uses(third, workload) for workload in expected} == expected
        assert third.scrape().total("sandbox_fleet_ended_total") == 0


def test_runs_that_began_and_ended_while_the_exporter_was_down_are_recorded_once(k8s, tmp_path):
    def create(name, **options):
        return k8s.create(name, labels={"app": name, "team": "down"}, **options)

    def finish(pod, exit_code, reason="Error"):
        k8s.report(pod, status(pod, "main", terminated(pod, "main", exit_code, reason)), phase="Failed")

    def ends(exporter):
        return sorted((each["id"], *verdict(each)) for each in exporter.records("phase=terminated"))

    def serve():
        return k8s.serve("--selector=team=down", state_dir=tmp_path)

    old = create("before-any-exporter")
    long_ago = dict.fromkeys(("startedAt", "finishedAt"), "2020-01-01T00:00:00Z")
    k8s.report(old, status(old, "main", terminated(old, "main", 1, **long_ago)), phase="Failed")
    watched, evicted = (k8s.run(name, labels={"app": name, "team": "down"}) for name in ("watched", "evicted"))
    with serve() as first:
        k8s.end(watched, 7, phase="Failed")
        first.ended("watched.main")
        k8s.node.tree.remove(watched.path)
    k8s.node.tree.remove(evicted.path)
    k8s.report(
        evicted, {"name": "main", "state": {"waiting": {}}}, phase="Failed", reason="Evicted", message="EmptyDir"
    )
    finish(create("killed"), 137, "OOMKilled")
    guest = create("guest", runtimeClassName="gvisor")
    k8s.node.tree.remove(guest.path)
    finish(guest, 3)
    there, looping, lagging = create("still-there"), create("looping"), create("lagging")
    k8s.node.tree.end(there.start(link=False))
    finish(there, 5)
    looping.start("main#2", link=False)
    k8s.report(looping, status(looping, "main#2", lastState=terminated(looping, "main#1", 9)))
    late_word = status(lagging, "main", terminated(lagging, "main", 6))
    expected = [
        ("evicted.main", "Terminated", "evicted_disk", None),
        ("guest.main", "Exited", None, 3),
        ("killed.main", "OOMKilled", None, None),
        ("lagging.main", "Exited", None, 6),
        ("looping.main", "Exited", None, 9),
        ("still-there.main", "Exited", None, 5),
        ("watched.main", "Exited", None, 7),
    ]
    with serve() as second:
        agreed(second, "killed.main")
        k8s.report(lagging, late_word, phase="Failed")
        for name in ("lagging", "evicted", "guest", "still-there"):
            agreed(second, f"{name}.main")
        assert (ends(second), second.scrape().total("sandbox_fleet_ended_total")) == (expected, len(expected) - 1)
        assert second.record("looping.main")["phase"] == "running"
    finish(create("zero-hour"), 8)
    with serve() as third:
        agreed(third, "zero-hour.main")
        assert ends(third) == [*expected, ("zero-hour.main", "Exited", None, 8)]
        assert third.scrape().total("sandbox_fleet_ended_total") == 1
