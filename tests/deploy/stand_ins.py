"""Images made from this machine's programs, in place of those that deploy/ takes from a registry."""

import importlib.util
import io
import re
import shutil
import struct
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

from sandbox_exporter import __version__
from tests.deploy import shipped, victims
from tests.support import images
from tools import ROOT
from tools.programs import program
from tools.servers import ALERTMANAGER_TEMPLATES, alertmanager_templates

EXPORTER = f"sandbox-exporter:{__version__}"
PYTHON = f"python{sysconfig.get_python_version()}"
_LIBRARY = f"usr/local/lib/{PYTHON}"
_NOT_NEEDED = ("site-packages", "test", "tests", "idlelib", "lib2to3", "tkinter", "ensurepip", "config-*", "*.opt-*")


def exporter(path):
    """The image that the Dockerfile describes, put together without an engine."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _pip("install", "--ignore-installed", "--prefix", folder / "installed", _source(folder))
        script = folder / "installed/bin/sandbox-exporter"
        script.write_text("#!/usr/local/bin/python\n" + script.read_text().partition("\n")[2])
        (folder / "state").mkdir()
        (folder / "state").chmod(0o777)  # the Dockerfile gives it to the image's user
        package = images.layer({"usr/local": folder / "installed", "state": folder / "state"})
    layers = [images.busybox_layer(), _python_layer(), package, _python_syslog_layer()]
    return images.write(path, EXPORTER, layers, **shipped.image_config())


def python_base(path, name):
    """A base for the Dockerfile, whose pip finds the dependencies without a network."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _pip("download", "--dest", folder / "wheels", "setuptools", _source(folder))
        pip = Path(importlib.util.find_spec("pip").origin).parent
        tools = images.layer({"wheels": folder / "wheels", f"{_LIBRARY}/site-packages/pip": pip})
    environment = ["PATH=/usr/local/bin:/bin", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"]
    return images.write(path, name, [images.busybox_layer(), _python_layer(), tools], Env=environment)


def of_program(path, name, called, files=None):
    users = {name: name for name in ("/etc/passwd", "/etc/group")}
    layer = images.layer({f"bin/{called}": program(called), **_libraries(program(called)), **users, **(files or {})})
    return images.write(path, name, [images.busybox_layer(), layer], Entrypoint=[called])


def alertmanager(path, name):
    return of_program(path, name, "alertmanager", {ALERTMANAGER_TEMPLATES: alertmanager_templates()})


def _python_layer():
    binary, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    files = {"usr/local/bin/python": binary, _LIBRARY: library, **_libraries(binary, *library.glob("lib-dynload/*.so"))}
    # Wheels may count on these without carrying them.
    for name in ("libgcc_s.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1"):
        files[f"usr/lib/{name}"] = Path(files["usr/lib/libc.so.6"]).with_name(name)
    return images.layer(files, leave_out=_NOT_NEEDED)


def _python_syslog_layer():
    binary, content = Path(sys.executable).resolve().read_bytes(), io.BytesIO()
    member = tarfile.TarInfo("usr/local/bin/python-syslog")
    member.size, member.mode = len(binary), 0o755
    capability = struct.pack("<5I", 0x2000001, 0, 0, victims.CAP_SYSLOG >> 32, 0)
    member.pax_headers = {"SCHILY.xattr.security.capability": capability.decode("ascii")}
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.addfile(member, io.BytesIO(binary))
    return content.getvalue()


def _libraries(*binaries):
    listing = shipped.output("ldd", *binaries)
    named = {f"usr/lib/{name}": path for name, path in re.findall(r"(\S+) => (/\S+)", listing)}
    return named | {loader: loader for loader in re.findall(r"^\s+(/\S+)", listing, re.MULTILINE)}


def _source(folder):
    """A copy, because a build leaves files behind."""
    shutil.copytree(ROOT / "exporter", folder / "source/exporter", ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    return f"{folder}/source[postgres]"


def _pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True, capture_output=True)
