import contextlib
import json
import sqlite3
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Bytes, Retention
from sandbox_exporter.model import Origin, Record
from sandbox_exporter.records.database import Database, Entry
from sandbox_exporter.records.recorder import Recorder

DAY = 86400


def ended(number, **changes):
    return replace(Record(id=f"s{number}", uid=f"u{number}", phase="terminated", reason="Exited"), **changes)


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Database.open(str(tmp_path))) as opened:
        yield opened


def test_a_record_is_found_by_id_pod_or_container_id(database):
    origin = Origin(pod="pod-0", container_id="0123456789abcdef" * 4)
    database.save([Entry(ended(1, id="same"), 0), Entry(ended(2, id="same", source=origin), 0)])
    for name in ("same", "pod-0", origin.container_id, origin.container_id[:12]):
        assert database.newest(name).uid == "u2"
    assert database.newest("0123") is None


def test_an_end_is_never_undone_by_a_late_checkpoint(database):
    database.save([Entry(ended(1), 0), Entry(ended(1, phase="running", reason=None), 1)])
    assert database.get("u1").reason == "Exited"


async def kept_after_maintenance(folder, retention, clock, change_clock=lambda: None):
    with contextlib.closing(Recorder(str(folder), retention, clock, lease_name="test")) as recorder:
        change_clock()
        await recorder.maintain()
        return (await recorder.call(lambda database: [record.id for record in database.scan()]))[0]


async def test_records_stay_90_days_whatever_the_clock_does(database, tmp_path):
    running = ended(0, phase="running", reason=None)
    database.save([Entry(running, 0), *(Entry(ended(age), (1000 - age) * DAY) for age in (91, 89))])
    clock = Clock(wall=lambda: 1000 * DAY, monotonic=lambda: 5)

    def leap():
        clock.wall = lambda: 5000 * DAY

    assert await kept_after_maintenance(tmp_path, Retention(), clock, leap) == ["s0", "s89"]


async def test_past_the_size_cap_the_oldest_go(database, tmp_path):
    database.save(Entry(ended(number, message="x" * 1000), number) for number in range(3000))
    kept = await kept_after_maintenance(tmp_path, Retention(max_size=Bytes(2 << 20)), Clock(wall=lambda: 3000))
    assert 500 < len(kept) < 2000
    assert kept == [f"s{number}" for number in range(3000 - len(kept), 3000)]


def test_format_1_opens_whole(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "records.db")) as old:
        old.executescript(Path(__file__).with_name("format_1.sql").read_text())
        stored = json.loads(old.execute("SELECT document FROM records").fetchone()[0])
    with contextlib.closing(Database.open(str(tmp_path))) as database:
        record = database.newest(stored["id"])
        assert_kept(stored, json.loads(msgspec.json.encode(record)))
        assert database.output(record.uid) == b"hello\n"
        database.save([Entry(ended(1), 0)])
        assert len(database.page({}, limit=9).records) == 2


def assert_kept(stored, read):
    for key, value in stored.items():
        if isinstance(value, dict):
            assert_kept(value, read[key])
        else:
            assert read[key] == value
