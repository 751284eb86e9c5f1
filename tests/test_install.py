"""Installed outside the checkout, it serves."""

import os
import shutil
import subprocess
import sys
import urllib.request

import pytest

from tests.support.exporter import environment
from tools import ROOT
from tools.daemons import Daemon
from tools.waiting import free_port


@pytest.mark.timeout(400)
def test_a_wheel_built_from_a_git_url_serves(tmp_path):
    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path, stdout=subprocess.DEVNULL)

    # A repository of the working files, so that this tests them and not the last commit.
    source = tmp_path / "source"
    shutil.copytree(ROOT / "exporter", source / "exporter", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init", "-q"), ("add", "."), ("commit", "-qm", "All")):
        run(*git, *arguments)

    pip = (sys.executable, "-m", "pip", "-q", "--disable-pip-version-check")
    run(*pip, "wheel", "--no-deps", f"git+{source.as_uri()}")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(*pip, "--python", "venv/bin/python", "install", "--no-compile", *tmp_path.glob("*.whl"))

    command, port = tmp_path / "venv/bin/sandbox-exporter", free_port()
    run(command, "rules")
    serve = [command, "serve", "--state-dir", "state", "--web.listen-address", f"127.0.0.1:{port}"]

    def get(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.read()

    with Daemon(serve, tmp_path / "log", cwd=tmp_path, env=environment({"PYTHONPATH": os.devnull})) as daemon:
        assert b"\nsandbox_memory_usage_bytes{" in daemon.wait_until(lambda: get("/metrics"), 60)
        assert b"<title>" in get("/")
