"""A host of ordinary folders with a mock engine."""

import contextlib
import tempfile

from tests.discovery.mock_engine import MockEngine
from tests.discovery.node import Node, id_of

CONFIG = "labels: {owner: [team, org], workload: [suite], task: [task], export: [commit]}"


class Host:
    def __init__(self, node, engine, exporter):
        self.node, self.tree, self.engine, self.exporter = node, node.tree, engine, exporter

    def start(self, name, **details):
        self.tree.add(cgroup(name))
        self.engine.run(id_of(name), name, **details)

    def is_connected(self):
        return self.exporter.scrape().value("sandbox_exporter_name_source_up", source="engine")

    def barrier(self, name):
        """Returns once the exporter has seen everything before it, in the tree and from the engine."""
        self.start(name)
        self.tree.end(cgroup(name))
        self.engine.die(id_of(name), 0)
        self.exporter.ended(name)


def cgroup(name):
    return f"system.slice/docker-{id_of(name)}.scope"


@contextlib.contextmanager
def running_host(folder, *flags):
    node = Node(folder)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as short, MockEngine(f"{short}/api") as engine:
        node.tree.add(cgroup("elder"))
        engine.run(id_of("elder"), "elder", labels={"tier": "gold"})
        with node.serve(
            "--discover=auto", f"--docker.socket=unix://{engine.socket}", *flags, config=CONFIG
        ) as exporter:
            yield Host(node, engine, exporter)
        assert set(engine.requests) == {("GET", "/containers/json"), ("GET", "/events")}
