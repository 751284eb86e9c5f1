"""The victims of real kills, with and without the kernel log. `-rP` prints the scores."""

import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandbox_exporter.units import MIB
from tests.kernel.cgroups import Cgroup
from tests.support.exporter import Exporter, events
from tools import ROOT
from tools.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.programs("busybox")]

URGENT = ("nice", "-n", "-15")  # emulation makes everything slow but the clock
WITHOUT_THE_LOG = ("setpriv", "--bounding-set=-syslog,-sys_admin")
FAST = {
    "tail": "tail /dev/zero",
    "dd": "dd if=/dev/zero of=/dev/null bs=64M",
    "awk": "awk 'BEGIN {s=1; for(;;) s=s s}'",
}
# Each takes 3 s or more to reach 12 MiB.
DRIP = "while head -c 700000 /dev/zero; do sleep 0.2; done"
SLOW = {
    "tail": f"{DRIP} | tail",
    "dd": f"{DRIP} | dd of=/dev/null bs=64M iflag=fullblock",
    "awk": """awk 'BEGIN {s=1; for(i=0;i<19;i++) s=s s; for(;;) {kept[n++]=s n; system("sleep 0.15")}}'""",
}
INNOCENT = "head -c 2000000 /dev/zero | sed -n p | sleep 600 & sleep 600 & sleep 0.3"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    subprocess.run(["cp", "/bin/busybox", folder], check=True)
    for name in ("tail", "dd", "awk", "head", "sed", "sleep"):
        (folder / name).symlink_to("busybox")
    return folder


@pytest.fixture(scope="module")
def exporters():
    """One that may read the kernel log, and one that may not."""
    Path("/proc/sys/kernel/dmesg_restrict").write_text("1")
    Path("/proc/sys/kernel/printk").write_text("0")  # a slow console would hold up each kill
    with (
        Exporter("--discover", "victims/*", prefix=URGENT) as logged,
        Exporter("--discover", "victims/*", prefix=(*URGENT, *WITHOUT_THE_LOG)) as unlogged,
    ):
        assert [each.scrape().value("sandbox_exporter_reads_kernel_log") for each in (logged, unlogged)] == [1, 0]
        yield logged, unlogged


@pytest.fixture
def pool():
    with Cgroup("victims") as top:
        yield top


def kill_all(pool, path, prefix, hogs, lanes):
    """Gives the right victim of each of 100 sandboxes. Every other one is killed as a group."""
    plan = {f"{prefix}{number}": [*hogs][number % len(hogs)] for number in range(100)}

    def live(number, name):
        box = pool.child(name, {"memory.max": 12 * MIB, "memory.oom.group": number % 2})
        script = path / f"{name}.sh"
        script.write_text(f"PATH={path}\n{INNOCENT}\n{hogs[plan[name]]}\nsleep 1\n")
        os.waitpid(box.start(f"exec /bin/dash {script}"), 0)
        box.write({"cgroup.kill": 1})

    with ThreadPoolExecutor(lanes) as threads:
        list(threads.map(live, range(100), plan))
    return plan


def score(exporter, plan):
    found = Counter()
    for name, hog in plan.items():
        process = exporter.ended(name)["kills"][0]["process"]
        found["unnamed" if process is None else "right" if process["name"] == hog else "wrong"] += 1
        if not process or process["name"] != hog:
            print(name, hog, process)
    return found


def test_a_burst_that_the_log_rate_limits(exporters, pool, path):
    plan = kill_all(pool, path, "fast", FAST, lanes=5)
    log = subprocess.run(["dmesg"], capture_output=True, text=True, check=True).stdout
    logged, unlogged = (score(each, plan) for each in exporters)
    print("with the log:", logged, "without:", unlogged, "summaries:", log.count("oom-kill:constraint"))
    assert logged == {"right": 100}
    assert unlogged["wrong"] <= 1


def test_kills_that_took_seconds(exporters, pool, path):
    plan = kill_all(pool, path, "slow", SLOW, lanes=4)
    logged, unlogged = (score(each, plan) for each in exporters)
    print("with the log:", logged, "without:", unlogged)
    assert logged == {"right": 100}
    assert unlogged["right"] >= 95
    assert unlogged["wrong"] <= 1


GROW = """import time
def grow():
    held = []
    while True:
        held.append(b'x' * 2_000_000)
        time.sleep(0.1)
"""
REAL = {
    "pool.py": (
        {
            "pool.py": GROW + "import multiprocessing as m\nworkers = [m.Process(target=grow) for _ in range(3)]\n"
            "[each.start() for each in workers]; [each.join() for each in workers]"
        },
        f"{sys.executable} pool.py SECRET",
    ),
    "pytest": ({"test_it.py": GROW + "def test_it(): grow()"}, f"{sys.executable} -m pytest -p no:cacheprovider -q"),
    "cc1": (
        {
            "Makefile": "all: a b\na b:\n\tcc -c big.c -o $@\n",
            "big.c": "#define A(x) x,x,x,x,x,x,x,x,x,x\nint big[] = {A(A(A(A(A(A(A(1)))))))};\n",
        },
        "make -j2",
    ),
}


def started_in(box, folder, files, command):
    for name, text in files.items():
        (folder / name).write_text(text)
    return box.start(
        f"cd {folder}; export PATH=/usr/bin:/bin PYTEST_DISABLE_PLUGIN_AUTOLOAD=1; exec {command} >/dev/null"
    )


@pytest.mark.parametrize("name", REAL)
def test_real_programs(exporters, pool, tmp_path, name):
    started_in(pool.child(name, {"memory.max": 96 * MIB, "memory.oom.group": 1}), tmp_path, *REAL[name])
    for exporter in exporters:
        record = exporter.ended(name, 300)
        print(record["findings"][0]["evidence"], record["findings"][0]["action"])
        assert record["kills"][0]["process"]["name"] == name
        assert "SECRET" not in str(record)


HEALTHY = {
    "tests": ({"test_it.py": "def test_it(): pass"}, REAL["pytest"][1]),
    "compile": ({"a.c": '#include <stdio.h>\nint main() { return puts("a") < 0; }'}, "cc -O2 a.c"),
    "clone": ({}, f"git -c 'safe.directory=*' clone -q --shared {ROOT} copy"),
    "tar": ({}, f"tar -C {ROOT} -czf out.tgz exporter"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_work_has_no_finding(exporters, pool, tmp_path, name):
    pid = started_in(pool.child(name, {"memory.max": 256 * MIB}), tmp_path, *HEALTHY[name])
    assert os.waitpid(pid, 0)[1] == 0
    assert exporters[0].ended(name)["findings"] == []


def test_a_leak_is_announced_ahead_of_its_kill(exporters, pool, path):
    with exporters[0].open("/v1/events", timeout=120) as stream:
        box = pool.child("leak", {"memory.max": 50 * MIB})
        box.start(f"PATH={path}; while head -c 500000 /dev/zero; do sleep 0.2; done | tail")
        heard = {}
        for event in events(stream):
            if event["data"]["id"] == "leak":
                heard.setdefault(event["event"], (time.monotonic(), event["data"]["findings"]))
            if "oom_kill" in heard:
                break
    (started, _), (warned, found), (killed, _) = (heard[kind] for kind in ("started", "finding", "oom_kill"))
    print(f"killed after {killed - started:.0f} s, warned {killed - warned:.0f} s ahead: {found[0]['evidence']}")
    assert (found[0]["id"], "`tail`" in found[0]["evidence"]) == ("oom_imminent", True)
    eventually(lambda: not box.read("cgroup.events", "populated"))
