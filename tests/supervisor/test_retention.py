"""What `run` and `sandboxes delete` remove from the state folder, and what they leave."""

import contextlib
import time

from sandbox_exporter.model import Record
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.sqlite import SqliteStore
from tests.supervisor import runs
from tests.support.exporter import Exporter

DAY = 86400


def keep(runner, count, *, age=0, output=b""):
    with contextlib.closing(SqliteStore.open(str(runner.state))) as database:
        for number in range(count):
            database.save([Entry(Record(id=f"old{number}", uid=str(number), phase="terminated"), time.time() - age)])
            database.save_output(str(number), output)


def settings(runner, records):
    (runner.folder / "config.yml").write_text(f"records: {{{records}}}")
    return "--config.file", runner.folder / "config.yml"


def test_past_the_size_only_as_many_of_the_oldest_go_as_must(runner, tree):
    Exporter("--path.cgroupfs", tree.root, "--discover", "*", state_dir=runner.state).stop()
    keep(runner, 14, output=bytes(256 << 10))
    counts = []
    for _ in range(4):
        runner.run("head -c 300000 /dev/zero", *settings(runner, "max_size: 4Mi"))
        counts.append(len(runs.stored(runner.state)))
    assert counts == [15] * 4
    assert runs.stored(runner.state)[0].id == "old3"


def test_a_run_keeps_what_the_folders_exporter_would(runner, tree):
    keep(runner, 1, age=200 * DAY)
    flags = ("--path.cgroupfs", tree.root, "--discover", "*", *settings(runner, "max_age: 365d"))
    with Exporter(*flags, state_dir=runner.state):
        runner.run("true", *settings(runner, "max_age: 1d"))
    runner.run("true")
    assert len(runs.stored(runner.state)) == 3


def test_a_deleted_output_is_in_no_file(runner, serve):
    serve(state_dir=runner.state)
    runner.run("echo the-$((6 * 7))-secret")

    def holders():
        return [file for file in runner.state.glob("records.db*") if b"the-42-secret" in file.read_bytes()]

    assert holders()
    assert runner.sandboxes("delete", runner.last().id).returncode == 0
    assert holders() == []
