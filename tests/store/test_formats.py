"""Every released format opens whole. `format_N.sql` is a database as that release wrote it."""

import contextlib
import json
import os
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from sandbox_exporter.model import Origin, Record
from sandbox_exporter.store.base import Entry, Selection
from sandbox_exporter.store.schema import FORMATS
from sandbox_exporter.store.sqlite import SqliteStore
from tests.support import NOBODY
from tests.support.exporter import cli

OF_A_POD = Record(
    id="web.main",
    uid="of-a-pod",
    revision=1,
    phase="running",
    source=Origin(pod="web", container_id="0123456789abcdef" * 4),
)
# How format 1's release writes a record. One of its supervisors may still be running after an upgrade.
INSERT = """INSERT INTO records (uid, id, pod, container_id, owner, workload, phase, written_at, document)
VALUES (?, ?, ?, ?, 'default', 'default', 'running', 0, ?)"""


def insert(connection, record):
    document = msgspec.json.encode(record).decode()
    connection.execute(INSERT, (record.uid, record.id, record.source.pod, record.source.container_id, document))


@pytest.fixture(params=range(1, len(FORMATS) + 1))
def old(request):
    """A folder with a database of that format, and a connection to it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(sqlite3.connect(f"{folder}/records.db", isolation_level=None)) as connection,
    ):
        connection.executescript(Path(__file__).with_name(f"format_{request.param}.sql").read_text())
        insert(connection, OF_A_POD)
        yield folder, connection


def assert_whole(folder, connection):
    stored = json.loads(connection.execute("SELECT document FROM records ORDER BY seq").fetchone()[0])
    with contextlib.closing(SqliteStore.open_existing(folder)) as database:
        record = database.newest(stored["id"])
        assert_kept(stored, json.loads(msgspec.json.encode(record)))
        assert database.output(record.uid) == b"hello\n"
        assert [database.newest(name) for name in ("web.main", "web", "0123456789abc")] == [OF_A_POD] * 3
        assert database.page(Selection(), limit=9).records == [OF_A_POD, record]


def assert_kept(stored, read):
    for key, value in stored.items():
        if isinstance(value, dict):
            assert_kept(value, read[key])
        else:
            assert read[key] == value


def test_it_opens_whole_and_takes_writes_from_both_releases(old):
    folder, connection = old
    assert_whole(folder, connection)
    insert(connection, Record(id="by-the-old", uid="old", phase="running"))
    with contextlib.closing(SqliteStore.open(folder)) as database:
        database.save([Entry(Record(id="by-the-new", uid="new", phase="running"), 0)])
        assert [database.newest(name).uid for name in ("by-the-old", "by-the-new")] == ["old", "new"]


def test_many_may_be_first_to_open_it(old):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: SqliteStore.open(old[0]).close(), range(8)))
    assert_whole(*old)


def test_a_read_only_copy_opens_whole(old):
    folder, user = old[0], os.geteuid()
    os.chmod(folder, 0o755)
    os.chmod(f"{folder}/records.db", 0o444)
    os.seteuid(user or NOBODY)  # root may write to anything
    try:
        assert_whole(*old)
    finally:
        os.seteuid(user)


def test_nothing_needs_a_temporary_folder(old, tmp_path):
    """The chart and the Compose file give the exporter none that it can write to."""
    folder, connection = old
    connection.execute("BEGIN")
    for number in range(20_000):
        insert(connection, Record(id=f"{number * 7919 % 20_011:0120}", uid=str(number), phase="running"))
    connection.execute("UPDATE records SET phase = 'terminated'")
    connection.execute("COMMIT")
    untouched = tmp_path.stat().st_mtime_ns
    done = cli("run", "--no-cgroup", "--state-dir", folder, "--", "true", env={"SQLITE_TMPDIR": str(tmp_path)})
    assert "cannot keep" not in done.stderr
    assert connection.execute("SELECT count(*) FROM records").fetchone()[0] < 20_000  # it has pruned
    assert tmp_path.stat().st_mtime_ns == untouched
