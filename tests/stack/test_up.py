import json
import socket
import subprocess
import sys

from tests.support.exporter import environment
from tests.support.tree import Tree
from tools import ROOT
from tools.daemons import Daemon
from tools.programs import program
from tools.servers import fetch
from tools.waiting import free_port

COMMAND = [sys.executable, "-m", "tools.stack"]


def test_it_starts_everything_with_your_thresholds_and_leaves_nothing_running(tmp_path):
    program("prometheus"), program("alertmanager")
    (tmp_path / "config.yml").write_text("thresholds: {cpu_high_pct: 42}")
    Tree(tmp_path / "cgroup").add("box")
    ports = {name: free_port() for name in ("exporter", "prometheus", "alertmanager", "webhook")}
    flags = [f"--{name}-port={port}" for name, port in ports.items()]
    flags += [f"--config.file={tmp_path}/config.yml", f"--path.cgroupfs={tmp_path}/cgroup", "--cgroup=box"]
    env = environment({"XDG_STATE_HOME": str(tmp_path), "SANDBOX_EXPORTER_TOKEN": "a-token-for-the-tests"})
    api = f"http://127.0.0.1:{ports['prometheus']}/api/v1"
    with Daemon([*COMMAND, *flags], tmp_path / "log", cwd=ROOT, env=env) as stack:
        stack.wait_until(lambda: json.loads(fetch(f"{api}/query?query=sandbox_info"))["data"]["result"], 100)
        assert b"0.42" in fetch(f"{api}/rules")
    assert stack.process.returncode == 0, stack.last_lines()
    for port in ports.values():
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", port))


def test_a_port_in_use_is_one_line_with_the_remedy():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flag = f"--exporter-port={taken.getsockname()[1]}"
        result = subprocess.run([*COMMAND, flag], cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "--exporter-port PORT" in result.stderr
