"""Runs a command as root on a real cgroup v2 kernel: Debian's, booted by virtme-ng under software emulation.

    python -m tests.support.guest --out results 'cat /sys/fs/cgroup/cgroup.controllers >$GUEST_OUT/controllers'

The guest reads this machine's files and has only a loopback interface. What it writes is lost, except in $GUEST_OUT.
"""

import argparse
import compileall
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools import GUEST_BOOT_FLAG, ROOT, programs

BOOTS = 3  # now and then the emulated kernel panics as it starts, while it rewrites its own code
HOST_PROGRAMS = ("qemu-system-x86_64", "busybox", "cpio", "file", "ip", "xz")
PASSED_VARIABLES = ("CI", "LD_LIBRARY_PATH")
# The guest's root caches nothing, which makes Python slow to start, so these are mounted again with a cache.
CACHED_FOLDERS = (ROOT, *([] if sys.base_prefix.startswith("/usr") else [sys.base_prefix]))
# With fixed addresses QEMU translates a program once, not at every start. The hardening only slows emulation.
KERNEL_OPTIONS = "apparmor=0 norandmaps mitigations=off init_on_alloc=0"

# Going from no CPU quota to one, or back, makes the kernel rewrite its own code, and emulated CPUs do not always
# survive that. So one cgroup holds a quota for as long as the guest lives.
START_SCRIPT = """\
ip link set lo up
dmesg --console-level 2  # an OOM report takes a second on the emulated serial line
for folder in {cached}; do
  tag=$(findmnt -no SOURCE "$folder") && umount "$folder" &&
    mount -t 9p -o ro,version=9p2000.L,trans=virtio,access=any,msize=524288,cache=loose "$tag" "$folder"
done
cp /bin/busybox /run/busybox && mount --bind /run/busybox /bin/busybox
mkdir {temporary} && mount -t tmpfs -o mode=1777 tmpfs {temporary}
for controller in cpuset cpu io memory pids; do echo +$controller >/sys/fs/cgroup/cgroup.subtree_control; done
mkdir /sys/fs/cgroup/keep-quota
echo '100000 100000' >/sys/fs/cgroup/keep-quota/cpu.max
cd {directory}
touch {job}/began
env {variables} bash -c {command} </dev/null >{job}/output 2>&1
echo $? >{job}/status
sync
"""

# Ends the guest when a pipe from its owner closes, so that none outlives an owner that was killed.
TIED_TO_OWNER = '{ read -r -u "$0"; kill -KILL 0; } & exec "$@"'


class Guest:
    """One boot, which starts at once and ends with its command. Raises `programs.Unavailable` where it cannot.

    The command finds the content of the folder `given` in $GUEST_IN. What it leaves in $GUEST_OUT is copied to `out`.
    """

    def __init__(self, command, *, given=None, out=None, timeout=900.0, directory=ROOT):
        launcher = _prepare()
        self._deadline = time.monotonic() + timeout
        self._job = Path(tempfile.mkdtemp(prefix="guest-", dir="/var/tmp"))
        if given:
            shutil.copytree(given, self._job / "in")
        self._kept_in = out
        self.out = self._job / "out"
        self.out.mkdir()
        (self._job / "output").touch()
        (self._job / "start").write_text(self._script(command, directory))
        # virtme-ng will not start without a terminal.
        self._descriptors = (*os.openpty(), *os.pipe())
        self._launcher = [*launcher, "--cwd", "/", "--rwdir", self._job, "--exec", f"bash {self._job}/start"]
        self._boots_left = BOOTS
        self._boot()

    def _boot(self):
        _, terminal, lifeline, _ = self._descriptors
        self._boots_left -= 1
        with open(self._job / "console", "ab") as console:
            self._process = subprocess.Popen(
                ["bash", "-c", TIED_TO_OWNER, str(lifeline), *self._launcher],
                env={**os.environ, "PATH": _search_path()},
                stdin=terminal,
                pass_fds=[lifeline],
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def _script(self, command, directory):
        variables = {name: os.environ[name] for name in PASSED_VARIABLES if name in os.environ}
        variables |= {"PATH": _search_path(), "LANG": "C.UTF-8", "TMPDIR": "/run/scratch"}
        variables |= {"GUEST_IN": self._job / "in", "GUEST_OUT": self.out}
        return START_SCRIPT.format(
            temporary=variables["TMPDIR"],
            cached=shlex.join(map(str, CACHED_FOLDERS)),
            directory=shlex.quote(str(directory)),
            variables=shlex.join(f"{name}={value}" for name, value in variables.items()),
            command=shlex.quote(command),
            job=self._job,
        )

    @property
    def running(self):
        """False once the guest has stopped or its time is up."""
        if self._process.poll() is not None and self._boots_left and not (self._job / "began").exists():
            self._boot()
        return self._process.poll() is None and time.monotonic() < self._deadline

    @property
    def status(self):
        """The command's exit status, or None if it has not finished."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int((self._job / "status").read_text())
        return None

    @property
    def output(self):
        return (self._job / "output").read_bytes()

    def last_words(self):
        console = (self._job / "console").read_text(errors="replace").splitlines()[-30:]
        cause = "ran out of time" if time.monotonic() >= self._deadline else "stopped"
        return "\n".join([f"The guest {cause}. The end of its console:", *console])

    def close(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        for descriptor in self._descriptors:
            os.close(descriptor)
        if self._kept_in:
            shutil.copytree(self.out, self._kept_in, dirs_exist_ok=True)
        shutil.rmtree(self._job)


def _prepare():
    """Fetches what a boot needs, and gives the start of virtme-ng's command line."""
    vng = shutil.which("vng", path=_search_path())
    if not vng:
        raise programs.Unavailable("the guest needs Linux and virtme-ng, which `make test` installs there")
    for name in HOST_PROGRAMS:
        programs.locate(name)
    kernel = programs.debian_kernel(os.environ.get("GUEST_KERNEL", "6.12"))
    # Compiling under emulation is slow, and the guest could not keep the result.
    for folder in ("exporter", "tests", "tools"):
        compileall.compile_dir(ROOT / folder, quiet=2)
    size = ["--cpus", os.environ.get("GUEST_CPUS", "2"), "--memory", os.environ.get("GUEST_MEMORY", "4G")]
    shared = [word for folder in CACHED_FOLDERS for word in ("--rodir", folder)]
    return [
        vng,
        "--verbose",
        "--disable-kvm",
        "--run",
        kernel,
        *size,
        *shared,
        "--append",
        f"{KERNEL_OPTIONS} {GUEST_BOOT_FLAG}",
    ]


def _search_path():
    return os.pathsep.join([str(Path(sys.executable).parent), programs.SEARCH_PATH])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", metavar="DIR", help="where to copy what the command leaves in $GUEST_OUT")
    parser.add_argument("--timeout", metavar="SECONDS", type=float, default=900)
    parser.add_argument("command", help="a bash command line")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        guest = Guest(options.command, out=options.out, timeout=options.timeout, directory=Path.cwd())
    except programs.Unavailable as error:
        return str(error)
    with contextlib.closing(guest):
        shown, running = 0, True
        while running:
            time.sleep(0.25)
            running = guest.running
            shown += sys.stdout.buffer.write(guest.output[shown:])
            sys.stdout.buffer.flush()
        return guest.last_words() if guest.status is None else guest.status


if __name__ == "__main__":
    sys.exit(main())
