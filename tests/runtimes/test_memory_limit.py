"""`serve` under the chart's memory limit, which also counts what the kernel holds for it."""

import contextlib
import socket
import subprocess

import pytest

from sandbox_exporter.units import MIB
from tests.kernel.cgroups import SLEEP, Cgroup
from tests.support.exporter import Exporter, descriptor_limit
from tools.waiting import eventually

pytestmark = pytest.mark.programs("busybox")
SANDBOXES = 10_000  # the default of `caps.sandboxes`


def test_it_serves_a_large_fleet_and_a_crowd_that_never_reads():
    jobs, own = Cgroup("jobs"), Cgroup("exporter", {"memory.max": 512 * MIB})
    jobs.write({"cgroup.subtree_control": "+cpuset +cpu +io +memory +pids"})
    fill = f"for n in $(seq {SANDBOXES}); do mkdir s$n; {SLEEP} 9999 & echo $! >s$n/cgroup.procs; done"
    subprocess.run(["/bin/busybox", "sh", "-c", fill], cwd=jobs.path, check=True, stdout=subprocess.DEVNULL)
    prefix = (*descriptor_limit(524288), *own.enter())
    with Exporter("--discover", "jobs/*", prefix=prefix, timeout=600) as exporter, contextlib.ExitStack() as clients:
        for _ in range(2):
            with exporter.open("/metrics", timeout=600) as page:
                assert sum(line.startswith(b"sandbox_pids{") for line in page) == SANDBOXES
        print(
            "idle:",
            own.read("memory.current") // MIB,
            "MiB, of which the kernel's",
            own.read("memory.stat", "kernel") // MIB,
        )
        for _ in range(900):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", exporter.port)))
            client.sendall(b"GET /v1/events HTTP/1.1\r\nHost: localhost\r\nLast-Event-ID: x\r\n\r\n")
        eventually(lambda: client.recv(1), 600)
        jobs.write({"s1/cgroup.kill": 1})
        assert exporter.ended("s1", 600)["usage"]["exact"]
        print("peak:", own.read("memory.peak") // MIB, "MiB")
    assert (own.read("memory.events", "oom_kill"), own.read("memory.events", "oom")) == (0, 0)
