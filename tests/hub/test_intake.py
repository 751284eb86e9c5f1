"""`POST /v1/records`, with good batches and bad ones."""

import gzip
import json

import pytest

from sandbox_exporter.forwarding.wire import MAX_BATCH_BYTES, MOST_RECORDS
from tests.hub.hubs import JSON, Hub, ended
from tests.support.exporter import cli
from tools.waiting import free_port


@pytest.fixture(scope="module")
def hub():
    with Hub() as started:
        yield started


def test_a_bad_batch_is_refused_whole(hub):
    whole = json.dumps([ended("never")]).encode()
    for body in (
        b"",
        b"{}",
        whole[:-1],
        b"\xff",
        b"[" * 100_000,
        gzip.compress(whole)[:-9],
        b"\x1f\x8bnot gzip at all",
    ):
        answer = hub.send(body)
        assert (answer.status, list(answer.json())) == (400, ["error"]), body[:20]
    expands = gzip.compress(b" " * (MAX_BATCH_BYTES + 1) + whole, 1)
    for body in (expands, [ended("never")] * (MOST_RECORDS + 1), gzip.compress(b"[" + b"0," * 3_000_000 + b"0]", 1)):
        assert hub.send(body).status == 413
    assert hub.send(b"[]", **{"Content-Length": str(MAX_BATCH_BYTES + 1)}).status == 413
    assert hub.send(whole, Origin="http://other.example").status == 403
    assert hub.record("never") is None


def test_a_bad_record_blocks_no_other(hub):
    bad = [
        7,
        {"id": "x"},
        ended("x", uid=""),
        ended("x", uid="../x"),
        ended("x", reason="Vanished"),
        ended("x", ended_at="yesterday"),
        ended("x", kills=[{"at": "soon"}]),
        ended("x", usage={"oom_kills": 1 << 70}),
        ended("x", usage={"memory_peak_bytes": -1}, size={"memory_bytes": 0}),
        ended("x", history="none"),
        ended("x", message="x" * (1 << 20)),
    ]
    answer = hub.send(gzip.compress(b"\xef\xbb\xbf" + json.dumps([*bad, ended("good")]).encode() + b"\r\n")).json()
    assert (answer["accepted"], [each["index"] for each in answer["refused"]]) == (1, [*range(len(bad))])
    assert (hub.record("x"), hub.record("good")["reason"]) == (None, "Exited")
    assert hub.get("/v1/overview")["mode"] == "hub"


def test_an_older_exporters_record_is_filled_in_and_a_newer_ones_loses_nothing(hub):
    kill = {"at": ended("")["ended_at"], "cause": "gpu_memory", "device": 3}
    newer = ended("newer", cause="gpu_memory", gpus=[{"model": "x"}], usage={"gpu_seconds": 4.5}, kills=[kill])
    assert hub.send([{"id": "older", "uid": "older", "phase": "running"}, newer]).json()["accepted"] == 2
    assert hub.record("older")["usage"]["cpu_seconds"] is None
    annotated = hub.request("/v1/sandboxes/newer", method="PATCH", body={"outcome": "ok"}, headers=JSON).json()
    for shown in (annotated, hub.record("newer"), *hub.records("q=newer")):
        assert (shown["cause"], shown["gpus"], shown["usage"]["gpu_seconds"]) == ("gpu_memory", newer["gpus"], 4.5)
        assert (kill.items() <= shown["kills"][0].items(), shown["outcome"], "original" in shown) == (True, "ok", False)


def test_a_wrong_setting_gets_one_line_and_shows_no_password(tmp_path):
    for url in (f"postgresql://hub:s3cret@127.0.0.1:{free_port()}/x", "postgresql://hub:s3cret/x@127.0.0.1/x"):
        flags = ("--state-dir", tmp_path, "--web.listen-address", "127.0.0.1:0")
        done = cli("hub", *flags, env={"SANDBOX_EXPORTER_DATABASE_URL": url})
        assert (done.returncode, done.stderr.count("\n"), "s3cret" in done.stderr) == (2, 1, False), done.stderr
    assert "no credential" in cli("hub", "--state-dir", tmp_path, "--web.listen-address", ":0").stderr
