"""Pods named from the log links alone, or from nothing."""

import os

import pytest

from tests.discovery.node import LIMITED, PAUSE, Node, ids, outcome
from tests.support.tree import MIB, NEVER_RAN, cpu_stat, memory, memory_events
from tools.waiting import eventually

GUEST_KERNEL = {**LIMITED, **memory(300 * MIB), "pids.current": 40}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return Node(tmp_path_factory.mktemp("node"))


@pytest.fixture(scope="module")
def exporter(node):
    with node.serve("--discover=kubernetes") as started:
        yield started


def test_each_container_of_a_pod_is_a_sandbox_under_the_pods_limit(node, exporter):
    pod = node.pod("pair", namespace="two", files={"memory.max": 256 * MIB})
    pod.start("app")
    pod.start("proxy", {})
    eventually(lambda: ids(exporter, owner="two") == ["pair.app", "pair.proxy"])
    assert exporter.scrape().value("sandbox_memory_limit_bytes", sandbox="pair.proxy") == 256 * MIB


def test_opensandbox_has_its_own_id_and_no_helpers(node, exporter):
    pod = node.pod("7f3a-0", namespace="open")
    for container in ("execd-installer", "egress", "sandbox"):
        pod.start(container)
    node.pod("gateway", namespace="open").start("egress")
    eventually(lambda: ids(exporter, owner="open") == ["7f3a", "gateway.egress"])


def test_the_default_workload_does_not_grow_with_the_pods(node, exporter):
    for number in range(3):
        node.pod(f"job-{number}", namespace="many").start("worker")
        node.pod(f"run-{number}", namespace="many").start(f"run-{number}")
    eventually(lambda: len(ids(exporter, owner="many")) == 6)
    running = exporter.scrape().series("sandbox_fleet_running", owner="many")
    assert {labels["workload"]: value for labels, value in running} == {"worker": 3, "default": 3}


def test_pods_of_one_name_in_two_namespaces_get_two_ids(node, exporter):
    node.pod("twin", namespace="left").start()
    exporter.running("twin.main")
    node.pod("twin", namespace="right").start()
    (second,) = eventually(lambda: ids(exporter, owner="right"))
    assert (second.startswith("twin.main-"), exporter.record("twin.main")["owner"]) == (True, "left")


def test_a_restarted_container_has_a_record_for_each_run_and_one_series(node, exporter):
    pod = node.pod("loop", namespace="restart")
    first = pod.start("main#1")
    exporter.running("loop.main")
    node.tree.oom(first)
    exporter.ended("loop.main")
    node.tree.remove(first)
    pod.start("main#2")
    exporter.running("loop.main")
    assert [each["reason"] for each in exporter.records("team=restart")] == [None, "OOMKilled"]
    assert ids(exporter, owner="restart") == ["loop.main"]


def test_a_link_that_comes_after_the_end_still_names_the_record(node, exporter):
    pod, marker = node.pod("brief", namespace="late"), node.pod("marker", namespace="late")
    node.tree.oom(pod.start(link=False))
    node.tree.end(marker.start())
    exporter.ended("marker.main")
    node.tree.remove(pod.cgroup("main"))
    pod.link("main")
    assert outcome(exporter.ended("brief.main")) == ("OOMKilled", "cgroup", None)
    assert ids(exporter, owner="late") == ["brief.main", "marker.main"]


