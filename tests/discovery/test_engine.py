"""Names and ends from a mock of the Engine API. tests/runtimes has the real ones."""

import json
import signal
import time

import pytest

from tests.deploy.shipped import output
from tests.discovery.engine_host import cgroup, running_host
from tests.discovery.node import PAUSE, id_of, ids, outcome
from tests.support import docs
from tests.support.exporter import cli, environment
from tests.support.tree import NEVER_RAN, cpu_stat, memory_events
from tools.waiting import eventually

SECRETS = {"opensandbox.io/egress-auth-token": "hunter2", "opensandbox.io/secure-access-token": "hunter3"}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with running_host(tmp_path_factory.mktemp("host")) as started:
        yield started


def test_the_runbooks_command_shows_the_connection(host):
    eventually(host.is_connected)
    shown = output("sh", "-c", docs.block("runbooks.md", "name_source_up"), env=environment({"URL": host.exporter.url}))
    assert shown == 'sandbox_exporter_name_source_up{source="engine"} 1.0\n'


def test_a_container_older_than_the_exporter_is_named(host):
    source = {"runtime": "docker", "image": "python:3.12", "container": "elder", "container_id": id_of("elder")}
    assert host.exporter.record("elder")["source"] == source


@pytest.mark.parametrize(
    ("name", "details", "owner", "workload"),
    [
        ("plain", {"image": "example.org:5000/team/swe:1@sha256:00"}, "default", "swe"),
        ("by-digest", {"image": f"sha256:{'a' * 64}"}, "default", "docker"),
        ("composed", {"labels": {"com.docker.compose.service": "web"}}, "default", "web"),
        ("mapped", {"labels": {"org": "acme", "suite": 'a "b"\n'}}, "acme", 'a "b"\n'),
        ("first-wins", {"labels": {"org": "acme", "team": "red"}}, "red", "python"),
    ],
)
def test_owner_and_workload(host, name, details, owner, workload):
    host.start(name, **details)
    host.exporter.running(name)
    assert name in ids(host.exporter, owner=owner, workload=workload)


def test_opensandbox_has_its_own_id_and_only_listed_labels_get_out(host):
    labels = {"opensandbox.io/id": "9c", "team": "open", "task": "t-1", "commit": "abc", "note": "hunter4", **SECRETS}
    for name in ("sandbox-egress-9c", "sandbox-execd-9c", "sandbox-9c"):
        host.start(name, labels=labels)
    host.exporter.running("9c")
    host.tree.end(cgroup("sandbox-9c"))
    host.engine.die(id_of("sandbox-9c"), 0)
    record = host.exporter.ended("9c")
    assert (record["task"], record["labels"], ids(host.exporter, owner="open")) == ("t-1", {"commit": "abc"}, ["9c"])
    shown = host.exporter.request("/metrics").body + json.dumps(host.exporter.records()).encode()
    kept = b"".join(path.read_bytes() for path in host.exporter.state_dir.rglob("*") if path.is_file())
    assert b'commit="abc"' in shown
    assert b"t-1" in kept
    assert b"hunter" not in shown + kept + host.exporter.log().encode()


def test_a_secret_label_cannot_be_listed(tree, tmp_path):
    (tmp_path / "config").write_text("labels: {export: [opensandbox.io/egress-auth-token]}")
    places = ["--path.cgroupfs", tree.root, "--state-dir", tmp_path, "--config.file", tmp_path / "config"]
    result = cli("serve", "--discover=docker", "--web.listen-address=127.0.0.1:0", *places)
    assert (result.returncode != 0, "holds a secret" in result.stderr) == (True, True)


def test_a_podman_pods_infra_container_is_no_sandbox(host):
    for name in ("5e1f-infra", "in-a-pod"):
        host.tree.add(f"machine.slice/libpod-{id_of(name)}.scope")
        host.engine.run(id_of(name), name, labels={"team": "podman"})
    host.exporter.running("in-a-pod")
    assert ids(host.exporter, owner="podman") == ["in-a-pod"]


