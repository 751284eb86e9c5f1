"""Container images made from local files, as archives for `docker load`, `podman load` and `ctr images import`."""

import hashlib
import io
import json
import platform
import subprocess
import tarfile
from pathlib import Path

from tools.programs import program

BUSYBOX = "busybox:local"


def busybox(folder):
    """The archive of BUSYBOX. It sleeps by default, so it also serves as a pod's pause image."""
    return write(Path(folder, "busybox.tar"), BUSYBOX, [busybox_layer()], Cmd=["sleep", "2147483647"])


def busybox_layer():
    binary = program("busybox")
    applets = subprocess.run([binary, "--list"], check=True, capture_output=True, text=True).stdout.split()
    links = {f"bin/{applet}": "busybox" for applet in applets if applet != "busybox"}
    return layer({"bin/busybox": binary}, links=links)


def layer(files, *, links=None, leave_out=()):
    """A tar of `files`, which maps each path in the image to a local file or folder, and of symbolic `links`."""

    def as_root(member):
        member.uid = member.gid = 0
        member.mtime = int(member.mtime)  # a fraction would take a header of its own
        member.mode |= 0o555 if member.mode & 0o100 else 0o444
        return None if any(map(Path(member.name).match, leave_out)) else member

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", dereference=True) as archive:
        archive.addfile(_member("tmp", type=tarfile.DIRTYPE, mode=0o1777))
        for name, source in files.items():
            archive.add(source, name.lstrip("/"), filter=as_root)
        for name, target in (links or {}).items():
            archive.addfile(_member(name, type=tarfile.SYMTYPE, linkname=target))
    return content.getvalue()


def write(path, name, layers, **config):
    """Writes the image's archive. `config` takes the image format's keys, such as Cmd, Entrypoint, Env and User."""
    digests = [hashlib.sha256(content).hexdigest() for content in layers]
    description = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/local/bin:/bin"], **config},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in digests]},
    }
    members = {f"{digest}.tar": content for digest, content in zip(digests, layers, strict=True)}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": list(members)}]
    members |= {"config.json": json.dumps(description).encode(), "manifest.json": json.dumps(manifest).encode()}
    with tarfile.open(path, "w") as archive:
        for member, content in members.items():
            archive.addfile(_member(member, size=len(content)), io.BytesIO(content))
    return path


def _member(name, **attributes):
    member = tarfile.TarInfo(name)
    for attribute, value in attributes.items():
        setattr(member, attribute, value)
    return member
