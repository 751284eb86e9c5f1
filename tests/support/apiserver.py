"""A real kube-apiserver and etcd on loopback, with RBAC on.

No controller or scheduler runs: give a pod its `nodeName`, and change its status with `request`.
"""

import contextlib
import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

from tests.support import certificates
from tools import in_guest
from tools.daemons import Daemon, staged
from tools.programs import program
from tools.waiting import free_port

PROGRAMS = ("kube-apiserver", "etcd", "openssl")


class ApiServer:
    """Use it in a `with`. `stop()` and `start()` make an outage that keeps the data, the port and the tokens."""

    def __init__(self, folder, *, port=None, flags=()):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca_file, _ = certificates.issue(self.folder, "ca")
        self.token = secrets.token_hex()  # the administrator's
        self.kubeconfig = self.folder / "kubeconfig"
        self._flags = flags
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._tls = ssl.create_default_context(cafile=self.ca_file)
        self._stack = contextlib.ExitStack()
        certificates.issue(self.folder, "server", by="ca")
        certificates.issue(self.folder, "signer")
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(kubeconfig))

    def __enter__(self):
        peers = f"http://127.0.0.1:{free_port()}"
        etcd = [staged("etcd"), "--data-dir=etcd", f"--initial-cluster=default={peers}"]
        etcd += [f"--listen-client-urls={self._etcd_url}", f"--advertise-client-urls={self._etcd_url}"]
        etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
        with self._stack:
            self._stack.enter_context(Daemon(etcd, self.folder / "etcd.log", cwd=self.folder))
            self.start()
            self.add_namespace("default")
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        flags = {
            "etcd-servers": self._etcd_url,
            "bind-address": "127.0.0.1",
            "secure-port": self.port,
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            # So that a kubelet tells its pods to find the API at 127.0.0.1:443.
            "service-cluster-ip-range": "127.0.0.0/24",
            "tls-cert-file": "server.crt",
            "tls-private-key-file": "server.key",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://localhost",
            "service-account-key-file": "signer.crt",
            "service-account-signing-key-file": "signer.key",
        }
        command = [staged("kube-apiserver"), *(f"--{name}={value}" for name, value in flags.items()), *self._flags]
        self._server = Daemon(command, self.folder / "apiserver.log", cwd=self.folder)
        self._stack.callback(self._server.stop, 0)
        self._server.wait_until(lambda: self.request("GET", "/readyz"), 600 if in_guest() else 90)

    def stop(self):
        self._server.stop(0)

    def request(self, method, path, body=None, *, token=None):
        """The answer, decoded if it is JSON. PATCH is a merge patch. A refusal raises `Refused`."""
        headers = {
            "Authorization": f"Bearer {token or self.token}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            with urllib.request.urlopen(request, context=self._tls, timeout=60) as response:
                is_json = response.headers.get_content_type() == "application/json"
                return json.load(response) if is_json else response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                raise Refused(error.code, error.read().decode()) from None

    def create(self, manifest, namespace="default"):
        """Creates a built-in object, in `namespace` unless it names its own or belongs to none."""
        version, kind = manifest["apiVersion"], manifest["kind"]
        group = "/api/v1" if version == "v1" else f"/apis/{version}"
        resource = next(found for found in self.request("GET", group)["resources"] if found["kind"] == kind)
        scope = f"/namespaces/{manifest['metadata'].get('namespace', namespace)}" if resource["namespaced"] else ""
        return self.request("POST", f"{group}{scope}/{resource['name']}?fieldValidation=Strict", manifest)

    def add_namespace(self, name):
        """Creates a namespace with what controllers would put in it."""
        for kind, object_name, rest in (
            ("Namespace", name, {}),
            ("ServiceAccount", "default", {}),
            ("ConfigMap", "kube-root-ca.crt", {"data": {"ca.crt": self.ca_file.read_text()}}),
        ):
            try:
                self.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": object_name}, **rest}, name)
            except Refused as refusal:
                if refusal.status != 409:
                    raise

    def token_of(self, namespace, service_account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def kubectl(self, *arguments, stdin=None):
        """Its output. The call must succeed."""
        command = [program("kubectl"), "--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "cache"]
        result = subprocess.run([*command, *arguments], input=stdin, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout


class Refused(AssertionError):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status
