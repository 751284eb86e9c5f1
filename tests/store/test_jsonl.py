import gzip
import json
import subprocess
import sys

import pytest

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.store import jsonl

WRITER = """
import os, sys
from sandbox_exporter.store.jsonl import append
for writer in range(50):
    if not os.fork():
        for turn in range(4):
            append(sys.argv[1], [writer, turn, "x" * 20_000])
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(50)]))
"""


def test_fifty_writers_after_a_cut_off_line_lose_nothing(tmp_path):
    path = tmp_path / "runs.jsonl"
    path.write_text('{"id": "cut')
    subprocess.run([sys.executable, "-c", WRITER, path], check=True)
    cut, *rest = path.read_text().splitlines()
    assert cut == '{"id": "cut'
    assert sorted(json.loads(line)[:2] for line in rest) == [[w, t] for w in range(50) for t in range(4)]


def test_a_record_with_a_newline_stays_one_line(tmp_path):
    jsonl.append(tmp_path / "new", Record(id="a\nb", phase="terminated"))
    assert [json.loads(bytes(line))["id"] for line in jsonl.lines(str(tmp_path / "new"))] == ["a\nb"]


def test_appending_to_a_pipe():
    program = "from sandbox_exporter.store.jsonl import append; append('/dev/stdout', [1])"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[1]\n"


def test_appending_refuses_what_it_cannot_or_must_not_write(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        jsonl.append(tmp_path / "missing" / "file", 1)
    packed = gzip.compress(b"1\n")
    (tmp_path / "packed").write_bytes(packed)
    with pytest.raises(UserError, match="gzipped"):
        jsonl.append(tmp_path / "packed", 2)
    assert (tmp_path / "packed").read_bytes() == packed


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_keep_their_endings_and_report_progress(tmp_path, pack):
    path = tmp_path / "any-name"
    path.write_bytes(pack(b"1\r\n\n2"))
    steps = []
    assert list(map(bytes, jsonl.lines(str(path), steps.append))) == [b"1\r\n", b"\n", b"2"]
    assert sum(steps) == path.stat().st_size


def test_a_cut_off_gzip_gives_every_whole_line_first(tmp_path):
    path = tmp_path / "cut.gz"
    path.write_bytes(gzip.compress(b"".join(b"%d\n" % number for number in range(1000)))[:-8])
    seen = []
    with pytest.raises(jsonl.Damaged, match="cut off"):
        seen.extend(jsonl.lines(str(path)))
    assert len(seen) == 1000


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(jsonl, "LONGEST_LINE", 4096)
    with pytest.raises(jsonl.Damaged, match="longer than 4 KiB"):
        next(jsonl.lines("/dev/zero"))


@pytest.mark.parametrize("block", [3, 64, 1 << 18])
def test_joined_gzip_files_and_long_lines_at_any_block_size(tmp_path, monkeypatch, block):
    monkeypatch.setattr(jsonl, "_BLOCK", block)
    expected = [b"a" * 5000 + b"\n", b"b\n", b"c" * 64 + b"\n"]
    (tmp_path / "joined").write_bytes(b"".join(map(gzip.compress, expected)))
    assert list(map(bytes, jsonl.lines(str(tmp_path / "joined")))) == expected


def test_gzip_with_a_wrong_checksum_is_reported(tmp_path):
    (tmp_path / "bad").write_bytes(gzip.compress(b"1\n")[:-8] + bytes(8))
    with pytest.raises(jsonl.Damaged, match="damaged"):
        list(jsonl.lines(str(tmp_path / "bad")))
