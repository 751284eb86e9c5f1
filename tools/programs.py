"""Finds the outside programs that tests need, and fetches those that are missing into `.tools/`.

`python -m tools.programs NAME...` fetches ahead of time and prints the paths.
"""

import contextlib
import fcntl
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tools import ROOT

TOOLS = ROOT / ".tools"
BIN_FOLDERS = ("usr/bin", "usr/sbin", "bin", "sbin", "lib/systemd")
SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


class Unavailable(Exception):
    """A program is not here and cannot be fetched."""


@dataclass(frozen=True)
class Unpacked:
    """A Debian package unpacked in `.tools/`, which needs no root and starts no service."""

    package: str
    file: str = ""
    with_dependencies: bool = True
    # False where a program of that name may be something else, such as a Docker client of another version.
    prefer_path: bool = True

    def locate(self, name):
        if self.prefer_path and (found := shutil.which(name, path=SEARCH_PATH)):
            return found
        tree = debian_tree(self.package, with_dependencies=self.with_dependencies)
        folders = [str(tree / folder) for folder in BIN_FOLDERS]
        if found := shutil.which(self.file or name, path=os.pathsep.join([*folders, "/usr/bin", "/usr/sbin"])):
            return _with_libraries(found, tree)
        raise Unavailable(f"Debian's {self.package} does not hold it")


@dataclass(frozen=True)
class Installed:
    """A Debian package that works only at its own place in the file system."""

    package: str

    def locate(self, name):
        if not shutil.which(name, path=SEARCH_PATH):
            if os.geteuid() != 0:
                raise Unavailable(f"run `sudo apt-get install {self.package}`")
            with _lock("apt"):
                _apt("install", "--no-install-recommends", self.package)
        return shutil.which(name, path=SEARCH_PATH)


@dataclass(frozen=True)
class Conda:
    """A conda-forge package in `.tools/` or, failing that, the program of that name on PATH."""

    package: str
    file: str = ""

    def locate(self, name):
        def create(folder):
            _run("micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", folder, self.package)

        file = self.file or name
        try:
            return str(_made_once(TOOLS / "conda" / self.package.replace("=", "-"), create) / "bin" / file)
        except Unavailable:
            if found := shutil.which(file):
                return found
            raise


_DOCKER = Unpacked("docker.io", prefer_path=False)
_CONTAINERD = Unpacked("containerd", prefer_path=False)
_POSTGRESQL = Conda("postgresql")
SOURCES = {
    "prometheus": Unpacked("prometheus", with_dependencies=False),
    "promtool": Unpacked("prometheus", with_dependencies=False),
    "alertmanager": Unpacked("prometheus-alertmanager", "prometheus-alertmanager", with_dependencies=False),
    "amtool": Unpacked("prometheus-alertmanager", with_dependencies=False),
    "nginx": Unpacked("nginx"),
    "wrk": Unpacked("wrk"),
    "docker": _DOCKER,
    "dockerd": _DOCKER,
    "containerd": _CONTAINERD,
    "containerd-shim-runc-v2": _CONTAINERD,
    "ctr": _CONTAINERD,
    "runc": Unpacked("runc", prefer_path=False),
    "runsc": Unpacked("runsc", prefer_path=False),
    "crun": Unpacked("crun"),
    "podman": Unpacked("podman"),
    "conmon": Unpacked("conmon"),
    "dbus-daemon": Unpacked("dbus-daemon"),
    "systemd": Unpacked("systemd"),
    "systemctl": Unpacked("systemd"),
    "systemd-analyze": Unpacked("systemd"),
    "systemd-run": Unpacked("systemd"),
    "busctl": Unpacked("systemd"),
    "busybox": Installed("busybox-static"),
    "chromium": Installed("chromium"),
    "cpio": Installed("cpio"),
    "curl": Installed("curl"),
    "depmod": Installed("kmod"),
    "file": Installed("file"),
    "ip": Installed("iproute2"),
    "openssl": Installed("openssl"),
    "qemu-system-x86_64": Installed("qemu-system-x86"),
    "tmux": Installed("tmux"),
    "xz": Installed("xz-utils"),
    "kube-apiserver": Conda("kubernetes-server=1.34"),
    "kubelet": Conda("kubernetes-node=1.34"),
    "kubectl": Conda("kubernetes-client=1.34"),
    # Debian builds its Prometheus without Kubernetes discovery.
    "prometheus-for-kubernetes": Conda("prometheus", "prometheus"),
    "postgres": _POSTGRESQL,
    "initdb": _POSTGRESQL,
    "etcd": Conda("etcd"),
    "helm": Conda("kubernetes-helm"),
    "docker-compose": Conda("docker-compose"),
}


