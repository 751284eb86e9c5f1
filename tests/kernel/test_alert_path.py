"""From the kernel's OOM killer to a webhook, through real Prometheus and Alertmanager on the shipped settings."""

import contextlib
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.stack.servers import Alertmanager, Prometheus, Webhook
from tests.support.exporter import Exporter, cli
from tests.support.programs import program
from tests.support.waiting import eventually, free_port

pytestmark = pytest.mark.programs("prometheus", "alertmanager", "busybox")

TOP = Path("/sys/fs/cgroup/alerts")
SMALL = {"memory.max": "8M", "memory.swap.max": "0", "memory.oom.group": "1"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("stack"), f"127.0.0.1:{free_port()}"
    with contextlib.ExitStack() as running:
        make_parent(TOP)
        running.callback(remove_all)

        def serve():
            flags = ("--discover", f"{TOP.name}/*/*")
            return running.enter_context(Exporter(*flags, address=address, state_dir=folder / "state"))

        webhook = running.enter_context(Webhook())
        alertmanager = running.enter_context(Alertmanager(folder / "alertmanager", webhook))
        prometheus = running.enter_context(Prometheus(folder / "prometheus", [address], alertmanager=alertmanager))
        exporter = serve()
        eventually(lambda: prometheus.query("instance:sandbox_exporter_run:info"), 120, interval=1)
        yield SimpleNamespace(webhook=webhook, prometheus=prometheus, exporter=exporter, serve=serve)


def make_parent(path):
    path.mkdir(exist_ok=True)
    (path / "cgroup.subtree_control").write_text("+cpu +memory")


def remove_all():
    (TOP / "cgroup.kill").write_text("1")
    eventually(lambda: "populated 0" in (TOP / "cgroup.events").read_text())
    for path in (*TOP.glob("*/*/"), *TOP.glob("*/"), TOP):
        path.rmdir()


def start(path, script, settings):
    cgroup = TOP / path
    make_parent(cgroup.parent)
    cgroup.mkdir()
    for name, value in settings.items():
        (cgroup / name).write_text(value)
    return subprocess.Popen(["busybox", "sh", "-c", f"echo 0 >{cgroup}/cgroup.procs; {script}"])


def run_out_of_memory(path):
    assert start(path, "exec busybox tail /dev/zero", SMALL).wait() == -9
    return time.time()


def test_the_first_sandbox_of_a_workload_is_born_and_killed_between_two_scrapes(stack):
    # Just after a scrape is the worst time to die.
    scraped = stack.prometheus.value("timestamp(up)")
    eventually(lambda: stack.prometheus.value("timestamp(up)") > scraped, 60, interval=0.25)
    killed_at = run_out_of_memory("fresh/first")
    (message,) = eventually(lambda: stack.webhook.about("fresh"), 120)
    print(f"from the kill to the webhook: {message['received_at'] - killed_at:.1f} s")

    assert not stack.prometheus.query('max_over_time(sandbox_fleet_running{workload="fresh"}[1h]) > 0')
    annotations = message["alerts"][0]["annotations"]
    assert annotations["summary"] == "1 sandbox in default/fresh OOM-killed in 5m"
    assert annotations["description"].endswith("Look at first.")
    _, *arguments = annotations["command"].replace("'", "").split()
    assert "first" in cli(*arguments).stdout


@pytest.mark.slow
def test_a_full_cache_a_burst_of_throttling_idleness_and_a_restart_notify_nobody(stack):
    before = len(stack.webhook.messages)
    sleep = "exec busybox sleep 1000"
    spin = "busybox timeout 15 busybox sh -c 'while :; do :; done'"
    # Reading the guest's own root, which is not a tmpfs, fills the cache.
    read = f"busybox cat {program('prometheus')} >/dev/null"
    sandboxes = [
        start("cache/reader", f"{read}; {sleep}", SMALL | {"memory.max": "32M"}),
        start("burst/spinner", f"{spin}; {sleep}", {"cpu.max": "20000 100000"}),
        start("idle/asleep", sleep, SMALL | {"cpu.max": "50000 100000"}),
    ]

    def until(query):
        eventually(lambda: stack.prometheus.query(query), 150, interval=2)

    try:
        until('sandbox_memory_usage_bytes{sandbox="reader"} / sandbox_memory_limit_bytes > 0.9')
        until('ALERTS{alertname="SandboxCPUThrottledSeverely", alertstate="pending", sandbox="spinner"}')
        stack.exporter.stop()
        until("up == 0")
        stack.exporter = stack.serve()
        until("up == 1 and time() - sandbox_exporter_start_time_seconds > 70")
        until('absent(ALERTS{severity!="none", workload!="fresh"})')
        fired = 'max_over_time(ALERTS{alertstate="firing", severity!="none", workload!="fresh"}[1h])'
        assert not stack.prometheus.query(fired)
        assert len(stack.webhook.messages) == before
    finally:
        for process in sandboxes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_200_kills_are_one_notification(stack):
    for number in range(200):
        run_out_of_memory(f"storm/box{number}")
    counted = 'sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{workload="storm", reason="OOMKilled"}[1h]))'
    eventually(lambda: stack.prometheus.value(counted) == 200, 60, interval=1)
    settled = time.time() + 35  # past two of Alertmanager's group intervals
    eventually(lambda: stack.prometheus.query(f'timestamp(ALERTS{{workload="storm"}}) > {settled}'), 90, interval=2)
    assert len(stack.webhook.about("storm")) == 1
