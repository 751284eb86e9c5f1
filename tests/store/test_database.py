import contextlib
import sqlite3
from itertools import combinations

import pytest
from msgspec.structs import replace

from sandbox_exporter.clock import Clock, to_iso
from sandbox_exporter.config import Bytes, Retention
from sandbox_exporter.model import Origin, Record
from sandbox_exporter.store import sqlite_pages
from sandbox_exporter.store.base import Entry, Selection
from sandbox_exporter.store.server_store import ServerStore
from sandbox_exporter.store.sqlite import SqliteStore

DAY = 86400


def ended(number, **changes):
    return replace(Record(id=f"s{number}", uid=f"u{number}", phase="terminated", reason="Exited"), **changes)


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(SqliteStore.open(str(tmp_path))) as opened:
        yield opened


def test_a_record_is_found_by_id_pod_or_container_id(database):
    origin = Origin(pod="pod-0", container_id="0123456789abcdef" * 4)
    database.save([Entry(ended(1, id="same"), 0), Entry(ended(2, id="same", source=origin), 0)])
    for name in ("same", "pod-0", origin.container_id, origin.container_id[:12]):
        assert database.newest(name).uid == "u2"
    assert database.newest("0123") is database.newest("0123456789abf") is None


def test_an_end_is_never_undone_by_a_late_checkpoint(database):
    database.save([Entry(ended(1), 0), Entry(ended(1, phase="running", reason=None), 1)])
    assert database.get("u1").reason == "Exited"


async def kept_after_maintenance(folder, retention, clock, change_clock=lambda: None):
    with contextlib.closing(ServerStore(str(folder), retention, clock)) as recorder:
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


async def test_a_record_written_while_the_clock_was_behind_is_not_taken_for_old(tmp_path):
    clock = Clock(wall=lambda: 1000 * DAY, monotonic=lambda: 5)
    with contextlib.closing(ServerStore(str(tmp_path), Retention(), clock)) as recorder:
        clock.wall = lambda: 0
        recorder.save(ended(1), None)
        clock.wall = lambda: 1000 * DAY
        await recorder.maintain()
        assert await recorder.get("u1") == ended(1)


def names_in(database):
    with contextlib.closing(sqlite3.connect(database.path)) as raw:
        return [name for (name,) in raw.execute("SELECT name FROM names")]


def test_pruning_keeps_the_names_of_the_living_and_few_others(database):
    def entry(number):
        scattered = f"{number * 7919 % 10007:012}"
        return Entry(ended(number, source=Origin(pod=f"p{scattered}", container_id=f"{scattered}ff")), number)

    database.save([Entry(ended(0, id="lasting", phase="running", reason=None), 0)])
    for start in range(1, 5000, 20):
        database.save(map(entry, range(start, start + 20)))
        database.prune(before=start - 1000, max_bytes=1 << 40)
    kept = list(database.scan())
    assert len(kept) == 1021
    assert len(names_in(database)) < 3 * len(kept) * 9 / 8
    for record in kept:
        assert {database.newest(name) == record for name in (record.id, record.source.pod) if name} == {True}
    assert [database.newest(f"s{number}") for number in range(1, 3981)] == [None] * 3980


def test_a_renamed_record_answers_to_its_new_name_alone(database):
    database.save([Entry(ended(1, id="short"), 0), Entry(ended(1, id="web.main", source=Origin(pod="web")), 0)])
    assert [bool(database.newest(name)) for name in ("short", "web.main", "web")] == [False, True, True]
    assert (database.with_id("short"), database.with_id("web"), len(database.with_id("web.main"))) == ([], [], 1)


def test_deleting_a_record_deletes_its_names(database):
    database.save([Entry(ended(1, source=Origin(pod="pod", container_id="c" * 64)), 0), Entry(ended(2), 0)])
    database.delete("u1")
    assert names_in(database) == ["s2"]


@pytest.mark.parametrize("count", range(4))
def test_no_mix_of_filters_reads_records_that_it_does_not_give(database, count):
    """Each pair of the values is common, and the three never come together."""
    wanted = {"owner": "a", "workload": "w", "reason": "OOMKilled"}
    others = {"owner": "b", "workload": "x", "reason": "Exited"}
    rows = [wanted | {key: others[key]} for key in wanted for _ in range(500)]
    database.save(Entry(ended(number, **row), 0) for number, row in enumerate(rows))
    for keys in combinations(wanted, count):
        steps = []
        database._db.set_progress_handler(lambda steps=steps: steps.append(1), 1)
        database.page(Selection({key: wanted[key] for key in keys}), limit=5)
        assert len(steps) < 500, keys


def test_every_filter_gives_what_a_plain_reading_gives(database, monkeypatch):
    monkeypatch.setattr(sqlite_pages, "_NEWEST_ROWS", 20)
    monkeypatch.setattr(sqlite_pages, "_FEW", 30)
    records = [
        ended(
            number,
            task=f"task-{number % 7}",
            source=Origin(pod=f"pod-{number}"),
            labels={"k": f'"{number % 5}'},
            started_at=to_iso(number * DAY - 10),
            ended_at=to_iso(number * DAY),
        )
        for number in range(1, 301)
    ]
    database.save(Entry(record, number * DAY) for number, record in enumerate(records, start=1))
    database.annotate("u8", {"task": "s1-by-its-task", "label:k": '"1'}, now=0)
    for selection, numbers in (
        (Selection(q="s1"), [*range(100, 200), *range(10, 20), 8, 1]),
        (Selection(q="pod-29"), [*range(290, 300), 29]),
        (Selection(q="task-1"), {*range(1, 301, 7)} - {8}),
        (Selection(q="%"), []),
        (Selection(labels={"k": '"1'}), [*range(1, 301, 5), 8]),
        (Selection(since=270 * DAY), range(270, 301)),
        (Selection(since=50 * DAY, until=60 * DAY - 10), range(50, 60)),
    ):
        found, cursor = database.page(selection, limit=7)
        while cursor:
            more, cursor = database.page(selection, limit=7, cursor=cursor)
            found += more
        assert [each.uid for each in found] == [f"u{number}" for number in sorted(numbers, reverse=True)], selection


def test_revisions_rise_and_changes_follow_a_cursor(database):
    database.save(Entry(ended(number, revision=5, phase="running", reason=None), 0) for number in range(3))
    (cursor, first), *_ = database.changes(after=0)
    rest = dict(database.changes(after=cursor))
    assert [each.uid for each in (first, *rest.values())] == ["u0", "u1", "u2"]
    assert (list(database.changes(after=max(rest))), database.count_changes(after=cursor)) == ([], 2)

    database.annotate("u1", {"outcome": "passed"}, now=0)
    database.save([Entry(ended(0, revision=1), 0)])  # by a writer that has not counted
    changed = dict(database.changes(after=max(rest)))
    assert [(each.uid, each.revision) for each in changed.values()] == [("u1", 6), ("u0", 6)]
    database.save([Entry(ended(1, revision=6), 0)])
    assert [(each.revision, each.outcome) for _, each in database.changes(after=max(changed))] == [(7, "passed")]
