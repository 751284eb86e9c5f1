"""Faults of the machine itself, which only a guest can be given: they lose no end and bend no number."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from sandbox_exporter.clock import from_iso
from sandbox_exporter.units import MIB
from tests.kernel.cgroups import HOG, SLEEP, SPIN, Cgroup
from tests.support.exporter import Exporter
from tools.waiting import eventually

pytestmark = pytest.mark.programs("busybox")
YEAR = 365 * 86400


@pytest.fixture
def pool():
    with Cgroup("faults") as cgroup:
        yield cgroup


def run_out_of_memory(pool, name):
    box = pool.child(name, {"memory.max": 8 * MIB, "memory.oom.group": 1})
    os.waitpid(box.start(f"exec {HOG}"), 0)
    return box


def reasons(exporter):
    return {each["id"]: each["reason"] for each in exporter.records()}


@contextlib.contextmanager
def clock_off_by(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)
    try:
        yield
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.time() - seconds)


def test_a_full_disk(pool, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], check=True)
    with Exporter("--discover", "faults/*", state_dir=tmp_path / "state") as exporter:
        run_out_of_memory(pool, "before")
        exporter.ended("before")
        with pytest.raises(OSError, match="No space"):
            (tmp_path / "ballast").write_bytes(bytes(4 * MIB))
        run_out_of_memory(pool, "during")
        exporter.ended("during")
        assert exporter.scrape().value("sandbox_exporter_records_writable") == 0
        assert reasons(exporter) == {"before": "OOMKilled", "during": "OOMKilled"}

        (tmp_path / "ballast").unlink()
        eventually(lambda: exporter.scrape().value("sandbox_exporter_records_writable"), 60)
        exporter.process.kill()
    with Exporter("--discover", "faults/*", state_dir=tmp_path / "state") as exporter:
        assert reasons(exporter) == {"before": "OOMKilled", "during": "OOMKilled"}


def test_the_clock_steps_a_year_each_way(pool):
    pool.child("spin", {"cpu.max": "20000 100000"}).start(SPIN)
    with Exporter("--discover", "faults/*") as exporter:
        for name, step in (("first", 0), ("behind", -YEAR), ("ahead", YEAR), ("last", 0)):
            box = pool.child(name)
            began, pid = time.monotonic(), box.start(f"exec {SLEEP} 600")
            exporter.running(name)
            with clock_off_by(step):
                run_out_of_memory(pool, f"{name}-killed")
                time.sleep(11)  # past one round of pruning
                os.kill(pid, signal.SIGTERM)
                lived, record = time.monotonic() - began, exporter.ended(name)
                snapshot = exporter.get("/v1/sandboxes/spin/metrics")
                assert snapshot["timestamp"] / 1000 == pytest.approx(time.time(), abs=30)
            assert from_iso(record["ended_at"]) - from_iso(record["started_at"]) == pytest.approx(lived, abs=3)
            assert 0.1 < snapshot["cpu_used_cores"] < 0.3
        assert sorted(map(str, reasons(exporter).values())) == [*["Exited"] * 4, "None", *["OOMKilled"] * 4]
        assert exporter.scrape().total("sandbox_fleet_lifetime_seconds_sum") < 600


def test_a_minute_frozen(pool):
    pool.child("spin", {"cpu.max": "20000 100000"}).start(SPIN)
    with Exporter("--discover", "faults/*") as exporter:
        exporter.process.send_signal(signal.SIGSTOP)
        try:
            run_out_of_memory(pool, "stays")
            run_out_of_memory(pool, "goes").path.rmdir()
            time.sleep(60)
        finally:
            exporter.process.send_signal(signal.SIGCONT)
        eventually(lambda: reasons(exporter) == {"spin": None, "stays": "OOMKilled", "goes": "OOMKilled"})
        assert exporter.scrape().total("sandbox_fleet_oom_kills_total") == pool.read("memory.events", "oom_kill") >= 2
        history = eventually(lambda: exporter.get("/v1/sandboxes/spin/history"))
        assert max(each["cpu_used_cores"] for each in history) < 0.4