def test_gvisor_and_kata_are_one_sandbox_at_the_pod(node, exporter):
    pods = {
        "at-pod": node.pod("at-pod", namespace="vm", files=GUEST_KERNEL, pause=None),
        "at-pause": node.pod("at-pause", namespace="vm", files=GUEST_KERNEL, pause=GUEST_KERNEL),
        "kata": node.pod("kata", namespace="vm", files=GUEST_KERNEL, pause=None),
        "no-cgroup": node.pod("no-cgroup", namespace="vm", files=GUEST_KERNEL, pause=GUEST_KERNEL),
    }
    pods["at-pod"].start(files=NEVER_RAN)
    pods["at-pause"].start(files=NEVER_RAN)
    node.tree.add(f"{pods['kata'].path}/kata_{pods['kata'].id('pause')}", GUEST_KERNEL)
    pods["kata"].start(files=NEVER_RAN)
    pods["no-cgroup"].link("main")
    eventually(lambda: ids(exporter, owner="vm") == sorted(f"{name}.main" for name in pods))
    assert exporter.scrape().total("sandbox_memory_usage_bytes", owner="vm") == 4 * 300 * MIB

    killed = {"cpu.stat": cpu_stat(9), "memory.events": memory_events(kills=1)}
    node.tree.end(pods["at-pod"].path, killed)
    node.tree.remove(pods["at-pod"].cgroup("main"))
    record = exporter.ended("at-pod.main")
    assert (record["reason"], record["usage"]["cpu_seconds"]) == ("OOMKilled", 9)

    # It ends before its link is made, and takes as long to be known as a second count of the kill above would.
    brief = node.pod("brief-vm", namespace="vm", files=GUEST_KERNEL, pause=None)
    brief.start(files=NEVER_RAN, link=False)
    node.tree.end(node.pod("after-brief-vm").start())
    exporter.ended("after-brief-vm.main")
    node.tree.end(brief.path, killed)
    brief.link("main")
    assert exporter.ended("brief-vm.main")["reason"] == "OOMKilled"
    scrape = exporter.scrape()
    assert scrape.total("sandbox_fleet_oom_kills_total", owner="vm") == 2
    assert scrape.total("sandbox_fleet_oom_kills_total", owner="_unattributed") == 0


def test_selectors_narrow_by_namespace_and_container(tmp_path):
    node = Node(tmp_path)
    for namespace in ("a", "b", "c"):
        pod = node.pod(f"in-{namespace}", namespace=namespace)
        pod.start("main")
        pod.start("proxy")
    with node.serve("--discover=kubernetes", "--namespace=a", "--namespace=b", "--container=main") as exporter:
        assert ids(exporter) == ["in-a.main", "in-b.main"]


def test_a_sidecar_sees_its_own_pod_but_not_itself_and_its_snapshot_is_the_main_containers(tmp_path):
    node = Node(tmp_path)
    node.pod("stranger").start()
    pod = node.pod("mine")
    pod.start("proxy", {"memory.max": 200 * MIB})
    own = pod.start("exporter")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"0::/{own}\n")
    (tmp_path / "proc/self/mountinfo").write_text(f"1 1 0:1 / {node.tree.root} rw - cgroup2 cgroup2 rw\n")
    os.symlink("/proc/meminfo", tmp_path / "proc/meminfo")
    flags = ["--discover=kubernetes", "--pod-uid", pod.uid.upper(), "--path.procfs", tmp_path / "proc"]
    with node.serve(*flags) as exporter:
        pod.start("sandbox", {"memory.max": 300 * MIB, "cpu.max": "50000 100000"})
        eventually(lambda: ids(exporter) == ["mine.proxy", "mine.sandbox"])
        snapshot = exporter.get("/metrics?format=json")
        assert (snapshot["mem_total_mib"], snapshot["cpu_count"], snapshot["mem_used_mib"]) == (300, 0.5, 100)


def test_with_no_names_at_all_only_what_looks_like_a_pause_container_is_left_out(tmp_path):
    node = Node(tmp_path, logs=False)
    usual, lone = node.pod("usual", pause=PAUSE), node.pod("lone", pause=None)
    node.pod("pulling-its-image", pause=PAUSE)
    usual.start(link=False)
    lone.start(files={}, link=False)
    with node.serve("--discover=kubernetes") as exporter:
        short_ids = sorted(pod.id("main")[:12] for pod in (usual, lone))
        assert ids(exporter) == short_ids

        node.links.mkdir(parents=True)
        usual.link("main")
        node.pod("once-there-are-logs").start()
        exporter.running("usual.main")
        eventually(lambda: ids(exporter) == sorted([*short_ids, "once-there-are-logs.main"]))
