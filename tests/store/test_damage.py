"""A damaged row, a damaged file, a removed folder, a second exporter and a lock that is never let go."""

import contextlib
import json
import shutil
import sqlite3
import subprocess

import pytest

from tests.supervisor.runs import running, stored, until
from tests.support.exporter import cli
from tools.waiting import eventually


@contextlib.contextmanager
def raw(state):
    with contextlib.closing(sqlite3.connect(state / "records.db", isolation_level=None)) as connection:
        yield connection


def report(state):
    done = cli("report", "--state-dir", state, "--json")
    return json.loads(done.stdout), done.stderr


def test_a_flipped_byte_costs_only_its_own_record(tree, serve, tmp_path):
    state = tmp_path / "state"
    flips = {
        "syntax": (b"{", b"z"),
        "encoding": (b"default", b"def\xe1ult"),
        "value": (b"Exited", b"Exhted"),
        "time": (b'"ended_at":"2', b'"ended_at":"r'),
        "live": (b"}", b"|"),
    }
    for name in (*flips, "whole", "whole-live"):
        tree.add(f"jobs/{name}")
    first = serve(state_dir=state)
    for name in ("syntax", "encoding", "value", "time", "whole"):
        tree.end(f"jobs/{name}")
        first.ended(name)
    first.stop()
    with raw(state) as database:
        for name, flip in flips.items():
            flipped = "CAST(replace(CAST(document AS BLOB), ?, ?) AS TEXT)"
            database.execute(f"UPDATE records SET document = {flipped} WHERE id = ?", (*flip, name))

    result, said = report(state)
    assert (result["runs"], "5 damaged records" in said) == (1, True)
    second = serve(state_dir=state)
    assert sorted(each["id"] for each in second.records()) == ["live", "whole", "whole-live"]
    assert second.scrape().value("sandbox_exporter_records_set_aside_total") == 5
    with raw(state) as database:
        assert database.execute("SELECT count(*) FROM damaged").fetchone() == (5,)


def test_a_removed_state_folder_is_made_again(tree, serve, runner):
    for name in "ab":
        tree.add(f"jobs/{name}")
    exporter = serve(state_dir=runner.state)
    shutil.rmtree(runner.state)
    tree.oom("jobs/a")
    eventually(lambda: {each.id: each.reason for each in stored(runner.state)} == {"a": "OOMKilled", "b": None})
    assert "has been removed" in exporter.log()
    assert exporter.scrape().value("sandbox_exporter_records_writable") == 1
    runner.run("exit 3")
    assert exporter.records()[0]["exit_code"] == 3


def spoil(state, table):
    """With no table, the file's header. The file opens as usual where only a table's first page is spoilt."""
    with raw(state) as database:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = database.execute(query, (table,)).fetchone() or (1, 100)
    with open(state / "records.db", "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xee" * size)


@pytest.mark.parametrize("table", [None, "records", "outputs"], ids=["at opening", "at the start", "at the end"])
def test_run_sets_a_corrupt_database_aside(runner, table):
    runner.run("true")
    spoil(runner.state, table)
    done = runner.run("echo hello; exit 3")
    (aside,) = runner.state.glob("records.db.corrupt-*[0-9a-f]")
    assert (done.returncode, str(aside) in done.stderr, "cannot keep" in done.stderr) == (3, True, False)
    assert [each.exit_code for each in stored(runner.state)] == [3]
    assert runner.sandboxes("logs", runner.last().id).stdout == "hello\n"


def test_a_run_follows_when_another_sets_the_database_aside(runner):
    slow = runner.start(f"{until('go')}; exit 4")
    running(runner.state)
    for suffix in ("", "-wal", "-shm"):
        (runner.state / f"records.db{suffix}").rename(runner.state / f"aside{suffix}")
    runner.run("exit 3")
    (runner.folder / "go").touch()
    assert (slow.wait(60), [each.exit_code for each in stored(runner.state)]) == (4, [3, 4])


def test_serve_sets_aside_a_database_whose_corruption_shows_late(tree, serve, tmp_path):
    tree.add("jobs/a")
    serve(state_dir=tmp_path / "state").stop()
    spoil(tmp_path / "state", "by_age")
    exporter = serve(state_dir=tmp_path / "state")
    tree.oom("jobs/a")
    eventually(lambda: exporter.scrape().value("sandbox_exporter_databases_set_aside_total") == 1)
    exporter.stop()
    assert [each.reason for each in stored(tmp_path / "state")] == ["OOMKilled"]


def test_two_exporters_on_one_tree_and_folder_store_each_run_once(tree, serve, tmp_path):
    tree.add("jobs/before")
    both = [serve(state_dir=tmp_path / "state") for _ in range(2)]
    names = ["before", *(f"s{number}" for number in range(10))]
    for name in names[1:]:
        tree.add(f"jobs/{name}")
    tree.add("jobs/stays")
    for name in names:
        for exporter in both:
            exporter.running(name)
        tree.oom(f"jobs/{name}")
    for exporter in both:
        assert [exporter.ended(name)["reason"] for name in names] == ["OOMKilled"] * 11
    for exporter in both:
        assert sorted(each["id"] for each in exporter.records()) == sorted([*names, "stays"])
        exporter.stop()
    result, _ = report(tmp_path / "state")
    assert (result["runs"], result["oom"]["count"]) == (11, 11)


def test_reads_and_a_stop_do_not_wait_for_anothers_write_lock(tree, serve, tmp_path):
    """The lock is held throughout, so whatever waited for it would run into SQLite's patience of 30 s."""
    for name in "ab":
        tree.add(f"jobs/{name}")
    exporter = serve(state_dir=tmp_path / "state")
    with raw(tmp_path / "state") as other:
        other.execute("BEGIN IMMEDIATE")
        tree.oom("jobs/a")
        eventually(lambda: exporter.request("/v1/sandboxes?reason=OOMKilled", timeout=20).json(), 20)
        assert sorted(each["id"] for each in exporter.records()) == ["a", "b"]
        exporter.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            exporter.process.wait(20)
        assert exporter.process.returncode == 0
    assert serve(state_dir=tmp_path / "state").record("a")["reason"] == "OOMKilled"
