"""The real command, as a user runs it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import NamedTuple

from tools.waiting import eventually

COMMAND = [sys.executable, "-m", "sandbox_exporter"]
_OURS = ("SANDBOX_EXPORTER_", "EXECD_", "OPENSANDBOX_", "KUBERNETES_", "DOCKER_HOST")
_SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def environment(extra=None):
    return {name: value for name, value in os.environ.items() if not name.startswith(_OURS)} | (extra or {})


def descriptor_limit(count):
    """A prefix for a command."""
    return ("sh", "-c", f'ulimit -n {count}; exec "$@"', "sh")


def cli(*arguments, env=None, timeout=100, **options):
    """Runs a command that ends by itself."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(env), timeout=timeout, **options)


class Answer(NamedTuple):
    status: int
    headers: object
    body: bytes

    def json(self):
        return json.loads(self.body)


class Scrape:
    def __init__(self, text):
        self.samples = []
        for match in filter(None, map(_SAMPLE.match, text.split("\n"))):
            labels = {name: json.loads(f'"{value}"', strict=False) for name, value in _LABEL.findall(match[2] or "")}
            self.samples.append((match[1], labels, float(match[3])))

    def series(self, name, **wanted):
        return [
            (labels, value) for each, labels, value in self.samples if each == name and wanted.items() <= labels.items()
        ]

    def value(self, name, **wanted):
        """The one matching series' value, or None where there is none."""
        found = self.series(name, **wanted)
        assert len(found) <= 1, found
        return found[0][1] if found else None

    def total(self, name, **wanted):
        return sum(value for _, value in self.series(name, **wanted))


class Exporter:
    """`serve` on a free loopback port, with its own state folder unless one is given. Use it in a `with` block."""

    def __init__(
        self, *arguments, state_dir=None, env=None, address="127.0.0.1:0", prefix=(), timeout=90, command="serve"
    ):
        self._scratch = tempfile.TemporaryDirectory()
        self.state_dir = Path(state_dir or f"{self._scratch.name}/state")
        self._log = Path(self._scratch.name, "log")
        env = env or {}
        self.token = env.get("SANDBOX_EXPORTER_ADMIN_TOKEN") or env.get("SANDBOX_EXPORTER_TOKEN")
        flags = ["--web.listen-address", address, "--state-dir", self.state_dir, *arguments]
        with self._log.open("w") as log:
            whole = [*prefix, *COMMAND, command, *map(str, flags)]
            self.process = subprocess.Popen(whole, stdout=log, stderr=log, env=environment(env))
        try:
            eventually(lambda: " at http" in self.log() or self.process.poll() is not None, timeout)
            assert self.process.poll() is None, self.log()
        except BaseException:
            self.stop()
            raise
        self.url = re.search(r" at (https?://\S+)", self.log())[1]
        self.port = int(self.url.rpartition(":")[2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        log = self.stop()
        assert "Traceback" not in log, log

    def stop(self):
        """Gives the log."""
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
        log = self.log() if self._log.exists() else ""
        self._scratch.cleanup()
        return log

    def log(self):
        return self._log.read_text()

    def open(self, path, *, method="GET", body=None, headers=None, timeout=60):
        """The response, unread, for a stream."""
        if headers is None:
            headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            return urllib.request.urlopen(
                urllib.request.Request(self.url + path, data, headers, method=method), timeout=timeout
            )
        except urllib.error.HTTPError as refusal:
            return refusal

    def request(self, path, **options):
        with self.open(path, **options) as response:
            return Answer(response.status, response.headers, response.read())

    def get(self, path):
        answer = self.request(path)
        assert answer.status == 200, answer
        return answer.json()

    def scrape(self):
        return Scrape(self.request("/metrics").body.decode())

    def record(self, sandbox_id):
        """None where there is no such sandbox."""
        answer = self.request(f"/v1/sandboxes/{urllib.parse.quote(sandbox_id, safe='')}")
        return answer.json() if answer.status == 200 else None

    def running(self, sandbox_id, timeout=30):
        return self._in_phase(sandbox_id, "running", timeout)

    def ended(self, sandbox_id, timeout=30):
        return self._in_phase(sandbox_id, "terminated", timeout)

    def records(self, query=""):
        """Every page."""
        found, cursor = [], ""
        while cursor is not None:
            answer = self.request(f"/v1/sandboxes?limit=200&cursor={cursor}&{query}")
            found += answer.json()
            cursor = answer.headers.get("X-Next-Cursor")
        return found

    def _in_phase(self, sandbox_id, phase, timeout):
        return eventually(lambda: (found := self.record(sandbox_id)) and found["phase"] == phase and found, timeout)


def events(response):
    """The messages of a stream of server-sent events, as dicts of their fields with `data` decoded."""
    fields = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            fields[name] = json.loads(value) if name == "data" else value
        elif fields and not value:
            yield fields
            fields = {}
