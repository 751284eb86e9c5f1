"""Holds the server to the committed OpenAPI file."""

import json
import re

import jsonschema
import openapi_spec_validator
import pytest
import yaml

from sandbox_exporter.app import App
from sandbox_exporter.cli.serve import backend_of
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.runtimes.scope import Scope
from sandbox_exporter.web import site
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.streams import Streams
from tests.support.exporter import cli
from tools import ROOT
from tools.generate import documents

SPEC = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
OPERATIONS = {
    (method.upper(), path): each for path, methods in SPEC["paths"].items() for method, each in methods.items()
}
del OPERATIONS["POST", "/v1/records"]  # only the hub has it


@pytest.mark.parametrize(("path", "text"), documents().items(), ids=documents())
def test_generated_documents_are_in_step(path, text):
    assert (ROOT / path).read_text() == text, "run `make generate`"


def test_it_is_valid_openapi():
    openapi_spec_validator.validate(SPEC)


async def test_it_has_every_route_and_no_other(tree, tmp_path):
    exporter = App(Scope(cgroupfs=str(tree.root), discover=("*",)), Config(), state_dir=str(tmp_path), clock=Clock())
    async with exporter.running() as node:
        health, access = exporter.health, Access({}, None, loopback=True, allow_anonymous=False)
        connections = Connections(health, most=9)
        routes = site.build(
            backend_of(exporter, node), access, connections, Streams(health, connections, most=9), {}
        ).router.routes()
    served = {(route.method, route.resource.canonical) for route in routes}
    assert {each for each in served if each[0] != "HEAD" and not each[1].startswith("/static/")} == OPERATIONS.keys()


def test_every_answer_is_as_described(tree, serve):
    tree.add("jobs/live", {"cpu.max": "50000 100000"})
    tree.add("jobs/dead")
    exporter = serve(env={"SANDBOX_EXPORTER_ADMIN_TOKEN": "admin", "SANDBOX_EXPORTER_TOKEN": "read"})
    tree.oom("jobs/dead")
    exporter.ended("dead")
    cli("run", "--no-cgroup", "--state-dir", exporter.state_dir, "--", "echo", "hello")
    records = exporter.records()
    assert len(records) == 3
    seen = set()
    for (method, path), described in sorted(OPERATIONS.items(), key=lambda each: each[0][0] == "DELETE"):
        for record in (*records, {"id": "absent", "uid": "absent"}):
            for token in ("", "read", "admin"):
                headers = {"X-EXECD-ACCESS-TOKEN": token}
                body = {"wait": {"timeout_ms": 0}, "steps": {"name": "a step"}}.get(path.rpartition("/")[2])
                with exporter.open(
                    path.format_map(record | {"index": 1}), method=method, body=body, headers=headers
                ) as response:
                    check(response, described["responses"], (method, path))
                    assert (response.status == 401) == (not token and "security" not in described), path
                    seen.add((method, path, response.status // 100))
    assert {(method, path) for method, path, kind in seen if kind == 2} == OPERATIONS.keys()


def check(response, answers, operation):
    assert str(response.status) in answers, operation
    content = answers[str(response.status)].get("content")
    if content:
        media_type = response.headers.get_content_type()
        assert media_type in content, operation
        if media_type == "application/json":
            schema = json.dumps(content[media_type]["schema"] | {"components": SPEC["components"]})
            # Closed, so that a key which the file lacks is an error.
            closed = re.sub(r'"type": "object", "properties"', r'"additionalProperties": false, \g<0>', schema)
            jsonschema.validate(json.load(response), json.loads(closed))
