"""Ends that are easy to misjudge, with events in the order and form of Docker's and Podman's source."""

import tempfile
import time

import pytest

from sandbox_exporter.analysis.kills import LATE_EXIT_SECONDS
from tests.discovery.agreement import agreed, finding_ids, verdict
from tests.discovery.engine_host import cgroup, running_host
from tests.discovery.mock_engine import MockEngine
from tests.discovery.node import Node, id_of
from tests.support.tree import MIB, cpu_stat, memory, memory_events
from tools.waiting import eventually

AT_LIMIT = {"memory.max": 128 * MIB, **memory(MIB, peak=128 * MIB)}
STOPPED = ("Terminated", "stopped", None)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with running_host(tmp_path_factory.mktemp("host")) as started:
        yield started


def path_of(name):
    return f"machine.slice/libpod-{id_of(name)}.scope" if name.startswith("podman") else cgroup(name)


def start(host, name, files=AT_LIMIT):
    host.tree.add(path_of(name), files)
    host.engine.run(id_of(name), name, labels={"suite": name})
    host.exporter.running(name)


def say(engine, name, *said):
    """Each is an action, with the signal or the exit code after a space."""
    for action, _, value in (each.partition(" ") for each in said):
        code, _, flag = value.partition(" ")
        attributes = {"signal" if action == "kill" else "exitCode": code} if code else {}
        if action == "die" and name.startswith("podman"):
            attributes |= {"containerExitCode": code} | ({"oomKilled": "true"} if flag else {})
        engine.say(id_of(name), action, **attributes)


def ended(host, name, *said, files=None):
    def end():
        host.tree.end(path_of(name), files)
        say(host.engine, name, *said)

    return agreed(host.exporter, name, end)


def test_the_oom_flag_of_a_kill_that_was_outlived_is_not_the_reason(host):
    cases = {
        "flag-killed": (["kill 9", "die 137"], STOPPED),
        "flag-stopped": (["kill 15", "kill 9", "die 137", "stop"], STOPPED),
        "flag-from-outside": (["die 137"], ("Exited", None, 137)),
        "podman-flag-killed": (["kill", "die 137 oomKilled"], STOPPED),
        "podman-flag-from-outside": (["die 137 oomKilled"], ("Exited", None, 137)),
    }
    for name in cases:
        start(host, name)
        host.tree.write(path_of(name), {"memory.events": memory_events(kills=1)})
        say(host.engine, name, *([] if "podman" in name else ["oom"]))
    eventually(lambda: all("oom_child_killed" in finding_ids(host.exporter.record(name)) for name in cases))
    time.sleep(LATE_EXIT_SECONDS)
    for name, (said, expected) in cases.items():
        record = ended(host, name, *said)
        assert (verdict(record), [kill["outlived"] for kill in record["kills"]]) == (expected, [True]), name
        assert "oom_sandbox_killed" not in finding_ids(record)


def test_a_signal_that_was_survived_is_not_the_reason(host):
    start(host, "interrupted")
    say(host.engine, "interrupted", "kill 2")
    assert verdict(ended(host, "interrupted", "die 0")) == ("Exited", None, 0)

    start(host, "podman-reloaded")
    say(host.engine, "podman-reloaded", "kill")
    group_kill = {"memory.events": memory_events(kills=2, group_kills=1)}
    assert verdict(ended(host, "podman-reloaded", "die 137", files=group_kill)) == ("OOMKilled", "memory_limit", None)


def test_dockers_stop_follows_the_end_of_a_container_with_a_stop_signal_of_its_own(host):
    def end():
        say(host.engine, "nginx", "kill 3")
        host.tree.end(path_of("nginx"))
        say(host.engine, "nginx", "die 0")
        time.sleep(0.05)
        say(host.engine, "nginx", "stop")

    start(host, "nginx")
    assert verdict(agreed(host.exporter, "nginx", end)) == STOPPED


