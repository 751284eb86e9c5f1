"""What a harness says of a run, the filters that find it again, and waiting for a run that is yet to appear."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.exporter import events
from tools.waiting import eventually

JSON = {"Content-Type": "application/json"}


def patch(server, name, body, **headers):
    return server.request(f"/v1/sandboxes/{name}", method="PATCH", body=body, headers=JSON | headers)


def said(record):
    return record["outcome"], record["task"], record["labels"]


def test_an_annotation_is_in_every_answer_and_outlives_the_writer(tree, serve, tmp_path):
    tree.add("jobs/a")
    tree.add("jobs/other")
    first = serve(state_dir=tmp_path / "state")
    revisions = [first.record("a")["revision"]]
    for body in ({"task": "django-1", "labels": {"k": "v", "gone": "x"}}, {"outcome": "ok", "labels": {"gone": None}}):
        revisions.append(patch(first, "a", body).json()["revision"])
    first.stop()

    exporter, expected = serve(state_dir=tmp_path / "state"), ("ok", "django-1", {"k": "v"})
    live = exporter.record("a")
    shown = [live, *exporter.records("task=django-1"), exporter.get(f"/v1/overview/{live['uid']}")["record"]]
    with exporter.open("/v1/events") as response:
        tree.end("jobs/a")
        shown.append(next(events(response))["data"])
    shown.append(exporter.request("/v1/sandboxes/a/wait", method="POST").json())
    for query in ("label=k=v", "q=djan", "task=django-1&since=1h&until=2100-01-01"):
        shown += exporter.records(query)
    assert [said(each) for each in shown] == [expected] * 8

    after = patch(exporter, "a", {"outcome": "failed", "task": None}).json()
    assert (said(after), exporter.records("task=django-1")) == (("failed", None, {"k": "v"}), [])
    revisions += [live["revision"], shown[-1]["revision"], after["revision"]]
    assert revisions == sorted(set(revisions))


def test_a_bad_body_or_a_foreign_origin_changes_nothing(tree, serve):
    tree.add("jobs/a")
    exporter = serve()
    for body in ({"reason": "Exited"}, {"outcome": 1}, {"task": "x" * 257}, {"labels": {"": "v"}}, [], b"{", b"\xff"):
        assert patch(exporter, "a", body).status == 400
    assert patch(exporter, "a", {"labels": {str(number): "" for number in range(65)}}).status == 400
    assert patch(exporter, "b", {}).status == 404
    for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Content-Type": "text/plain"}):
        assert patch(exporter, "a", {"outcome": "x"}, **headers).status == 403
    assert said(exporter.record("a")) == (None, None, {})
    assert patch(exporter, "a", b'\xef\xbb\xbf{"outcome": "x"}\r\n', Origin=exporter.url).json()["outcome"] == "x"
    for query in ("label=k", "label=k=1&label=k=2", "since=yesterday", "until=2027-13-01", "since=5"):
        assert exporter.request(f"/v1/sandboxes?{query}").status == 400
    assert len(exporter.records("since=2001-01-01T10:00:00+02:00&until=4102444800")) == 1
    assert [len(exporter.records(f"until={each}")) for each in ("9999-12-31T23:59-23:00", "9999999999d")] == [1, 0]


def test_the_token_for_reading_cannot_write(tree, serve):
    tree.add("jobs/a")
    exporter = serve(env={"SANDBOX_EXPORTER_TOKEN": "read", "SANDBOX_EXPORTER_ADMIN_TOKEN": "admin"})
    tokens = ("", "read", "admin")
    assert [patch(exporter, "a", {}, Authorization=f"Bearer {each}").status for each in tokens] == [401, 403, 200]


def test_wait_for_one_that_is_yet_to_appear(tree, serve):
    exporter = serve()

    def wait(**body):
        return exporter.request("/v1/sandboxes/a/wait", method="POST", body=body)

    assert wait().status == wait(appear=True, timeout_ms=20).status == 404
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(wait, appear=True)
        eventually(lambda: exporter.scrape().value("sandbox_exporter_streams") == 1)
        tree.add("jobs/a")
        exporter.running("a")
        tree.oom("jobs/a")
    assert waiting.result().json()["reason"] == "OOMKilled"
