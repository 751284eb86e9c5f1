"""A real Docker or Podman engine with the busybox image, for tests that run in the guest."""

import contextlib
import http.client
import json
import socket
from pathlib import Path

from tests.support import images
from tests.support.guest_plugin import refuse_the_host
from tools.daemons import Daemon, finding, staged
from tools.programs import TOOLS

DOCKER = ("dockerd", "containerd", "containerd-shim-runc-v2", "runc")
PODMAN = ("podman", "conmon", "crun")
PODMAN_CONFIG = """\
[containers]
default_ulimits = []
default_sysctls = []
[engine]
cgroup_manager = "{driver}"
events_logger = "file"
lock_type = "file"
runtime = "{crun}"
conmon_path = ["{conmon}"]
conmon_env_vars = ["PATH=/usr/bin:/bin", "LD_LIBRARY_PATH={libraries}"]
[network]
network_backend = "cni"
"""


class Engine:
    def __init__(self, path):
        self.socket = str(path)

    def request(self, method, path, body=None):
        """The answer's text. The call must succeed."""
        is_json = isinstance(body, dict)
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(240)
            connection.sock.connect(self.socket)
            kind = {"Content-Type": "application/json" if is_json else "application/x-tar"}
            connection.request(method, path, json.dumps(body) if is_json else body, kind)
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status < 300, text
        return text

    def start(self, name, script, *, labels=None, **host_config):
        """Starts a busybox script, and gives the container's id."""
        body = {"Image": images.BUSYBOX, "Cmd": ["sh", "-c", script], "Labels": labels or {}, "NetworkDisabled": True}
        body["HostConfig"] = {"NetworkMode": "none", "LogConfig": {"Type": "none"}, **host_config}
        container_id = json.loads(self.request("POST", f"/containers/create?name={name}", body))["Id"]
        self.request("POST", f"/containers/{container_id}/start")
        return container_id

    def wait(self, name):
        """The exit code."""
        return json.loads(self.request("POST", f"/containers/{name}/wait"))["StatusCode"]


def docker(folder, *flags, driver="cgroupfs", prefix=()):
    """Use it in a `with`. `prefix` goes before the engine's command."""
    # The sockets under the second folder need a short path.
    command = [*prefix, staged("dockerd"), f"--data-root={folder}/data", f"--exec-root=/run/docker-{driver}"]
    command += [f"--host=unix://{folder}/api.sock", f"--pidfile={folder}/pid", "--bridge=none", "--iptables=false"]
    return _running([*command, *flags, f"--exec-opt=native.cgroupdriver={driver}"], folder, finding(*DOCKER))


def podman(folder, *, driver="cgroupfs", prefix=()):
    refuse_the_host()
    config = Path(folder, "containers.conf")
    # conmon starts Podman again to clean up, without the script that finds its unpacked libraries.
    libraries = ":".join(map(str, TOOLS.glob("debian/podman/**/lib/*-linux-gnu")))
    programs = {"crun": staged("crun"), "conmon": staged("conmon")}
    config.write_text(PODMAN_CONFIG.format(driver=driver, libraries=libraries, **programs))
    policy = Path("/etc/containers/policy.json")
    policy.parent.mkdir(exist_ok=True)
    policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    command = [*prefix, staged("podman"), f"--root={folder}/data", f"--runroot=/run/podman-{driver}"]
    command += ["--storage-driver=vfs", "system", "service", "--time=0", f"unix://{folder}/api.sock"]
    return _running(command, folder, finding(*PODMAN) | {"CONTAINERS_CONF": str(config)})


@contextlib.contextmanager
def _running(command, folder, environment):
    refuse_the_host()
    engine = Engine(Path(folder, "api.sock"))
    with Daemon(command, Path(folder, "engine.log"), env=environment) as daemon:
        daemon.wait_until(lambda: engine.request("GET", "/_ping"), 180)
        engine.request("POST", "/images/load", images.busybox(folder).read_bytes())
        try:
            yield engine
        finally:
            print(daemon.last_lines(5))
