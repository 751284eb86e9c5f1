"""A real systemd in the guest, as the first process of namespaces of its own, with nothing to start but D-Bus."""

import contextlib
import subprocess
from pathlib import Path

from tests.support import NOBODY
from tests.support.guest_plugin import refuse_the_host
from tools.daemons import Daemon
from tools.programs import program

PROGRAMS = ("systemd", "dbus-daemon")
CGROUP_ROOT = Path("/sys/fs/cgroup/machine")  # what it sees as /sys/fs/cgroup
# Only the child joins that cgroup: a process left in it would keep systemd from enabling controllers.
_BOOT = """
echo $$ >{root}/cgroup.procs
exec unshare --cgroup sh -ec '
    umount /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    export container=test SYSTEMD_UNIT_PATH=/run/systemd/transient:{units} SYSTEMD_GENERATOR_PATH=/dev/null
    exec {systemd} --unit=idle.target'
"""
_UNSHARE = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
# crun speaks to systemd only over the system bus.
_UNITS = {
    "idle.target": "Wants=dbus.socket dbus.service",
    "dbus.socket": "[Socket]\nListenStream={socket}",
    "dbus.service": "Requires=dbus.socket\nAfter=dbus.socket\n[Service]\n"
    "ExecStart={dbus} --config-file={folder}/bus.conf --nofork --nopidfile",
}
_USER_MANAGER = """[Service]
User={user}
Slice=user-{user}.slice
Delegate=yes
TasksMax=infinity
Type=notify
RuntimeDirectory=user/{user}
Environment=XDG_RUNTIME_DIR=/run/user/{user} SYSTEMD_GENERATOR_PATH=/dev/null
Environment=SYSTEMD_UNIT_PATH=/run/user/{user}/systemd/transient:{folder}/user
ExecStart={systemd} --user --unit=idle.target"""
_BUS_CONFIG = """<busconfig><type>system</type><listen>systemd:</listen><auth>EXTERNAL</auth>
<policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"""


@contextlib.contextmanager
def running(folder):
    """Gives the words that go before a command to run it on that systemd's machine."""
    refuse_the_host()
    Path(folder, "bus.conf").write_text(_BUS_CONFIG)
    _write_units(folder, _UNITS, socket="/run/dbus/system_bus_socket")
    CGROUP_ROOT.mkdir()
    boot = _BOOT.format(root=CGROUP_ROOT, units=folder, systemd=program("systemd"))
    with Daemon([*_UNSHARE, "sh", "-ec", boot], Path(folder, "systemd.log")) as daemon:
        daemon.wait_until(Path("/run/systemd/private").exists, 90)
        first = Path(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children").read_text()
        join = f'echo $$ >{CGROUP_ROOT}/init.scope/cgroup.procs; exec nsenter -t {int(first)} -p -m -C "$@"'
        yield ["sh", "-ec", join, "sh"]
        daemon.stop(0)


def start_user_manager(on_machine, folder):
    """Gives NOBODY a manager and a bus, in the usual places. `folder` is that of `running`, and is open to all."""
    Path(folder, "user").mkdir()
    Path(folder, "user/bus.conf").write_text(_BUS_CONFIG.replace("<type>system", "<type>session"))
    _write_units(Path(folder, "user"), _UNITS, socket="%t/bus")
    name = f"user@{NOBODY}.service"
    _write_units(folder, {name: _USER_MANAGER}, user=NOBODY, systemd=program("systemd"))
    subprocess.run([*on_machine, program("systemctl"), "start", name], check=True)


def _write_units(folder, units, **values):
    for name, text in units.items():
        text = text.format(dbus=program("dbus-daemon"), folder=folder, **values)
        Path(folder, name).write_text(f"[Unit]\nDefaultDependencies=no\n{text}\n")