@pytest.mark.parametrize(
    ("name", "kills", "said", "expected"),
    [
        ("exit", 0, ["die 3"], ("Exited", "runtime", 3)),
        ("oom", 1, ["oom", "die 137"], ("OOMKilled", "runtime", None)),
        ("oom-unreported", 1, ["die 137"], ("OOMKilled", "cgroup", None)),
        ("oom-reported-last", 0, ["die 137", "oom"], ("OOMKilled", "runtime", None)),
        ("oom-while-stopping", 1, ["kill 15", "oom", "die 137"], ("OOMKilled", "runtime", None)),
        ("child", 1, ["oom", "die 1"], ("Exited", "runtime", 1)),
        ("child-then-killed", 1, ["oom", "kill 9", "die 137"], ("Terminated", "runtime", None)),
        ("stopped", 0, ["kill 15", "die 143", "stop"], ("Terminated", "runtime", None)),
        ("reloaded", 0, ["kill 1", "die 0"], ("Exited", "runtime", 0)),
        ("killed-from-outside", 0, ["die 137"], ("Exited", "runtime", 137)),
    ],
)
def test_the_engines_word_on_an_end(host, name, kills, said, expected):
    host.start(name)
    host.exporter.running(name)
    host.tree.end(cgroup(name), {"memory.events": memory_events(kills=kills)})
    for action, _, value in (each.partition(" ") for each in said):
        host.engine.say(id_of(name), action, **{"signal" if action == "kill" else "exitCode": value})
    eventually(lambda: outcome(host.exporter.ended(name)) == expected)
    if expected[2] is None:
        assert f"Exit code {next(each[4:] for each in said if 'die' in each)}." in host.exporter.record(name)["message"]


def test_a_label_that_replaces_the_exit_code_does_not_break_the_stream(host):
    host.start("spoof", labels={"exitCode": "many"})
    host.engine.die(id_of("spoof"), 0)
    host.barrier("after-spoof")
    assert "cannot be followed" not in host.exporter.log()


def test_each_run_of_a_restarted_container_has_its_own_exit_code(host):
    host.engine.create(id_of("again"), "again", labels={"team": "restart"})
    for exit_code in (1, 2, 3):
        host.tree.add(cgroup("again"))
        host.engine.say(id_of("again"), "start")
        host.exporter.running("again")
        host.tree.end(cgroup("again"))
        host.tree.remove(cgroup("again"))
        host.engine.die(id_of("again"), exit_code)
        host.exporter.ended("again")
    assert [each["exit_code"] for each in host.exporter.records("team=restart")] == [3, 2, 1]
    assert ids(host.exporter, owner="restart") == ["again"]


def test_a_container_that_came_and_went_while_the_exporter_was_frozen_has_its_exit_code(host):
    host.exporter.process.send_signal(signal.SIGSTOP)
    try:
        host.start("unseen")
        host.tree.remove(cgroup("unseen"))
        host.engine.die(id_of("unseen"), 7)
        time.sleep(0.1)  # so that the first sight of it is well after its end
    finally:
        host.exporter.process.send_signal(signal.SIGCONT)
    record = host.exporter.ended("unseen")
    assert (outcome(record), record["usage"]["exact"]) == (("Exited", "runtime", 7), False)


def test_a_sigkill_says_whose_kill_it_was_when_several_cgroups_go_at_once(host):
    paths = {name: f"pair.slice/docker-{id_of(name)}.scope" for name in ("victim", "bystander")}
    for name, path in paths.items():
        host.tree.add(path)
        host.engine.run(id_of(name), name)
        host.exporter.running(name)
    host.tree.write("pair.slice", {"memory.events": memory_events(kills=1), "cpu.stat": cpu_stat(4)})
    host.exporter.process.send_signal(signal.SIGSTOP)
    for path in paths.values():
        host.tree.remove(path)
    host.exporter.process.send_signal(signal.SIGCONT)
    host.engine.die(id_of("victim"), 137)
    host.engine.die(id_of("bystander"), 0)
    assert [host.exporter.ended(name)["reason"] for name in paths] == ["OOMKilled", "Exited"]


