"""The whole process on a real kernel, against what the same 200 cgroups add to the kubelet's cAdvisor."""

import contextlib
import resource
import sys
import tempfile
import time

from sandbox_exporter.units import MIB
from tests.benchmarks.common import cpu_seconds, fetch
from tests.kernel.cgroups import SLEEP, Cgroup
from tests.support import guest, kubelet
from tests.support.exporter import Exporter
from tools import in_guest, programs

COUNT, SECONDS = 200, 60
# Busy enough that every file changes every second, and light enough to leave the emulated CPUs to those measured.
BUSY = "while :; do read -t 0.5 _ <> /dev/ptmx; x=$x.; done"


def minute(scrapes):
    """The CPU seconds of each process over a minute with a scrape every 15 s."""
    began, before = time.monotonic(), {pid: cpu_seconds(pid) for pid in scrapes}
    for due in range(15, SECONDS + 1, 15):
        for scrape in scrapes.values():
            scrape()
        time.sleep(max(began + due - time.monotonic(), 0))
    return [(cpu_seconds(pid) - before[pid]) * 60 / (time.monotonic() - began) for pid in scrapes]


def measure_in_guest():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 524288))  # what systemd gives a service
    with kubelet.Kubelet(tempfile.mkdtemp()) as node, contextlib.ExitStack() as stack:
        scrapes = {node.daemon.process.pid: lambda: fetch(10255, "/metrics/cadvisor")}
        time.sleep(15)
        (alone,) = minute(scrapes)
        pool = stack.enter_context(Cgroup("kubepods/bench"))
        boxes = [pool.child(f"s{n}", {"memory.max": 64 * MIB, "cpu.max": "50000 100000"}) for n in range(COUNT)]
        for box in boxes:
            box.start(f"exec {SLEEP} 9999")
        exporter = stack.enter_context(Exporter("--discover", "kubepods/bench/*"))
        scrapes[exporter.process.pid] = lambda: fetch(exporter.port)
        assert len(exporter.scrape().series("sandbox_info")) == COUNT
        assert f"/kubepods/bench/s{COUNT - 1}" in node.get("/metrics/cadvisor")
        for state in ("idle", "a tenth busy"):
            time.sleep(15)
            theirs, ours = minute(scrapes)
            print(
                f"{COUNT} cgroups, {state}: {ours:.2f} s of CPU a minute; they add {theirs - alone:.2f} s "
                f"to the kubelet's {alone:.2f}; ratio 1/{(theirs - alone) / ours:.1f}"
            )
            for box in boxes[::10]:
                box.start(BUSY)


def main():
    if in_guest():
        return measure_in_guest()
    for name in kubelet.PROGRAMS:
        programs.locate(name)
    sys.argv[1:] = [f"{sys.executable} -u -m tests.benchmarks.bench_cadvisor"]
    return guest.main()


if __name__ == "__main__":
    sys.exit(main())
