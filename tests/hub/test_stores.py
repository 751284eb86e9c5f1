"""One `RecordStore`: the same tests for an exporter's store, in memory and on disk, and for the hub's two."""

import asyncio
import contextlib
import json
import time
from typing import NamedTuple

import msgspec
import pytest

from sandbox_exporter.clock import Clock, from_iso
from sandbox_exporter.config import Bytes, Retention
from sandbox_exporter.forwarding.wire import Registration
from sandbox_exporter.hub import batch, intake, nodes, pages
from sandbox_exporter.hub.app import open_database
from sandbox_exporter.hub.intake import Sender
from sandbox_exporter.hub.store import HubStore
from sandbox_exporter.model import Record
from sandbox_exporter.store.base import Selection
from sandbox_exporter.store.server_store import ServerStore
from tests.hub.hubs import ended, running

DAY = 86400
NODE = Sender("nodes", origin="one", registration=Registration("http://127.0.0.1:1", "key"))


class Filled(NamedTuple):
    store: object
    add: object
    database: object = None


@contextlib.asynccontextmanager
async def hub_store(url, folder):
    async with contextlib.aclosing(await open_database(url, str(folder))) as database:

        async def add(*records, sender=NODE, now=None):
            items = {index: batch.read(json.dumps(each).encode()) for index, each in enumerate(records)}
            return await intake.take(database, sender, items, now or time.time(), 90 * DAY)

        yield Filled(HubStore(database), add, database)


@pytest.fixture
async def hub(database_url, tmp_path):
    async with hub_store(database_url, tmp_path) as filled:
        yield filled


@pytest.fixture(params=["node in memory", "node on disk", "hub on SQLite", "hub on PostgreSQL"])
def kind(request):
    url = request.getfixturevalue("postgresql").new_database() if "PostgreSQL" in request.param else None
    return request.param, url


@pytest.fixture
async def any_store(kind, tmp_path):
    name, url = kind
    if name.startswith("hub"):
        async with hub_store(url, tmp_path) as filled:
            yield filled
        return
    with contextlib.closing(ServerStore(str(tmp_path) if "disk" in name else None, Retention(), Clock())) as store:

        async def add(*records):
            for each in records:
                store.save(msgspec.convert(each, Record), None)
            await store.flush()

        yield Filled(store, add)


async def ids(store, selection=None, limit=3):
    found, cursor = await store.page(selection or Selection(), limit=limit)
    while cursor:
        more, cursor = await store.page(selection or Selection(), limit=limit, cursor=cursor)
        found += more
    return [each.id for each in found]


async def test_names_filters_and_owners(any_store, monkeypatch):
    monkeypatch.setattr(pages, "_FEW", 4)
    store, add, _ = any_store
    records = [
        ended(
            f"s{number}",
            age=(30 - number) * DAY,
            owner="ab"[number % 2],
            task=f"t{number % 3}",
            labels={"k": f"{number % 5}"},
            source={"pod": f"pod-{number}", "container_id": f"{number:012}ffff"},
        )
        for number in range(24)
    ]
    await add(*records, running("live"))
    assert [(await store.newest(name)).id for name in ("s7", "pod-7", "000000000007", "000000000007ff")] == ["s7"] * 4
    assert [await store.newest(*each) for each in (["s"], ["00000"], ["s7", ["a"]], ["s7", []])] == [None] * 4
    assert [each.id for each in await store.latest_ends(2, ["a"])] == ["s22", "s20"]
    for selection, numbers in (
        (Selection({"phase": "terminated"}), range(24)),
        (Selection({"task": "t0"}, ["a"]), range(0, 24, 6)),
        (Selection({"owner": "b"}, ["a", "c"]), []),
        (Selection(labels={"k": "1"}), range(1, 24, 5)),
        (Selection(q="s1"), [1, *range(10, 20)]),
        (Selection(q="pod-21"), [21]),
        (Selection(q="t2", owners=["b"]), range(5, 24, 6)),
        (Selection(since=from_iso(records[5]["ended_at"]), until=from_iso(records[9]["started_at"])), range(5, 9)),
    ):
        assert await ids(store, selection) == [f"s{number}" for number in reversed(numbers)], selection
    assert (
        await ids(store, Selection({"phase": "running"})) == await ids(store, Selection(since=time.time())) == ["live"]
    )


async def test_annotations_stay_and_revisions_rise(any_store, kind):
    store, add, _ = any_store
    await add(running("a", task="first", labels={"own": "1"}))
    if kind[0] != "node in memory":  # which serves no writes
        await store.annotate("a", {"task": "second", "label:k": "v"})
        await add(ended("a", task="first", labels={"own": "2"}))
        record = await store.get("a")
        assert (record.revision, record.task, record.labels) == (3, "second", {"own": "2", "k": "v"})
        assert [await ids(store, Selection({"task": task})) for task in ("first", "second")] == [[], ["a"]]
    await store.delete("a")
    assert (await store.get("a"), await ids(store)) == (None, [])


