"""The pieces whose edge cases a whole run cannot reach."""

import contextlib
import os
import subprocess
import sys
import tempfile

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sandbox_exporter.config import Config, Quota
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import UNLIMITED, Origin, Record, Sample, Size
from sandbox_exporter.supervisor.folder import RUNTIME, Progress, RunFolder, Runs, new_id, pack, unpack
from sandbox_exporter.supervisor.processes import descendants
from sandbox_exporter.supervisor.reaper import Outcome
from sandbox_exporter.supervisor.record_file import RecordFile, append_for_abandoned
from sandbox_exporter.supervisor.run_store import RunStore
from sandbox_exporter.supervisor.tail import KEPT_BYTES, TailReader, TailWriter
from sandbox_exporter.units import MIB
from tests.support import NOBODY

GIB = 1 << 30


def progress(sandbox_id, **size):
    record = Record(id=sandbox_id, uid=sandbox_id, phase="running", source=Origin(runtime=RUNTIME), size=Size(**size))
    return Progress(record, Sample(0, "psutil"), Sample(1, "psutil"), (), (), None)


@settings(max_examples=30)
@given(st.lists(st.integers(0, 2 * KEPT_BYTES), max_size=10))
def test_the_tail_gives_a_follower_everything_and_a_newcomer_the_end(sizes):
    with (
        tempfile.NamedTemporaryFile() as file,
        contextlib.closing(TailWriter(file.name)) as writer,
        contextlib.closing(TailReader(file.name)) as follower,
        contextlib.closing(TailReader(file.name)) as newcomer,
    ):
        whole = follower.read()
        for size in sizes:
            writer.add(data := os.urandom(size))
            whole += data
            assert follower.read() == data
        assert newcomer.read() == whole[-KEPT_BYTES:]


def test_a_full_disk_only_ends_the_keeping():
    with contextlib.closing(TailWriter("/dev/full")) as writer:
        writer.add(b"lost")
        assert writer.error.strerror == "No space left on device"


def test_progress_that_is_half_written_is_not_read(tmp_path):
    folder = RunFolder(Runs(str(tmp_path)), new_id())
    os.makedirs(folder.path)
    folder.publish(progress(folder.id, memory_bytes=GIB))
    folder.publish(progress(folder.id))
    assert folder.progress() == progress(folder.id)
    with open(f"{folder.path}/progress", "r+b") as file:
        file.seek(20)
        file.write(b"torn")
    assert folder.progress() is None


def test_a_run_that_outlasts_an_upgrade_keeps_its_readings():
    written = progress("sbx-1")._replace(latest=Sample(1, "cgroup2", cpu_usage=2.5, memory_limit=UNLIMITED))
    assert unpack(pack(written)) == written
    newer = msgspec.msgpack.decode(pack(written))
    newer[2]["a_later_field"] = 77
    assert unpack(msgspec.msgpack.encode(newer)) == written
    by_position = [1, "cgroup2", [], *[None] * 43]  # as formats 1 and 2 have it
    by_position[10], by_position[18] = 2.5, UNLIMITED
    older = msgspec.msgpack.encode([written.record, by_position, by_position, 0, [], None])
    assert unpack(older).latest == written.latest


@pytest.mark.parametrize(
    ("size", "refusal"),
    [
        ({"cpu": 0.2, "memory_bytes": GIB}, None),
        ({"cpu": 0.21, "memory_bytes": GIB}, "is 0.3 CPU, and this run would make it 0.31 CPU"),
        ({"cpu": 0.1, "memory_bytes": 2 * GIB}, "is 2 GiB, and this run would make it 3 GiB"),
        ({"cpu": 0.1}, "has no limit; give --memory"),
    ],
)
def test_limits_add_up_to_the_quota(tmp_path, size, refusal):
    config = Config(quotas={"default": Quota(cpu=0.3, memory=2 * GIB)})
    with contextlib.ExitStack() as stack:

        def admit(**size):
            run_store = stack.enter_context(contextlib.closing(RunStore(str(tmp_path), sandbox_id := new_id(), config)))
            run_store.admit(progress(sandbox_id, **size), needs_record=False)

        admit(cpu=0.1, memory_bytes=GIB)
        with pytest.raises(UserError, match=refusal) if refusal else contextlib.nullcontext():
            admit(**size)


def test_a_quota_that_cannot_be_checked_is_not_waived(tmp_path):
    (tmp_path / "file").touch()
    run_store = RunStore(str(tmp_path / "file"), new_id(), Config(quotas={"default": Quota(sandboxes=1)}))
    with pytest.raises(UserError, match="cannot keep the record"):
        run_store.admit(progress("sbx-1"), needs_record=False)


