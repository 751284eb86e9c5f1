"""`run` inside the services and scopes of a real systemd, which it must never get stopped."""

import itertools
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sandbox_exporter.units import MIB
from tests.kernel.cgroups import HOG
from tests.supervisor import runs
from tests.support import NOBODY, systemd
from tools.programs import program
from tools.waiting import eventually

TOOLS = ("systemctl", "systemd-run", "busctl")
pytestmark = pytest.mark.programs(*systemd.PROGRAMS, *TOOLS, "busybox")

# It may read any file, because Python may be installed where only root can look.
AS_USER = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
AS_USER += ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
AS_USER += ("env", f"XDG_RUNTIME_DIR=/run/user/{NOBODY}")
USER_SLICE = f"user.slice/user-{NOBODY}.slice"
WHERE = "busybox cat /proc/self/cgroup"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def on_machine():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        path = os.pathsep.join(dict.fromkeys(os.path.dirname(program(name)) for name in TOOLS))
        with systemd.running(folder) as prefix:
            systemd.start_user_manager(prefix, folder)
            yield [*prefix, "env", f"PATH={path}:{os.environ['PATH']}"]


class Caller:
    """A unit whose shell script has `run` as a command."""

    def __init__(self, on_machine, folder):
        self._on_machine, self.folder, self.state = on_machine, folder, folder / "state"

    def start(self, kind, script, *properties, hidden=None):
        """`kind` is a service of root's, a scope of a user's, or a login: a user in a scope of the system's."""
        self.name = f"caller-{next(_numbers)}.{'service' if kind == 'service' else 'scope'}"
        self._manager = [*AS_USER, "systemctl", "--user"] if kind == "scope" else ["systemctl"]
        run = shlex.join([sys.executable, "-m", "sandbox_exporter", "run", "--state-dir", str(self.state)])
        (self.folder / "run").write_text(f'#!/bin/sh\nexec {run} --record runs.jsonl "$@"\n')
        (self.folder / "run").chmod(0o755)
        if hidden:
            script = f"unshare --mount sh -c {shlex.quote(f'{hidden}; {script}')}"
        (self.folder / "script").write_text(f"cd {self.folder}; exec >>output 2>&1\n{script}\n")
        shell = ["sh", self.folder / "script"]
        options = ["--quiet", "--unit", self.name, *(f"-p{each}" for each in ("DefaultDependencies=no", *properties))]
        libraries = [f"--setenv={name}" for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ]
        command = {
            "service": ["systemd-run", "--wait", "--slice=ci.slice", *libraries, *options, *shell],
            "scope": [*AS_USER, "systemd-run", "--user", "--scope", "--slice=app.slice", *options, *shell],
            "login": ["systemd-run", "--scope", f"--slice=user-{NOBODY}.slice", *options, *AS_USER, *shell],
        }[kind]
        return subprocess.Popen([*self._on_machine, *command], stdin=subprocess.DEVNULL)

    def run(self, *arguments, **options):
        """The status is 0 only where the unit succeeded."""
        return self.start(*arguments, **options).wait(180)

    def systemctl(self, *arguments):
        subprocess.run([*self._on_machine, *self._manager, *arguments, self.name], check=True)

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def lines(self):
        return runs.lines(self.folder / "runs.jsonl")


@pytest.fixture
def caller(on_machine):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        caller = Caller(on_machine, Path(folder))
        yield caller
        print(caller.output)
        eventually(lambda: not list(systemd.CGROUP_ROOT.rglob("sbx-*")))


@pytest.mark.parametrize(
    ("kind", "properties", "parent"),
    [
        ("service", (), "ci.slice"),
        ("service", ("Delegate=yes", "OOMPolicy=kill"), "ci.slice"),
        ("scope", (), f"{USER_SLICE}/user@{NOBODY}.service/app.slice"),
        ("login", ("OOMPolicy=continue",), f"{USER_SLICE}/user@{NOBODY}.service/app.slice"),
    ],
    ids=["root in a service", "delegated but killed for any OOM", "a user in a scope", "a login"],
)
def test_the_caller_outlives_a_kill_at_the_runs_limit(caller, kind, properties, parent):
    script = f"./run --memory 32Mi -- sh -c '{WHERE}; exec {HOG}'; sleep 6; echo alive"
    status = caller.run(kind, script, "TasksMax=77", *properties)
    assert (status, caller.output.splitlines()[-1]) == (0, "alive")
    (line,) = caller.lines()
    assert (line["reason"], line["size"]["memory_bytes"], line["size"]["pids"]) == ("OOMKilled", 32 * MIB, 77)
    assert f"0::/{parent}/{line['id']}.scope/{line['id']}." in caller.output