async def test_any_name_is_stored_and_found(any_store):
    store, add, _ = any_store
    names = ["a\0b", "'; --", "%_\\", "{0}$1", "\U0001f4a5" * 900]
    await add(*(ended(f"u{number}", id=name, labels={name: name}) for number, name in enumerate(names)))
    for name in names:
        assert (await store.newest(name)).id == name
        assert await ids(store, Selection(q=name, labels={name: name})) == [name]


async def test_the_highest_revision_and_the_later_annotation_win_in_any_order(hub):
    store, add, _ = hub
    last = ended("a", revision=5, annotations={"outcome": [1, "early"], "task": [9e9, "late"]})
    await add(running("a"))
    await store.annotate("a", {"outcome": "on the hub", "task": "on the hub"})
    await add(last, running("a", revision=4), last)
    await add(running("a"))
    record = await store.get("a")
    assert (record.reason, record.revision, record.outcome, record.task) == ("Exited", 6, "on the hub", "late")
    assert await ids(store) == ["a"]


async def test_a_deleted_record_does_not_come_back(hub):
    store, add, _ = hub
    await add(ended("a"))
    await store.delete("a")
    await store.expire(Retention(), time.time() + 89 * DAY)
    assert (await add(ended("a", revision=9)), await ids(store)) == ([], [])


async def test_a_silent_nodes_sandboxes_are_lost_until_it_returns(hub):
    store, add, database = hub
    await add(running("a"), ended("b"))
    await add(running("elsewhere"), sender=NODE._replace(origin="two"), now=time.time() + 20)
    await add(running("probed"), sender=Sender("harness"))
    await nodes.give_up_on_silent(database, since=time.time() + 10)
    lost = await store.get("a")
    assert (lost.reason, lost.cause, lost.revision, lost.usage.exact) == ("Lost", "node_lost", 2, False)
    assert await ids(store, Selection({"cause": "node_lost"})) == ["a"]
    await add()
    assert sorted(await ids(store, Selection({"phase": "running"}))) == ["a", "elsewhere", "probed"]
    assert (await store.get("a")).revision == 3


async def test_only_its_sender_can_change_a_record_or_name_its_node(hub):
    store, add, database = hub
    await add(running("a"))
    other = Sender("other", origin="two", registration=Registration("http://127.0.0.1:2", "key"))
    assert [each.index for each in await add(ended("b"), ended("a"), sender=other)] == [1]
    assert (await store.get("a")).phase == "running"
    assert await nodes.address_for(database, "a") == NODE.registration


async def test_records_expire_by_their_end(hub):
    store, add, database = hub
    now, long_ago = time.time(), 200 * DAY
    await add(
        ended("old", age=long_ago),
        running("lasting", started_at=ended("", age=long_ago)["started_at"]),
        now=now - long_ago,
    )
    await add(ended("recent", age=89 * DAY), ended("lasting", started_at=ended("", age=long_ago)["started_at"]))
    assert len(await add(ended("too-old", age=91 * DAY))) == 1
    await store.expire(Retention(), now)
    assert await ids(store) == ["lasting", "recent"]
    assert (
        await ids(store, Selection(until=now - 100 * DAY))
        == await ids(store, Selection(since=now - DAY))
        == ["lasting"]
    )
    assert [tuple(row) for row in await database.fetch("SELECT id, reason FROM sandboxes ORDER BY ended_at")] == [
        ("recent", "Exited"),
        ("lasting", "Exited"),
    ]
    if database.description == "PostgreSQL":
        assert len(await database.fetch("SELECT 1 FROM pg_tables WHERE tablename LIKE 'records_%'")) == 2


async def test_past_its_size_sqlite_loses_the_oldest(tmp_path):
    async with hub_store(None, tmp_path) as (store, add, _):
        await add(*(ended(f"s{number}", age=1000 - number, message="x" * 3000) for number in range(900)))
        await store.expire(Retention(max_size=Bytes(2 << 20)), time.time())
        kept = await ids(store, limit=200)
        assert 200 < len(kept) < 600
        assert kept == [f"s{number}" for number in range(899, 899 - len(kept), -1)]


@pytest.fixture
def empty_postgresql(postgresql):
    return postgresql.new_database()


async def test_replicas_start_and_write_at_once(empty_postgresql, tmp_path):
    async def replica():
        async with hub_store(empty_postgresql, tmp_path) as (store, add, _):
            await add(*(ended(f"s{number}") for number in range(50)))
            return await ids(store, limit=200)

    assert [len(each) for each in await asyncio.gather(*(replica() for _ in range(4)))] == [50] * 4
