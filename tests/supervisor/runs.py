"""Starting `run` and reading what it leaves."""

import contextlib
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

import psutil

from sandbox_exporter.cli.main import main
from sandbox_exporter.store.sqlite import SqliteStore
from tests.support.exporter import COMMAND, cli, environment
from tools.waiting import eventually


def forked(*arguments, output=os.devnull, prepare=lambda: None):
    """The command in a fork of this process, which saves an interpreter's start. Gives its process id."""
    import sandbox_exporter.cli.run
    import sandbox_exporter.yaml_file  # noqa: F401

    if pid := os.fork():
        return pid
    status = 99
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(output, os.O_CREAT | os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        sys.stdout = sys.stderr = open(1, "w", buffering=1)  # noqa: SIM115
        prepare()
        status = main([str(each) for each in arguments])
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def stored(state_dir):
    """Oldest first, as they are on the disk."""
    if database := SqliteStore.open_existing(str(state_dir)):
        with contextlib.closing(database):
            return list(database.scan())
    return []


def running(state_dir):
    """The newest record, once it runs."""
    return eventually(lambda: (found := stored(state_dir)) and found[-1].phase == "running" and found[-1], 60)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def process_in(path):
    """The process whose id a command writes to this file."""
    return psutil.Process(int(eventually(lambda: Path(path).read_text().strip(), 60)))


def has_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Runner:
    """The real commands on one state folder. They leave this machine's cgroups alone."""

    def __init__(self, folder):
        self.folder, self.state = folder, folder / "state"
        self._started = []

    def arguments(self, script, *flags):
        command = ["sh", "-c", script] if isinstance(script, str) else script
        return [str(each) for each in ("run", "--no-cgroup", "--state-dir", self.state, *flags, "--", *command)]

    def run(self, script, *flags, **options):
        return cli(*self.arguments(script, *flags), cwd=self.folder, start_new_session=True, **options)

    def start(self, script, *flags, **options):
        command = [*COMMAND, *self.arguments(script, *flags)]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
        self._started.append(
            subprocess.Popen(command, cwd=self.folder, env=environment(), start_new_session=True, **options)
        )
        return self._started[-1]

    def sandboxes(self, action, *arguments, **options):
        return cli("sandboxes", action, "--state-dir", self.state, *arguments, **options)

    def last(self):
        return stored(self.state)[-1]

    def close(self):
        for process in self._started:
            with process:
                process.kill()


def until(name):
    """Shell that waits for a file."""
    return f"until [ -e {name} ]; do sleep 0.05; done"
