"""A node of ordinary folders under a real API server. The tests play its kubelet."""

import time

from tests.discovery import cluster
from tests.discovery.node import Node
from tests.support.tree import memory_events

CONFIG = "labels: {owner: [team], export: [commit]}"
FLAGS = ("--discover=kubernetes", "--node-name=here")


class Cluster:
    def __init__(self, api, folder):
        self.api, self.node = api, Node(folder, logs=False)
        self.account = cluster.Account(api, folder / "account", cluster.shipped_rbac())
        runtime_class = {"metadata": {"name": "gvisor"}, "handler": "runsc"}
        api.create({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **runtime_class})

    def serve(self, *flags, **options):
        flags = (*FLAGS, *self.account.flags, *flags)
        return self.node.serve(*flags, config=CONFIG, env=self.account.environment, **options)

    def create(
        self, name, containers=("main",), *, labels=None, annotations=None, metadata=None, requests=None, **spec
    ):
        """Gives the pod with its pause container started. `requests` is by container."""
        env, requests = [{"name": "PASSWORD", "value": "hunter1"}], requests or {}
        specified = [
            {"name": each, "image": "swe:1", "env": env, "resources": {"requests": requests.get(each)}}
            for each in containers
        ]
        spec = {"nodeName": "here", "containers": specified} | spec
        metadata = {"name": name, "labels": labels, "annotations": annotations, **(metadata or {})}
        made = self.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})["metadata"]
        uid = (annotations or {}).get("kubernetes.io/config.mirror", made["uid"])
        return self.node.pod(name, namespace=made["namespace"], uid=uid)

    def run(self, name, containers=("main",), **options):
        pod = self.create(name, containers, **options)
        for container in containers:
            pod.start(container, link=False)
        self.report(pod, *(status(pod, container) for container in containers))
        return pod

    def report(self, pod, *statuses, **fields):
        self.say(pod, containerStatuses=statuses, **fields)

    def say(self, pod, **fields):
        self.api.request("PATCH", f"{url(pod)}/status", {"status": fields})

    def label(self, pod, labels):
        self.api.request("PATCH", url(pod), {"metadata": {"labels": labels}})

    def end(self, pod, exit_code, reason="Error", *, kills=0, **fields):
        self.node.tree.end(pod.cgroup("main"), {"memory.events": memory_events(kills=kills)})
        self.report(pod, status(pod, "main", terminated(pod, "main", exit_code, reason)), **fields)


def url(pod):
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def terminated(pod, run, exit_code, reason="Error", **fields):
    """It began and ended just now, unless the fields say otherwise."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    named = {"containerID": f"containerd://{pod.id(run)}", "startedAt": now, "finishedAt": now}
    return {"terminated": {"exitCode": exit_code, "reason": reason, **named, **fields}}


def status(pod, run, state=None, **fields):
    named = {"name": run.partition("#")[0], "containerID": f"containerd://{pod.id(run)}"}
    return {**named, "state": state or {"running": {}}, **fields}


def is_connected(exporter):
    return exporter.scrape().value("sandbox_exporter_name_source_up", source="kubernetes")
