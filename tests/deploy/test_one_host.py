"""The Compose file and the systemd unit. tests/runtimes runs both."""

import http.client
import os
import socket
import socketserver
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from tests.deploy import shipped
from tools import ROOT
from tools.daemons import Daemon
from tools.programs import program


def test_systemd_finds_nothing_to_remark_on():
    result = subprocess.run([program("systemd-analyze"), "verify", shipped.UNIT], capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_compose_listens_on_loopback_only():
    for name, service in shipped.compose()["services"].items():
        assert "ports" not in service
        if service["network_mode"] != "none":
            flags = dict(flag.split("=", 1) for flag in service.get("command") or () if "=" in flag)
            address = flags.get("--web.listen-address") or service["environment"]["GF_SERVER_HTTP_ADDR"]
            assert address.partition(":")[0] == "127.0.0.1", name
            assert not flags.get("--cluster.listen-address"), name


def test_compose_mounts_the_shipped_files_read_only():
    mounts = [mount for service in shipped.compose()["services"].values() for mount in service["volumes"]]
    binds = [mount for mount in mounts if mount["type"] == "bind"]
    assert all(mount["read_only"] for mount in binds)
    ours = {Path(mount["source"]) for mount in binds if Path(mount["source"]).is_relative_to(ROOT)}
    assert {ROOT / "alerts", ROOT / "grafana/dashboards"} <= ours
    assert all(path.exists() for path in ours)


@pytest.fixture
def gate(tmp_path_factory):
    """Real nginx on the shipped config, with no capabilities, before an engine that notes what reaches it."""
    folder, reached = tmp_path_factory.mktemp("gate"), []

    class Engine(BaseHTTPRequestHandler):
        def do_GET(self):
            reached.append(self.path)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")

        do_POST = do_DELETE = do_GET

    def status(method, path):
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(f"{folder}/gate/docker.sock")
            connection.request(method, path)
            with connection.getresponse() as response:
                return response.status

    config = shipped.COMPOSE.with_name("docker-gate.conf").read_text()
    (folder / "conf").write_text(config.replace("/tmp/", f"{folder}/").replace(":/run/", f":{folder}/"))
    (folder / "gate").mkdir()
    powerless = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    with (
        socketserver.UnixStreamServer(f"{folder}/docker.sock", Engine) as engine,
        Daemon([*powerless, program("nginx"), "-e", "stderr", "-c", folder / "conf"], folder / "log") as nginx,
    ):
        nginx.wait_until(lambda: status("GET", "/"))
        threading.Thread(target=engine.serve_forever, args=(0.05,), daemon=True).start()
        yield status, reached
        engine.shutdown()


def test_the_gate_passes_on_only_the_listing_and_the_events(gate):
    status, reached = gate
    allowed = ["/containers/json", "/events?since=1&filters=%7B%7D"]
    assert [status("GET", path) for path in allowed] == [200, 200]
    refused = ["POST /containers/create", "POST /events", "DELETE /containers/json", "GET /containers/a/json"]
    refused += ["GET /containers/a/archive?path=/", "GET /events/../containers/a/export"]
    assert {status(*request.split()) for request in refused} == {403}
    assert reached == allowed
