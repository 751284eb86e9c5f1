"""Finds the one sandbox that a user means: their own, a cgroup by path, or another process's."""

import os
import time
from collections.abc import Mapping
from typing import NamedTuple

from sandbox_exporter import text
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Identity, Origin, Sample
from sandbox_exporter.model.sample import why_incomplete
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.base import Gone, Source
from sandbox_exporter.sources.cgroup2 import Tree, created_at
from sandbox_exporter.sources.files import Descriptors, read_optional, subfolders
from sandbox_exporter.sources.procfs import UNIFIED, Placement

DEFAULT_ROOT = "/sys/fs/cgroup"
CALLERS = "sbx-callers"  # the leaf in which a cgroup's processes wait while `run` has children beside it


class Target(NamedTuple):
    identity: Identity
    source: Source
    started_at: float  # Unix time
    path: str | None = None  # of its memory cgroup
    tree: Tree | None = None  # for cgroup v2
    process: str | None = None  # the /proc folder of a process inside it

    def read(self, now: float) -> Sample:
        try:
            return self.source.read(now)
        except Gone as error:
            raise UserError(f"the cgroup {error} has been removed; name one that is running") from error

    def first_reading(self, now: float) -> Sample:
        """A missing or odd file only leaves its values out. With neither CPU nor memory, there is nothing to show."""
        sample = self.read(now)
        if sample.cpu_usage is None and sample.memory_usage is None:
            raise UserError(f"{self.path}: {why_incomplete(sample)}")
        return sample


def is_v1(root: str) -> bool:
    """A hybrid host counts: its v2 mount has no useful controllers."""
    return any(os.path.exists(f"{folder}/memory/memory.usage_in_bytes") for folder in (root, os.path.dirname(root)))


def open_tree(cgroupfs: str | None, proc: str, *, needed_by: str, budget: Descriptors | None = None) -> Tree:
    root = os.path.realpath(cgroupfs or DEFAULT_ROOT)
    if is_v1(root):
        raise UserError(
            f"{needed_by} needs cgroup v2, but {root} is cgroup v1, which raises no event when a sandbox ends; "
            "boot with systemd.unified_cgroup_hierarchy=1, or run one exporter inside each sandbox"
        )
    _require_readable(root, "point --path.cgroupfs at the cgroup v2 mount")
    return Tree(root, host_cpus=procfs.host_cpus(), host_memory=procfs.host_memory(proc), budget=budget, proc=proc)


def locate(
    cgroupfs: str | None = None,
    proc: str = "/proc",
    cgroup: str | None = None,
    pid: int | None = None,
    *,
    environ: Mapping[str, str] = os.environ,
    budget: Descriptors | None = None,
) -> Target:
    try:
        if cgroup is not None:
            return _by_path(open_tree(cgroupfs, proc, needed_by="--cgroup", budget=budget), cgroup)
        if cgroupfs is not None:
            _require_readable(cgroupfs, "point --path.cgroupfs at the cgroup mount")
        return _by_process(cgroupfs, proc, pid, environ, budget)
    except Gone as error:
        raise UserError(f"the cgroup {error} has just been removed; name one that is running") from error


def named_by_folder(relative: str) -> Identity:
    """The id is the folder's name, and the workload is its parent's."""
    parent, name = os.path.split(text.from_path(relative))
    return Identity(id=name or os.uname().nodename, workload=os.path.basename(parent) or "default")


def unified_place(places: Mapping[str, Placement]) -> Placement | None:
    place = places.get(UNIFIED)
    if place and os.path.basename(place.relative) == CALLERS:
        return place._replace(relative=os.path.dirname(place.relative))
    return place


def _by_path(tree: Tree, cgroup: str) -> Target:
    relative = os.path.normpath(cgroup.removeprefix(f"{tree.root}/").lstrip("/") or ".")
    if relative.split("/")[0] == "..":
        raise UserError(f"--cgroup {cgroup} leads out of {tree.root}; give a path under it")
    return _in_tree(tree, "" if relative == "." else relative, f"give --cgroup a folder under {tree.root}")


def _in_tree(tree: Tree, relative: str, remedy: str) -> Target:
    path = Placement(tree.root, relative).path
    _require_readable(path, remedy)
    return Target(named_by_folder(relative), tree.open(path), created_at(path) or time.time(), path, tree)


