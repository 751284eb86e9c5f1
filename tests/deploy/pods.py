"""A rendered pod's command, run as a process of this machine, with its volumes as folders and its port on loopback."""

import base64
import itertools
import re
import ssl
import urllib.error
import urllib.request

from tests.deploy.shipped import only
from tests.support.exporter import COMMAND, environment
from tools.daemons import Daemon
from tools.waiting import free_port

FIELDS = {"spec.nodeName": "node-1", "status.podIP": "127.0.0.1", "metadata.name": "pod-1"}
_versions = itertools.count()


def project(folder, files):
    """Writes or replaces a secret or a config map as the kubelet does: by one link that all its files go through."""
    version = folder / f"..{next(_versions)}"
    version.mkdir()
    for name, content in files.items():
        (version / name).write_text(content)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").rename(folder / "..data")


def secret(name, files):
    data = {key: base64.b64encode(text.encode()).decode() for key, text in files.items()}
    return {"kind": "Secret", "metadata": {"name": name}, "data": data}


def content(objects, kind, name):
    found = only(kind, objects, name)
    return {key: base64.b64decode(text).decode() if kind == "Secret" else text for key, text in found["data"].items()}


def lay_out(volume, objects, folder):
    """Makes the folder, with the files of the volume's secret or config map if it has one."""
    folder.mkdir(parents=True)
    if source := volume.get("secret"):
        files = content(objects, "Secret", source["secretName"])
        items = source.get("items") or [{"key": key, "path": key} for key in files]
        project(folder, {item["path"]: files[item["key"]] for item in items})
    elif source := volume.get("configMap"):
        project(folder, content(objects, "ConfigMap", source["name"]))


class Pod:
    """`folder/NAME` is the volume NAME. `addresses` replaces the hosts and ports that only a cluster has."""

    def __init__(self, workload, objects, folder, addresses=None):
        spec = workload["spec"]["template"]["spec"]
        (self._container,) = spec["containers"]
        self.folder, self.port = folder, free_port()
        self._probe = self._container["readinessProbe"]["httpGet"]
        self.url = f"{self._probe['scheme'].lower()}://127.0.0.1:{self.port}"
        own = self._container["ports"][0]["containerPort"]
        self._replaced = {f"=:{own}": f"=127.0.0.1:{self.port}", f":{own}": f":{self.port}", **(addresses or {})}
        for volume in spec["volumes"]:
            lay_out(volume, objects, folder / volume["name"])
        for mount in self._container["volumeMounts"]:
            assert "subPath" not in mount, "the kubelet never updates such a mount"
            self._replaced[mount["mountPath"]] = str(folder / mount["name"])
        for file in folder.glob("config/*.yml"):
            file.write_text(self._local(file.read_text()))
        if (folder / "container-names").exists():
            (folder / "containers").symlink_to("container-names")
            self._replaced["/host/log"] = str(folder)

    def start(self):
        """Gives the Daemon, once the pod's readiness probe passes."""
        variables = {"XDG_STATE_HOME": self._local("/state")}
        for each in self._container["env"]:
            field = each.get("valueFrom", {}).get("fieldRef")
            variables[each["name"]] = FIELDS[field["fieldPath"]] if field else self._local(each["value"])
        words = [self._local(word) for word in self._container["args"]]
        words = [re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], word) for word in words]
        assert not any(".svc" in word for word in words), "give an address on loopback for each service"
        daemon = Daemon([*COMMAND, *words], self.folder / "log", env=environment(variables))
        try:
            daemon.wait_until(lambda: self.get(self._probe["path"]))
        except AssertionError:
            daemon.stop()
            raise
        return daemon

    def get(self, path, token=""):
        authority = self.folder / "tls/ca.crt"
        context = ssl.create_default_context(cafile=authority) if authority.exists() else None
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {token}"})
        try:
            with urllib.request.urlopen(request, timeout=60, context=context) as response:
                return response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                raise AssertionError(f"{path}: {error.code} {error.read().decode()}") from None

    def _local(self, text):
        longest_first = "|".join(map(re.escape, sorted(self._replaced, key=len, reverse=True)))
        return re.sub(longest_first, lambda found: self._replaced[found[0]], text)
