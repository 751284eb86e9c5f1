"""A sandbox made of ordinary folders, in which the real script runs under a real shell."""

import shlex
import shutil
import subprocess

from sandbox_exporter.probe.script import script
from tools.programs import program

MEMINFO = "MemTotal:  8388608 kB\nMemFree:  4194304 kB\nMemAvailable:  6291456 kB\nSwapTotal:  0 kB\nSwapFree:  0 kB\n"


def shell(name):
    return [program("busybox"), "sh"] if name == "busybox" else [shutil.which(name)]


class Inside:
    def __init__(self, tree, cgroup="0::/box"):
        self.tree, self.proc = tree, tree.root.parent / "proc"
        self.is_dead = False
        self.write(
            {
                "self/cgroup": f"{cgroup}\n",
                "self/status": "Name:\thead\nCpus_allowed_list:\t0-3\n",
                "meminfo": MEMINFO,
                "uptime": "500.00 900.00\n",
                "sys/kernel/hostname": "guest\n",
            }
        )

    def write(self, files):
        for name, content in files.items():
            (self.proc / name).parent.mkdir(parents=True, exist_ok=True)
            (self.proc / name).write_text(content)

    def process(self, pid, name, *, mib=1, cpu=0, started=400):
        pages = mib * 256
        fields = ["S", *[0] * 10, cpu * 100, 0, 0, 0, 20, 0, 1, 0, started * 100, pages * 8192, pages, *[0] * 28]
        stat = f"{pid} ({name}) {' '.join(map(str, fields))}\n"
        self.write({f"{pid}/stat": stat, f"{pid}/statm": f"{2 * pages} {pages} 0 1 0 {pages} 0\n"})

    def execute(self, text=None, *, under="dash", **options):
        if self.is_dead:
            raise ConnectionError("the sandbox is unreachable")
        roots = f"cgroupfs={shlex.quote(str(self.tree.root))} proc={shlex.quote(str(self.proc))}"
        text = (text or script()).replace("cgroupfs=/sys/fs/cgroup proc=/proc", roots)
        done = subprocess.run([*shell(under), "-c", text], capture_output=True, check=True, **options)
        assert done.stderr == b""
        return done.stdout