def program(name: str) -> str:
    """The path of a program. Without it the calling test is skipped, or fails under CI."""
    try:
        return locate(name)
    except Unavailable as error:
        give_up(str(error))


@functools.cache
def locate(name: str) -> str:
    """As `program`, for callers outside pytest: raises Unavailable."""
    try:
        return SOURCES[name].locate(name)
    except Unavailable as error:
        raise Unavailable(f"{name} is missing: {error}") from error


def give_up(reason):
    import pytest

    if os.environ.get("CI"):
        pytest.fail(f"{reason} (under CI, a missing program is a failure)", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def debian_tree(package, *, with_dependencies=True):
    """A folder that holds a package's files, and those of the dependencies that this machine lacks."""
    return _made_once(TOOLS / "debian" / package, lambda folder: _unpack(package, folder, with_dependencies))


def debian_kernel(series):
    """The image of Debian's newest kernel of a series such as 6.12, with its modules in place beside it."""

    def create(folder):
        with _lock("apt"):
            _refresh_package_lists()
        names = _run("apt-cache", "pkgnames", f"linux-image-{series}.").split()
        plain = [name for name in names if re.search(r"\d-amd64$", name)]
        if not plain:
            raise Unavailable(f"apt offers no amd64 kernel of the {series} series")
        newest = max(plain, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
        _unpack(newest, folder, with_dependencies=False)
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")
        _run(locate("depmod"), "-b", folder, newest.removeprefix("linux-image-"))

    return next(_made_once(TOOLS / "kernel" / series, create).glob("boot/vmlinuz-*"))


def _unpack(package, folder, with_dependencies):
    folder.mkdir()
    with _lock("apt"):
        plan = _apt("install", "--simulate", "--no-install-recommends", package) if with_dependencies else ""
        _apt("download", *{package, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)}, cwd=folder)
    for archive in folder.glob("*.deb"):
        _run("dpkg-deb", "-x", archive, folder)
        archive.unlink()


def _with_libraries(binary, tree):
    """The binary itself or, where it needs libraries from its tree, a script that starts it with them."""
    if "not found" not in subprocess.run(["ldd", binary], capture_output=True, text=True).stdout:
        return binary
    script = tree / "wrapped" / Path(binary).name
    with _lock(tree.name):
        if not script.exists():
            libraries = os.pathsep.join(sorted({str(library.parent) for library in tree.rglob("lib*.so*")}))
            script.parent.mkdir(exist_ok=True)
            script.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={shlex.quote(libraries)} exec {shlex.quote(binary)} "$@"\n')
            script.chmod(0o755)
    return str(script)


def _made_once(folder, create):
    done = folder / ".complete"
    if not done.exists():
        with _lock(folder.name):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.parent.mkdir(exist_ok=True)
                create(folder)
                done.touch()
    return folder


@contextlib.contextmanager
def _lock(name):
    path = TOOLS / "locks" / name
    with contextlib.ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = held.enter_context(open(path, "r" if path.exists() else "w"))
        except OSError as error:
            remedy = "a test that runs in the guest must name it in pytest.mark.programs"
            raise Unavailable(f"cannot write to {TOOLS} ({error.strerror}); {remedy}") from error
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _apt(*arguments, cwd=None):
    _refresh_package_lists()
    return _run("apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300", *arguments, cwd=cwd)


@functools.cache
def _refresh_package_lists():
    # Without root, or without a network, the lists at hand may still do.
    with contextlib.suppress(Unavailable):
        _run("apt-get", "-qq", "update")


def _run(*command, cwd=None):
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    try:
        result = subprocess.run(command, cwd=cwd, env=environment, input="", capture_output=True, text=True)
    except FileNotFoundError as error:
        raise Unavailable(f"there is no {command[0]} to fetch it with") from error
    if result.returncode:
        raise Unavailable(f"`{shlex.join(map(str, command))}` failed: {' '.join(result.stderr.split())[-300:]}")
    return result.stdout


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SOURCES):
        sys.exit(f"unknown: {', '.join(sorted(unknown))}; the programs are {', '.join(SOURCES)}")
    try:
        for wanted in sys.argv[1:]:
            print(locate(wanted))
    except Unavailable as reason:
        sys.exit(str(reason))
