"""The systemd units that a cgroup lies in, and what their managers say of them."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.sources.procfs import Placement

PATIENCE_SECONDS = 20
_RUNTIME_FOLDER = "/run/systemd/system"  # it exists where systemd runs the machine

# Settings that hold only for processes in the unit's cgroup, and that no file there shows.
_RESTRICTIONS = (
    "BPFProgram",
    "DeviceAllow",
    "DevicePolicy",
    "IPAddressDeny",
    "IPEgressFilterPath",
    "IPIngressFilterPath",
    "NFTSet",
    "RestrictFileSystems",
    "RestrictNetworkInterfaces",
    "SocketBindDeny",
)
_UNRESTRICTED = ("", "~", "auto")  # as `systemctl show` prints an empty list, an empty deny list and no DevicePolicy


class Unit:
    def __init__(self, path: str, user: int | None) -> None:
        self.path = path
        self.name = unit_name(path)
        self.user = user  # whose manager runs it; None for the system's

    @property
    def is_delegated(self) -> bool:
        """Whether systemd leaves the cgroups below it alone."""
        if self._settings is None:
            return _is_marked(self.path, "user.delegate")
        return self._settings.get("Delegate") == "yes"

    @property
    def survives_oom_kill(self) -> bool:
        """By default systemd stops a unit that is not delegated once any process in or below it is OOM-killed."""
        if self._settings is None:
            return self.is_delegated
        return self._settings.get("OOMPolicy", "continue") == "continue"  # older releases have no such policy

    def restrictions(self) -> list[str] | None:
        """The settings that a process would lose by leaving, other than limits. None where that is unknown."""
        if self._settings is None:
            # A user's manager has no right to enforce any of them.
            return None if self.user is None else []
        found = [name for name in _RESTRICTIONS if self._settings.get(name, "") not in _UNRESTRICTED]
        # systemd would not hear the command say that it is ready, and would stop the unit.
        return [*found, "NotifyAccess"] if self._settings.get("NotifyAccess") == "all" else found

    @cached_property
    def _settings(self) -> dict[str, str] | None:
        if self.user not in (None, os.geteuid()) or not has_systemd():
            return None
        names = ",".join(("LoadState", "Delegate", "OOMPolicy", "NotifyAccess", *_RESTRICTIONS))
        answer = ask("systemctl", ["show", "--property", names, "--", self.name], user=self.user, runs_us=True)
        settings = {name: value for name, _, value in (line.partition("=") for line in (answer or "").splitlines())}
        return settings if settings.get("LoadState") not in (None, "not-found") else None


class Surroundings:
    """What lies between the top of the hierarchy and one cgroup."""

    def __init__(self, place: Placement) -> None:
        self.place = place
        names = place.relative.split("/") if place.relative else []
        self.levels = ["/".join((place.mount, *names[:depth])) for depth in range(len(names) + 1)]  # from the top
        # The system manager's own top. None unless it is process 1 here, so that we mean the same by a process id.
        self.top = next(
            (level for level in self.levels if b"1" in read_optional(f"{level}/init.scope/cgroup.procs").split()), None
        )
        self.units = _units_at(self.levels[self.levels.index(self.top or place.mount) + 1 :])

    def calling_unit(self) -> Unit | None:
        """The innermost service or scope. Its manager may be out of sight, as from a chroot, and still act."""
        unit = next((unit for unit in reversed(self.units) if not unit.name.endswith(".slice")), None)
        return unit if unit and (has_systemd() or _is_marked(unit.path, "user.invocation_id")) else None


def has_systemd() -> bool:
    return os.path.isdir(_RUNTIME_FOLDER)


def unit_name(path: str) -> str:
    """systemd puts `_` before a name that could clash with one of the kernel's files."""
    return os.path.basename(path).removeprefix("_")


def ask(program: str, arguments: Sequence[str], *, user: int | None, runs_us: bool) -> str | None:
    """What `systemctl` or `busctl` prints for the system's manager or this user's. None where it fails.

    A user's manager that does not run us is sought only where the environment points at it: it may belong to a login
    that has nothing to do with us, and end with that.
    """
    import subprocess  # slow to import, and most containers never get here

    command = [program, "--system" if user is None else "--user", *arguments]
    environ = {"XDG_RUNTIME_DIR": f"/run/user/{user}", **os.environ} if runs_us and user is not None else None
    try:
        done = subprocess.run(
            command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=PATIENCE_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)


def _units_at(levels: Sequence[str]) -> list[Unit]:
    """Slices, then one service or scope. Only a user's manager has further units inside it."""
    units, user = [], None
    for level in levels:
        if not level.endswith((".slice", ".service", ".scope")):
            break
        units.append(unit := Unit(level, user))
        if manager := re.fullmatch(r"user@([0-9]+)\.service", unit.name):
            user = int(manager[1])
        elif not level.endswith(".slice"):
            break
    return units


def _is_marked(path: str, attribute: str) -> bool:
    try:
        return bool(os.getxattr(path, attribute))
    except OSError:
        return False
