"""A token with `owners` sees nothing of others, on an exporter or on the hub. A node's token sees nothing at all."""

import hashlib
import json

import pytest
import yaml

from sandbox_exporter.errors import UserError
from sandbox_exporter.web.tokens_file import TokensFile
from tests.hub.hubs import as_holder_of, ended, running, write_tokens
from tests.support.exporter import events
from tests.support.tree import MIB, keyed, memory
from tools import ROOT
from tools.waiting import eventually

SPEC = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
TOKENS = {
    "all": {"role": "admin"},
    "ours": {"role": "admin", "owners": ["default"]},
    "theirs": {"role": "admin", "owners": ["secret-team"]},
    "harness": {"role": "annotate", "owners": ["default"]},
    "reader": {"role": "read"},
    "nodes": {"role": "node"},
}
BODIES = {"wait": {"timeout_ms": 0}, "steps": {"name": "x"}, "records": []}


def cgroup_of(pod):
    digits = hashlib.sha256(pod.encode()).hexdigest()
    return f"kubepods/pod{digits[:8]}/{digits}"


@pytest.fixture
def servers(tree, serve, hubs, tmp_path):
    """An exporter and its hub, with a running and an ended sandbox of another team, and a running one of ours."""
    tokens = ("--web.tokens-file", write_tokens(tmp_path / "tokens.yaml", **TOKENS))
    hub = hubs(*tokens)
    (tmp_path / "containers").mkdir()
    for name, namespace in (("secret-live", "secret-team"), ("secret-dead", "secret-team"), ("mine", "default")):
        (tmp_path / f"containers/{name}_{namespace}_main-{cgroup_of(name)[-64:]}.log").touch()
        tree.add(cgroup_of(name), {"memory.max": 1024 * MIB, **memory(500 * MIB)})
    flags = ("--discover", "kubernetes", "--path.logs", tmp_path, "--hub.url", hub.url, *tokens)
    node = serve(*flags, env={"SANDBOX_EXPORTER_HUB_TOKEN": "nodes"})
    hub.token = node.token = "all"
    tree.oom(cgroup_of("secret-dead"))
    assert hub.ended("secret-dead")["owner"] == "secret-team"
    return node, hub


def test_no_route_shows_another_teams_sandboxes(tree, servers):
    tree.end(cgroup_of("mine"), {"memory.events": keyed(low=0, high=0, max=0, oom=0, oom_kill=1, oom_group_kill=1)})
    for server in servers:
        assert "secret-live" in json.dumps(server.ended("mine")["findings"])  # the host ran out, so it names neighbours
        server.get("/v1/overview")  # so that an answer for another token is at hand
        before = {each["uid"]: (each["outcome"], each["steps"]) for each in server.records()}
        for path, methods in SPEC["paths"].items():
            for method, described in methods.items():
                for record in server.records() if "{" in path else [{}]:
                    if path != "/v1/events" and (method == "get" or record.get("owner") != "default"):
                        walk(server, method.upper(), path.format(index=1, **record), record, "security" in described)
        assert before == {each["uid"]: (each["outcome"], each["steps"]) for each in server.records()}
        for query in ("team=secret-team", "q=secret", "phase=running"):
            assert server.request(f"/v1/sandboxes?{query}", headers=as_holder_of("ours")).json() == []
        assert server.request("/v1/events", headers=as_holder_of("nodes")).status == 403
        with server.open("/v1/events", headers=as_holder_of("ours") | {"Last-Event-ID": "0"}) as response:
            for event in events(response):
                assert "secret-" not in json.dumps(event)
                if event["event"] == "ended":
                    break


def walk(server, method, path, record, is_public):
    body = {"outcome": "x"} if method == "PATCH" else BODIES.get(path.rpartition("/")[2], {})
    for token in ("ours", "nodes"):
        answer = server.request(
            path, method=method, body=None if method == "GET" else body, headers=as_holder_of(token)
        )
        assert b"secret-" not in answer.body, (method, path)
        if token == "nodes" and not is_public and path != "/v1/records":
            assert answer.status in (403, 404), (method, path)
        elif record.get("owner") == "secret-team":
            assert answer.status == 404, (method, path)


def test_roles_and_a_change_of_the_file(servers, tmp_path):
    def status(server, token, path, method="GET", body=None):
        return server.request(f"/v1/sandboxes/{path}", method=method, body=body, headers=as_holder_of(token)).status

    for server in servers:
        tokens = ("reader", "harness", "theirs", "wrong")
        assert [status(server, each, "mine/metrics") for each in tokens] == [200, 200, 404, 401]
        assert [status(server, each, "mine", "PATCH", {}) for each in tokens] == [403, 200, 404, 401]
        assert [status(server, each, "mine/steps", "POST", {"name": "x"}) for each in tokens] == [403, 200, 404, 401]
        assert [status(server, each, "mine", "DELETE") for each in tokens] == [403, 403, 404, 401]

    node, hub = servers
    taken = [running("mine", uid=hub.record(name)["uid"], revision=99) for name in ("mine", "secret-live")]
    answer = hub.send([ended("probed"), ended("forged", owner="secret-team"), *taken], "harness").json()
    assert ([each["index"] for each in answer["refused"]], hub.record("probed")["owner"]) == ([1, 2, 3], "default")
    assert hub.send([], "reader").status == 403

    write_tokens(tmp_path / "tokens.yaml", new={"role": "read"})
    for server in servers:
        eventually(lambda server=server: [status(server, each, "mine") for each in ("reader", "new")] == [401, 200])
    (tmp_path / "tokens.yaml").write_text("tokens: [")
    eventually(lambda: [status(node, each, "mine") for each in (None, "new")] == [401, 401])


@pytest.mark.parametrize(
    "entry",
    [
        "sha256: s3cret, role: read",
        f"sha256: {'a' * 64}, role: root",
        f"sha256: {'a' * 64}, role: read, owner: [ml]",
        f"sha256: {'a' * 64}, role: read, owners: ",
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, entry):
    (tmp_path / "tokens.yaml").write_text(f"tokens:\n  - {{name: a, {entry}}}")
    with pytest.raises(UserError, match=r"tokens\[0\]") as refusal:
        TokensFile(str(tmp_path / "tokens.yaml"))
    assert "s3cret" not in str(refusal.value)
