import hashlib
import socket

import pytest

from sandbox_exporter.web.tokens import OVERLAP_SECONDS, Token, digest_of
from tests.support.exporter import cli
from tools.waiting import eventually

READ, ADMIN = "read-s3cret", "admin-s3cret"


def status(exporter, path="/metrics", method="GET", **headers):
    return exporter.request(path, method=method, headers={k.replace("_", "-"): v for k, v in headers.items()}).status


def test_tokens(tree, serve, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf" + READ.encode() + b"\r\n")
    environment = {"SANDBOX_EXPORTER_TOKEN_FILE": str(tmp_path / "token"), "SANDBOX_EXPORTER_ADMIN_TOKEN": ADMIN}
    exporter = serve(env=environment | {"EXECD_ACCESS_TOKEN": "execd"})
    for path in ("/metrics", "/metrics/watch", "/v1/events", "/v1/sandboxes", "/v1/sandboxes/x"):
        answer = exporter.request(path, headers={})
        assert (answer.status, list(answer.json())) == (401, ["error"])
    assert [status(exporter, path) for path in ("/ping", "/-/healthy", "/-/ready")] == [200] * 3
    assert status(exporter, Authorization=f"bearer {READ}", Host="node-7.example") == 200
    assert status(exporter, X_EXECD_ACCESS_TOKEN=READ) == status(exporter, X_EXECD_ACCESS_TOKEN=ADMIN) == 200
    for wrong in ("execd", READ[:-1], READ + "x", "", "\xe9"):
        assert status(exporter, X_EXECD_ACCESS_TOKEN=wrong) == 401
    assert status(exporter, f"/metrics?token={READ}") == 401
    assert status(exporter, "/v1/sandboxes/x", "DELETE", Authorization=f"Bearer {READ}") == 403
    assert status(exporter, "/v1/sandboxes/x", "DELETE", Authorization=f"Bearer {ADMIN}") == 404

    with socket.create_connection(("127.0.0.1", exporter.port)) as client:
        client.sendall(f"GET /metrics HTTP/1.1\r\nAuthorization: Bearer {READ}\0\r\n\r\n".encode())
        assert b" 400 " in client.recv(100)
    assert "s3cret" not in exporter.log()


def test_a_verifier_admits_the_raw_token_and_not_itself(serve):
    digest = hashlib.sha256(READ.encode()).hexdigest()
    verifier = f"sha256:kid:nonce:{digest}"
    exporter = serve(env={"EXECD_ACCESS_TOKEN": verifier})
    assert [status(exporter, X_EXECD_ACCESS_TOKEN=each) for each in (READ, verifier, digest)] == [200, 401, 401]


def test_with_no_credential_only_loopback_names_are_served_and_admin_is_off(serve):
    exporter = serve()
    for host in ("localhost:1", "LOCALHOST", "127.0.0.1:44772", "[::1]:44772"):
        assert status(exporter, Host=host) == 200
    for host in ("rebound.example", "localhost.example:44772", "127.0.0.1.example"):
        assert status(exporter, Host=host) == 403
    assert "Access-Control-Allow-Origin" not in exporter.request("/metrics", headers={"Origin": "null"}).headers
    assert status(exporter, "/v1/sandboxes/x", "DELETE") == 403


def test_anonymous_access_serves_any_name(tree, serve):
    assert status(serve("--discover", "*", "--web.allow-anonymous"), Host="node-7.example") == 200


@pytest.mark.parametrize("address", ["0.0.0.0:0", ":0", "[::]:0"])
def test_it_refuses_to_listen_beyond_loopback_with_no_credential(address, tmp_path):
    result = cli("serve", "--web.listen-address", address, "--state-dir", tmp_path)
    assert result.returncode == 2
    assert "--web.allow-anonymous" in result.stderr


def test_a_token_follows_its_file(serve, tmp_path):
    (file := tmp_path / "token").write_text(READ)
    exporter = serve(env={"SANDBOX_EXPORTER_TOKEN_FILE": str(file), "SANDBOX_EXPORTER_ADMIN_TOKEN": ADMIN})
    file.write_text("second")
    eventually(lambda: status(exporter, Authorization="Bearer second") == 200, 15)
    assert status(exporter, Authorization=f"Bearer {READ}") == 200
    file.write_text("")
    eventually(lambda: "is empty" in exporter.log(), 15)
    assert [status(exporter), status(exporter, Authorization="Bearer ")] == [401, 401]
    file.write_text(ADMIN)
    eventually(lambda: status(exporter, "/v1/sandboxes/x", "DELETE", Authorization=f"Bearer {ADMIN}") == 403, 15)
    assert "second" not in exporter.log()


@pytest.mark.parametrize("change", [lambda file: file.write_text("new"), lambda file: file.unlink()])
def test_a_replaced_token_lasts_for_the_overlap_and_no_longer(tmp_path, change):
    (file := tmp_path / "token").write_text("old")
    now = 0
    token = Token({"TOKEN_FILE": str(file)}, "TOKEN", lambda: now)
    change(file)
    now = OVERLAP_SECONDS - 1
    assert (token.accepts(digest_of("old")), token.accepts(digest_of("new"))) == (True, file.exists())
    now = OVERLAP_SECONDS + 1
    assert (token.accepts(digest_of("old")), token.accepts(digest_of(""))) == (False, False)
