"""A real kubelet and containerd, for tests that run in the guest.

pytestmark = pytest.mark.programs(*kubelet.PROGRAMS)

with Kubelet(tmp_path) as node:
    node.run(pod("hog", "tail /dev/zero", memory="48Mi"))
    node.wait_for("hog", ended)
"""

import contextlib
import json
import subprocess
import urllib.request
from pathlib import Path

from tests.support import images
from tests.support.guest_plugin import refuse_the_host
from tools.daemons import Daemon, finding, staged

PROGRAMS = ("kubelet", "containerd", "containerd-shim-runc-v2", "ctr", "runc")
NODE = "node"
# On the guest's loopback interface. A kubelet will not take 127.0.0.1 as its node's address.
NODE_ADDRESS = "192.0.2.1"
SOCKET = "/run/containerd/containerd.sock"

CONTAINERD_CONFIG = """\
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
"""


def pod(name, script, *, namespace="default", labels=None, container="main", **limits):
    """A pod that runs a busybox script once, under limits such as `memory="48Mi", cpu="500m"`."""
    main = {"name": container, "image": images.BUSYBOX, "command": ["sh", "-c", script]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels or {}},
        "spec": {"restartPolicy": "Never", "containers": [{**main, "resources": {"limits": limits}}]},
    }


def ended(status):
    return status.get("phase") in ("Succeeded", "Failed")


def ready(status):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", ()))


class Kubelet:
    """Use it in a `with`. It takes its pods from `api`, an ApiServer on port 443, or else runs static pods.

    A static pod is called NAME-node, and cannot use secrets, config maps or a service account. `settings` are
    laid over the kubelet's configuration.
    """

    def __init__(self, folder, *, api=None, **settings):
        refuse_the_host()
        self.folder, self._api, self._settings = Path(folder), api, settings
        self._manifests = self.folder / "manifests"
        self._manifests.mkdir(parents=True)

    def __enter__(self):
        environment = finding(*PROGRAMS)
        subprocess.run(["ip", "address", "replace", f"{NODE_ADDRESS}/32", "dev", "lo"], check=True)
        with contextlib.ExitStack() as stack:
            containerd = stack.enter_context(
                Daemon(self._containerd(), self.folder / "containerd.log", env=environment)
            )
            containerd.wait_until(Path(SOCKET).exists, 180)
            self.load(images.busybox(self.folder))
            self.daemon = stack.enter_context(Daemon(self._kubelet(), self.folder / "kubelet.log", env=environment))
            self.daemon.wait_until(lambda: self.get("/healthz") and Path("/var/log/pods").exists(), 300)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def load(self, archive):
        command = [staged("ctr"), "--namespace", "k8s.io", "images", "import", archive]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def run(self, manifest):
        """Starts a pod, on the node's network because there is no other."""
        manifest = {**manifest, "spec": {**manifest["spec"], "hostNetwork": True, "nodeName": NODE}}
        if self._api:
            self._api.create(manifest)
            return
        draft = self.folder / "draft.json"
        draft.write_text(json.dumps(manifest))
        draft.rename(self._manifests / f"{manifest['metadata']['name']}.json")

    def remove(self, name):
        if self._api:
            self._api.request("DELETE", f"/api/v1/namespaces/{self.find(name)['metadata']['namespace']}/pods/{name}")
        else:
            (self._manifests / f"{name}.json").unlink()

    def find(self, name):
        """The pod with its status, or None."""
        pods = self._api.request("GET", "/api/v1/pods") if self._api else json.loads(self.get("/pods"))
        return next(
            (each for each in pods["items"] or () if each["metadata"]["name"] in (name, f"{name}-{NODE}")), None
        )

    def wait_for(self, name, condition, timeout=300):
        """The pod, once `condition` holds for its status."""

        def holds():
            found = self.find(name)
            assert found, f"there is no pod {name}"
            assert condition(found["status"]), f"{found['status']}\n{self.logs(name)}"
            return found

        return self.daemon.wait_until(holds, timeout)

    def logs(self, name):
        return "".join(path.read_text() for path in sorted(Path("/var/log/pods").glob(f"*_{name}[_-]*/*/*.log")))

    def get(self, path):
        """From the kubelet's read-only port, which has `/pods` and `/metrics/cadvisor`."""
        with urllib.request.urlopen(f"http://127.0.0.1:10255{path}", timeout=60) as response:
            return response.read().decode()

    def _containerd(self):
        config = self.folder / "containerd.toml"
        config.write_text(CONTAINERD_CONFIG.format(folder=self.folder, pause=images.BUSYBOX))
        return [staged("containerd"), "--config", config]

    def _kubelet(self):
        config = self.folder / "kubelet.json"
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{SOCKET}",
            "staticPodPath": str(self._manifests),
            "cgroupDriver": "cgroupfs",
            "address": "127.0.0.1",
            "readOnlyPort": 10255,
            # Its other port would take a certificate, which is slow to make under emulation.
            "enableServer": False,
            "authentication": {"webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "resolvConf": "",
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "localStorageCapacityIsolation": False,
            "evictionHard": {"memory.available": "50Mi"},
            "imageGCHighThresholdPercent": 100,
        }
        config.write_text(json.dumps(settings | self._settings))
        command = [staged("kubelet"), f"--config={config}", f"--hostname-override={NODE}", f"--node-ip={NODE_ADDRESS}"]
        command += [f"--root-dir={self.folder}/kubelet", f"--cert-dir={self.folder}/pki"]
        return command + ([f"--kubeconfig={self._api.kubeconfig}"] if self._api else [])
