"""A node's cgroups and log links, as ordinary folders."""

import hashlib
import uuid
from pathlib import Path

from tests.support.exporter import Exporter
from tests.support.tree import MIB, Tree, memory

LIMITED = {"memory.max": 512 * MIB}
PAUSE = {**memory(MIB // 4), "pids.current": 1}


def id_of(name):
    return hashlib.sha256(name.encode()).hexdigest()


def uid_of(name):
    return str(uuid.UUID(id_of(name)[:32]))


def ids(exporter, **labels):
    """Of the sandboxes that have series."""
    return sorted(
        found["sandbox"] for found, _ in exporter.scrape().series("sandbox_cpu_usage_seconds_total", **labels)
    )


def outcome(record):
    return record["reason"], record["reason_source"], record["exit_code"]


class Node:
    def __init__(self, folder, *, logs=True):
        self.folder = Path(folder)
        self.tree = Tree(self.folder / "cgroup")
        self.links = self.folder / "log" / "containers"
        if logs:
            self.links.mkdir(parents=True)

    def serve(self, *arguments, config="", **options):
        (self.folder / "config.yaml").write_text(config)
        flags = ["--path.cgroupfs", self.tree.root, "--path.logs", self.links.parent]
        return Exporter(*flags, "--config.file", self.folder / "config.yaml", *arguments, **options)

    def pod(self, name, **options):
        return Pod(self, name, **options)


class Pod:
    """Made with a pause container, whose files are like any other's unless `pause` gives them. None makes none."""

    def __init__(self, node, name, *, namespace="default", uid=None, files=None, pause=()):
        self.node, self.name, self.namespace = node, name, namespace
        self.uid = uid or uid_of(f"{namespace}/{name}")
        self.path = f"kubepods/burstable/pod{self.uid}"
        node.tree.add(self.path, files)
        if pause is not None:
            self.start("pause", dict(pause), link=False)

    def id(self, container):
        return id_of(f"{self.uid}/{container}")

    def cgroup(self, container):
        return f"{self.path}/{self.id(container)}"

    def start(self, container="main", files=LIMITED, *, link=True):
        """What follows a `#` in the name tells the runs of a restarted container apart."""
        self.node.tree.add(self.cgroup(container), files)
        if link:
            self.link(container)
        return self.cgroup(container)

    def link(self, container):
        name = container.partition("#")[0]
        link = self.node.links / f"{self.name}_{self.namespace}_{name}-{self.id(container)}.log"
        link.symlink_to(f"{self.node.links.parent}/pods/{self.namespace}_{self.name}_{self.uid}/{name}/0.log")
