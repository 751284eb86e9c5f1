"""Real cgroups and real workloads, for tests in the guest."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from tools import in_guest
from tools.waiting import eventually

ROOT = Path("/sys/fs/cgroup")
SPIN = "while :; do :; done"
HOG = "/bin/busybox tail /dev/zero"
SLEEP = "/bin/busybox sleep"


@functools.cache
def blank_disk():
    """A block device of 1 GiB. The guest's own file systems keep no page cache that can be reclaimed."""
    with tempfile.NamedTemporaryFile() as backing:
        backing.truncate(1 << 30)
        subprocess.run(["/bin/busybox", "modprobe", "loop"], check=True)
        subprocess.run(["/bin/busybox", "losetup", "/dev/loop0", backing.name], check=True)
    return "/dev/loop0"


class Cgroup:
    def __init__(self, relative, files=None):
        assert in_guest(), "only a guest's cgroups may be changed"
        self.relative, self.path, self._pids = relative, ROOT / relative, []
        self.path.mkdir()
        self.write(files or {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.write({"cgroup.kill": 1})
        for pid in self._pids:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
        eventually(lambda: not self.read("cgroup.events", "populated"))
        for folder, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(folder)

    def child(self, name, files=None):
        self.write({"cgroup.subtree_control": "+cpuset +cpu +io +memory +pids"})
        child = Cgroup(f"{self.relative}/{name}", files)
        child._pids = self._pids
        return child

    def write(self, files):
        for name, value in files.items():
            (self.path / name).write_text(str(value))

    def read(self, name, key=None):
        words = (self.path / name).read_text().split()
        return int(words[words.index(key) + 1 if key else 0])

    def enter(self):
        """A command prefix that starts the rest inside this cgroup."""
        return ("/bin/busybox", "sh", "-c", f'echo $$ > {self.path}/cgroup.procs; exec "$@"', "sh")

    def start(self, script):
        """Runs a shell script inside, and gives its process id."""
        command = ["/bin/busybox", "sh", "-c", f"echo $$ > {self.path}/cgroup.procs; {script}"]
        quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
        self._pids.append(
            pid := os.posix_spawn(command[0], command, {}, file_actions=quiet, setsigdef=[signal.SIGPIPE])
        )
        return pid