@pytest.fixture
def recording(tmp_path):
    """A run's folder, its `--record` file, and the supervisor's handle on that."""
    folder, path = RunFolder(Runs(str(tmp_path)), new_id()), tmp_path / "out/runs.jsonl"
    os.makedirs(folder.path)
    path.parent.mkdir()
    path.write_text('{"uid": "earlier"}\n')
    with contextlib.closing(RecordFile(str(path), folder)) as record_file:
        yield folder, path, record_file


@pytest.mark.parametrize("successor", ["reaper", "sweep"])
@pytest.mark.parametrize("written", [0, 0.9, 1], ids=["before", "during", "after"])
def test_a_writer_that_dies_at_any_point_of_its_line_leaves_one_whole_line(recording, successor, written):
    folder, path, record_file = recording
    record = replace(progress(folder.id).record, phase="terminated", reason="Exited")
    line = msgspec.json.encode(record) + b"\n"
    record_file.remember(record)
    with open(path, "ab") as file:
        file.write(b'{"uid": "another run"}\n' + line[: int(written * len(line))])
    if successor == "reaper":
        record_file.append_last_values()
    append_for_abandoned(folder, record)
    assert path.read_bytes().splitlines(keepends=True).count(line) == 1
    assert os.listdir(folder.path) == []


@pytest.mark.parametrize("stranger", ["another user", "another folder at that path"])
def test_a_sweep_adds_no_line_to_a_file_that_may_not_be_the_runs(recording, monkeypatch, stranger):
    folder, path, _ = recording
    if stranger == "another user":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    else:
        path.parent.rename(path.parent.with_name("moved"))
        path.parent.mkdir()
        path.touch()
    append_for_abandoned(folder, progress(folder.id).record)
    assert folder.id not in path.read_text() and os.listdir(folder.path) == []


def test_descendants_are_found_on_a_kernel_that_does_not_list_children(monkeypatch):
    with subprocess.Popen(
        ["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as shell:
        expected = [int(shell.stdout.readline())]
        assert descendants(shell.pid) == expected
        monkeypatch.setattr(os.path, "exists", lambda path: False)
        assert descendants(shell.pid) == expected
        monkeypatch.undo()


KEEP = f"""
import ctypes, os, signal, sys, msgspec
from sandbox_exporter.supervisor.reaper import Reaper, Launch
if os.geteuid() == 0:  # root may read more of a dead process than others may
    os.setuid({NOBODY})
    ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE, as after a login
mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
reaper = Reaper(Launch(sys.argv[2:], os.environ, {{}}, [], True, False, None, float(sys.argv[1]), mask))
while not (outcome := reaper.outcome()):
    signal.sigwait([signal.SIGCHLD])
reaper.dismiss()
print(msgspec.json.encode(outcome).decode())
"""


def outcome_of(script, timeout=60):
    command = [sys.executable, "-c", KEEP, str(timeout), "bash", "--norc", "-c", script]
    outcome = msgspec.json.decode(subprocess.check_output(command, cwd="/", stdin=subprocess.DEVNULL), type=Outcome)
    assert outcome.exit_code == 0 or outcome.cut_short
    return outcome


@pytest.mark.parametrize(
    ("script", "timeout", "least"),
    [
        ("exit 0", 60, 1),
        ("exec dd if=/dev/zero of=/dev/null bs=100M count=1 conv=sparse status=none", 60, 100),
        ("exec dd if=/dev/zero of=/dev/null bs=1M count=300 status=none", 60, 300),
        ("exec sleep 600", 0.1, 1),
    ],
    ids=["tiny", "holds", "writes", "timed out"],
)
def test_one_process_needs_at_most_what_it_held_and_wrote(script, timeout, least):
    assert least * MIB <= outcome_of(script, timeout).memory_at_most < (least + 60) * MIB


@pytest.mark.parametrize(
    "script",
    [
        "/bin/true; exit 0",
        "sleep 600 & exit 0",
        "sleep 0.05 & exec sleep 0.2",
        "exec perl -e '$SIG{CHLD} = q(IGNORE); fork or exit; wait'",
    ],
    ids=["reaped", "left running", "never reaped", "SIGCHLD ignored"],
)
def test_a_command_that_had_a_child_has_no_known_bound(script):
    assert outcome_of(script).memory_at_most is None