def test_root_in_a_users_scope_gets_a_scope_from_the_system(caller, on_machine):
    """As under sudo."""
    process = caller.start("scope", "until [ -e done ]; do sleep 0.2; done; sleep 6; echo alive")
    scope = eventually(lambda: next(systemd.CGROUP_ROOT.rglob(caller.name), None))
    inside = f"/sys/fs/cgroup/{scope.relative_to(systemd.CGROUP_ROOT)}"
    script = f"cd {caller.folder}; echo 0 >{inside}/cgroup.procs; ./run --memory 32Mi -- sh -c '{WHERE}; exec {HOG}'"
    done = subprocess.run([*on_machine, "sh", "-c", script], capture_output=True, text=True)
    (caller.folder / "done").touch()
    assert done.returncode == 137 and done.stdout.startswith(f"0::/{USER_SLICE}/sbx-"), done.stderr
    assert (process.wait(60), caller.output) == (0, "alive\n")


@pytest.mark.parametrize(
    ("properties", "hidden"),
    [
        (("Delegate=yes", "MemoryMax=1G"), None),
        (("Delegate=yes",), "mount -t tmpfs none /run/systemd"),
        (("OOMPolicy=continue", "MemoryMax=1G"), None),
    ],
    ids=["delegated", "delegated and out of systemd's sight", "limited but not stopped by a kill"],
)
def test_a_unit_that_survives_a_kill_keeps_the_run(caller, properties, hidden):
    script = f"./run --memory 32Mi -- sh -c '{WHERE}; exec {HOG}'; sleep 6; echo alive"
    status = caller.run("service", script, *properties, hidden=hidden)
    assert (status, caller.output.splitlines()[-1]) == (0, "alive")
    (line,) = caller.lines()
    assert line["reason"] == "OOMKilled" and f"/{caller.name}/{line['id']}." in caller.output


@pytest.mark.parametrize(
    ("kind", "setting", "said"),
    [
        ("service", "MemoryMax=1G", "escape the memory.max"),
        ("service", "CPUQuota=150%", "escape the cpu.max"),
        ("service", "CPUWeight=50", "escape the cpu.weight"),
        ("service", "AllowedCPUs=0", "escape the cpuset.cpus"),
        ("service", "IPAddressDeny=any", "escape the IPAddressDeny"),
        ("service", "DevicePolicy=closed", "escape the DevicePolicy"),
        ("service", "SocketBindDeny=any", "escape the SocketBindDeny"),
        ("service", "NotifyAccess=all", "escape the NotifyAccess"),
        ("service", "ProtectControlGroups=yes", "read-only"),
        ("service", "InaccessiblePaths=/run/dbus", "gives no scope"),
        ("service", "TemporaryFileSystem=/run/systemd", "cannot be asked"),
        ("scope", "MemoryHigh=1G", "escape the memory.high"),
    ],
)
def test_where_no_scope_can_be_had_a_memory_limit_is_refused(caller, kind, setting, said):
    assert caller.run(kind, "./run --memory 32Mi -- echo ran", setting) == 2
    (line,) = caller.output.splitlines()
    assert said in line and caller.name in line and "Delegate=yes" in line
    assert caller.lines() == runs.stored(caller.state) == []


def test_a_run_inside_a_run_stays_inside_it(caller):
    assert caller.run("service", f"./run --memory 200Mi -- ./run --memory 1Gi -- {WHERE}") == 0
    inner, outer = caller.lines()
    assert inner["size"]["memory_bytes"] == 200 * MIB
    assert re.search(rf"/{outer['id']}\.scope/{outer['id']}\.\w+/{inner['id']}\.", caller.output)


def test_no_scope_is_asked_for_from_another_pid_namespace(caller):
    """There our process id would name somebody else."""
    assert caller.run("service", "unshare --pid --fork --mount-proc ./run --memory 32Mi -- echo ran") == 2
    assert "cannot be asked" in caller.output


def test_with_no_memory_limit_a_restricted_unit_keeps_the_run(caller):
    assert caller.run("service", f"./run --pids 20 -- {WHERE}", "MemoryMax=1G") == 0
    (line,) = caller.lines()
    assert (line["size"]["memory_bytes"], line["size"]["pids"]) == (1024 * MIB, 20)
    assert f"/{caller.name}/{line['id']}." in caller.output


@pytest.mark.parametrize("kind", ["service", "scope", "login"])
@pytest.mark.parametrize(
    ("action", "expected"),
    [(["stop"], ("Exited", 5)), (["kill", "--signal=KILL"], ("Lost", None))],
    ids=["stop", "kill"],
)
def test_ending_the_unit_ends_the_run(caller, kind, action, expected):
    """`run` is the unit's only process. The command takes its time over SIGTERM, as the unit allows."""
    command = f"trap 'trap : TERM; sleep 3; sleep 1; exit 5' TERM; {WHERE}; sleep 600 & wait"
    process = caller.start(kind, f'exec ./run -- sh -c "{command}"')
    eventually(lambda: ".scope/sbx-" in caller.output, 120)
    caller.systemctl("is-active", "--quiet")
    caller.systemctl(*action)
    process.wait(60)
    (line,) = eventually(caller.lines)
    assert (line["reason"], line["exit_code"]) == expected


def test_a_detached_run_ends_with_its_service_and_a_foreground_run_gives_its_status(caller):
    assert caller.run("service", "./run -d -- sleep 600; exec ./run -- sh -c 'exit 7'") == 7
    eventually(lambda: [line["reason"] for line in caller.lines()] == ["Exited", "Terminated"])
