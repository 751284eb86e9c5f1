"""Servers that a test starts and stops."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from tools import in_guest
from tools.programs import program
from tools.waiting import eventually


class Daemon:
    """A process with its output in a log file. As a context manager, it is stopped on the way out."""

    def __init__(self, command, log, **options):
        self.log = Path(log)
        with open(log, "ab") as output:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)

    def wait_until(self, condition, timeout=60):
        """As `eventually`, but gives up as soon as the process has ended, and shows its log."""
        try:
            result = eventually(lambda: self.process.poll() is not None or condition(), timeout, interval=0.25)
            assert self.process.poll() is None, f"it exited with status {self.process.returncode}"
        except AssertionError as error:
            raise AssertionError(f"{self.process.args[0]}: {error}\n{self.last_lines()}") from error
        return result

    def last_lines(self, count=30):
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-count:])

    def stop(self, grace=10):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def staged(name):
    """As `program`, but in the guest a copy in memory, which starts far sooner than one on the shared file system."""
    if not in_guest():
        return program(name)
    copy = Path("/run/scratch/bin", name)
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(program(name), copy)
    return str(copy)


def finding(*names):
    """An environment whose PATH starts with these programs, for a server that runs them by name."""
    folders = dict.fromkeys(os.path.dirname(staged(name)) for name in names)
    return {**os.environ, "PATH": os.pathsep.join([*folders, os.environ["PATH"]])}