def test_a_name_that_comes_after_the_end_is_in_the_only_record(host):
    host.tree.add(cgroup("brief"))
    host.tree.oom(cgroup("brief"))
    host.barrier("after-brief")
    host.tree.remove(cgroup("brief"))
    host.engine.run(id_of("brief"), "brief")
    host.engine.die(id_of("brief"), 137)
    assert host.exporter.ended("brief")["reason"] == "OOMKilled"
    assert [each for each in ids(host.exporter) if each in ("brief", id_of("brief")[:12])] == ["brief"]


def test_selectors_narrow_by_label(tmp_path):
    with running_host(tmp_path, "--selector=tier=gold", "--selector=ci") as host:
        for name, labels in (("silver", {"tier": "silver", "ci": ""}), ("gold", {"tier": "gold", "ci": ""})):
            host.start(name, labels=labels)
        host.exporter.running("gold")
        assert ids(host.exporter) == ["gold"]


@pytest.mark.parametrize("keeps_events", [True, False])
def test_an_outage_loses_no_name_and_no_exit_code(tmp_path, keeps_events):
    with running_host(tmp_path) as host:
        host.engine.stop()
        eventually(lambda: host.is_connected() == 0)
        host.tree.end(cgroup("elder"))
        assert outcome(host.exporter.ended("elder")) == ("Exited", "cgroup", None)
        host.engine.die(id_of("elder"), 5)
        host.start("born-in-the-dark")
        host.start("gone-in-the-dark")
        host.tree.end(cgroup("gone-in-the-dark"))
        host.engine.die(id_of("gone-in-the-dark"), 6)
        if not keeps_events:
            host.engine.forget_events()
        host.engine.start()
        eventually(host.is_connected)
        host.exporter.running("born-in-the-dark")
        eventually(lambda: [host.exporter.ended(name)["exit_code"] for name in ("elder", "gone-in-the-dark")] == [5, 6])
        assert (len(host.exporter.records()), host.exporter.scrape().total("sandbox_fleet_ended_total")) == (3, 2)
        assert [host.exporter.log().count(words) for words in ("cannot be followed", "is back")] == [1, 1]


def test_when_the_wait_for_a_name_runs_out(tmp_path):
    """Every case that has to sit out the whole wait, at once."""
    with running_host(tmp_path) as host:
        exporter, node = host.exporter, host.node
        node.pod("pulling-its-image")
        node.pod("limited-pause", pause={"memory.max": 1 << 29}).start()
        renewed = node.pod("renewed-pause")
        renewed.start()
        exporter.running("renewed-pause.main")
        host.tree.end(renewed.cgroup("pause"))
        host.tree.remove(renewed.cgroup("pause"))
        renewed.start("pause#2", PAUSE, link=False)
        slow_gvisor = node.pod("slow-gvisor")
        host.engine.create(id_of("no-shell"), "no-shell")
        for name in ("no-shell", "slow", "slow-and-ended"):
            host.tree.add(cgroup(name))
        host.tree.end(cgroup("no-shell"))
        host.tree.oom(cgroup("slow-and-ended"))
        unlinked = node.pod("unlinked")
        unlinked.start(link=False)

        short_ids = [id_of("slow")[:12], id_of("slow-and-ended")[:12], unlinked.id("main")[:12]]
        series = sorted([*short_ids, "elder", "no-shell", "limited-pause.main", "renewed-pause.main"])
        eventually(lambda: ids(exporter) == series)
        assert outcome(exporter.ended("no-shell")) == ("Failed", "runtime", None)

        host.engine.run(id_of("slow"), "slow", labels={"team": "late"})
        host.engine.run(id_of("slow-and-ended"), "slow-and-ended")
        unlinked.link("main")
        assert exporter.running("slow")["owner"] == "late"
        assert exporter.ended("slow-and-ended")["reason"] == "OOMKilled"
        exporter.running("unlinked.main")
        assert ids(exporter) == series
        assert not {record["id"] for record in exporter.records()} & set(short_ids)

        slow_gvisor.start(files=NEVER_RAN)
        exporter.running("slow-gvisor.main")
        assert ids(exporter) == sorted([*series, "slow-gvisor.main"])