def test_podmans_oom_flag_tells_of_a_cgroup_that_has_gone(host):
    def end():
        host.tree.remove(path_of("podman-gone"))
        say(host.engine, "podman-gone", "die 137 oomKilled")

    start(host, "podman-gone")
    assert agreed(host.exporter, "podman-gone", end)["reason"] == "OOMKilled"


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("podman-saved", ["checkpoint"]),
        ("podman-saved-and-died", ["checkpoint", "die 0"]),
        ("docker-saved", ["die 137", "checkpoint"]),
    ],
)
def test_a_checkpoint_and_the_restored_run_each_have_their_own_end(host, name, said):
    start(host, name)
    assert verdict(ended(host, name, *said)) == ("Terminated", "checkpointed", None)
    host.tree.remove(path_of(name))
    host.tree.add(path_of(name))
    say(host.engine, name, "restore" if "podman" in name else "start")
    host.exporter.running(name)
    ended(host, name, "die 3")
    assert list(map(verdict, host.exporter.records(f"workload={name}"))) == [
        ("Exited", None, 3),
        ("Terminated", "checkpointed", None),
    ]


def test_a_memory_reservation_is_the_request(host):
    start(host, "reserved", {"memory.low": 64 * MIB})
    start(host, "unreserved", {"memory.low": 0})
    host.tree.end(path_of("reserved"))
    host.tree.remove(path_of("reserved"))
    say(host.engine, "reserved", "die 0")
    sizes = [host.exporter.ended("reserved")["size"], host.exporter.running("unreserved")["size"]]
    assert [(size["cpu_request"], size["memory_request_bytes"]) for size in sizes] == [(None, 64 * MIB), (None, None)]


def test_runs_that_began_and_ended_while_the_exporter_was_down_are_recorded_once(tmp_path):
    node = Node(tmp_path)

    def run(name, *said):
        engine.create(id_of(name), name, labels={"suite": name})
        say(engine, name, "start", *said)

    def serve():
        return node.serve(
            "--discover=docker",
            "--docker.socket",
            engine.socket,
            config="labels: {workload: [suite]}",
            state_dir=tmp_path / "state",
        )

    with tempfile.TemporaryDirectory() as short, MockEngine(f"{short}/api") as engine:
        run("before-any-exporter", "die 1")
        time.sleep(1)  # the list gives whole seconds
        for name in ("looping", "stopped"):
            node.tree.add(cgroup(name))
            run(name)
        with serve():
            pass
        run("forgotten", "die 4")
        engine.forget_events()
        run("killed", "oom", "die 137")
        node.tree.write("system.slice", {"memory.events": memory_events(kills=1)})
        run("still-there", "die 5")
        node.tree.add(cgroup("still-there"))
        node.tree.end(cgroup("still-there"))
        node.tree.remove(cgroup("stopped"))
        say(engine, "stopped", "kill 15", "die 143", "stop")
        node.tree.remove(cgroup("looping"))
        say(engine, "looping", "die 1", "start", "die 2")
        time.sleep(0.1)
        node.tree.add(cgroup("looping"), {"cpu.stat": cpu_stat(1)})
        say(engine, "looping", "start")
        expected = [
            ("forgotten", "Exited", 4),
            ("killed", "OOMKilled", None),
            ("looping", "Exited", 1),
            ("looping", "Exited", 2),
            ("still-there", "Exited", 5),
            ("stopped", "Terminated", None),
        ]

        def ends(exporter):
            return sorted(
                (each["id"], each["reason"], each["exit_code"]) for each in exporter.records("phase=terminated")
            )

        with serve() as second:
            eventually(lambda: len(ends(second)) >= len(expected))
            for name in ("forgotten", "killed", "still-there", "stopped"):
                agreed(second, name)
            scrape = second.scrape()
            assert (ends(second), scrape.total("sandbox_fleet_ended_total")) == (expected, len(expected))
            assert scrape.total("sandbox_fleet_oom_kills_total") == 1
            assert second.record("looping")["phase"] == "running"
        run("last", "die 0")
        with serve() as third:
            agreed(third, "last")
            scrape = third.scrape()
            assert ends(third) == sorted([*expected, ("last", "Exited", 0)])
            assert [scrape.total(f"sandbox_fleet_{each}_total") for each in ("ended", "oom_kills")] == [1, 0]


@pytest.mark.slow
def test_a_running_container_with_no_cgroup_is_counted_and_logged_once(tmp_path):
    def unfound():
        return host.exporter.scrape().value("sandbox_exporter_unfound_containers")

    with running_host(tmp_path) as host:
        host.engine.create(id_of("only-created"), "only-created")
        host.tree.add(f"elsewhere/{id_of('hidden')}")
        host.engine.run(id_of("hidden"), "hidden")
        assert eventually(unfound, 60) == 1
        host.engine.die(id_of("hidden"), 0)
        eventually(lambda: unfound() == 0)
        assert host.exporter.log().count(f"such as {id_of('hidden')[:12]}") == 1
