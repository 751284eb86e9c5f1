"""The real `hub` command, and records to send to it."""

import hashlib
import json
import time

from sandbox_exporter.clock import to_iso
from tests.support.exporter import Exporter

JSON = {"Content-Type": "application/json"}


class Hub(Exporter):
    def __init__(self, *arguments, database=None, env=None, **options):
        env = (env or {}) | ({"SANDBOX_EXPORTER_DATABASE_URL": database} if database else {})
        super().__init__(*arguments, env=env, command="hub", **options)

    def send(self, body, token=None, **headers):
        return self.request(
            "/v1/records", method="POST", body=body, headers=as_holder_of(token or self.token) | headers
        )


def as_holder_of(token):
    return JSON | ({"Authorization": f"Bearer {token}"} if token else {})


def write_tokens(path, **tokens):
    """Each token is its own name."""
    listed = [
        {"name": name, "sha256": hashlib.sha256(name.encode()).hexdigest(), **rest} for name, rest in tokens.items()
    ]
    path.with_suffix(".new").write_text(json.dumps({"tokens": listed}))
    return path.with_suffix(".new").replace(path)


def ended(name, *, age=60, **changes):
    start, end = to_iso(time.time() - age - 10), to_iso(time.time() - age)
    record = {"id": name, "uid": name, "revision": 2, "phase": "terminated", "reason": "Exited"}
    return record | {"started_at": start, "ended_at": end} | changes


def running(name, **changes):
    return ended(name, revision=1, phase="running", reason=None, ended_at=None) | changes


def crash(server):
    server.process.kill()
    server.process.wait()
