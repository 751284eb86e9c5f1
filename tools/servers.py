"""Prometheus and Alertmanager on loopback. They run the shipped files, with only the addresses changed."""

import json
import shutil
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from tools import ROOT
from tools.daemons import Daemon, staged
from tools.programs import TOOLS, program
from tools.waiting import free_port

ALERTS = ROOT / "alerts"
WEBHOOK_PORT = 44780
ALERTMANAGER_TEMPLATES = "/usr/share/prometheus/alertmanager"


def fetch(url, data=None, headers=()):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, dict(headers)), timeout=120) as response:
            return response.read()
    except urllib.error.HTTPError as error:
        with error:
            raise AssertionError(f"{url}: {error.code} {error.read().decode()}") from None


class _Server(Daemon):
    def __init__(self, command, folder, port):
        self.address = f"127.0.0.1:{port or free_port()}"
        self.url = f"http://{self.address}"
        listen = [f"--web.listen-address={self.address}", f"--web.external-url={self.url}"]
        super().__init__([*command, *listen], folder / "log", cwd=folder)
        try:
            self.wait_until(lambda: fetch(f"{self.url}/-/ready"), timeout=180)
        except BaseException:
            self.stop()
            raise


class Prometheus(_Server):
    """Started again on the same folder, it keeps its data. `targets` is addresses, or a file to discover them in."""

    def __init__(self, folder, targets, *, alertmanager=None, token=None, rules=None, port=None):
        folder.mkdir(parents=True, exist_ok=True)
        config = yaml.safe_load((ALERTS / "prometheus/prometheus.yml").read_text())
        config["rule_files"] = [
            str(path) for path in rules or (ALERTS / Path(name).name for name in config["rule_files"])
        ]
        (job,), (notified,) = config["scrape_configs"], config["alerting"]["alertmanagers"]
        if isinstance(targets, Path):
            job |= {"static_configs": [], "file_sd_configs": [{"files": [str(targets)]}]}
        else:
            job["static_configs"][0]["targets"] = list(targets)
        notified["static_configs"][0]["targets"] = [alertmanager.address] if alertmanager else []
        if token:
            (folder / "token").touch(0o600)
            (folder / "token").write_text(token)
            job["authorization"] = {"credentials_file": str(folder / "token")}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
        super().__init__([staged("prometheus"), *flags], folder, port)

    def get(self, path, **parameters):
        return json.loads(fetch(f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def post(self, path, **parameters):
        return json.loads(fetch(f"{self.url}/api/v1/{path}", urllib.parse.urlencode(parameters).encode()))["data"]

    def query(self, expr):
        """Pairs of labels and value."""
        return [(row["metric"], float(row["value"][1])) for row in self.post("query", query=expr)["result"]]

    def value(self, expr):
        """The one value, or None if there is none."""
        rows = self.query(expr)
        assert len(rows) <= 1, rows
        return rows[0][1] if rows else None

    def rule_groups(self):
        return self.get("rules")["groups"]


def alertmanager_templates():
    return Path(f"{Path(program('alertmanager')).parents[2]}{ALERTMANAGER_TEMPLATES}")


def _alertmanager_in(folder):
    """Debian's build reads its built-in templates from a fixed place, which only installing the package fills.

    That would need root and start a service. So an unpacked one runs as a copy that looks in its working folder.
    """
    binary, fixed = Path(program("alertmanager")), ALERTMANAGER_TEMPLATES
    if not binary.is_relative_to(TOOLS):
        return binary
    for template in alertmanager_templates().glob("*.tmpl"):
        shutil.copy(template, folder)
    copy = folder / "alertmanager"
    copy.write_bytes(binary.read_bytes().replace(fixed.encode(), b".".ljust(len(fixed), b"/")))
    copy.chmod(0o755)
    return copy


class Alertmanager(_Server):
    def __init__(self, folder, webhook, *, edit=None, port=None):
        shutil.copytree(ALERTS / "alertmanager", folder, dirs_exist_ok=True)
        path = folder / "alertmanager.yml"
        config = yaml.safe_load(path.read_text().replace(f"http://127.0.0.1:{WEBHOOK_PORT}/", webhook.url))
        if edit:
            edit(config)
        path.write_text(yaml.safe_dump(config))
        flags = [f"--config.file={path}", f"--storage.path={folder}/data", "--cluster.listen-address="]
        super().__init__([_alertmanager_in(folder), *flags], folder, port)

    def send(self, alerts):
        fetch(f"{self.url}/api/v2/alerts", json.dumps(alerts).encode(), {"Content-Type": "application/json"})

    def alerts(self):
        return json.loads(fetch(f"{self.url}/api/v2/alerts"))


class Listener:
    """A socketserver that runs in a thread for the length of a `with` block."""

    def __init__(self, server):
        self.server = server
        self.address = f"127.0.0.1:{server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


class Webhook(Listener):
    """Keeps each JSON body that is posted to it, with the time as `received_at`. It also stands in for Slack."""

    def __init__(self, *, port=0, on_message=None):
        self.messages = []
        deliver = on_message or self.messages.append

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                deliver({**body, "received_at": time.time()})
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"ok")

            def log_message(self, *_):
                pass

        super().__init__(ThreadingHTTPServer(("127.0.0.1", port), Handler))
        self.url = f"http://{self.address}/"

    def about(self, workload):
        return [message for message in self.messages if message["groupLabels"].get("workload") == workload]