def _by_process(
    cgroupfs: str | None, proc: str, pid: int | None, environ: Mapping[str, str], budget: Descriptors | None
) -> Target:
    process = f"{proc}/{'self' if pid is None else pid}"
    places = _placements(cgroupfs, proc, process, pid)
    cpus, memory = procfs.host_cpus(), procfs.host_memory(proc)
    if pid is None and hasattr(os, "sched_getaffinity"):
        cpus = len(os.sched_getaffinity(0))
    unified = unified_place(places)
    if "memory" in places and os.path.exists(f"{places['memory'].path}/memory.usage_in_bytes"):
        from sandbox_exporter.sources.cgroup1 import Cgroup1

        place = places["memory"]
        source = Cgroup1(places, proc=proc, host_cpus=cpus, host_memory=memory)
        target = Target(named_by_folder(place.relative), source, created_at(place.path) or time.time(), place.path)
    elif unified and (unified.relative or _is_confined(unified.mount)) and not is_v1(unified.mount):
        tree = Tree(unified.mount, host_cpus=cpus, host_memory=memory, budget=budget, proc=proc)
        target = _in_tree(tree, unified.relative, "mount the cgroup file system there, or give --path.cgroupfs")
    elif pid is None:
        from sandbox_exporter.sources.machine import Machine

        machine = Machine(proc)
        target = Target(named_by_folder(""), machine, machine.started_at)
    else:
        raise UserError(f"process {pid} is in no cgroup that can be read from here; give --cgroup with its path")
    given_id = environ.get("OPENSANDBOX_ID") if pid is None else _opensandbox_id(process)
    identity = Identity(
        id=text.from_path(given_id) if given_id else target.identity.id,
        origin=Origin(runtime="opensandbox" if given_id else None),
    )
    return target._replace(identity=identity, process=process)


def _placements(cgroupfs: str | None, proc: str, process: str, pid: int | None) -> dict[str, Placement]:
    try:
        paths = procfs.memberships(process)
    except OSError as error:
        if pid is not None:
            raise UserError(
                f"cannot read {process}/cgroup: {error.strerror}; --pid needs a live process in this PID namespace"
            ) from error
        paths = {UNIFIED: "/"}
    places = procfs.placements(paths, f"{proc}/self")
    if cgroupfs is not None:
        return _rebased(os.path.realpath(cgroupfs), paths, places)
    if places or pid is None:
        return places
    # A sibling container's cgroup lies outside our cgroup namespace, but its own mount shows it.
    _require_readable(f"{process}/root", "run as the same user and group as that process")
    theirs = procfs.placements(paths, process)
    return {name: place._replace(mount=f"{process}/root{place.mount}") for name, place in theirs.items()}


def _rebased(root: str, paths: dict[str, str], places: dict[str, Placement]) -> dict[str, Placement]:
    """The same cgroups under a root that the user named."""
    rebased = {}
    for name, path in paths.items():
        # Controllers that are mounted together share a folder, as in `cpu,cpuacct`, and may have no links to it.
        joint = (folder for folder in subfolders(root) or () if name and name in folder.split(","))
        mount = os.path.join(root, next(joint, name)).rstrip("/")
        candidates = [path.strip("/"), *([places[name].relative] if name in places else [])]
        found = [each for each in candidates if ".." not in each.split("/") and os.path.isdir(f"{mount}/{each}")]
        if found:
            rebased[name] = Placement(mount, found[0])
        elif name == UNIFIED and _is_confined(root) and ".." not in path.split("/"):
            rebased[name] = Placement(mount, "")
        elif name == UNIFIED and not is_v1(root):
            raise UserError(f"the process's cgroup, {path}, is not under {root}; give --cgroup or --discover")
    return rebased


def _is_confined(folder: str) -> bool:
    """The true root has none of these files. The top of a cgroup namespace has."""
    return any(os.path.exists(f"{folder}/{name}") for name in ("cgroup.events", "memory.current", "cpu.max"))


def _opensandbox_id(process: str) -> str | None:
    prefix = b"OPENSANDBOX_ID="
    variables = read_optional(f"{process}/environ").split(b"\0")
    return next((os.fsdecode(each[len(prefix) :][:200]) for each in variables if each.startswith(prefix)), None)


def _require_readable(folder: str, remedy: str) -> None:
    try:
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
    except PermissionError as error:
        raise UserError(f"permission denied reading {folder}; run as a user that may read it, or {remedy}") from error
    except OSError as error:
        raise UserError(f"no cgroup at {folder} ({error.strerror}); {remedy}") from error
