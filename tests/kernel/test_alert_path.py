"""From the kernel's OOM killer to a webhook, through real Prometheus and Alertmanager on the shipped settings."""

import contextlib
import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.kernel.cgroups import HOG, SLEEP, SPIN, Cgroup
from tests.support.exporter import Exporter
from tools.programs import program
from tools.servers import Alertmanager, Prometheus, Webhook
from tools.waiting import eventually, free_port

pytestmark = [pytest.mark.slow, pytest.mark.programs("prometheus", "alertmanager", "busybox")]

SMALL = {"memory.max": "8M", "memory.swap.max": "0", "memory.oom.group": "1"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("stack"), f"127.0.0.1:{free_port()}"
    with contextlib.ExitStack() as running:
        top = running.enter_context(Cgroup("alerts"))

        def serve():
            flags = ("--discover", "alerts/*/*")
            return running.enter_context(Exporter(*flags, address=address, state_dir=folder / "state"))

        webhook = running.enter_context(Webhook())
        alertmanager = running.enter_context(Alertmanager(folder / "alertmanager", webhook))
        prometheus = running.enter_context(Prometheus(folder / "prometheus", [address], alertmanager=alertmanager))
        exporter = serve()
        eventually(lambda: prometheus.query("instance:sandbox_exporter_run:info"), 120, interval=1)
        yield SimpleNamespace(top=top, webhook=webhook, prometheus=prometheus, exporter=exporter, serve=serve)


def run_out_of_memory(workload, name):
    _, status = os.waitpid(workload.child(name, SMALL).start(f"exec {HOG}"), 0)
    assert os.waitstatus_to_exitcode(status) == -9
    return time.time()


def test_the_first_sandbox_of_a_workload_is_born_and_killed_between_two_scrapes(stack):
    # Just after a scrape is the worst time to die.
    scraped = stack.prometheus.value("timestamp(up)")
    eventually(lambda: stack.prometheus.value("timestamp(up)") > scraped, 60, interval=0.25)
    killed_at = run_out_of_memory(stack.top.child("fresh"), "first")
    (message,) = eventually(lambda: stack.webhook.about("fresh"), 120)
    print(f"from the kill to the webhook: {message['received_at'] - killed_at:.1f} s")

    assert not stack.prometheus.query('max_over_time(sandbox_fleet_running{workload="fresh"}[1h]) > 0')
    annotations = message["alerts"][0]["annotations"]
    assert annotations["summary"] == "1 sandbox in default/fresh OOM-killed in 5m"
    assert annotations["description"].endswith("Look at first.")
    assert "1 killed at the sandbox's own limit" in annotations["description"]
    assert "under a limit of" in annotations["description"]
    assert annotations["hub_url"].endswith("/#sandbox=first")
    where = f"--url 'http://127.0.0.1:{stack.exporter.port}'"
    assert annotations["command"] == f"sandbox-exporter sandboxes list {where} --workload='fresh' --reason OOMKilled"
    assert [record["id"] for record in stack.exporter.records("workload=fresh&reason=OOMKilled")] == ["first"]


def test_a_full_cache_a_burst_of_throttling_idleness_and_a_restart_notify_nobody(stack):
    before = len(stack.webhook.messages)
    sleep = f"exec {SLEEP} 1000"
    Path("/proc/sys/vm/drop_caches").write_text("1")
    reader = stack.top.child("cache").child("reader", SMALL | {"memory.max": "24M"})
    reader.start(f"/bin/busybox cat {program('prometheus')} >/dev/null; {sleep}")
    spinner = stack.top.child("burst").child("spinner", {"cpu.max": "20000 100000"})
    spinner.start(sleep)
    burst = spinner.start(SPIN)
    stack.top.child("idle").child("asleep", SMALL | {"cpu.max": "50000 100000"}).start(sleep)

    def until(query):
        eventually(lambda: stack.prometheus.query(query), 150, interval=2)

    # The burst lasts until one evaluation has seen it. One of a fixed length could fall between two.
    until('ALERTS{alertname="SandboxCPUThrottledSeverely", sandbox="spinner"}')
    os.kill(burst, signal.SIGKILL)
    until('sandbox_memory_usage_bytes{sandbox="reader"} / sandbox_memory_limit_bytes > 0.9')
    stack.exporter.stop()
    until("up == 0")
    stack.exporter = stack.serve()
    until("up == 1 and time() - sandbox_exporter_start_time_seconds > 45")
    others = 'severity!="none", workload!="fresh"'
    until(f"absent(ALERTS{{{others}}})")
    assert not stack.prometheus.query(f'max_over_time(ALERTS{{alertstate="firing", {others}}}[1h])')
    assert len(stack.webhook.messages) == before


def test_200_kills_are_one_notification(stack):
    storm = stack.top.child("storm")
    for number in range(200):
        run_out_of_memory(storm, f"box{number}")
    counted = 'sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{workload="storm", reason="OOMKilled"}[1h]))'
    eventually(lambda: stack.prometheus.value(counted) == 200, 60, interval=1)
    settled = time.time() + 35  # past two of Alertmanager's group intervals
    eventually(lambda: stack.prometheus.query(f'timestamp(ALERTS{{workload="storm"}}) > {settled}'), 90, interval=2)
    assert len(stack.webhook.about("storm")) == 1
