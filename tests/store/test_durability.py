"""Records through restarts, crashes and bad disks."""

import contextlib
import random
import signal
import sqlite3
import threading
import time

import psutil

from tests.support.exporter import cli
from tests.support.tree import MIB, cpu_stat, memory
from tools.waiting import eventually


def crash(exporter):
    exporter.process.kill()
    exporter.process.wait()


def test_a_restart_resumes_the_running_and_marks_the_vanished_lost(tree, serve, tmp_path):
    for name in ("stays", "vanishes", "empties", "ended", "replaced"):
        tree.add(f"jobs/{name}", memory(300 * MIB))
    first = serve(state_dir=tmp_path / "state")
    tree.oom("jobs/ended")
    ended, running = first.ended("ended"), first.record("stays")
    crash(first)
    tree.write("jobs/stays", memory(10 * MIB, peak=300 * MIB))
    tree.end("jobs/empties")
    tree.remove("jobs/vanishes")
    tree.remove("jobs/replaced")
    tree.add("jobs/replaced", {"cpu.stat": cpu_stat(1)})

    second = serve(state_dir=tmp_path / "state")
    assert sorted((each["id"], each["reason"] or "") for each in second.records()) == [
        ("empties", "Exited"),
        ("ended", "OOMKilled"),
        ("replaced", ""),
        ("replaced", "Lost"),
        ("stays", ""),
        ("vanishes", "Lost"),
    ]
    assert second.record("ended") == ended
    assert second.record("vanishes")["usage"]["exact"] is False
    resumed = second.record("stays")
    assert (resumed["uid"], resumed["started_at"]) == (running["uid"], running["started_at"])
    assert resumed["usage"]["memory_unreclaimable_peak_bytes"] == 300 * MIB
    assert second.scrape().total("sandbox_fleet_oom_kills_total") == 0
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "state", *(tmp_path / "state").rglob("*")))


def test_two_exporters_share_a_folder_without_losing_each_others_sandboxes(tree, serve, tmp_path):
    tree.add("a")
    tree.add("b")
    one = serve("--cgroup", "a", state_dir=tmp_path / "state")
    serve("--cgroup", "b", state_dir=tmp_path / "state")
    assert [each["phase"] for each in one.records()] == ["running", "running"]


def test_every_record_shown_survives_kill_9(tree, serve, tmp_path):
    dice, shown, number = random.Random(9), {}, 0
    for _ in range(4):
        exporter = serve(state_dir=tmp_path / "state")
        stored = {each["uid"]: each for each in exporter.records()}
        assert shown.keys() <= stored.keys()
        assert all(stored[uid] == each for uid, each in shown.items() if each["reason"])
        killer = threading.Timer(dice.uniform(0.2, 0.6), crash, [exporter])
        killer.start()
        with contextlib.suppress(Exception):  # however the connection breaks
            while True:
                tree.add(f"jobs/s{(number := number + 1)}")
                tree.oom(f"jobs/s{number}")
                shown |= {each["uid"]: each for each in exporter.get("/v1/sandboxes")}
        killer.join()
    assert any(each["reason"] for each in shown.values())


def test_a_corrupt_database_is_set_aside(tree, serve, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/records.db").write_bytes(rubbish := b"not a database" * 500)
    tree.add("jobs/a")
    exporter = serve(state_dir=tmp_path / "state")
    (aside,) = (tmp_path / "state").glob("records.db.corrupt-*")
    assert (aside.read_bytes(), str(aside) in exporter.log()) == (rubbish, True)
    scrape = exporter.scrape()
    assert scrape.value("sandbox_exporter_databases_set_aside_total") == 1
    assert scrape.value("sandbox_exporter_records_writable") == 1
    assert [each["id"] for each in exporter.records()] == ["a"]


def test_a_database_from_a_newer_version_is_refused_untouched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "records.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "records.db").read_bytes()
    result = cli("serve", "--state-dir", tmp_path, "--web.listen-address", "127.0.0.1:0")
    assert (result.returncode, result.stderr.count("\n"), "upgrade" in result.stderr) == (2, 1, True)
    assert (tmp_path / "records.db").read_bytes() == before


def test_a_full_disk_stops_nothing_and_loses_nothing(tree, serve, tmp_path):
    tree.add("jobs/before")
    exporter = serve(state_dir=tmp_path / "state")
    tree.end("jobs/before")
    exporter.ended("before")
    process = psutil.Process(exporter.process.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (8192, usual[1]))  # writes past this offset fail, as on a full disk
    tree.add("jobs/during")
    tree.oom("jobs/during")
    assert exporter.ended("during")["reason"] == "OOMKilled"
    assert [each["id"] for each in exporter.records()] == ["during", "before"]
    scrape = exporter.scrape()
    assert scrape.value("sandbox_exporter_records_writable") == 0
    assert scrape.value("sandbox_exporter_record_write_errors_total") > 0

    process.rlimit(psutil.RLIMIT_FSIZE, usual)
    eventually(lambda: exporter.scrape().value("sandbox_exporter_records_writable"))
    crash(exporter)
    assert serve(state_dir=tmp_path / "state").record("during")["reason"] == "OOMKilled"


def test_a_state_folder_that_cannot_be_made(tree, serve, tmp_path):
    (tmp_path / "file").touch()
    tree.add("jobs/a")
    exporter = serve(state_dir=tmp_path / "file/state")
    assert exporter.scrape().value("sandbox_exporter_records_writable") == 0
    assert [each["id"] for each in exporter.records()] == ["a"]


def test_a_frozen_exporter_catches_up(tree, serve):
    tree.add("jobs/old")
    exporter = serve()
    exporter.process.send_signal(signal.SIGSTOP)
    try:
        tree.oom("jobs/old")
        for name in ("stays", "goes", "goes"):
            tree.add(f"jobs/{name}")
            tree.oom(f"jobs/{name}")
            if name == "goes":
                tree.remove("jobs/goes")
        time.sleep(2)
    finally:
        exporter.process.send_signal(signal.SIGCONT)
    expected = [("goes", "Lost"), ("goes", "Lost"), ("old", "OOMKilled"), ("stays", "OOMKilled")]
    eventually(lambda: sorted((each["id"], each["reason"] or "") for each in exporter.records()) == expected)
    unseen = exporter.record("goes")["usage"]
    assert (unseen["cpu_seconds"], unseen["memory_peak_bytes"], unseen["exact"]) == (None, None, False)
